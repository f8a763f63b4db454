"""Reads safetensors files with numpy alone, so that no contestant checks its own work."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from harness.fingerprint import Bytes


@dataclass(frozen=True)
class StoredTensor:
    dtype: str
    shape: list[int]
    data: Bytes


def map_tensors(path: Path) -> dict[str, StoredTensor]:
    """In name order. The file stays mapped while any of them lives."""
    file = np.asarray(np.memmap(path, np.uint8, "r"))
    start = 8 + int.from_bytes(file[:8].tobytes(), "little")
    header = json.loads(file[8:start].tobytes())
    header.pop("__metadata__", None)
    data = file[start:]
    return {
        name: StoredTensor(entry["dtype"], entry["shape"], data[slice(*entry["data_offsets"])])
        for name, entry in sorted(header.items())
    }
