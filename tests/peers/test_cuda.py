"""torch tensors on a GPU. Without one, the stand-in driver adopts torch's host memory."""

import contextlib
import ctypes
import gc
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed.tensor as dtensor
from safetensors.torch import load_file, save_file

import loadstone

HAS_GPU = torch.cuda.is_available()


class OnStandIn(torch.Tensor):
    device = torch.device("cuda:0")


class StandIn:
    def __init__(self, path, monkeypatch):
        self.driver = ctypes.CDLL(path)
        self.driver.stand_in_adopt.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        self.allocated = 0
        self.room = float("inf")
        self._empty = torch.empty
        self.queued = []
        monkeypatch.setattr(torch, "empty", self.empty)
        monkeypatch.setattr(torch.version, "cuda", "stand-in")
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: self)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: self.allocated)

    def synchronize(self):
        while self.queued:
            self.queued.pop(0)()

    def empty(self, *size, device="cpu", **options):
        tensor = self._empty(*size, **options)
        if device == "cpu":
            return tensor
        if self.allocated + tensor.nbytes > self.room:
            raise torch.OutOfMemoryError("CUDA out of memory")
        if tensor.nbytes:
            self.mark(tensor.data_ptr(), tensor.nbytes, tensor.nbytes)
            weakref.finalize(
                tensor.untyped_storage(), self.mark, tensor.data_ptr(), 0, -tensor.nbytes
            )
        return tensor.as_subclass(OnStandIn)

    def mark(self, address, size, change):
        self.driver.stand_in_adopt(address, size, 0)
        self.allocated += change


@pytest.fixture(autouse=True)
def stand_in(program, monkeypatch):
    if HAS_GPU:
        return None
    path = program.parent.parent / "stand-in/libcuda.so.1"
    if not loadstone._native.has_cuda():
        pytest.skip("this build has no CUDA backend")
    return StandIn(path, monkeypatch)


@pytest.fixture
def tensors():
    generator = torch.Generator().manual_seed(0)
    return {
        "large": torch.randn(1500, 1024, generator=generator).bfloat16(),
        "eight": torch.randn(5, 3, generator=generator).to(torch.float8_e4m3fn),
        "ids": torch.arange(7),
        "flags": torch.tensor([True, False]),
        "scalar": torch.tensor(2.5),
        "empty": torch.zeros(0, 4),
    }


@pytest.fixture
def path(tensors, tmp_path):
    save_file(tensors, tmp_path / "model.safetensors")
    return tmp_path / "model.safetensors"


def assert_on_gpu(found, expected):
    assert found.keys() == expected.keys()
    for name, tensor in found.items():
        assert (tensor.device, tensor.dtype) == (torch.device("cuda:0"), expected[name].dtype)
        assert torch.equal(tensor.cpu().float(), expected[name].float()), name


@pytest.mark.parametrize("device", ["cuda", "cuda:0", 0, torch.device("cuda", 0)])
def test_every_delivery_gives_what_safetensors_loads(path, device):
    expected = load_file(path)
    with loadstone.open(path, framework="torch", device=device) as checkpoint:
        assert_on_gpu(checkpoint.load(), expected)
        assert_on_gpu(dict(checkpoint.stream()), expected)
        assert_on_gpu(dict(checkpoint), expected)
        bound = loadstone.Scope(checkpoint).bind(lambda root: {n: root.get(n) for n in expected})
        assert_on_gpu(bound, expected)
        assert sum(len(data) for *_, data in checkpoint.chunks()) > 3_000_000


def test_views_and_one_tensor_of_a_scope(path, tensors):
    checkpoint = loadstone.open(path, framework="torch")
    view = checkpoint.filter("large").transpose("large")
    expected = {"large": tensors["large"].T.float()}
    assert_on_gpu(view.load(device="cuda:0", dtype=torch.float32), expected)
    ids = loadstone.Scope(checkpoint).get("ids", device="cuda:0")
    assert_on_gpu({"ids": ids}, {"ids": tensors["ids"]})


