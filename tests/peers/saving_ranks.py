"""What each rank of test_saving_from_ranks.py runs. It writes how each failure ended as JSON."""

import datetime
import json
import os
import resource
import signal
import sys
import threading
import traceback
from pathlib import Path

import torch
import torch.distributed as dist
import transformers
from safetensors.torch import save_file
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

import loadstone
from rank_support import parallelized

FOLDER = Path(sys.argv[1])

dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=60))
RANK, RANKS = dist.get_rank(), dist.get_world_size()
LINE = init_device_mesh("cpu", (RANKS,))
GRID = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")) if RANKS == 4 else None
IS_LAST = RANK == RANKS - 1


def models():
    meshes = {"fsdp": (None, LINE), "tp": (LINE, None)}
    meshes |= {"2d": (GRID["tp"], GRID["dp"])} if GRID else {}
    for name, pair in meshes.items():
        model = transformers.AutoModelForCausalLM.from_pretrained(FOLDER / "model")
        state = parallelized(model, *pair).state_dict()
        loadstone.save(FOLDER / name, state)
        loadstone.save(
            FOLDER / f"{name}-shards", state, max_shard_size="30KB", write_tied_once=True
        )
        assert (FOLDER / name / "model.safetensors").exists()  # On every rank, once it returns.


def placements():
    """Uneven, empty, strided and replicated parts, and tensors that only one rank has."""
    torch.manual_seed(0)
    layouts = [(LINE, [each]) for each in (Shard(0), Shard(-1), Replicate())]
    layouts += [(DeviceMesh("cpu", [RANKS - 1]), [Shard(0)])]
    if GRID:
        pairs = (Shard(0), Shard(0)), (Shard(1), Shard(0)), (Replicate(), Shard(1))
        layouts += [(GRID, list(pair)) for pair in pairs]
    dtypes = {(1, 7): torch.bool, (5, 3, 2): torch.bfloat16, (700, 1030): torch.float32}
    cases = [(shape, dtype, *layout) for shape, dtype in dtypes.items() for layout in layouts]
    cases += [((24, 24), torch.int16, LINE, [_StridedShard(i, split_factor=2)]) for i in (0, 1)]
    whole, state = {}, {}
    for i, (shape, dtype, mesh, placed) in enumerate(cases):
        whole[f"t{i}"] = (torch.randn(shape) * 100).to(dtype)
        state[f"t{i}"] = distribute_tensor(whole[f"t{i}"], mesh, placed, src_data_rank=None)
    whole["transposed"], state["transposed"] = whole["t0"].T.clone(), state["t0"].T
    whole |= {"plain": torch.tensor(0), "nothing": torch.zeros(0, 2), "last": torch.ones(3)}
    state |= {"plain": torch.tensor(RANK), "nothing": whole["nothing"]}
    state |= {"last": whole["last"]} if IS_LAST else {}
    path = FOLDER / "placements.safetensors"
    if RANK == 0:
        save_file(whole, FOLDER / "expected.safetensors", {"step": "7"})
        path.touch(0o444)
    loadstone.save(path, state, {"step": "7"})


def failures():
    def state(value=2.0, rows=4096):
        whole = torch.full((rows, 512), value)
        return {"w": distribute_tensor(whole, LINE, [Shard(0)], src_data_rank=None)}

    def interrupt(*_):
        if IS_LAST:
            os.kill(os.getpid(), signal.SIGINT)

    def complain(*_):
        if IS_LAST:
            raise ZeroDivisionError("from the callback")

    def no_room():
        limits = resource.getrlimit(resource.RLIMIT_FSIZE)
        if IS_LAST:
            resource.setrlimit(resource.RLIMIT_FSIZE, (1 << 20, limits[1]))
        try:
            loadstone.save(path, state())
        finally:
            resource.setrlimit(resource.RLIMIT_FSIZE, limits)

    path, stop = FOLDER / "kept", threading.Event()
    partial = DTensor.from_local(torch.ones(2), LINE, [Partial()])
    if IS_LAST:
        stop.set()
    loadstone.save(path, state(1.0))
    calls = {
        "type": lambda: loadstone.save(path, state() | ({"step": 3} if IS_LAST else {})),
        "partial": lambda: loadstone.save(path, state() | ({"p": partial} if IS_LAST else {})),
        "shape": lambda: loadstone.save(path, state(rows=4096 + IS_LAST)),
        "gap": lambda: loadstone.save(path, state() | ({} if IS_LAST else {"v": state()["w"]})),
        "path": lambda: loadstone.save(path / "other" if IS_LAST else path, state()),
        "exists": lambda: loadstone.save(path, state(), overwrite=False),
        "format": lambda: loadstone.save(path / "model.pt", state()),
        "option": lambda: loadstone.save(path, state(), max_shard_size="zz" if IS_LAST else None),
        "stop": lambda: loadstone.save(path, state(), stop=stop),
        "interrupt": lambda: loadstone.save(path, state(), progress=interrupt),
        "callback": lambda: loadstone.save(path, state(), progress=complain),
        "room": no_room,
    }
    ends = {}
    for fault, call in calls.items():
        try:
            ends[fault] = call()
        except (loadstone.Error, KeyboardInterrupt, ZeroDivisionError) as error:
            ends[fault] = "".join(traceback.format_exception_only(error))
    return ends


signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
models()
placements()
(FOLDER / f"{RANK}.json").write_text(json.dumps(failures()))
dist.barrier()
dist.destroy_process_group()
