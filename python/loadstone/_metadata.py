"""Metadata values, between the caller's forms and the native module's."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from loadstone import _errors, _frameworks


def checked(given: Mapping[str, Any] | None) -> dict[str, Any] | None:
    """For saving. Each of a framework's scalars and arrays becomes a native tensor."""
    if given is None:
        return None
    if not isinstance(given, Mapping) or not all(isinstance(key, str) for key in given):
        raise _errors.type_error(f"metadata is a mapping with str keys, not {given!r}")
    return {_checked_value(key, key): _checked_value(key, value) for key, value in given.items()}


def _checked_value(key: str, value: Any) -> Any:
    if isinstance(value, str):
        try:
            value.encode()
        except UnicodeEncodeError:
            raise _errors.error(
                "invalid_argument", f"metadata {key!r}: {value!r} is not valid Unicode"
            ) from None
        return value
    if isinstance(value, bytes | float) or (isinstance(value, int) and -(2**63) <= value < 2**64):
        return value
    if isinstance(value, list | tuple):
        return [_checked_value(key, item) for item in value]
    framework = _frameworks.owner_of(value)
    if framework is None or value.ndim > 1:
        found = repr(value) if framework is None else f"an array of shape {list(value.shape)}"
        raise _errors.type_error(
            f"metadata {key!r}: a value is text, a 64-bit number, a 1-D array or a list of those, "
            f"not {found}"
        )
    if isinstance(value, np.ndarray) and not value.dtype.isnative:
        value = value.astype(value.dtype.newbyteorder("="))
    try:
        return framework.borrow(value).tensor
    except _errors.Error as error:
        raise _errors.error(error.code, f"metadata {key!r}: {error}") from None


def for_mlx(metadata: dict[str, Any]) -> dict[str, Any]:
    """With numbers and booleans as MLX arrays, as MLX's own `load` gives them."""
    mlx = _frameworks.named("mlx")

    def convert(key: str, value: Any) -> Any:
        if isinstance(value, list):
            return [convert(key, item) for item in value]
        return value if isinstance(value, str | bytes) else mlx.adopt(key, np.asarray(value))

    return {key: convert(key, value) for key, value in metadata.items()}
