"""What each of two ranks runs for the benchmark: training_ranks.py RANK MODEL SCRATCH RUNS PART...

`save` times both savers, and leaves their checkpoints in SCRATCH. `zero` leaves one of DeepSpeed.
"""

import json
import os
import shutil
import sys
import time
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import loadstone
from harness import system

RANKS = 2


def timed(save: Callable[[Path], object], output: Path, size: int) -> float:
    """Until the slowest rank has returned."""
    if dist.get_rank() == 0:
        shutil.rmtree(output, ignore_errors=True)
        os.sync()
        system.touch_and_free(2 * size)
    dist.barrier()
    start = time.perf_counter()
    save(output)
    dist.barrier()
    return time.perf_counter() - start


def time_savers(weights: dict[str, torch.Tensor], scratch: Path, runs: int) -> None:
    mesh = init_device_mesh("cpu", (RANKS,))
    size = sum(each.nbytes for each in weights.values())
    seconds: dict[str, list[float]] = {}
    for cuts, by_columns in {"tp": ("o_proj", "down_proj"), "fsdp": ()}.items():
        state = {
            name: distribute_tensor(
                whole,
                mesh,
                [Shard(int(any(each in name for each in by_columns)))],
                src_data_rank=None,
            )
            for name, whole in weights.items()
        }
        savers: dict[str, Callable[[Path], object]] = {
            "ours": lambda path, state=state: loadstone.save(path, state),  # type: ignore[misc]
            "dcp": lambda path, state=state: dcp.save(state, checkpoint_id=path),  # type: ignore[misc]
        }
        for _ in range(runs):
            for name, save in savers.items():
                key = f"{cuts}-{name}"
                seconds.setdefault(key, []).append(timed(save, scratch / key, size))
    if dist.get_rank() == 0:
        (scratch / "saving.json").write_text(json.dumps(seconds))


def save_zero(weights: dict[str, torch.Tensor], scratch: Path) -> None:
    """Stage 3, with an optimizer that has no state, since neither consolidation reads that."""
    import deepspeed  # type: ignore[import-not-found,import-untyped,unused-ignore]

    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False  # It would be compiled first.
    model = torch.nn.ParameterDict({name.replace(".", "/"): x for name, x in weights.items()})
    config: dict[str, Any] = {
        "train_micro_batch_size_per_gpu": 1,
        "bf16": {"enabled": True},
        "zero_optimization": {"stage": 3},
        "zero_allow_untested_optimizer": True,
    }
    optimizer = torch.optim.SGD(model.parameters())
    engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
    engine.save_checkpoint(scratch / "zero")


def main() -> None:
    rank, model, folder, runs, *parts = sys.argv[1:]
    scratch = Path(folder)
    os.environ |= {"RANK": rank, "LOCAL_RANK": rank, "WORLD_SIZE": str(RANKS)}
    dist.init_process_group("gloo", f"file://{scratch}/store", rank=int(rank), world_size=RANKS)
    weights = dict(loadstone.load(model, framework="torch"))
    if "save" in parts:
        time_savers(weights, scratch, int(runs))
    if "zero" in parts:
        save_zero(weights, scratch)
    dist.barrier()
    dist.destroy_process_group()


if __name__ == "__main__":
    main()
