"""Over seeded random dtypes, shapes, strides and slices, the drop-in does as safetensors does."""

import math
import random

import jax.numpy as jnp
import ml_dtypes  # noqa: F401  (teaches numpy the name bfloat16)
import mlx.core as mx
import numpy as np
import pytest
import torch

from dropin_support import OURS, REAL, described

COMMON = ["bool", "int8", "uint8", "int16", "uint16", "int32", "uint32"]
COMMON += ["float16", "float32", "complex64"]
FP8 = [f"float8_{kind}" for kind in ("e4m3fn", "e4m3fnuz", "e5m2", "e5m2fnuz", "e8m0fnu")]
# All that the original can both save and load.
DTYPES = {
    "torch": [*COMMON, "int64", "uint64", "float64", "bfloat16", *FP8, "float4_e2m1fn_x2"],
    "numpy": [*COMMON, "int64", "uint64", "float64", "bfloat16"],
    "mlx": [*COMMON, "int64", "uint64"],
    "flax": [*COMMON, "bfloat16"],
}
NOT_FROM_BYTES = {"torch": {"F4", "F8_E8M0"}, "numpy": {"BF16"}, "mlx": set(), "flax": {"BF16"}}
SEEDS = {"torch": 150, "numpy": 150, "mlx": 60, "flax": 30}
NAME_PARTS = [
    "a",
    "B",
    "layers.1",
    "layers.10",
    ".",
    " ",
    "é",
    "重",
    "😀",
    '"',
    "\\",
    "\n",
    "*",
    "[",
]


def random_values(rng, dtype, itemsize):
    """Random bits in a numpy array with random strides. Its dtype is integers of that size."""
    rank = rng.randint(dtype == "float4_e2m1fn_x2", 4)
    shape = [rng.choice([0, 1, 1, 2, 2, 3, 3, 4, 5, 5, 7, 8]) for _ in range(rank)]
    if rank in (1, 2) and rng.random() < 0.05:
        shape = [rng.randint(600, 900) for _ in range(rank)]  # Several of the engine's chunks.
    steps = [rng.choice([1, 1, 2, -1]) for _ in shape]
    outer = [length * abs(step) for length, step in zip(shape, steps, strict=True)]
    bits = np.random.default_rng(rng.getrandbits(32)).bytes(math.prod(outer) * itemsize)
    values = np.frombuffer(bits, f"i{itemsize}").reshape(outer).copy()
    if dtype == "bool":
        values &= 1
    values = values[(*(slice(None, None, step) for step in steps), ...)]
    return values.transpose(rng.sample(range(rank), rank))


def random_array(rng, framework):
    """An array for the drop-in, and its values in a layout that the original saves right."""
    dtype = rng.choice(DTYPES[framework])
    if framework == "torch":
        values = random_values(rng, dtype, getattr(torch, dtype).itemsize)
        # Contiguous, as this API demands, but in the middle of its storage.
        padded = torch.from_numpy(np.pad(values.ravel(), 3))
        tensor = padded[3:-3].view(values.shape).view(getattr(torch, dtype))
        return tensor, tensor
    values = random_values(rng, dtype, np.dtype(dtype).itemsize).view(dtype)
    if framework == "flax":
        return jnp.asarray(values), jnp.asarray(values)
    if framework == "mlx":
        return mx.array(values.T.copy()).T, mx.array(values.copy())
    if dtype != "bfloat16" and rng.random() < 0.2:
        values = values.view(values.dtype.newbyteorder(">"))
    return values, values.copy()


def random_index(rng, shape):
    """One that the original takes with every backend, if no length is 0."""

    def item(length):
        if rng.random() < 0.3:
            return rng.randrange(-length, length)
        start = rng.randrange(length)
        stop = rng.randint(start + 1, length)
        return slice(
            rng.choice([start, None]), rng.choice([stop, None]), rng.choice([None, 1, 2, 3])
        )

    before = rng.randint(0, len(shape))
    items = [item(length) for length in shape[:before]]
    if rng.random() < 0.4:
        items += [..., *(item(length) for length in shape[rng.randint(before, len(shape)) :])]
    return items[0] if len(items) == 1 else tuple(items)


def random_python_slices(rng, shape):
    """With bounds that may be negative, overlong or the wrong way round."""
    bounds = [None, *range(-10, 11)]
    slices = (slice(rng.choice(bounds), rng.choice(bounds), rng.randint(1, 4)) for _ in shape)
    return (*slices, ...)


def check_handles(rng, ours, real):
    assert ours.keys() == real.keys()
    assert ours.metadata() == real.metadata()
    assert sorted(ours.offset_keys()) == real.keys()
    assert list(ours.get_tensors()) == ours.offset_keys()
    # Empty tensors can have the same offset, and then the original's order is random.
    filled = {name for name in real.offset_keys() if 0 not in real.get_slice(name).get_shape()}
    in_order = [[name for name in file.offset_keys() if name in filled] for file in (ours, real)]
    assert in_order[0] == in_order[1]

    for name in real.offset_keys():
        whole, mine, theirs = real.get_tensor(name), ours.get_slice(name), real.get_slice(name)
        assert described(ours.get_tensor(name)) == described(whole)
        shape = theirs.get_shape()
        assert (mine.get_shape(), mine.get_dtype()) == (shape, theirs.get_dtype())
        if theirs.get_dtype() == "F4":
            continue
        for _ in range(4 if name in filled else 0):
            index = random_index(rng, shape)
            assert described(mine[index]) == described(theirs[index]), (shape, index)
        if isinstance(whole, np.ndarray | torch.Tensor):
            index = random_python_slices(rng, shape)
            assert described(mine[index]) == described(whole[index]), (shape, index)


@pytest.mark.parametrize(
    ("framework", "seed"), [(name, seed) for name, count in SEEDS.items() for seed in range(count)]
)
def test_same_files_and_same_results(framework, seed, tmp_path):
    rng = random.Random(f"{framework} {seed}")
    ours, real = getattr(OURS, framework), getattr(REAL, framework)
    given, plain = {}, {}
    for _ in range(rng.randint(1, 6)):
        name = "".join(rng.choices(NAME_PARTS, k=rng.randint(0, 3)))
        given[name], plain[name] = random_array(rng, framework)
    metadata = {rng.choice(NAME_PARTS): rng.choice(NAME_PARTS) for _ in range(rng.randint(0, 2))}

    our_file, their_file = tmp_path / "ours", tmp_path / "theirs"
    ours.save_file(given, our_file, metadata or None)
    real.save_file(plain, their_file, metadata or None)
    data = their_file.read_bytes()
    assert ours.save(given, metadata or None) == our_file.read_bytes()
    if len(metadata) < 2:  # The original writes metadata in a random order.
        assert our_file.read_bytes() == data

    stored = dict(REAL.deserialize(data))
    assert dict(OURS.deserialize(data)) == stored
    dtypes = {tensor["dtype"] for tensor in stored.values()}
    if not dtypes & NOT_FROM_BYTES[framework]:
        assert described(ours.load(data)) == described(real.load(our_file.read_bytes()))

    for backend in ("mmap", "pread"):
        their_backend = "mmap" if "F4" in dtypes else backend  # Its other one fails on FP4.
        expected = described(real.load_file(our_file, backend=their_backend))
        assert described(ours.load_file(their_file, backend=backend)) == expected
        with (
            OURS.safe_open(their_file, framework, backend=backend) as mine,
            REAL.safe_open(our_file, framework, backend=their_backend) as theirs,
        ):
            check_handles(rng, mine, theirs)
