"""The half of `Checkpoint` that delivers no tensor: what is inside, and views of it."""

import copy
import os
from collections.abc import Callable, Iterable, Mapping
from typing import Any, Self

from loadstone import (
    _dtypes,
    _errors,
    _files,
    _indexing,
    _info,
    _native,
    _options,
    _recipe,
    _sharding,
)
from loadstone._info import Scaling, Selector, TensorInfo


class Views:
    _opened: _native.Checkpoint | None
    _recipe: _recipe.Recipe

    @property
    def _handle(self) -> _native.Checkpoint:
        opened = self._opened
        if opened is None:
            raise _errors.error("invalid_argument", "the checkpoint is closed")
        return opened

    def _view(self, method: str, *arguments: Any) -> Self:
        """What that method of the native checkpoint gives."""
        view = copy.copy(self)
        view._opened, view._recipe = self._recipe.apply(self._handle, method, *arguments)
        return view

    def _view_that_warns(self, method: str, *arguments: Any) -> Self:
        earlier = set(self._handle.warnings())
        view = self._view(method, *arguments)
        for each in view._handle.warnings():
            if each not in earlier:
                _errors.warn_from_native(*each)
        return view

    def info(self, name: str) -> TensorInfo:
        """The tensor's dtype, shape, size and place."""
        return TensorInfo(*self._handle.info(_info.checked_name(name)))

    def infos(self) -> list[TensorInfo]:
        """Every tensor's `info`, in the order of the data."""
        return [TensorInfo(*fields) for fields in self._handle.infos()]

    def scaling(self, name: str) -> Scaling | None:
        """`None` unless this is a weight with scales beside it. Raises if it cannot be decoded."""
        fields = self._handle.scaling(_info.checked_name(name))
        return None if fields is None else Scaling(*fields)

    @property
    def metadata(self) -> dict[str, Any]:
        """A copy of the metadata. Numbers keep their types, as numpy scalars and arrays."""
        return self._handle.metadata()

    @property
    def format(self) -> str:
        """As `load` names it; `memory` for arrays; `mixed` for a list of different kinds."""
        return self._handle.format()

    @property
    def unknown_classes(self) -> list[str]:
        """The classes of a pickle's objects that were kept as inert placeholders, sorted."""
        return self._handle.unknown_classes()

    @property
    def name(self) -> str:
        """What messages call it: the path that was opened, for one."""
        return self._handle.name()

    def side_file(self, name: str) -> bytes | None:
        """A file of the model folder, such as `config.json`, or `None` if there is none."""
        return self._handle.side_file(_info.checked_name(name))

    @property
    def sources(self) -> list[str]:
        """The names of the files that hold the tensors."""
        return [os.fsdecode(name) for name in self._handle.sources()]

    @property
    def warnings(self) -> list[_errors.CheckpointWarning]:
        """From opening, and from every delivery so far, of this checkpoint or any view of it."""
        return [_errors.warning_from_native(*each) for each in self._handle.warnings()]

    def filter(self, which: Selector) -> Self:
        """A view of the tensors that a glob, any of several, or a predicate on `info` picks."""
        return self._view("filter", _info.native_selector(which))

    def select(self, names: str | Iterable[str]) -> Self:
        """A view of these tensors, in this order."""
        return self._view("select", _info.name_list(names))

    def rename(
        self, how: Callable[[str], str | None] | Mapping[str, str] | Iterable[tuple[str, str]]
    ) -> Self:
        r"""A view with other names.

        `how` is a function, which gives `None` to drop a tensor, or rules from an RE2 pattern to
        its replacement, which apply in turn: `{r"^model\.": "", r"h\.(\d+)": r"layers.\1"}`.
        """
        if not callable(how):
            pairs = how.items() if isinstance(how, Mapping) else how
            rules = [(_info.checked_name(old), _info.checked_name(new)) for old, new in pairs]
            return self._view("rename_by_rules", rules)

        def checked(name: str) -> str | None:
            new_name = how(name)
            return None if new_name is None else _info.checked_name(new_name)

        return self._view("rename_by_function", checked)

    def slice(self, which: Selector, index: Any) -> Self:
        """A view in which each chosen tensor is `tensor[index]`, and little else is read.

        `index` holds ints, slices with positive steps, and an ellipsis: `numpy.s_[..., :512]`.
        """
        selector = _info.native_selector(which)
        self._handle.slice(selector, [])  # Raises for a glob that matches nothing.
        names_by_axes: dict[tuple[_indexing.Axis, ...], set[str]] = {}
        for name, _, shape, *_ in self._handle.filter(selector).infos():
            names_by_axes.setdefault(_indexing.resolve(index, shape, name), set()).add(name)
        view = copy.copy(self)
        for axes, names in names_by_axes.items():
            view = view._view("slice", one_of(names), axes)
        return view

    def transpose(self, which: Selector, axis_a: int = -2, axis_b: int = -1) -> Self:
        """A view in which two axes of each chosen tensor are swapped."""
        return self._view("transpose", _info.native_selector(which), axis_a, axis_b)

    def concat(
        self, groups: Mapping[str, Iterable[str]], axis: int = 0, *, stack: bool = False
    ) -> Self:
        """A view in which each group's parts are one tensor: `{"qkv": ["q", "k", "v"]}`.

        With `stack`, the parts are joined along a new axis.
        """
        if not isinstance(groups, Mapping):
            raise _errors.type_error("concat takes a mapping from each new name to its parts")
        named_parts = [
            (_info.checked_name(name), _info.name_list(parts)) for name, parts in groups.items()
        ]
        return self._view("concat", named_parts, axis, bool(stack))

    def shard(self, rank: int, world_size: int, rules: _sharding.Rules | None = None) -> Self:
        """A view of one rank's part, cut as `torch.chunk` cuts.

        `rules` maps globs to an axis, or to `(axis, [segments])` for a fused weight, where a
        segment is a length or a `Segment`. The first rule that matches a tensor cuts it, and other
        tensors stay whole. With no `rules`, a model of a known family is cut for
        tensor parallelism. A quantised weight is cut with its scales, between its blocks.
        """
        place = _sharding.integer("rank", rank), _sharding.integer("world_size", world_size)
        native = None if rules is None else _sharding.native_rules(rules)
        return self._view("shard", *place, native)

    def cast(self, dtype: Any, which: Selector | None = None) -> Self:
        """A view in which the floating-point tensors, or the chosen ones among them, are `dtype`.

        Quantised weights are decoded, and their scales go. Integers and booleans change only when
        `dtype` is a mapping from names to dtypes.
        """
        if isinstance(dtype, Mapping):
            if which is not None:
                raise _errors.type_error("a mapping from names to dtypes takes no selector")
            pairs = [(_info.checked_name(k), _dtypes.name_of(v)) for k, v in dtype.items()]
            return self._view_that_warns("cast_each", pairs)
        name = _dtypes.name_of(dtype)
        if which is None:
            return self._view_that_warns("cast", name)
        return self._view_that_warns("cast_some", name, _info.native_selector(which))

    def dequantize(
        self, dtype: Any = "float32", *, keep: Selector = (), group_size: int | None = None
    ) -> Self:
        """A view in which the quantised weights, but for `keep`, are decoded to `dtype`.

        `group_size` is for MLX's weights that have no config.
        """
        arguments = _dtypes.name_of(dtype), _info.native_selector(keep), _options.group(group_size)
        return self._view_that_warns("dequantize", *arguments)

    def quantize(
        self,
        type: str | None = None,
        *,
        keep: Selector = (),
        group_size: int | None = None,
        imatrix: str | os.PathLike[Any] | None = None,
        tensor_type: Mapping[str, str] | Iterable[tuple[str, str]] = (),
        size: int | str | None = None,
    ) -> Self:
        """A view in which the weight matrices, but for `keep`, are quantised.

        `type` is one of llama-quantize's names, such as `Q8_0`, `Q4_K_M` or `IQ3_XS`; `mlx-` and
        a number of bits; or `fp8`, `fp8-block`, `nvfp4` or `w4a16`. `group_size` is 32, 64 or 128:
        by default 64 for MLX, and 128 for `w4a16`.

        The rest is for ggml's types. `imatrix` is the path or URL of a GGUF model's importance
        matrix. `tensor_type` maps globs to dtypes, and the first that matches a matrix wins. `size`
        takes the place of `type`: the most that all the tensors may take, in bytes or as `"4.5GB"`.
        """
        if not isinstance(type, str) and (type is not None or size is None):
            raise _errors.type_error(f"type is a str, such as 'Q8_0', not {type!r}")
        return self._view_that_warns(
            "quantize",
            type or "",
            _info.native_selector(keep),
            _options.group(group_size),
            None if imatrix is None else _recipe.Path(_options.path("imatrix", imatrix)),
            _options.text_pairs("tensor_type", tensor_type),
            None if size is None else _options.size("size", size),
        )

    def merge_lora(
        self, adapter: str | os.PathLike[Any], dtype: Any = None, *, scale: float = 1.0
    ) -> Self:
        """A view with the adapter at that path added to the weights, at the strength `scale`.

        A changed weight is by default in its own dtype, or in float32 if it was quantised.
        """
        if not isinstance(adapter, str | os.PathLike):
            raise _errors.type_error(f"an adapter is a path, not {adapter!r}")
        name = None if dtype is None else _dtypes.name_of(dtype)
        return self._view_that_warns(
            "merge_lora", _recipe.Path(_files.encoded_path(adapter)), name, float(scale)
        )

    def to_gguf(self) -> Self:
        """A view of a known family's folder as llama.cpp wants it."""
        return self._view_that_warns("to_gguf")

    def from_gguf(self) -> Self:
        """A view of a GGUF model with transformers' names and values, and a `config.json`."""
        return self._view_that_warns("from_gguf")


def one_of(names: set[str]) -> Callable[[tuple[Any, ...]], bool]:
    return lambda fields: fields[0] in names
