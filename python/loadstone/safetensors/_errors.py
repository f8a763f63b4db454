from collections.abc import Callable
from functools import wraps
from typing import ParamSpec, TypeVar

from loadstone._errors import Error

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")


class SafetensorError(Error):
    """A file, a tensor or an argument that safetensors would refuse."""

    __module__ = "loadstone.safetensors"


def translating(
    *kept: type[BaseException],
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Makes a function raise `SafetensorError` for any `Error` but a `TypeError` and `kept`."""

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        @wraps(function)
        def translated(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            try:
                return function(*args, **kwargs)
            except Error as error:
                if isinstance(error, (SafetensorError, TypeError, MemoryError, *kept)):
                    raise
                replacement = SafetensorError(str(error))
                replacement.code = error.code
                raise replacement from None

        return translated

    return decorate
