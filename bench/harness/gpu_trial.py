"""One timed run, in a process of its own: `gpu_trial NAME FILE DEVICE` prints JSON."""

import importlib
import json
import os
import sys
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

import torch

from harness.adapters.torch_tensors import as_bytes
from harness.fingerprint import fingerprint

Tensors = dict[str, torch.Tensor]
Work = Callable[[], Tensors]

PIECE = 2 << 20


def pinned(size: int, device: str) -> torch.Tensor:
    return torch.zeros(size, dtype=torch.uint8, pin_memory=device != "cpu")


def pinned_copy(path: str, device: str) -> Work:
    """As many bytes as the file has, between buffers that exist already."""
    size = os.path.getsize(path)
    source = pinned(256 << 20, device)
    target = torch.empty_like(source, device=device)

    def copy() -> Tensors:
        for start in range(0, size, len(source)):
            target[: size - start].copy_(source[: size - start], non_blocking=True)
        return {}

    return copy


def page_cache_read(path: str, device: str) -> Work:
    """Every CPU reads its share of the file into a slab of its own."""
    size, threads = os.path.getsize(path), len(os.sched_getaffinity(0))
    slabs = [pinned(PIECE, device).numpy() for _ in range(threads)]

    def read_share(thread: int) -> None:
        with open(path, "rb", buffering=0) as file:
            for offset in range(thread * PIECE, size, threads * PIECE):
                os.preadv(file.fileno(), [slabs[thread]], offset)

    def read() -> Tensors:
        with ThreadPoolExecutor(threads) as pool:
            list(pool.map(read_share, range(threads)))
        return {}

    return read


def with_loadstone(path: str, device: str) -> Work:
    import loadstone

    loadstone.load({"warm": torch.zeros(1)}, framework="torch")  # Imports, and no CUDA call.
    return lambda: loadstone.load(path, framework="torch", device=device)


def with_safetensors(path: str, device: str) -> Work:
    from safetensors.torch import load_file

    return lambda: load_file(path, device)


def with_pinned_torch(path: str, device: str) -> Work:
    from safetensors.torch import load_file

    def moved(tensor: torch.Tensor) -> torch.Tensor:
        staged = torch.empty(tensor.shape, dtype=tensor.dtype, pin_memory=device != "cpu")
        return staged.copy_(tensor).to(device, non_blocking=True)

    return lambda: {name: moved(tensor) for name, tensor in load_file(path).items()}


def with_fastsafetensors(path: str, device: str) -> Work:
    from fastsafetensors import fastsafe_open

    importlib.import_module("fastsafetensors.frameworks._torch")

    def load() -> Tensors:
        with fastsafe_open(path, device=device, nogds=True) as file:
            names = file.keys()
            return {name: file.get_tensor(name).clone() for name in names}  # Closing frees them.

    return load


def with_instanttensor(path: str, device: str) -> Work:
    safe_open = importlib.import_module("instanttensor").safe_open

    def load() -> Tensors:
        with safe_open(path, framework="pt", device=torch.device(device)) as file:
            return dict(file.tensors())

    return load


FLOORS = {"pinned copy": pinned_copy, "page-cache read": page_cache_read}
LOADERS = {
    "loadstone": with_loadstone,
    "safetensors": with_safetensors,
    "torch, pinned": with_pinned_torch,
    "fastsafetensors": with_fastsafetensors,
    "instanttensor": with_instanttensor,
}


def main(name: str, path: str, device: str) -> None:
    torch.zeros(1, device=device).item()  # Starting CUDA is no part of a load.
    work = (FLOORS | LOADERS)[name](path, device)
    start = time.perf_counter()
    tensors = work()
    if device != "cpu":
        torch.cuda.synchronize(device)
    seconds = time.perf_counter() - start
    checksum = fingerprint(as_bytes(tensors[key].cpu()) for key in sorted(tensors))
    print(json.dumps({"seconds": seconds, "fingerprint": checksum}))


if __name__ == "__main__":
    main(*sys.argv[1:])
