import os
import threading
from collections.abc import Sequence
from pathlib import Path

from loadstone import _errors, _native, _options
from loadstone._progress import Progress, Watcher


def pull(
    url: str,
    directory: str | os.PathLike[str] | None = None,
    *,
    include: str | Sequence[str] = (),
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
) -> Path:
    """Downloads `hf://owner/name[@revision][/path]`, or what the address of its page names.

    It takes the weights that `open` would choose, with their config and tokenizer; or the files
    whose paths match the globs of `include`. Each is checked against its hash, and a pull that was
    cut short goes on where it stopped. Gives the folder or the file that was asked for.

    The files go into huggingface_hub's cache, or else into `directory` as ordinary files. A file
    that `directory` has with other content is never replaced: that is a `FileExistsError`.
    """
    globs = [include] if isinstance(include, str) else list(include)
    if not all(isinstance(text, str) for text in (url, *globs)):
        raise _errors.type_error("the URL and each glob must be a str")
    if not isinstance(directory, str | os.PathLike | None):
        raise _errors.type_error(f"directory is a path, not {directory!r}")
    folder = b"" if directory is None else os.fsencode(directory or ".")
    with Watcher("Pulling", progress, stop) as watcher:
        watching = _options.Load().updated(
            threads=threads, progress=watcher.callback, check_stop=watcher.check_stop
        )
        path = _native.pull(url, folder, globs, watching)
    return Path(os.fsdecode(path))
