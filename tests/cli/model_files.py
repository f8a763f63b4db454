"""Makes and reads the tests' files without Loadstone."""

import json
import math
import struct
from pathlib import Path

import numpy as np
import safetensors

TINY_MODEL = Path(__file__).parents[2] / "examples/tiny-model"


def write_raw(path, tensors, metadata=None, extra=b""):
    """Writes name -> (dtype, shape, bytes) as given, which the reference writer may refuse to."""
    header = {} if metadata is None else {"__metadata__": metadata}
    data = b""
    for name, (dtype, shape, content) in tensors.items():
        offsets = [len(data), len(data) + len(content)]
        header[name] = {"dtype": dtype, "shape": list(shape), "data_offsets": offsets}
        data += content
    text = json.dumps(header).encode()
    path.write_bytes(struct.pack("<Q", len(text)) + text + data + extra)
    return path


def gguf_text(text):
    return struct.pack("<Q", len(text.encode())) + text.encode()


def write_gguf(path, tensors, metadata=None):
    """From name -> (ggml's type number, shape, bytes) and key -> (type number, value's bytes)."""
    metadata = metadata or {}
    header = b"GGUF" + struct.pack("<IQQ", 3, len(tensors), len(metadata))
    for key, (kind, value) in metadata.items():
        header += gguf_text(key) + struct.pack("<I", kind) + value
    data = b""
    for name, (kind, shape, content) in tensors.items():
        fields = struct.pack(f"<I{len(shape)}QIQ", len(shape), *shape[::-1], kind, len(data))
        header += gguf_text(name) + fields
        data += content + bytes(-len(content) % 32)
    path.write_bytes(header + bytes(-len(header) % 32) + data)
    return path


def write_zeros(path, shape):
    """One F32 tensor `w`, in a sparse file that takes no room on the disk."""
    size = 4 * math.prod(shape)
    text = json.dumps({"w": {"dtype": "F32", "shape": shape, "data_offsets": [0, size]}}).encode()
    with path.open("wb") as file:
        file.write(struct.pack("<Q", len(text)) + text)
        file.truncate(8 + len(text) + size)
    return path


def read_raw(path):
    """name -> (dtype, shape, bytes), from the reference reader."""
    tensors = safetensors.deserialize(path.read_bytes())
    return {name: (t["dtype"], t["shape"], bytes(t["data"])) for name, t in tensors}


def read_metadata(path):
    with safetensors.safe_open(path, "numpy") as file:
        return file.metadata()


def random_floats(*shape, seed=0):
    return np.random.default_rng(seed).standard_normal(shape, dtype=np.float32)


def rows(text):
    """Each line, with single spaces between its words."""
    return [" ".join(line.split()) for line in text.splitlines()]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())
