"""The Python package with torch, MLX and JAX, against those frameworks' own values."""

import gc
import io

import jax
import jax.numpy as jnp
import ml_dtypes
import mlx.core as mx
import numpy as np
import pytest
import safetensors.numpy
import safetensors.torch
import torch

import loadstone

COMMON = ["bool", "uint8", "int8", "uint16", "int16", "uint32", "int32"]
COMMON += ["float16", "bfloat16", "float32", "complex64"]
WIDE = ["uint64", "int64", "float64"]
FP8 = ["float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2", "float8_e5m2fnuz", "float8_e8m0fnu"]
VALUES = np.arange(1, 25, dtype=np.float32).reshape(2, 3, 4) * 1.3
COUNT = 2**20


def saved(tensors, **options):
    file = io.BytesIO()
    loadstone.save(file, tensors, **options)
    return file.getvalue()


def bits(tensor):
    flat = tensor.clone(memory_format=torch.contiguous_format).reshape(-1)
    return tensor.dtype, tensor.shape, flat.view(torch.uint8).tolist()


def with_edge_shapes(array):
    return {"x": array, "scalar": array[1, 2, 3], "empty": array[:, :0]}


@pytest.mark.parametrize("dtype", COMMON + WIDE + FP8)
def test_torch_loads_what_safetensors_saved(dtype):
    tensors = with_edge_shapes(torch.tensor(VALUES).to(getattr(torch, dtype)))
    data = safetensors.torch.save({name: value.clone() for name, value in tensors.items()})
    loaded = loadstone.load(data, framework="torch")
    assert {name: bits(loaded[name]) for name in loaded} == {
        name: bits(value) for name, value in tensors.items()
    }


@pytest.mark.parametrize("dtype", COMMON + WIDE + FP8)
def test_torch_saves_any_strides(dtype):
    base = torch.tensor(VALUES).to(getattr(torch, dtype))
    views = with_edge_shapes(base) | {
        "permuted": base.permute(2, 0, 1),
        "gaps": base[1, 1:, ::2],
        "expanded": base[0, 1].expand(3, 4),
    }
    copies = {k: view.clone(memory_format=torch.contiguous_format) for k, view in views.items()}
    assert saved(views) == safetensors.torch.save(copies)


def test_torch_fp4_is_in_pairs():
    raw = torch.arange(24, dtype=torch.uint8).reshape(4, 6) * 9
    data = safetensors.torch.save({"x": raw.T.contiguous().view(torch.float4_e2m1fn_x2)})
    assert saved({"x": raw.view(torch.float4_e2m1fn_x2).T}) == data
    loaded = loadstone.load(data, framework="torch")["x"]
    assert loaded.dtype == torch.float4_e2m1fn_x2
    assert torch.equal(loaded.view(torch.uint8), raw.T)


def test_torch_saves_values_rather_than_memory():
    number = torch.tensor([1 + 2j, 3 - 4j])
    given = {"conj": number.conj(), "neg": number.conj().imag, "grad": torch.nn.Parameter(number)}
    loaded = safetensors.torch.load(saved(given))
    assert all(torch.equal(loaded[name], value) for name, value in given.items())


def freed():
    tensor = torch.ones(4)
    tensor.untyped_storage().resize_(0)
    return tensor


@pytest.mark.parametrize(
    "make", [lambda: torch.ones(2, device="meta"), lambda: torch.eye(2).to_sparse(), freed]
)
def test_torch_tensors_without_plain_values_are_refused(make):
    with pytest.raises(loadstone.Error, match="tensor 'w'"):
        saved({"w": make()})


def test_torch_load_into_fills_a_module_and_tells_autograd():
    source, target = torch.nn.Linear(3, 2), torch.nn.Linear(3, 2, dtype=torch.bfloat16)
    stale = target(torch.ones(3, dtype=torch.bfloat16, requires_grad=True)).sum()
    loadstone.open(saved(source.state_dict())).load_into(target.state_dict())
    assert torch.equal(target.weight, source.weight.bfloat16())
    assert torch.equal(target.bias, source.bias.bfloat16())
    with pytest.raises(RuntimeError, match="inplace"):
        stale.backward()


def test_torch_tied_weights_are_seen_as_tied():
    weight = torch.ones(3, 2)
    data = saved({"head": weight, "embed": weight.detach()}, write_tied_once=True)
    assert set(safetensors.torch.load(data)) == {"embed"}


@pytest.mark.parametrize("dtype", COMMON + WIDE[:2])
def test_mlx_reads_and_writes_as_mlx_does(tmp_path, dtype):
    array = mx.array(VALUES).astype(getattr(mx, "bool_" if dtype == "bool" else dtype))
    arrays = {"x": array, "scalar": array[1, 2, 3], "strided": array.T[::-1, 1:]}
    mx.save_safetensors(tmp_path / "theirs.safetensors", arrays)
    loadstone.save_safetensors(tmp_path / "ours", arrays)
    for loaded in (
        loadstone.load(tmp_path / "theirs.safetensors", framework="mlx"),
        mx.load(tmp_path / "ours.safetensors"),
    ):
        for name, expected in arrays.items():
            assert (loaded[name].dtype, loaded[name].tolist()) == (
                expected.dtype,
                expected.tolist(),
            )


