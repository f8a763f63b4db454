"""Prints, as JSON, the public names and parameters of the loadstone package that it can import.

The arguments name modules to stand in for, such as a framework that is not installed.
"""

import importlib
import inspect
import json
import pkgutil
import sys
from unittest.mock import MagicMock

LITERALS = (type(None), bool, int, float, str, bytes, tuple)


def parameters_of(function):
    try:
        parameters = inspect.signature(function).parameters.values()
    except ValueError:  # A built-in's signature is not always known.
        return None
    return [
        {
            "name": each.name,
            "kind": each.kind.name,
            "required": each.default is each.empty and not each.kind.name.startswith("VAR_"),
            "default": repr(each.default) if isinstance(each.default, LITERALS) else None,
        }
        for each in parameters
    ]


def members_of(owner):
    """Its public attributes and fields, and the special methods that the package defines."""
    names = {name for name in dir(owner) if not name.startswith("_")}
    for base in owner.__mro__:
        if base.__module__.partition(".")[0] == "loadstone":
            names |= {name for name in inspect.get_annotations(base) if not name.startswith("_")}
            names |= {
                name
                for name, value in vars(base).items()
                if name.startswith("__") and inspect.isfunction(value)
            }
    return sorted(names - {"__init__", "__post_init__", "__del__"})


def describe(path, value):
    yield path, parameters_of(value) if callable(value) else None
    if inspect.isclass(value):
        for name in members_of(value):
            member = getattr(value, name, None)
            yield f"{path}.{name}", parameters_of(member) if callable(member) else None


def describe_module(module):
    for name in module.__all__:
        yield from describe(f"{module.__name__}.{name}", getattr(module, name))
    for child in pkgutil.iter_modules(getattr(module, "__path__", [])):
        if not child.name.startswith("_"):
            yield from describe_module(importlib.import_module(f"{module.__name__}.{child.name}"))


if __name__ == "__main__":
    sys.modules.update({name: MagicMock() for name in sys.argv[1:]})
    package = importlib.import_module("loadstone")
    json.dump({"file": package.__file__, "names": dict(describe_module(package))}, sys.stdout)
