"""`save`, as MLX and numpy spell it. A path gets the format's extension if it lacks it."""

from collections.abc import Mapping
from typing import Any

from loadstone import _errors
from loadstone._save import Destination, save, with_extension


def save_safetensors(
    file: Destination, arrays: Mapping[str, Any], metadata: Mapping[str, Any] | None = None
) -> None:
    """Saves arrays as safetensors. A path gets the extension `.safetensors` if it lacks it."""
    save(with_extension(file, ".safetensors"), arrays, metadata, format="safetensors")


def save_gguf(
    file: Destination, arrays: Mapping[str, Any], metadata: Mapping[str, Any] | None = None
) -> None:
    """Saves arrays as GGUF. A path gets the extension `.gguf` if it lacks it.

    A framework's scalars and 1-D arrays in `metadata` keep their types. Python's own numbers take
    64 bits.
    """
    save(with_extension(file, ".gguf"), arrays, metadata, format="gguf")


def savez(file: Destination, *args: Any, **kwargs: Any) -> None:
    """Saves arrays as npz. A path gets the extension `.npz` if it lacks it.

    Positional arrays are named `arr_0`, `arr_1` and so on. Every keyword is an array's name; for
    options, use `save`.
    """
    save(with_extension(file, ".npz"), _named(args, kwargs), format="npz")


def savez_compressed(file: Destination, *args: Any, **kwargs: Any) -> None:
    """`savez`, deflated."""
    save(with_extension(file, ".npz"), _named(args, kwargs), format="npz", compress=True)


def _named(positional: tuple[Any, ...], named: dict[str, Any]) -> dict[str, Any]:
    numbered = {f"arr_{index}": array for index, array in enumerate(positional)}
    for name in numbered:
        if name in named:
            raise _errors.error(
                "duplicate_name", f"the keyword {name} is also the name of a positional array"
            )
    return named | numbered
