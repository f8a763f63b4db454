"""Paths and file objects, in the forms that the native module takes."""

import io
import os
import threading
from typing import Any

from loadstone import _errors


def encoded_path(path: str | bytes | os.PathLike[Any]) -> bytes:
    encoded = os.fsencode(path)
    if b"\0" in encoded:
        shown = "URL" if b"://" in encoded else os.fspath(path)  # A URL may hold a secret.
        raise _errors.error("invalid_argument", f"the path {shown!r} has a null byte")
    return encoded


def _checked_name(file: Any, mode: str) -> str:
    path = getattr(file, "name", None)
    name = path if isinstance(path, str) else f"<{type(file).__name__}>"
    name = name.encode(errors="backslashreplace").decode()
    if isinstance(file, io.TextIOBase):
        raise _errors.type_error(f"{name}: it is open as text; open it with mode {mode!r}")
    return name


class Reader:
    """A seekable binary file, from its present position to its end."""

    def __init__(self, file: Any) -> None:
        self.name = _checked_name(file, "rb")
        self._file = file
        self._start: int = file.tell()
        file.seek(0, os.SEEK_END)
        self.size: int = max(0, file.tell() - self._start)
        self._lock = threading.Lock()

    def read(self, offset: int, into: memoryview) -> None:
        with self._lock:
            self._file.seek(self._start + offset)
            done = 0
            while done < len(into):
                with into[done:] as rest:
                    count = self._read_some(rest)
                if not count:
                    raise _errors.error(
                        "truncated",
                        f"{self.name}: truncated: it ends at byte {offset + done:,}, "
                        f"though its size was {self.size:,}",
                    )
                done += count

    def _read_some(self, into: memoryview) -> int | None:
        # A subclass of RawIOBase that defines only `read` inherits a `readinto` that fails.
        if getattr(type(self._file), "readinto", None) is not io.RawIOBase.readinto and hasattr(
            self._file, "readinto"
        ):
            count: int | None = self._file.readinto(into)
            return count
        data = self._file.read(len(into))
        into[: len(data)] = data
        return len(data)


class Writer:
    """A binary file that is written in order and never sought: one that appends could not be."""

    def __init__(self, file: Any) -> None:
        self.name = _checked_name(file, "wb")
        self._file = file

    def write(self, data: memoryview) -> None:
        if not isinstance(self._file, io.IOBase):
            self._file.write(bytes(data))  # Only the io module's files promise not to keep it.
            return
        done = 0
        while done < len(data):
            with data[done:] as rest:
                count = self._file.write(rest)
            if count is None and not isinstance(self._file, io.RawIOBase):
                return
            if not count:
                raise _errors.error("io", f"{self.name}: it takes no more bytes; it must block")
            done += count

    def flush(self) -> None:
        if hasattr(self._file, "flush"):
            self._file.flush()
