"""What each rank of test_distributed.py runs. It writes how each scenario ended to a JSON file."""

import datetime
import io
import json
import os
import shutil
import signal
import sys
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from safetensors.torch import load_file
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.distributed.tensor.placement_types import _StridedShard

import loadstone
from rank_support import parallelized
from tensor_parallel_support import TOKENS, megatron_logits

FOLDER = Path(sys.argv[1])
MODEL = FOLDER / "model"
WEIGHTS = MODEL / "model.safetensors"

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
RANK, RANKS = dist.get_rank(), dist.get_world_size()
LINE = init_device_mesh("cpu", (RANKS,))
GRID = init_device_mesh("cpu", (RANKS // 2, 2), mesh_dim_names=("dp", "tp"))
CONFIG = transformers.AutoConfig.from_pretrained(MODEL)


class CountingFile(io.FileIO):
    count = 0

    def readinto(self, buffer):
        self.count += (size := super().readinto(buffer))
        return size


def counted(load):
    """The bytes that `load(checkpoint)` reads."""
    with CountingFile(WEIGHTS) as file:
        checkpoint = loadstone.open(file)
        file.count = 0
        load(checkpoint)
        return file.count


def assert_right(logits):
    expected = load_file(FOLDER / "logits.safetensors")["logits"]
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=1e-4)


def parallel_model(tensor_mesh=None, data_mesh=None):
    model = transformers.AutoModelForCausalLM.from_config(CONFIG).eval()
    return parallelized(model, tensor_mesh, data_mesh)


def load_and_run(model):
    state = model.state_dict()
    read = counted(lambda checkpoint: checkpoint.load_into(state))
    del state["lm_head.weight"]
    held = sum((x.to_local() if isinstance(x, DTensor) else x).nbytes for x in state.values())
    with torch.no_grad():
        assert_right(model(TOKENS).logits)
    return {"read": read, "held": held}


def tensor_parallel():
    return load_and_run(parallel_model(tensor_mesh=LINE))


def fsdp():
    return load_and_run(parallel_model(data_mesh=LINE))


def fsdp_over_tensor_parallel():
    return load_and_run(parallel_model(GRID["tp"], GRID["dp"]))


def megatron():
    def summed(x):
        dist.all_reduce(x)
        return x

    def bytes_read():
        """By this thread. The file's own text counts once it has been read."""
        text = Path("/proc/thread-self/io").read_text()
        return int(text.split()[1]), len(text)

    part = loadstone.open(MODEL, framework="torch").shard(RANK, RANKS)
    before = sum(bytes_read())
    weights = part.load(threads=1)
    read = bytes_read()[0] - before
    assert_right(megatron_logits(CONFIG, [weights], [RANK], RANKS, summed))
    return {"read": read, "held": sum(x.nbytes for x in weights.values())}


def placements():
    """Uneven and empty shards, other dtypes and quantised weights, beside plain tensors."""
    torch.manual_seed(0)
    layouts = [
        (LINE, [Shard(0)]),
        (LINE, [Shard(-1)]),
        (LINE, [Replicate()]),
        (GRID, [Shard(0), Shard(0)]),
        (GRID, [Shard(1), Shard(0)]),
        (GRID, [Replicate(), Shard(1)]),
        (DeviceMesh("cpu", [RANKS - 1]), [Shard(0)]),
    ]
    cases = [(shape, *layout) for shape in [(1, 32), (5, 96)] for layout in layouts]
    cases += [((8, 32), LINE, [_StridedShard(axis, split_factor=2)]) for axis in (0, 1)]
    cases += [((8, 32), GRID, [_StridedShard(0, split_factor=2), Shard(0)])]
    whole = {f"[{i}].weight": torch.randn(case[0]) for i, case in enumerate(cases)}
    stored = loadstone.open(whole | {"plain": torch.arange(3)}, framework="torch")
    for checkpoint in stored, stored.quantize("Q8_0"), stored.quantize("mlx-4", group_size=32):
        expected = {
            name: distribute_tensor(
                checkpoint.load(name, dtype="float64"), *case[1:], src_data_rank=None
            )
            for name, case in zip(whole, cases, strict=True)
        }
        state = {name: x.clone() for name, x in expected.items()} | {"plain": torch.zeros(3)}
        for name in expected:
            state[name].to_local().fill_(torch.nan)
        checkpoint.load_into(state)
        assert state["plain"].tolist() == [0, 1, 2]
        for name, x in expected.items():
            assert torch.equal(state[name].to_local(), x.to_local()), (name, x.placements)


def uneven_fsdp_over_tensor_parallel():
    """FSDP2 keeps its part of the tensor-parallel part, whatever the sizes."""
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(2, rows) for rows in (1, 2, 3, 5, 7)))
    whole = {name: x.clone() for name, x in model.state_dict().items()}
    parallelize_module(model, GRID["tp"], {"*": ColwiseParallel()})
    state = fully_shard(model, mesh=GRID["dp"]).state_dict()
    expected = {name: x.to_local().clone() for name, x in state.items()}
    for x in state.values():
        x.to_local().zero_()
    loadstone.load_into(whole, state)
    for name, x in state.items():
        assert torch.equal(x.to_local(), expected[name]), name


