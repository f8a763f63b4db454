"""Paths and file objects, in the forms that the native module takes."""

import io
import os
import threading
from collections.abc import Callable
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


def _is_plain_file(file: Any) -> bool:
    """Whether its bytes are its descriptor's. A subclass may change them on the way."""
    is_buffered = type(file) in (io.BufferedReader, io.BufferedRandom)
    return type(file.raw if is_buffered else file) is io.FileIO and file.readable()


class Reader:
    """A seekable binary file, from its present position to its end."""

    def __init__(self, file: Any) -> None:
        self.name = _checked_name(file, "rb")
        self._file = file
        self._start: int = file.tell()
        file.seek(0, os.SEEK_END)
        self.size: int = max(0, file.tell() - self._start)
        self._is_plain = _is_plain_file(file)
        if self._is_plain:
            file.flush()
        self._process = os.getpid()
        self._lock = threading.Lock()

    def read(self, offset: int, into: memoryview) -> None:
        start = self._start + offset
        if self._is_plain:
            # Forked processes share a file's position, which these reads neither use nor move.
            descriptor = self._file.fileno()
            self._fill(offset, into, lambda rest, done: os.preadv(descriptor, [rest], start + done))
            return
        self._check_process()
        with self._lock:
            self._file.seek(start)
            self._fill(offset, into, lambda rest, _: self._read_some(rest))

    def _check_process(self) -> None:
        if self._process == os.getpid():
            return
        if not isinstance(self._file, io.BytesIO):
            raise _errors.error(
                "invalid_argument",
                f"{self.name}: this file object cannot be read after a fork, since processes may "
                "move each other's position; open the path, or open the file in this process",
            )
        # A thread of the parent may have held the lock at the fork.
        self._lock, self._process = threading.Lock(), os.getpid()

    def _fill(
        self, offset: int, into: memoryview, read_some: Callable[[memoryview, int], int | None]
    ) -> None:
        done = 0
        while done < len(into):
            with into[done:] as rest:
                count = read_some(rest, done)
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
