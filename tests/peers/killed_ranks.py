"""Kills one of three ranks at random moments of a save, and prints what each kill left as JSON.

killed_ranks.py FOLDER KILLS
"""

import importlib
import json
import multiprocessing
import random
import sys
import time
from pathlib import Path

import torch
import torch.distributed as dist
from safetensors.torch import load_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.tensor import Shard, distribute_tensor

import loadstone

FOLDER, KILLS = Path(sys.argv[1]), int(sys.argv[2])
MODEL, RANKS, TENSORS = FOLDER / "model", 3, 6
FORKING = multiprocessing.get_context("fork")


def run_rank(rank, trial, pipe):
    # The group keeps its timeout of 30 minutes, so that no timeout can pass for noticing a death.
    store = f"file://{FOLDER}/store-{trial}"
    dist.init_process_group("gloo", store, rank=rank, world_size=RANKS)
    mesh = init_device_mesh("cpu", (RANKS,))
    whole = torch.full((600, 1024), float(trial))
    state = {
        f"t{i}": distribute_tensor(whole, mesh, [Shard(i % 2)], src_data_rank=None)
        for i in range(TENSORS)
    }
    pipe.send("ready")
    pipe.recv()
    try:
        loadstone.save(MODEL, state, max_shard_size="5MB" if trial % 3 else None)
        pipe.send("saved")
    except loadstone.Error as error:
        pipe.send(str(error))
    pipe.recv()  # It stays alive, so that its own exit is not what frees the others.


def saved_trial():
    """The trial whose values the folder has, as transformers would read it. It fails for a mix."""
    files = ["model.safetensors"]
    if not (MODEL / files[0]).exists():
        files = set(
            json.loads((MODEL / "model.safetensors.index.json").read_text())["weight_map"].values()
        )
    for tensors in (
        {name: x for file in files for name, x in load_file(MODEL / file).items()},
        loadstone.load(MODEL, framework="torch", threads=1),
    ):
        assert len(tensors) == TENSORS
        (value,) = {float(extreme) for x in tensors.values() for extreme in x.aminmax()}
    return int(value)


def run_trial(trial, victim=None, delay=0):
    """Gives the survivors' words, and the time that they took."""
    pipes = [FORKING.Pipe() for _ in range(RANKS)]
    ranks = [FORKING.Process(target=run_rank, args=(i, trial, pipes[i][1])) for i in range(RANKS)]
    try:
        for rank in ranks:
            rank.start()
        for pipe, _ in pipes:
            assert pipe.poll(120) and pipe.recv() == "ready"
        start = time.perf_counter()
        for pipe, _ in pipes:
            pipe.send("go")
        if victim is not None:
            time.sleep(delay)
            ranks[victim].kill()
        survivors = [pipe for rank, (pipe, _) in enumerate(pipes) if rank != victim]
        assert all(pipe.poll(120) for pipe in survivors), "a rank hangs"
        return [pipe.recv() for pipe in survivors], time.perf_counter() - start
    finally:
        for rank in ranks:
            rank.kill()
            rank.join()


# Otherwise each rank would import these, and most kills would fall in that time.
for module in "torch._dynamo", "loadstone._save_from_ranks", "loadstone._frameworks.torch":
    importlib.import_module(module)
random.seed(0)
seconds = max(run_trial(trial)[1] for trial in (1, 2))
outcomes = []
for trial in range(3, 3 + KILLS):
    before, victim = saved_trial(), random.randrange(RANKS)
    words, _ = run_trial(trial, victim, random.uniform(0, 1.2 * seconds))
    state = {before: "old", trial: "new"}[saved_trial()]
    outcomes.append({"victim": victim, "words": words, "state": state})
run_trial(3 * KILLS + 6)
print(json.dumps(outcomes))