def undecoded_fp8():
    whole = {
        "l.weight": torch.randn(8, 4).to(torch.float8_e4m3fn),
        "l.weight_scale": torch.rand(8, 1),
    }
    state = {
        name: distribute_tensor(torch.zeros_like(x), LINE, [Shard(0)], src_data_rank=None)
        for name, x in whole.items()
    }
    loadstone.load_into(whole, state)
    for name, x in whole.items():
        assert torch.equal(state[name].to_local().float(), x.float().chunk(RANKS)[RANK])


def failures():
    """How each call ends when the last rank alone meets a fault."""
    name, is_last = "model.embed_tokens.weight", RANK == RANKS - 1

    def state(placement=None, rows=CONFIG.vocab_size):
        zeros = torch.zeros(rows, CONFIG.hidden_size)
        if placement:
            return {name: DTensor.from_local(zeros, GRID, [Replicate(), placement])}
        return {name: distribute_tensor(zeros, GRID, [Shard(0), Shard(0)], src_data_rank=None)}

    def truncated():
        path = shutil.copy(WEIGHTS, FOLDER / f"{RANK}.safetensors")
        checkpoint = loadstone.open(path)
        if is_last:
            os.truncate(path, 100)
        checkpoint.load_into(state())

    def interrupt(*_):
        if is_last:
            signal.raise_signal(signal.SIGINT)

    calls = {
        "name": lambda: loadstone.load_into(
            MODEL, state() | ({"typo": torch.ones(1)} if is_last else {})
        ),
        "open": lambda: loadstone.load_into(FOLDER / "absent" if is_last else MODEL, state()),
        "truncated": truncated,
        "interrupt": lambda: loadstone.load_into(MODEL, state(), progress=interrupt),
        "partial": lambda: loadstone.load_into(MODEL, state(Partial() if is_last else Replicate())),
        "shape": lambda: loadstone.load_into(MODEL, state(rows=CONFIG.vocab_size + is_last)),
        "none": lambda: loadstone.load_into(MODEL, state()),
    }
    ends = {}
    for fault, call in calls.items():
        try:
            ends[fault] = call()
        except (loadstone.Error, KeyboardInterrupt) as error:
            ends[fault] = "".join(traceback.format_exception_only(error))
    return ends


def main():
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
    scenarios = [tensor_parallel, fsdp, fsdp_over_tensor_parallel, megatron, placements]
    scenarios += [uneven_fsdp_over_tensor_parallel, undecoded_fp8, failures]
    results = {scenario.__name__: scenario() for scenario in scenarios}
    (FOLDER / f"{RANK}.json").write_text(json.dumps(results))
    dist.barrier()
    dist.destroy_process_group()


main()
