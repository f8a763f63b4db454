import os
import threading
from collections.abc import Sequence
from pathlib import Path

from loadstone import _errors, _native, _options
from loadstone._progress import Progress, Watcher


def pull(
    url: str,
    *,
    include: str | Sequence[str] = (),
    progress: Progress = False,
    stop: threading.Event | None = None,
) -> Path:
    """Downloads `hf://owner/name[@revision][/path]` into huggingface_hub's cache.

    It takes the weights that `open` would choose, with their config and tokenizer; or the files
    whose paths match the globs of `include`. Each is checked against its hash, and a pull that was
    cut short goes on where it stopped. Gives the folder or the file in the cache.
    """
    globs = [include] if isinstance(include, str) else list(include)
    if not all(isinstance(text, str) for text in (url, *globs)):
        raise _errors.type_error("the URL and each glob must be a str")
    with Watcher("Pulling", progress, stop) as watcher:
        path = _native.pull(
            url, globs, _options.Load(progress=watcher.callback), watcher.check_stop
        )
    return Path(os.fsdecode(path))
