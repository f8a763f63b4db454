from typing import Any

from loadstone import _dtypes, _errors, _indexing
from loadstone.safetensors._errors import SafetensorError, translating
from loadstone.safetensors._file import File

# Casts among these round as `Tensor.to` does.
_CAST_AS_IN_TORCH = {"float16": "F16", "bfloat16": "BF16", "float32": "F32"}


class SafeSlice:
    """A tensor that has not been read. Indexing it reads only the part that is asked for."""

    __slots__ = ("_dtype", "_file", "_name", "_quantization", "_shape", "_torch_indexes")

    def __init__(self, file: File, name: str, torch_indexes: bool) -> None:
        self._file = file
        self._name = name
        _, self._dtype, self._shape, _, _, _, self._quantization = file.opened.info(name)
        # torch would count pairs of FP4 values, where the shape counts values.
        self._torch_indexes = torch_indexes and self._dtype != "F4"

    def get_shape(self) -> list[int]:
        """The whole tensor's shape."""
        return list(self._shape)

    def get_dtype(self) -> str:
        """The dtype as the file spells it: `BF16`."""
        return self._dtype

    @translating()
    def __getitem__(self, index: Any) -> Any:
        file = self._file
        if index is Ellipsis:
            return file.placed(self._name)
        if not self._torch_indexes:
            part = self._read(slice(0, 0) if isinstance(index, list) and not index else index)
        elif self._name in file.mapped() or not self._reads_as_torch_would(index):
            part = file.tensor(self._name)[index]
        else:
            part = self._read(index)
        return file.placement.moved(part)

    def __repr__(self) -> str:
        return f"<slice of {self._name!r}: {self._dtype} {self.get_shape()}>"

    def _read(self, index: Any) -> Any:
        try:
            axes = _indexing.resolve(index, self._shape, self._name)
        except TypeError as error:
            if any(isinstance(item, slice) and not _has_integers(item) for item in _items(index)):
                raise
            raise SafetensorError(str(error)) from None
        view = self._file.opened.select([self._name]).slice(["*"], axes)
        return self._file.read(view, self._name)

    def _reads_as_torch_would(self, index: Any) -> bool:
        """False for torch's further kinds of index, and for a wrong one, which torch refuses."""
        if not all(item is Ellipsis or type(item) in (int, slice) for item in _items(index)):
            return False
        try:
            _indexing.resolve(index, self._shape, self._name)
        except _errors.Error:
            return False
        return True

    def _converted(self, dtype: Any) -> Any:
        """The tensor, read as torch's `dtype`. Where torch had better convert it, this slice."""
        wanted = _CAST_AS_IN_TORCH.get(_dtypes.long_name_of(dtype))
        is_plain = self._dtype in _CAST_AS_IN_TORCH.values() and not self._quantization
        if wanted is None or wanted == self._dtype or not is_plain:
            return self
        view = self._file.opened.select([self._name]).cast(wanted)
        return self._file.placement.moved(self._file.read(view, self._name))


def _items(index: Any) -> tuple[Any, ...]:
    return index if isinstance(index, tuple) else (index,)


def _has_integers(item: slice) -> bool:
    bounds = (item.start, item.stop, item.step)
    return all(bound is None or hasattr(bound, "__index__") for bound in bounds)