def test_mlx_keeps_float64_and_holds_fp8_as_bytes():
    third = loadstone.load({"x": np.array([1 / 3])}, framework="mlx")["x"]
    assert (third.dtype, third.tolist()) == (mx.float64, [1 / 3])
    fp8 = VALUES.astype(ml_dtypes.float8_e4m3fn)
    with pytest.warns(loadstone.CheckpointWarning, match="uint8"):
        raw = loadstone.load({"x": fp8}, framework="mlx")["x"]
    assert mx.from_fp8(raw, mx.float32).tolist() == fp8.astype(np.float32).tolist()


@pytest.mark.parametrize("dtype", COMMON + WIDE + FP8)
def test_jax_reads_and_writes_what_safetensors_does(dtype):
    with jax.enable_x64(dtype in WIDE):
        arrays = with_edge_shapes(jnp.asarray(VALUES).astype(dtype))
        data = safetensors.numpy.save({name: np.asarray(value) for name, value in arrays.items()})
        assert saved(arrays) == data
        for name, loaded in loadstone.load(data, framework="jax").items():
            assert isinstance(loaded, jax.Array)
            assert (loaded.dtype, loaded.tolist()) == (arrays[name].dtype, arrays[name].tolist())


def test_jax_fp4():
    array = jnp.asarray(VALUES / 6).astype(jnp.float4_e2m1fn)
    loaded = loadstone.load(saved({"x": array}), framework="jax")["x"]
    assert (loaded.dtype, loaded.tolist()) == (array.dtype, array.tolist())


def test_jax_narrows_64_bits_but_never_silently_changes_a_value():
    assert loadstone.load({"x": np.array([-5])}, framework="jax")["x"].tolist() == [-5]
    with pytest.raises(ValueError, match="jax_enable_x64"):
        loadstone.load({"x": np.array([2**40])}, framework="jax")
    with pytest.warns(loadstone.CheckpointWarning, match="jax_enable_x64"):
        assert loadstone.load({"x": np.ones(1)}, framework="jax")["x"].dtype == jnp.float32


@pytest.mark.parametrize(
    ("framework", "dtype", "expected"),
    [
        ("torch", torch.bfloat16, torch.tensor(VALUES).bfloat16()),
        ("mlx", mx.bfloat16, mx.array(VALUES).astype(mx.bfloat16)),
        ("jax", jnp.bfloat16, jnp.asarray(VALUES).astype(jnp.bfloat16)),
    ],
)
def test_every_delivery_takes_the_frameworks_dtype(framework, dtype, expected):
    checkpoint = loadstone.open({"x": VALUES}, framework=framework, device=torch.device("cpu"))
    for loaded in (
        checkpoint.cast(dtype)["x"],
        checkpoint.load(dtype=dtype)["x"],
        checkpoint.load("x", dtype=dtype),
        dict(checkpoint.stream(dtype=dtype))["x"],
    ):
        assert type(loaded) is type(expected)
        assert (loaded.dtype, loaded.tolist()) == (expected.dtype, expected.tolist())


@pytest.mark.parametrize("framework", ["mlx", "jax"])
def test_only_numpy_and_torch_are_filled_in_place(framework):
    checkpoint = loadstone.open({"x": VALUES})
    with pytest.raises(loadstone.Error, match="tensor 'x'"):
        checkpoint.load_into(checkpoint.load(framework=framework))


@pytest.fixture
def held():
    """Gives the bytes of Loadstone's that have come alive since. The cycle collector is off."""
    gc.collect()
    gc.disable()
    start = loadstone.memory()
    yield (
        lambda: loadstone.memory().active + loadstone.memory().mapped - start.active - start.mapped
    )
    gc.enable()


@pytest.mark.parametrize("dtype", ["float32", "bfloat16", "float8_e4m3fn"])
@pytest.mark.parametrize(
    ("framework", "mode"), [("torch", "read"), ("torch", "map"), ("jax", "read")]
)
def test_no_copy_and_freed_at_once(tmp_path, held, framework, mode, dtype):
    path, values = tmp_path / "x.safetensors", np.ones(COUNT, dtype)
    loadstone.save(path, {"x": values}, sync=False)
    array = loadstone.load(path, framework=framework, io=mode)["x"]
    # A copy would have let Loadstone's memory go.
    assert held() == values.nbytes
    if framework == "torch":
        array.view(torch.uint8).zero_()
        assert path.read_bytes().endswith(values.tobytes())
    del array
    assert held() == 0


def test_jax_takes_mapped_bytes_at_any_offset(tmp_path):
    path, stored = tmp_path / "x.safetensors", {"a": VALUES[0, 0, :1], "b": VALUES}
    loadstone.save(path, stored, sync=False)
    loaded = loadstone.load(path, framework="jax", io="map")
    assert all((loaded[name] + 0).tolist() == value.tolist() for name, value in stored.items())


def test_mlx_keeps_only_its_own_copy(held):
    array = loadstone.load({"x": np.ones(COUNT, ml_dtypes.bfloat16)}, framework="mlx")["x"]
    assert held() == 0
    assert array.astype(mx.float32).sum().item() == COUNT


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
@pytest.mark.parametrize("framework", ["torch", "mlx", "jax"])
def test_saving_reads_the_frameworks_own_memory(framework, dtype):
    array = loadstone.load({"x": np.ones((64, 32), dtype)}, framework=framework)["x"]
    array = array if framework == "jax" else array.T
    # Two copies would not be the same memory.
    data = saved({"a": array, "b": array}, write_tied_once=True)
    assert set(safetensors.torch.load(data)) == {"a"}
