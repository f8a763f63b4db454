from dataclasses import dataclass
from typing import Any, NamedTuple, Self

import numpy as np

from loadstone import _errors, _frameworks, _info, _native, _options
from loadstone._info import Scaling


@dataclass(frozen=True, slots=True)
class LayerConfig:
    """What may differ between the layers of a decoder."""

    __module__ = "loadstone"

    sliding_window: int | None
    """If set, a query sees this many positions at most, its own included."""
    rope_attention_factor: float
    """It multiplies the rotated queries and keys."""
    rope_frequencies: tuple[float, ...] | None
    """Radians per position for each of a head's pairs. `None` for an unknown kind of rope."""


class NativeModule(NamedTuple):
    """The native module gives these by position. Each tensor is a place in its list of arrays."""

    role: str
    layer: int | None
    expert: int | None
    name: str
    rows: int
    columns: int
    dtype: str
    scaling: tuple[Any, ...] | None
    weight: int
    bias: int | None
    scales: int | None
    biases: int | None
    other_scales: dict[str, int]


class _ModuleTensors(NamedTuple):
    weight: Any
    bias: Any
    scales: Any
    biases: Any
    other_scales: dict[str, Any]


def _closed() -> _errors.Error:
    return _errors.error("invalid_argument", "the model is closed")


class Module:
    """A weight of a `ModelWeights`, with its bias and its scales. The constructor is no API.

    Attributes:
        role: What it does in the model: `q_proj`, `router`.
        layer: `None` if it is in no layer.
        expert: `None` if it is no expert's.
        name: Its name in a text-only model of transformers: `model.layers.0.self_attn.q_proj`.
        rows: Rows and columns count values, whatever form the weight is held in.
        columns: A norm's weight is a vector, and has 0.
        dtype: The weight's, as safetensors spells it. It tells GGUF's blocks apart: `Q4_K`.
        scaling: `None` unless the weight needs `scales`. Its names are relative to the module.
    """

    __module__ = "loadstone"

    def __init__(self, native: NativeModule, arrays: list[Any]) -> None:
        self.role = native.role
        self.layer = native.layer
        self.expert = native.expert
        self.name = native.name
        self.rows = native.rows
        self.columns = native.columns
        self.dtype = native.dtype
        self.scaling = None if native.scaling is None else Scaling(*native.scaling)

        def array_at(place: int | None) -> Any:
            return None if place is None else arrays[place]

        self._tensors: _ModuleTensors | None = _ModuleTensors(
            arrays[native.weight],
            array_at(native.bias),
            array_at(native.scales),
            array_at(native.biases),
            {name: arrays[place] for name, place in native.other_scales.items()},
        )

    def __repr__(self) -> str:
        shape = [self.rows, self.columns] if self.columns else [self.rows]
        return f"<loadstone.Module {self.name!r}: {self.role}, {self.dtype} {shape}>"

    def _held(self) -> _ModuleTensors:
        if (tensors := self._tensors) is None:
            raise _closed()
        return tensors

    @property
    def weight(self) -> Any:
        """A quantised weight is as it is stored, unless `load_model` was given a dtype."""
        return self._held().weight

    @property
    def bias(self) -> Any:
        """`None` if the module adds none."""
        return self._held().bias

    @property
    def scales(self) -> Any:
        """`None` unless the module has a `scaling`."""
        return self._held().scales

    @property
    def biases(self) -> Any:
        """The offsets that go with `scales` in the mode `affine`, and otherwise `None`."""
        return self._held().biases

    @property
    def other_scales(self) -> dict[str, Any]:
        """The tensors that `scaling.others` names."""
        return dict(self._held().other_scales)


class ModelWeights:
    """The weights of a model by role, layer and expert. See `loadstone.load_model`.

    >>> with loadstone.load_model("Qwen3-30B-A3B", framework="torch") as model:
    ...     up = model.at("expert_up_proj", layer=0, expert=7).weight

    The values are transformers', even if they came from a GGUF file. It holds no file. Only
    `load_model` makes one: the constructor is no API.
    """

    __module__ = "loadstone"

    def __init__(
        self,
        framework: _frameworks.Framework,
        table: _native.ModelWeights,
        named_arrays: list[tuple[str, Any]],
        to_save: dict[str, int],
        modules: list[tuple[Any, ...]],
    ) -> None:
        # The list is emptied so that, where a framework copies, each original goes at once.
        named_arrays.reverse()
        arrays = [framework.adopt(*named_arrays.pop()) for _ in range(len(named_arrays))]
        self._table = table
        self._modules = tuple(Module(NativeModule(*fields), arrays) for fields in modules)
        self._tensors: dict[str, Any] | None = {
            name: arrays[place] for name, place in to_save.items()
        }
        layers = table.layer_configs()
        self._layer_configs = (
            None if layers is None else tuple(LayerConfig(*fields) for fields in layers)
        )

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_exception: object) -> None:
        self.close()

    def __repr__(self) -> str:
        state = "closed" if self._tensors is None else f"{len(self._modules):,} modules"
        return f"<loadstone.ModelWeights {self.architecture!r}: {state}>"

    @property
    def architecture(self) -> str:
        """The family: `qwen3_moe`."""
        return self._table.architecture()

    @property
    def hyperparameters(self) -> dict[str, Any]:
        """A copy of what the family reads of the config, with transformers' keys and defaults.

        Each value is an `int`, a `float`, a `bool` or a `str`.
        """
        return {
            key: value.item() if isinstance(value, np.generic) else value
            for key, value in self._table.hyperparameters().items()
        }

    @property
    def layer_configs(self) -> tuple[LayerConfig, ...] | None:
        """Each layer's window and rope. `None` unless the family is of Llama's kind."""
        return self._layer_configs

    @property
    def modules(self) -> tuple[Module, ...]:
        """Layer by layer. A tied head is here too, and its weight is the embedding's array."""
        return self._modules

    def at(self, role: str, layer: int | None = None, expert: int | None = None) -> Module:
        """Raises an error that is a `KeyError` if the model has no such module."""
        return self._modules[self._table.at(_module_key(role, layer, expert))]

    def find(self, role: str, layer: int | None = None, expert: int | None = None) -> Module | None:
        """As `at`, but `None` if the model has no such module."""
        index = self._table.find(_module_key(role, layer, expert))
        return None if index is None else self._modules[index]

    def tensors(self) -> dict[str, Any]:
        """What to save: every tensor under its module's name, but those of a tied head."""
        if (tensors := self._tensors) is None:
            raise _closed()
        return dict(tensors)

    def close(self) -> None:
        """Lets every tensor go, also from modules that you hold. Arrays that you hold stay valid.

        It is safe twice. Asking for a tensor is then an error, and the rest can still be read.
        """
        self._tensors = None
        for module in self._modules:
            module._tensors = None


def _module_key(role: str, layer: int | None, expert: int | None) -> "_native._ModuleKey":
    if not isinstance(role, str):
        raise _errors.type_error(f"a role is a str, not {role!r}")
    return (
        _info.checked_name(role),
        _options.module_index("layer", layer),
        _options.module_index("expert", expert),
    )
