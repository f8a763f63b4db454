"""What each rank of test_load_into_models.py runs. It writes what it saw to a JSON file."""

import datetime
import json
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import loadstone

FOLDER = Path(sys.argv[1])

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
MESH = init_device_mesh("cpu", (dist.get_world_size(),))


def bytes_read():
    """By this thread."""
    return int(Path("/proc/thread-self/io").read_text().split()[1])


def sharded(x, axis):
    return distribute_tensor(x, MESH, [Shard(axis)], src_data_rank=None)


def stacks_of(name):
    state = load_file(FOLDER / f"{name}.safetensors")
    return {key: x for key, x in state.items() if ".experts." in key and x.dim() == 3}


def fill(checkpoint, whole, axis):
    """Gives the bytes that were read, and those that the rank holds."""
    state = {name: sharded(torch.full_like(x, torch.nan), axis) for name, x in whole.items()}
    before = bytes_read()
    checkpoint.load_into(state, threads=1)
    read = bytes_read() - before
    for name, x in whole.items():
        assert torch.equal(state[name].to_local(), sharded(x, axis).to_local()), (name, axis)
    return read, sum(x.to_local().nbytes for x in state.values())


def failure(stacks):
    state = {name: sharded(torch.zeros_like(x), 0) for name, x in stacks.items()}
    if dist.get_rank() == 1:
        state["model.layers.9.mlp.experts.down_proj"] = torch.zeros(1)
    try:
        loadstone.load_into(FOLDER / "qwen3_moe", state)
    except loadstone.Error as error:
        return str(error)
    return ""


def main():
    stacks, apart = stacks_of("qwen3_moe"), loadstone.open(FOLDER / "qwen3_moe")
    fill(apart, stacks, 0)  # The first call reads Python's modules too.
    results = {"reads": [fill(apart, stacks, axis) for axis in range(3)]}
    from_gguf = loadstone.open(FOLDER / "gpt_oss").to_gguf()  # Transposed, with alternating rows.
    for axis in range(3):
        fill(from_gguf, stacks_of("gpt_oss"), axis)
    results["failure"] = failure(stacks)
    (FOLDER / f"{dist.get_rank()}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


main()
