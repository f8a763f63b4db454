"""Makes transformers read its safetensors files through Loadstone."""

import importlib
from types import ModuleType
from typing import Any

from loadstone import _errors

_IO_MODES = ("auto", "read", "direct", "map")
_originals: dict[tuple[ModuleType, str], Any] = {}


def patch_transformers(*, io: str = "map") -> None:
    """Makes `from_pretrained` of transformers 5 load through Loadstone, until it is undone.

    A weight that needs another dtype is converted as it is read. `io` is as for `load`. The
    default maps the other weights, as transformers does by itself.
    """
    if io not in _IO_MODES:
        raise _errors.error(
            "invalid_argument", f"unknown io mode {io!r}; the modes are {', '.join(_IO_MODES)}"
        )
    version = importlib.import_module("transformers").__version__
    if int(version.partition(".")[0]) < 5:
        raise _errors.error("unsupported", f"this needs transformers 5, and {version} is installed")
    modeling = importlib.import_module("transformers.modeling_utils")
    loading = importlib.import_module("transformers.core_model_loading")
    from loadstone.safetensors import _for_transformers

    unpatch_transformers()
    _replace(modeling, "safe_open", _for_transformers.opener(io))
    # It is private. In a version without it, transformers converts after the read.
    if hasattr(loading, "_materialize_copy"):
        converting = _for_transformers.converting(loading._materialize_copy)
        _replace(loading, "_materialize_copy", converting)


def unpatch_transformers() -> None:
    """Undoes `patch_transformers`. Models that have been loaded stay as they are."""
    while _originals:
        (module, name), original = _originals.popitem()
        setattr(module, name, original)


def _replace(module: ModuleType, name: str, replacement: object) -> None:
    _originals[module, name] = getattr(module, name)
    setattr(module, name, replacement)
