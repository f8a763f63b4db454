"""What each rank runs to make the checkpoints of test_training_checkpoints.py.

Each scenario starts from the model in FOLDER/model, and saves in folders beside it.
"""

import datetime
import sys
import warnings
from pathlib import Path

import torch
import torch.distributed as dist
import torch.distributed.checkpoint as dcp
import transformers
from torch.distributed._shard import sharded_tensor
from torch.distributed._shard.sharding_spec import ChunkShardingSpec
from torch.distributed.checkpoint._extension import ZStandard
from torch.distributed.checkpoint.state_dict import get_state_dict
from torch.distributed.device_mesh import DeviceMesh, init_device_mesh
from torch.distributed.fsdp import FullyShardedDataParallel, StateDictType, fully_shard
from torch.distributed.tensor import DTensor, Partial, Replicate, Shard, distribute_tensor
from torch.distributed.tensor.placement_types import _StridedShard

from rank_support import parallelized

FOLDER = Path(sys.argv[1])
TOKENS = torch.tensor([[1, 100, 37, 64, 5, 90]])

warnings.simplefilter("ignore")
dist.init_process_group("gloo", timeout=datetime.timedelta(seconds=120))
RANK, RANKS = dist.get_rank(), dist.get_world_size()
LINE = init_device_mesh("cpu", (RANKS,))
GRID = init_device_mesh("cpu", (2, 2), mesh_dim_names=("dp", "tp")) if RANKS == 4 else None


def fresh_model():
    return transformers.AutoModelForCausalLM.from_pretrained(FOLDER / "model", dtype=torch.float32)


def save_rank_file(name, state, kind="model"):
    """As verl does."""
    (FOLDER / name).mkdir(exist_ok=True)
    torch.save(state, FOLDER / name / f"{kind}_world_size_{RANKS}_rank_{RANK}.pt")


def save_gathered(name, state):
    whole = {key: x.full_tensor() if isinstance(x, DTensor) else x for key, x in state.items()}
    if RANK == 0:
        torch.save(whole, FOLDER / f"{name}.pt")


def untied(state):
    """safetensors refuses tensors that share their memory."""
    return {name: tensor.clone() for name, tensor in state.items()}


def save_every_way(name, state):
    save_gathered(name, state)
    dcp.save(state, checkpoint_id=FOLDER / f"{name}-dcp")
    dcp.save(state, checkpoint_id=FOLDER / f"{name}-dcp-alone", use_collectives=False)
    writer = dcp.HuggingFaceStorageWriter(str(FOLDER / f"{name}-hf"), save_distributed=True)
    dcp.save(untied(state), storage_writer=writer)
    save_rank_file(f"{name}-ranks", state)


def fsdp():
    model = parallelized(fresh_model(), data_mesh=LINE)
    optimizer = torch.optim.AdamW(model.parameters())
    model(TOKENS, labels=TOKENS).loss.backward()
    optimizer.step()
    state = model.state_dict()
    save_every_way("fsdp", state)
    save_rank_file("fsdp-ranks", optimizer.state_dict(), "optim")
    save_rank_file("fsdp-ranks", {"rng": torch.get_rng_state()}, "extra_state")
    weights, moments = get_state_dict(model, optimizer)
    nested = {"model": weights, "optimizer": moments, "step": 2}
    dcp.save(nested, storage_writer=dcp.FileSystemWriter(FOLDER / "nested", thread_count=2))
    for name, options in {
        "safetensors": {"serialization_format": dcp.filesystem.SerializationFormat.SAFETENSORS},
        "zstd": {"_extensions": [ZStandard()]},
        "many-files": {"single_file_per_rank": False},
    }.items():
        writer = dcp.FileSystemWriter(FOLDER / f"fsdp-dcp-{name}", **options)
        dcp.save(untied(state), storage_writer=writer)


def tensor_parallel():
    save_every_way("tp", parallelized(fresh_model(), tensor_mesh=LINE).state_dict())


