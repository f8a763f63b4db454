"""Seeds that are checkpoints of two ranks. One process plays each rank in turn."""

import contextlib
import json
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import safetensors.torch
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard
from torch.testing._internal.distributed.fake_pg import FakeStore

from file_seeds import Seeds, bundle, counting, written

RANKS = 2


def each_rank() -> Iterator[int]:
    for rank in range(RANKS):
        dist.init_process_group("fake", rank=rank, world_size=RANKS, store=FakeStore())
        yield rank
        dist.destroy_process_group()


def distributed(placement: Any) -> torch.Tensor:
    mesh = init_device_mesh("cpu", (RANKS,))
    return distribute_tensor(counting(3, 4), mesh, [placement], src_data_rank=None)


def dcp_files() -> dict[str, bytes]:
    # The metadata records the path that was saved to.
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        for _ in each_rank():
            state = {"w": distributed(Shard(1)), "step": 1}
            dcp.save(state, checkpoint_id="step", use_collectives=False)
        return {file.name: file.read_bytes() for file in sorted(Path("step").iterdir())}


def rank_files() -> dict[str, bytes]:
    placements = {"r": Replicate(), "s": _StridedShard(1, split_factor=2)}
    return {
        f"model_world_size_{RANKS}_rank_{rank}.pt": written(
            lambda file: torch.save({name: distributed(p) for name, p in placements.items()}, file)
        )
        for rank in each_rank()
    }


def safetensors_files() -> dict[str, bytes]:
    return {
        f"shard-0000{rank + 1}-model-00001-of-00001.safetensors": safetensors.torch.save(
            {"w": counting(2, 3)},
            {"DCP_SHARDING_INFO": json.dumps({"w": {"saved_offsets": [0, 3 * rank]}})},
        )
        for rank in range(RANKS)
    }


def zero_files(stage: int) -> dict[str, bytes]:
    model = {
        "module": {"seen": counting(1)},
        "buffer_names": ["seen"],
        "param_shapes": [{"w": torch.Size([2, 3]), "b": torch.Size([1])}],
        "frozen_param_shapes": {"f": torch.Size([3])},
        "frozen_param_fragments": {"f": counting(2)},
        "shared_params": {"head": "w"},
        "global_steps": 1,
    }
    optimizer = {
        "fp32_flat_groups" if stage == 3 else "single_partition_of_fp32_groups": [counting(4)],
        "partition_count": RANKS if stage == 3 else [RANKS],
        "base_optimizer_state": {"state": {0: {"step": torch.tensor(1.0)}}},
    }
    states: dict[str, Any] = {}
    for rank in range(RANKS):
        prefix = f"zero_pp_rank_{rank}_"
        states[f"{prefix}mp_rank_00_optim_states.pt"] = {"optimizer_state_dict": optimizer}
        states[f"{prefix if stage == 3 else ''}mp_rank_00_model_states.pt"] = model

    def save(file: Any, state: Any) -> None:
        torch.save(state, file)

    return {name: written(save, state) for name, state in states.items()}


def training_seeds() -> Seeds:
    return {
        "dcp": bundle(dcp_files()),
        "rank-files": bundle(rank_files()),
        "safetensors": bundle(safetensors_files()),
        "zero-2": bundle(zero_files(2)),
        "zero-3": bundle(zero_files(3)),
    }
