"""GGUF's typed metadata and quantised blocks in Python, against the gguf package."""

import gguf
import jax.numpy as jnp
import mlx.core as mx
import numpy as np
import pytest
import torch
from gguf import GGUFValueType as Type

import loadstone

NUMBERS = [f"{kind}{bits}" for kind in ("uint", "int") for bits in (8, 16, 32, 64)]
NUMBERS += ["float32", "float64"]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def fields(path):
    """Each key's stored bytes, which include its types."""
    found = gguf.GGUFReader(path).fields.items()
    return {key: b"".join(map(bytes, f.parts)) for key, f in found if not key.startswith("GGUF.")}


def stored(path, key):
    field = gguf.GGUFReader(path).fields[key]
    return field.types, field.contents()


def test_metadata_survives_a_trip_through_a_dict(tmp_path):
    writer = gguf.GGUFWriter(source := tmp_path / "source.gguf", "llama")
    for name in NUMBERS:
        writer.add_key_value(name, 7, Type[name.upper()])
        writer.add_key_value(f"{name}s", [1, 100], Type.ARRAY, Type[name.upper()])
    writer.add_bool("flag", True)
    writer.add_array("flags", [True, False])
    writer.add_array("tokens", ["é".encode(), b"\xc3"])
    writer.add_array("nested", [[1, 2], [3]])
    finish(writer)

    _, metadata = loadstone.load(source, return_metadata=True)
    for name in NUMBERS:
        assert type(metadata[name]) is getattr(np, name) and metadata[name] == 7
        np.testing.assert_array_equal(metadata[f"{name}s"], np.array([1, 100], name), strict=True)
    assert metadata["flag"] is True and metadata["flags"].dtype == bool
    assert metadata["tokens"] == ["é", b"\xc3"]
    assert [row.tolist() for row in metadata["nested"]] == [[1, 2], [3]]
    loadstone.save_gguf(tmp_path / "copy", {}, metadata)
    assert fields(tmp_path / "copy.gguf") == fields(source)


@pytest.mark.parametrize("name", [*NUMBERS, "bool"])
def test_an_empty_array_keeps_its_type(tmp_path, name):
    loadstone.save_gguf(path := tmp_path / "a.gguf", {}, {"k": np.zeros(0, name)})
    assert fields(path)["k"].endswith(np.uint32([Type.ARRAY, Type[name.upper()], 0, 0]).tobytes())
    loaded = loadstone.open(path).metadata["k"]
    assert (loaded.dtype, loaded.shape) == (name, (0,))


@pytest.mark.parametrize(
    ("make", "types", "value"),
    [
        (lambda: 3, [Type.INT64], 3),
        (lambda: 0.1, [Type.FLOAT64], 0.1),
        (lambda: np.bool_(True), [Type.BOOL], True),
        (lambda: np.arange(4, dtype=">u2")[::-2], [Type.ARRAY, Type.UINT16], [3, 1]),
        (lambda: [np.int8(1), np.int8(-2)], [Type.ARRAY, Type.INT8], [1, -2]),
        (lambda: torch.tensor(-3, dtype=torch.int16), [Type.INT16], -3),
        (lambda: torch.tensor([0.5]).bfloat16(), [Type.ARRAY, Type.FLOAT32], [0.5]),
        (lambda: mx.array(3, mx.uint32), [Type.UINT32], 3),
        (lambda: jnp.array([1, 2], jnp.uint8), [Type.ARRAY, Type.UINT8], [1, 2]),
    ],
)
def test_values_save_with_their_types(tmp_path, make, types, value):
    loadstone.save_gguf(path := tmp_path / "a.gguf", {}, {"k": make()})
    assert stored(path, "k") == (types, value)


@pytest.mark.parametrize("value", [np.ones((2, 2)), np.complex64(1), np.array(["a"]), None])
def test_other_values_are_refused(tmp_path, value):
    with pytest.raises(loadstone.Error, match="metadata 'k'"):
        loadstone.save_gguf(tmp_path / "a", {}, {"k": value})
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("framework", ["numpy", "torch", "mlx", "jax"])
def test_blocks_come_as_the_gguf_package_gives_them(tmp_path, framework):
    values = np.random.default_rng(0).standard_normal((2, 3, 64), np.float32)
    writer = gguf.GGUFWriter(path := tmp_path / "a.gguf", "llama")
    for kind in (gguf.GGMLQuantizationType.Q8_0, gguf.GGMLQuantizationType.MXFP4):
        writer.add_tensor(kind.name, gguf.quantize(values, kind), raw_dtype=kind)
    finish(writer)

    loaded = loadstone.load(path, framework=framework)
    assert list(loaded) == ["Q8_0", "MXFP4"]
    for tensor in gguf.GGUFReader(path).tensors:
        np.testing.assert_array_equal(np.asarray(loaded[tensor.name]), tensor.data, strict=True)
    assert loadstone.open(path).info("Q8_0").shape == values.shape