def test_torch_owns_the_memory_and_frees_each_tensor(path):
    gc.collect()
    before, ours = torch.cuda.memory_allocated(), loadstone.memory().active
    loaded = loadstone.load(path, framework="torch", device="cuda:0")
    assert torch.cuda.memory_allocated() - before >= 1500 * 1024 * 2
    assert loadstone.memory().active == ours
    del loaded["large"]
    assert torch.cuda.memory_allocated() - before < 10_000


def test_parameters_are_filled_in_place_and_saved(path, tensors, tmp_path):
    state = {
        "large": torch.empty(1024, 1500, device="cuda:0").T,
        "ids": torch.empty(7, dtype=torch.int32, device="cuda:0"),
        "scalar": torch.empty(()),
    }
    loadstone.open(path).load_into(state)
    assert state.pop("scalar") == 2.5
    expected = {"large": tensors["large"].float(), "ids": tensors["ids"].int()}
    assert_on_gpu(state, expected)
    loadstone.save(tmp_path / "saved.safetensors", state)
    assert_on_gpu(state, load_file(tmp_path / "saved.safetensors"))


@contextlib.contextmanager
def queued_on_a_side_stream(work, stand_in):
    if stand_in:
        stand_in.queued.append(work)
        yield
        stand_in.synchronize()
        return
    work()  # The first launch of a kernel may wait for the device.
    with torch.cuda.stream(torch.cuda.Stream()):
        torch.cuda._sleep(10**9)
        work()
        yield
    torch.cuda.synchronize()


def test_copies_begin_after_the_work_on_torchs_current_stream(path, tensors, stand_in):
    state = {"ids": torch.empty(7, dtype=torch.int64, device="cuda:0")}
    with queued_on_a_side_stream(state["ids"].zero_, stand_in):
        loadstone.load_into(path, state)
    assert_on_gpu(state, {"ids": tensors["ids"]})


def test_a_rank_loads_its_shard(path, tensors):
    checkpoint = loadstone.open(path, framework="torch", device="cuda:0").select(["large", "ids"])
    expected = {"large": tensors["large"].chunk(8, 1)[7], "ids": tensors["ids"][:0]}
    assert_on_gpu(checkpoint.shard(7, 8, {"*": -1}).load(), expected)


def test_a_missing_device_and_another_framework_are_refused(path):
    with pytest.raises(RuntimeError, match="cuda:99: there is no such device"):
        loadstone.load(path, framework="torch", device="cuda:99")
    with pytest.raises(ValueError, match='only framework="torch"'):
        loadstone.load(path, device="cuda:0")


def test_a_load_that_does_not_fit_holds_nothing(path, stand_in):
    if stand_in is None:
        pytest.skip("only the stand-in's memory is small enough to fill")
    stand_in.room = 1000
    with pytest.raises(MemoryError, match="cuda:0"):
        loadstone.load(path, framework="torch", device="cuda:0")
    assert torch.cuda.memory_allocated() == 0


def test_the_command_line(cli, program, path, stand_in):
    environment = {"LD_LIBRARY_PATH": str(program.parent.parent / "stand-in")} if stand_in else None
    assert "on cuda:0" in cli("load", path, "--device", "cuda", env=environment).stdout


@pytest.mark.skipif(not HAS_GPU, reason="NCCL needs a GPU")
def test_a_dtensor_on_nccl(path, tensors, monkeypatch):
    monkeypatch.setenv("NCCL_SOCKET_IFNAME", "lo")
    dist.init_process_group("nccl", store=dist.HashStore(), rank=0, world_size=1)
    try:
        mesh = dtensor.init_device_mesh("cuda", (1,))
        large = dtensor.zeros(1500, 1024, device_mesh=mesh, placements=[dtensor.Shard(0)])
        loadstone.load_into(path, {"large": large})
        assert_on_gpu({"large": large.full_tensor()}, {"large": tensors["large"].float()})
        with pytest.raises(KeyError, match="rank 0 failed"):
            loadstone.load_into(path, {"absent": large})
    finally:
        dist.destroy_process_group()
