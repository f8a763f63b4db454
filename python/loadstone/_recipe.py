"""How a checkpoint was opened and viewed, so that another process can do the same."""

import os
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from loadstone import _errors, _native


class Average(NamedTuple):
    weights: tuple[float, ...]
    dtype: str | None


class Opening(NamedTuple):
    sources: tuple["bytes | Recipe | Unshareable", ...]
    format: str
    limits: dict[str, int]
    average: Average | None = None
    """If set, the sources are recipes whose results are summed, and not joined."""


class Path(bytes):
    """A path or a URL, which is pickled in a form that holds in any working directory."""

    def __init__(self, path: bytes) -> None:
        is_relative = path and b"://" not in path and not os.path.isabs(path)
        self._absolute = os.path.join(os.getcwdb(), path) if is_relative else path

    def __reduce__(self) -> tuple[Any, ...]:
        return bytes, (self._absolute,)


class Unshareable(NamedTuple):
    """A source that only this process has."""

    kind: str


class Answers:
    """Stands in for a caller's predicate or renamer, which may not be picklable, or not pure."""

    def __init__(self) -> None:
        self._by_name: dict[str, Any] = {}

    def recording(self, function: Callable[[Any], Any]) -> Callable[[Any], Any]:
        def ask(question: Any) -> Any:
            answer = self._by_name[_name_in(question)] = function(question)
            return answer

        return ask

    def __call__(self, question: Any) -> Any:
        return self._by_name[_name_in(question)]


def _name_in(question: str | tuple[Any, ...]) -> str:
    """A renamer gets a name, and a predicate a tensor's fields."""
    return question if isinstance(question, str) else question[0]


_View = tuple[str, tuple[Any, ...]]
"""A method of the native checkpoint, and its arguments."""


class Recipe:
    """An opening, and the views that followed. Views share the recipe that they extend."""

    def __init__(
        self, opening: Opening, views: tuple[_View, ...] = (), earlier: "Recipe | None" = None
    ) -> None:
        self._opening = opening
        self._views = views
        self._earlier = earlier

    def __reduce__(self) -> tuple[Any, ...]:
        return Recipe, (self._opening, self._all_views())  # A long chain would overflow the stack.

    def apply(
        self, opened: _native.Checkpoint, method: str, *arguments: Any
    ) -> tuple[_native.Checkpoint, "Recipe"]:
        """Makes a view of `opened`, which is this recipe's result. Gives it with its own recipe."""
        kept = tuple(Answers() if callable(each) else each for each in arguments)
        passed = (
            stand_in.recording(each) if callable(each) else each
            for each, stand_in in zip(arguments, kept, strict=True)
        )
        return getattr(opened, method)(*passed), Recipe(self._opening, ((method, kept),), self)

    def require_shareable(self, name: str) -> None:
        for source in self._leaves():
            if isinstance(source, Unshareable):
                raise _errors.type_error(
                    f"{name}: this checkpoint cannot be pickled, because it reads from "
                    f"{source.kind}, which another process cannot open; open a path or a URL"
                )

    def follow(self, versions: Mapping[bytes, bytes]) -> _native.Checkpoint:
        """Opens and views again. Raises if a file is not at the version that it had before."""
        sources, format, limits, average = self._opening
        inputs: list[Any] = [
            each.follow(versions) if isinstance(each, Recipe) else each for each in sources
        ]
        if average is None:
            opened = _native.open(inputs, format, limits, False, lambda: None)
        else:
            opened = _native.average(inputs, *average)
        _require_unchanged(opened, versions)
        for method, arguments in self._all_views():
            opened = getattr(opened, method)(*arguments)
        _require_unchanged(opened, versions)  # Views read configs and adapters.
        return opened

    def _all_views(self) -> tuple[_View, ...]:
        backwards: list[_View] = []
        recipe: Recipe | None = self
        while recipe is not None:
            backwards += reversed(recipe._views)
            recipe = recipe._earlier
        return tuple(reversed(backwards))

    def _leaves(self) -> Iterator[bytes | Unshareable]:
        for source in self._opening.sources:
            if isinstance(source, Recipe):
                yield from source._leaves()
            else:
                yield source


IN_MEMORY = Recipe(Opening((Unshareable("memory"),), "", {}))


def _require_unchanged(opened: _native.Checkpoint, versions: Mapping[bytes, bytes]) -> None:
    for file, version in opened.file_versions().items():
        if versions.get(file) != version:
            raise _errors.error(
                "file_changed",
                f"{file.decode(errors='backslashreplace')}: it has changed since the pickled "
                "checkpoint was opened; open it again",
            )
