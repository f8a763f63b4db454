import operator
import os
from collections.abc import Mapping, Sequence
from typing import Any

from loadstone import _dtypes, _errors, _files, _frameworks, _info, _metadata, _native, _options
from loadstone.safetensors._errors import SafetensorError, translating

_DTYPES = (
    "bool",
    *(f"{kind}{bits}" for kind in ("int", "uint") for bits in (8, 16, 32, 64)),
    *(f"float{bits}" for bits in (16, 32, 64)),
    "bfloat16",
    "complex64",
    *(f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")),
    _dtypes.FP4_PAIRS,
)


def _unsigned(argument: str, value: int) -> int:
    number = operator.index(value)
    if not 0 <= number < 2**63:
        raise OverflowError(f"{argument}: {number} is not from 0 to 2**63 - 1")
    return number


class TensorSpec:
    """A tensor's bytes by their address. The caller keeps that memory alive while it is saved.

    `dtype` is given as Python spells it (`bfloat16`), and reads as the file does (`BF16`). For
    `float4_e2m1fn_x2`, the last dimension is given in pairs, and reads in values.
    """

    __module__ = "loadstone.safetensors"

    def __init__(self, *, dtype: str, shape: Sequence[int], data_ptr: int, data_len: int) -> None:
        if not isinstance(dtype, str):
            raise _errors.type_error(f"dtype is a str, not {dtype!r}")
        if dtype not in _DTYPES:
            raise SafetensorError(f"unknown dtype {dtype!r}; the dtypes are {', '.join(_DTYPES)}")
        self._dtype = _native.dtype_name(dtype)
        self._shape = [_unsigned("shape", length) for length in shape]
        if dtype == _dtypes.FP4_PAIRS and self._shape:
            self._shape[-1] *= 2
        self._data_ptr = _unsigned("data_ptr", data_ptr)
        self._data_len = _unsigned("data_len", data_len)

    @property
    def dtype(self) -> str:
        return self._dtype

    @property
    def shape(self) -> list[int]:
        return list(self._shape)

    @property
    def data_ptr(self) -> int:
        return self._data_ptr

    @property
    def data_len(self) -> int:
        return self._data_len

    def __repr__(self) -> str:
        return (
            f"TensorSpec(dtype={self.dtype!r}, shape={self.shape}, data_ptr={self.data_ptr}, "
            f"data_len={self.data_len})"
        )


def _open_specs(specs: Mapping[str, TensorSpec]) -> _native.Checkpoint:
    if not isinstance(specs, Mapping):
        raise _errors.type_error(f"expected a dict of TensorSpecs, not {type(specs).__name__}")
    tensors = []
    for name, spec in specs.items():
        if not isinstance(spec, TensorSpec):
            raise _errors.type_error(f"tensor {name!r}: expected a TensorSpec, not {spec!r}")
        tensor = _native.Tensor.from_address(spec, spec.data_ptr, spec.dtype, spec.shape, [], "cpu")
        if tensor.bytes != spec.data_len or (spec.data_len and not spec.data_ptr):
            raise SafetensorError(f"tensor {name!r} takes {tensor.bytes} bytes, but is {spec!r}")
        tensors.append(tensor)
    return _native.open_tensors(_info.name_list(specs), tensors)


def _save_options(metadata: Mapping[str, str] | None) -> _options.Save:
    checked = _metadata.checked(metadata)
    for key, value in (metadata or {}).items():
        if not isinstance(value, str):
            raise _errors.type_error(f"metadata {key!r}: a value is a str, not {value!r}")
    return _options.Save(metadata=checked, format="safetensors")


def _to_bytes(checkpoint: _native.Checkpoint, metadata: Mapping[str, str] | None) -> bytes:
    output = _native.BytesOutput()
    _native.save(output, checkpoint, _save_options(metadata))
    return output.value()


def _to_file(
    checkpoint: _native.Checkpoint,
    filename: str | os.PathLike[Any],
    metadata: Mapping[str, str] | None,
) -> None:
    output = _native.FileOutput(_files.encoded_path(filename), False)
    _native.save(output, checkpoint, _save_options(metadata))


@translating()
def serialize(
    tensor_dict: Mapping[str, TensorSpec], metadata: Mapping[str, str] | None = None
) -> bytes:
    """The bytes of a safetensors file that holds these tensors."""
    return _to_bytes(_open_specs(tensor_dict), metadata)


@translating()
def serialize_file(
    tensor_dict: Mapping[str, TensorSpec],
    filename: str | os.PathLike[Any],
    metadata: Mapping[str, str] | None = None,
) -> None:
    """Writes these tensors to a safetensors file, atomically and without syncing it."""
    _to_file(_open_specs(tensor_dict), filename, metadata)


def _open_arrays(arrays: Mapping[str, Any]) -> _native.Checkpoint:
    if not isinstance(arrays, Mapping):
        raise _errors.type_error(f"expected a dict of arrays, not {type(arrays).__name__}")
    return _frameworks.open_arrays(arrays)


@translating()
def save_bytes(arrays: Mapping[str, Any], metadata: Mapping[str, str] | None) -> bytes:
    return _to_bytes(_open_arrays(arrays), metadata)


@translating()
def save_path(
    arrays: Mapping[str, Any], filename: str | os.PathLike[Any], metadata: Mapping[str, str] | None
) -> None:
    _to_file(_open_arrays(arrays), filename, metadata)
