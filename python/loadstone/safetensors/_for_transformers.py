"""What `patch_transformers` puts into transformers. It needs the safetensors package."""

import functools
from collections.abc import Callable
from typing import Any

import safetensors

from loadstone.safetensors._errors import SafetensorError
from loadstone.safetensors._reading import safe_open
from loadstone.safetensors._slice import SafeSlice


class BothSafetensorErrors(SafetensorError, safetensors.SafetensorError):
    """Callers of `from_pretrained` catch the original's type for a damaged file."""


def opener(io: str) -> type[safe_open]:
    class PatchedOpen(safe_open):
        _io_of_mmap = io

        def __init__(self, *args: Any, **kwargs: Any) -> None:
            try:
                super().__init__(*args, **kwargs)
            except SafetensorError as error:
                replacement = BothSafetensorErrors(str(error))
                replacement.code = error.code
                raise replacement from None

    return PatchedOpen


def converting(materialize: Callable[..., Any]) -> Callable[..., Any]:
    """Makes the function that turns a slice into a weight convert it as it is read."""

    @functools.wraps(materialize)
    def convert_while_reading(
        tensor: Any, device: Any = None, dtype: Any = None, *args: Any, **kwargs: Any
    ) -> Any:
        if isinstance(tensor, SafeSlice) and dtype is not None:
            tensor = tensor._converted(dtype)
        return materialize(tensor, device, dtype, *args, **kwargs)

    return convert_while_reading
