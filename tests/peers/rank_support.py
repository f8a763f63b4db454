"""Runs scripts on several ranks, with gloo on loopback."""

import os
import subprocess
import sys
from pathlib import Path

from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module

HERE = Path(__file__).parent
ON_LOOPBACK = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "DS_ACCELERATOR": "cpu"}


def run_ranks(count, script, *arguments, timeout=600):
    """Fails unless every rank ends well."""
    command = [sys.executable, HERE / "loopback_torchrun.py", f"--nproc-per-node={count}"]
    command += ["--start-method=fork", "--run-path", HERE / script, *arguments]
    subprocess.run(command, env=os.environ | ON_LOOPBACK, check=True, timeout=timeout)


def parallelized(model, tensor_mesh=None, data_mesh=None):
    """A model like Llama, with tensor parallelism on one mesh and FSDP2 on the other."""
    plan = {f"self_attn.{kind}_proj": ColwiseParallel() for kind in "qkv"}
    plan |= {f"mlp.{kind}_proj": ColwiseParallel() for kind in ("gate", "up")}
    plan |= {name: RowwiseParallel() for name in ("self_attn.o_proj", "mlp.down_proj")}
    for layer in model.model.layers:
        if tensor_mesh is not None:
            parallelize_module(layer, tensor_mesh, plan)
        if data_mesh is not None:
            fully_shard(layer, mesh=data_mesh)
    return model if data_mesh is None else fully_shard(model, mesh=data_mesh)
