import threading
from collections.abc import Callable
from typing import Any, Self, TypeAlias

from loadstone import _errors

Callback: TypeAlias = Callable[[int, int], object]
Progress: TypeAlias = bool | Callback | None
"""`True` for a bar, or a function that gets the bytes done and the total."""


class Watcher:
    """Serves `progress` and `stop` for one operation. Leaving the `with` block ends its bar."""

    def __init__(self, label: str, progress: Progress, stop: threading.Event | None) -> None:
        if not (progress is None or isinstance(progress, bool) or callable(progress)):
            raise _errors.type_error(f"progress is a bool or a function, not {progress!r}")
        self._label = label
        self._progress = progress
        self._stop = stop
        self._bar: Any = None

    @property
    def callback(self) -> Callback | None:
        return None if self._progress in (None, False) and self._stop is None else self._report

    def _report(self, done: int, total: int) -> None:
        if callable(self._progress):
            self._progress(done, total)
        elif self._progress:
            self._draw(done, total)
        self.check_stop()

    def check_stop(self) -> None:
        if self._stop is not None and self._stop.is_set():
            raise _errors.error("cancelled", "cancelled")

    def _draw(self, done: int, total: int) -> None:
        if self._bar is None:
            from tqdm.auto import tqdm

            self._bar = tqdm(desc=self._label, total=total, unit="B", unit_scale=True)
        self._bar.update(done - self._bar.n)

    def close(self) -> None:
        if self._bar is not None:
            self._bar.close()
            self._bar = None

    def __enter__(self) -> Self:
        self.check_stop()
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()
