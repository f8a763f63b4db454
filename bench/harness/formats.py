"""Copies of a safetensors model in other formats, each written by the format's own library.

numpy has no BF16, so its files hold the same bytes as uint16.
"""

import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import ml_dtypes
import numpy as np
from numpy.typing import NDArray
from safetensors.numpy import save_file

from harness.fingerprint import Bytes
from harness.stored import map_tensors

VOCABULARY = 150_000
SHARD_COUNT = 160


@dataclass(frozen=True)
class Format:
    suffix: str
    # From the path of a safetensors file of BF16 tensors, to a path.
    write: Callable[[Path, Path], None]
    compressed: bool = False


def _words(source: Path) -> dict[str, NDArray[Any]]:
    return {
        name: tensor.data.view(np.uint16).reshape(tensor.shape)
        for name, tensor in map_tensors(source).items()
    }


def _write_npy(source: Path, path: Path) -> None:
    np.save(path, np.concatenate([array.reshape(-1) for array in _words(source).values()]))


def _write_npz(savez: Callable[..., None], source: Path, path: Path) -> None:
    savez(path, **_words(source))


def _write_pytorch(source: Path, path: Path) -> None:
    import torch

    tensors = {name: torch.from_numpy(array.copy()) for name, array in _words(source).items()}
    torch.save({name: tensor.view(torch.bfloat16) for name, tensor in tensors.items()}, path)


def _write_gguf(source: Path, path: Path) -> None:
    """With a byte-pair tokenizer's three lists, as Qwen3's files have."""
    import gguf

    writer = gguf.GGUFWriter(path, "qwen3")
    writer.add_token_list([f"Ġ{index:x}" for index in range(VOCABULARY)])
    writer.add_token_types([gguf.TokenType.NORMAL] * VOCABULARY)
    writer.add_token_merges([f"Ġ{index // 16:x} {index % 16:x}" for index in range(VOCABULARY)])
    for name, array in _words(source).items():
        writer.add_tensor(name, array, raw_dtype=gguf.GGMLQuantizationType.BF16)
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def _write_shards(source: Path, path: Path) -> None:
    """A folder with an index, in which each shard has one or two tensors."""
    path.mkdir(exist_ok=True)
    tensors = _words(source)
    weight_map: dict[str, str] = {}
    for number, names in enumerate(np.array_split(list(tensors), SHARD_COUNT), 1):
        shard = f"model-{number:05}-of-{SHARD_COUNT:05}.safetensors"
        held = {str(name): tensors[name].view(ml_dtypes.bfloat16) for name in names}
        save_file(held, path / shard)
        weight_map |= dict.fromkeys(held, shard)
    (path / "model.safetensors.index.json").write_text(json.dumps({"weight_map": weight_map}))


SHARDS = Format(".shards", _write_shards)
PYTORCH = Format(".pt", _write_pytorch)
NPY = Format(".npy", _write_npy)
NPZ = Format(".npz", partial(_write_npz, np.savez))
DEFLATED_NPZ = Format(".deflated.npz", partial(_write_npz, np.savez_compressed), compressed=True)
GGUF = Format(".gguf", _write_gguf)


def read_saved(path: Path) -> Iterator[Bytes]:
    """The bytes of each tensor of a safetensors, npy or npz file, in name order."""
    if path.suffix == ".npy":
        yield np.load(path, mmap_mode="r").reshape(-1).view(np.uint8)
    elif path.suffix == ".npz":
        with np.load(path) as archive:
            yield from (archive[name].reshape(-1).view(np.uint8) for name in sorted(archive))
    else:
        yield from (tensor.data for tensor in map_tensors(path).values())
