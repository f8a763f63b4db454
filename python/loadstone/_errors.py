"""The exception and the warning, and how the library's codes become them."""

import builtins
import os
import sys
import warnings
from types import FrameType
from typing import Any


class Error(Exception):
    """Every failure. Each is also the built-in type that fits, such as `FileNotFoundError`."""

    code: str = "invalid_argument"
    """Why it failed, as a stable word: `truncated`, `tensor_not_found`."""

    def __str__(self) -> str:
        # KeyError would quote the message, and OSError would replace it.
        return str(self.args[0]) if self.args else ""

    def __reduce__(self) -> tuple[Any, ...]:
        # OSError pickles its number only if the constructor was given it.
        system = {key: getattr(self, key) for key in ("errno", "strerror") if hasattr(self, key)}
        return type(self), self.args, vars(self) | system


class CheckpointWarning(UserWarning):
    """Something to know about a checkpoint or a cast, though the operation went on."""

    code: str = "nonstandard"
    """`nonstandard`, `ignored`, `overflow` or `waiting`."""


Error.__module__ = CheckpointWarning.__module__ = "loadstone"

# In the order of the library's ErrorCode, which counts from 1.
_BUILTIN_OF_CODE: dict[str, type[Exception]] = {
    "invalid_argument": ValueError,
    "file_not_found": FileNotFoundError,
    "file_exists": FileExistsError,
    "io": OSError,
    "unknown_format": ValueError,
    "truncated": ValueError,
    "malformed": ValueError,
    "unsupported": ValueError,
    "limit_exceeded": ValueError,
    "out_of_memory": MemoryError,
    "tensor_not_found": KeyError,
    "duplicate_name": ValueError,
    "shape_mismatch": ValueError,
    "value_out_of_range": ValueError,
    "file_changed": OSError,
    "cancelled": RuntimeError,
    "tensor_unused": ValueError,
    "device": RuntimeError,
    "network": ConnectionError,
    "access_denied": PermissionError,
}
_WARNING_CODES = ("nonstandard", "ignored", "overflow", "waiting")

_classes: dict[type[Exception], type[Error]] = {}


def _class_that_is_also(builtin: type[Exception]) -> type[Error]:
    if builtin not in _classes:
        made = type(f"Loadstone{builtin.__name__}", (Error, builtin), {"__module__": __name__})
        _classes.setdefault(builtin, made)
    return _classes[builtin]


def __getattr__(name: str) -> type[Error]:
    """Finds those classes for pickle, which carries errors out of worker processes."""
    if not name.startswith("Loadstone"):
        raise AttributeError(name)
    return _class_that_is_also(getattr(builtins, name.removeprefix("Loadstone")))


def error(code: str, message: str, builtin: type[Exception] | None = None) -> Error:
    made = _class_that_is_also(builtin or _BUILTIN_OF_CODE[code])(message)
    made.code = code
    return made


def type_error(message: str) -> Error:
    return error("invalid_argument", message, TypeError)


def from_native(number: int, message: str, errno: int) -> Error:
    code = list(_BUILTIN_OF_CODE)[number - 1]
    # OSError picks its subclass from the number: PermissionError, IsADirectoryError.
    made = error(code, message, type(OSError(errno, "")) if code == "io" else None)
    if errno and isinstance(made, OSError):
        made.errno, made.strerror = errno, os.strerror(errno)
    return made


def warning(code: str, message: str) -> CheckpointWarning:
    made = CheckpointWarning(message)
    made.code = code
    return made


def warning_from_native(number: int, message: str) -> CheckpointWarning:
    return warning(_WARNING_CODES[number - 1], message)


def warn(issued: CheckpointWarning) -> None:
    """Issues the warning at the line that called into this package."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame and frame.f_globals.get("__name__", "").partition(".")[0] == "loadstone":
        frame, level = frame.f_back, level + 1
    warnings.warn(issued, stacklevel=level)


def warn_from_native(number: int, message: str) -> None:
    warn(warning_from_native(number, message))
