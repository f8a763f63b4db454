"""torch tensors on a GPU. Without one, the stand-in driver adopts torch's host memory."""

import contextlib
import ctypes
import gc
import os
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed.tensor as dtensor
from safetensors.torch import load_file, save_file

import loadstone
import loadstone.safetensors.torch as drop_in

HAS_GPU = torch.cuda.is_available()


class OnStandIn(torch.Tensor):
    device = torch.device("cuda:0")


class StandIn:
    """It also plays torch's default stream, which is the null one."""

    cuda_stream = 0

    def __init__(self, path, monkeypatch):
        self.driver = ctypes.CDLL(path)
        self.driver.stand_in_adopt.argtypes = [ctypes.c_void_p, ctypes.c_size_t, ctypes.c_int]
        self.allocated = 0
        self.room = float("inf")
        self._empty = torch.empty
        self.queued = []
        self.waits = 0
        monkeypatch.setattr(torch, "empty", self.empty)
        monkeypatch.setattr(torch.version, "cuda", "stand-in")
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
        monkeypatch.setattr(torch.cuda, "current_device", lambda: 0)
        monkeypatch.setattr(torch.cuda, "current_stream", lambda device: self)
        monkeypatch.setattr(torch.cuda, "default_stream", lambda device: self)
        monkeypatch.setattr(torch.cuda, "memory_allocated", lambda: self.allocated)

    def synchronize(self):
        self.waits += 1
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
    if "LOADSTONE_NEEDS_GPU" in os.environ and "LOADSTONE_STAND_IN" not in os.environ:
        pytest.fail("torch finds no GPU")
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


@pytest.mark.parametrize("way", ["load", "stream", "stream begun elsewhere", "scope"])
def test_memory_that_torch_reuses_is_written_after_its_last_use(path, tensors, stand_in, way):
    if stand_in:
        pytest.skip("only torch's own allocator gives out memory that a stream is still using")
    checkpoint = loadstone.open(path, framework="torch", device="cuda:0").select(["large"])
    checkpoint.load()  # Pinning memory for the first time may wait for the device.
    begun, scope = checkpoint.stream(), loadstone.Scope(checkpoint)
    deliver = {
        "load": checkpoint.load,
        "stream": lambda: dict(checkpoint.stream()),
        "stream begun elsewhere": lambda: dict(begun),
        "scope": lambda: {"large": scope.get("large")},
    }[way]
    with torch.cuda.stream(torch.cuda.Stream()):
        earlier = torch.zeros_like(tensors["large"], device="cuda:0")
        address = earlier.data_ptr()
        torch.cuda._sleep(5 * 10**8)
        earlier.zero_()
        del earlier
        loaded = deliver()
    torch.cuda.synchronize()
    assert loaded["large"].data_ptr() == address
    assert_on_gpu(loaded, {"large": tensors["large"]})


def test_no_stream_is_waited_for_once_for_each_tensor(path, stand_in):
    if stand_in is None:
        pytest.skip("only the stand-in counts waits")
    checkpoint = loadstone.open(path, framework="torch", device="cuda:0")
    loaded = checkpoint.load()
    dict(checkpoint.stream())
    loadstone.Scope(checkpoint).bind(lambda root: [root.get(name) for name in loaded])
    assert stand_in.waits == 0
    checkpoint.load_into(loaded)
    assert stand_in.waits == 1


def test_the_device_converts_as_torch_does(tmp_path):
    generator = torch.Generator().manual_seed(0)
    codes = torch.randn(1024, 2048, generator=generator).to(torch.float8_e4m3fn)
    scales = torch.rand(8, 16, generator=generator)
    plain = torch.randn(1024, 1024, generator=generator).mul(1e-3).bfloat16()
    stored = {"fc.weight": codes, "fc.weight_scale_inv": scales, "plain": plain}
    save_file(stored, tmp_path / "fp8.safetensors")
    decoded = codes.float() * scales.repeat_interleave(128, 0).repeat_interleave(128, 1)
    for dtype in (torch.float32, torch.float16, torch.bfloat16):
        loaded = loadstone.load(
            tmp_path / "fp8.safetensors", framework="torch", device="cuda:0", dtype=dtype
        )
        assert_on_gpu(loaded, {"fc.weight": decoded.to(dtype), "plain": plain.to(dtype)})


def test_the_drop_in_loads_straight_to_the_device(tmp_path, monkeypatch):
    expected = {"large": torch.randn(2048, 1024), "ids": torch.arange(7), "none": torch.zeros(0)}
    path = tmp_path / "model.safetensors"
    save_file(expected, path)
    monkeypatch.setattr(torch.Tensor, "to", lambda *_: pytest.fail("torch moved a tensor"))
    assert_on_gpu(drop_in.load_file(path, "cuda"), expected)
    with loadstone.safetensors.safe_open(path, "pt", 0) as file:
        for large in (file.get_tensor("large"), file.get_slice("large")[...]):
            assert_on_gpu({"large": large}, {"large": expected["large"]})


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
    with pytest.raises(torch.OutOfMemoryError):
        drop_in.load_file(path, "cuda:0")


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
