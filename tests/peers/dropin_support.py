"""For tests that run the same code on the safetensors package and on the drop-in."""

import importlib
import json

import mlx.core as mx
import numpy as np
import torch

MODULES = ("torch", "numpy", "mlx", "flax")


def package(name):
    for module in MODULES:
        importlib.import_module(f"{name}.{module}")
    return importlib.import_module(name)


REAL = package("safetensors")
OURS = package("loadstone.safetensors")


def described(value):
    """Plain data that is equal for arrays of the same kind, dtype, shape and bits."""
    if isinstance(value, dict):
        return {name: described(item) for name, item in value.items()}
    if isinstance(value, torch.Tensor):
        same_size = getattr(torch, f"int{8 * value.element_size()}")
        data = value.view(same_size).numpy().tobytes()
    elif isinstance(value, mx.array):
        data = np.asarray(value.view(mx.uint16) if value.dtype == mx.bfloat16 else value).tobytes()
    elif hasattr(value, "__array__"):
        data = np.asarray(value).tobytes()
    else:
        return value
    return type(value).__name__, str(value.dtype), tuple(value.shape), data


def raw_file(header, data=b""):
    text = json.dumps(header).encode()
    text += b" " * (-len(text) % 8)
    return len(text).to_bytes(8, "little") + text + data


def entry(dtype, shape, begin, end):
    return {"dtype": dtype, "shape": shape, "data_offsets": [begin, end]}


def mappings_of(path):
    """The address ranges at which this process has the file mapped."""
    with open("/proc/self/maps") as maps:
        lines = [line for line in maps if line.rstrip().endswith(str(path.resolve()))]
    return [range(*(int(end, 16) for end in line.split()[0].split("-"))) for line in lines]


def is_mapped(tensor, mappings):
    return any(tensor.data_ptr() in mapping for mapping in mappings)
