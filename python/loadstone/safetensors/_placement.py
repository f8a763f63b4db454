"""The `framework` and `device` arguments of safetensors."""

import re
from typing import Any

import numpy as np
import numpy.typing as npt

from loadstone import _errors, _frameworks, _options
from loadstone.safetensors._errors import SafetensorError

_FRAMEWORKS = {
    "pt": "torch",
    "torch": "torch",
    "pytorch": "torch",
    "np": "numpy",
    "numpy": "numpy",
    "jax": "jax",
    "flax": "jax",
    "mlx": "mlx",
}
_DEVICE = re.compile(r"cpu|mps(:0)?|(cuda|musa|npu|xpu|xla|mlu|hpu)(:[0-9]+)?")


def _checked_device(device: Any) -> str | int:
    if isinstance(device, int) and device >= 0:
        return device
    name = "cpu" if device is None else str(device)
    if not _DEVICE.fullmatch(name):
        raise SafetensorError(f"unknown device {device!r}; write it as 'cpu', 'cuda:1' or 1")
    # Without an index this API means the first device, where torch means the current one.
    return name if name == "cpu" or ":" in name else f"{name}:0"


class Placement:
    """Turns loaded arrays into the framework's, on the device."""

    def __init__(self, framework: str, device: Any = "cpu") -> None:
        if not isinstance(framework, str):
            raise _errors.type_error(f"framework is a str, not {framework!r}")
        if framework not in _FRAMEWORKS:
            raise SafetensorError(
                f"unknown framework {framework!r}; the frameworks are {', '.join(_FRAMEWORKS)}"
            )
        self.name = _FRAMEWORKS[framework]
        self._device = _checked_device(device)
        if self._device != "cpu" and self.name != "torch":
            raise SafetensorError(f"only torch takes a device; {self.name} was given {device!r}")
        self.framework = _frameworks.named(self.name)
        self._moves = self._device != "cpu"
        if self.name == "jax":
            import jax

            self._moves = jax.default_backend() != "cpu"

    def straight_to_device(self) -> _options.Load | None:
        """Options with which the library itself delivers to the device, if it can reach it."""
        device = _options.device_name(self._device)
        if device == "cpu":
            return None
        from loadstone._frameworks.torch import reaches

        options = _options.Load(device=device)
        return _frameworks.placed(self.framework, options) if reaches(device) else None

    def adopt(self, name: str, array: npt.NDArray[Any]) -> Any:
        """The framework's array, on the cpu."""
        if self.name == "mlx" and array.dtype == np.float64:
            with np.errstate(over="ignore"):
                array = array.astype(np.float32)  # As the original does: MLX's GPU has no F64.
        return self.framework.adopt(name, array)

    def moved(self, tensor: Any) -> Any:
        """From the cpu to the device, which for JAX is its default one."""
        if not self._moves:
            return tensor
        if self.name == "jax":
            import jax

            return jax.device_put(tensor, jax.devices()[0])
        return tensor.to(self._device)

    def place_all(self, arrays: dict[str, Any]) -> dict[str, Any]:
        """In place, so that where an array is copied, each original goes as its copy is made."""
        if self.name != "mlx" and not self._moves:
            return _frameworks.adopt_all(self.framework, arrays)
        for name in arrays:
            arrays[name] = self.moved(self.adopt(name, arrays[name]))
        return arrays