def two_axes():
    save_every_way("2d", parallelized(fresh_model(), GRID["tp"], GRID["dp"]).state_dict())
    save_every_way("hsdp", fully_shard(fresh_model(), mesh=GRID).state_dict())


def placements():
    """Uneven, empty and replicated parts, in several dtypes, and tensors that one rank holds."""
    torch.manual_seed(0)
    layouts = [(LINE, [Shard(0)]), (LINE, [Shard(1)]), (LINE, [Replicate()])]
    layouts += [(DeviceMesh("cpu", list(range(RANKS))[::-1]), [Replicate()])]
    if GRID:
        pairs = (Shard(0), Shard(0)), (Shard(1), Shard(0)), (Replicate(), Shard(1))
        layouts += [(GRID, list(pair)) for pair in pairs]
    state = {"scalar": torch.tensor(1.5), "nothing": torch.zeros(0, 3)}
    dtypes = {(1, 7): torch.float32, (5, 3, 2): torch.bfloat16, (13, 66): torch.int64}
    for shape, dtype in dtypes.items():
        for mesh, placed in layouts:
            whole = (torch.randn(shape) * 100).to(dtype)
            state[f"t{len(state)}"] = distribute_tensor(whole, mesh, placed, src_data_rank=None)
    save_every_way("placements", state)

    strided = [_StridedShard(1, split_factor=2)]
    state = {"w": distribute_tensor(torch.randn(3, 24), LINE, strided, src_data_rank=None)}
    save_gathered("strided", state)
    save_rank_file("strided-ranks", state)
    save_rank_file("partial-ranks", {"w": DTensor.from_local(torch.ones(2), LINE, [Partial()])})
    save_rank_file(
        "drifted-ranks", {"w": DTensor.from_local(torch.ones(2) * RANK, LINE, [Replicate()])}
    )
    for step in (1, 2):
        save_rank_file(f"step{step}-ranks", {"model": state, "step": step})


def sharded_tensors():
    state = {}
    for axis in (0, 1):
        spec = ChunkShardingSpec(axis, [f"rank:{rank}/cpu" for rank in range(RANKS)])
        whole = torch.arange(70.0).reshape(10, 7) + axis
        state[f"by_axis_{axis}"] = spec.shard(whole, process_group=dist.group.WORLD)
    save_rank_file("sharded-ranks", state)
    dcp.save(state, checkpoint_id=FOLDER / "sharded-dcp")

    model = FullyShardedDataParallel(fresh_model(), device_id=torch.device("cpu"))
    with FullyShardedDataParallel.state_dict_type(model, StateDictType.SHARDED_STATE_DICT):
        state = model.state_dict()
    assert any(isinstance(each, sharded_tensor.ShardedTensor) for each in state.values())
    save_rank_file("fsdp1-ranks", state)
    save_gathered("fsdp1", fresh_model().state_dict())


def zero():
    import deepspeed

    # Its collectives through shared memory would be compiled first. gloo's do as well.
    deepspeed.ops.__compatible_ops__["deepspeed_shm_comm"] = False
    for stage in (1, 2, 3):
        model = fresh_model()
        model.model.layers[0].self_attn.requires_grad_(False)
        model.register_buffer("seen", torch.arange(3))
        trained = [each for each in model.parameters() if each.requires_grad]
        groups = [{"params": [x for x in trained if x.dim() == rank]} for rank in (2, 1)]
        config = {
            "train_micro_batch_size_per_gpu": 1,
            "bf16": {"enabled": True},
            "zero_optimization": {"stage": stage, "sub_group_size": 5000},
        }
        optimizer = torch.optim.AdamW(groups)
        engine, *_ = deepspeed.initialize(model=model, optimizer=optimizer, config=config)
        for _ in range(2):
            engine.backward(engine(TOKENS, labels=TOKENS).loss)
            engine.step()
            engine.save_checkpoint(FOLDER / f"zero{stage}")


for scenario in sys.argv[2:]:
    globals()[scenario]()
dist.barrier()
dist.destroy_process_group()
