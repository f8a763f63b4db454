import ml_dtypes
import numpy as np
import pytest

import loadstone


@pytest.fixture
def scaled():
    weight = np.full((2, 4), 2, ml_dtypes.float8_e4m3fn)
    return {"a.weight": weight, "a.weight_scale": np.float32([[3], [5]])}


def test_a_weight_with_scales_is_stored_or_decoded(scaled):
    checkpoint = loadstone.open(scaled)
    assert checkpoint.info("a.weight").quantization == "scaled FP8"
    assert checkpoint.scaling("a.weight") == loadstone.Scaling(
        "fp8", 8, (2, 4), (1, 4), "a.weight_scale", None, ()
    )
    assert checkpoint.scaling("a.weight_scale") is None
    assert list(checkpoint.load()) == list(checkpoint.dequantize(keep="a.weight")) == list(scaled)
    for decoded in (
        checkpoint.dequantize().load(),
        checkpoint.load(dtype="float16"),
        dict(checkpoint.stream(dtype="float16")),
        loadstone.open(scaled, dtype="float32"),
    ):
        assert {name: decoded[name].tolist() for name in decoded} == {
            "a.weight": [[6] * 4, [10] * 4]
        }


def test_views_warn_at_the_line_that_makes_them(scaled):
    scaled["a.input_scale"] = np.float32([1])
    with pytest.warns(loadstone.CheckpointWarning, match="a.input_scale") as caught:
        loadstone.open(scaled).dequantize()
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(loadstone.CheckpointWarning, match="a.input_scale"):
        loadstone.load(scaled, dtype="float32")


def test_quantize_and_back():
    values = np.random.default_rng(0).uniform(-1, 1, (4, 128)).astype(np.float32)
    source = loadstone.open({"a.weight": values, "b.weight": values})
    view = source.quantize("mlx-8", group_size=32, keep=lambda info: info.name == "b.weight")
    assert list(view) == ["a.weight", "a.scales", "a.biases", "b.weight"]
    assert view.scaling("a.weight").block == (1, 32)
    np.testing.assert_allclose(view.dequantize()["a.weight"], values, atol=0.01)
    assert source.quantize("q8_0").info("a.weight").dtype == "Q8_0"


def test_wrong_arguments(scaled, tmp_path):
    checkpoint = loadstone.open(scaled)
    with pytest.raises(TypeError, match="Q8_0"):
        checkpoint.quantize(8)
    with pytest.raises(ValueError, match="mlx-4"):
        checkpoint.quantize("int4")
    with pytest.raises(TypeError, match="path"):
        checkpoint.merge_lora(checkpoint)
    with pytest.raises(FileNotFoundError, match="absent"):
        checkpoint.merge_lora(tmp_path / "absent")
    with pytest.raises(FileNotFoundError, match=r"config\.json"):
        checkpoint.to_gguf()
    with pytest.raises(ValueError, match="no GGUF model"):
        checkpoint.from_gguf()


def test_many_rounds_of_quantising_give_what_single_rounds_do():
    """If each round tripled the work, these 40 would never end."""
    tensors = {"l.weight": np.random.default_rng(0).standard_normal((600, 256), np.float32)}
    view = loadstone.open(tensors)
    for type in ["mlx-8", "mlx-6", "mlx-4", "mlx-5"] * 10:
        view = view.quantize(type).dequantize()
        tensors = loadstone.open(tensors).quantize(type).dequantize().load()
    assert view["l.weight"].tobytes() == tensors["l.weight"].tobytes()
