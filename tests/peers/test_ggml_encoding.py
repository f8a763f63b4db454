"""`convert --quantize` gives ggml's bytes where nothing is searched for, and else no more error."""

import ctypes

import gguf
import numpy as np
import pytest
from gguf import GGMLQuantizationType as Ggml
from huggingface_hub import hf_hub_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors import safe_open
from safetensors.numpy import save_file

from mix_support import write_imatrix

EXACT = [Ggml.Q8_0, Ggml.Q4_0, Ggml.Q4_1, Ggml.Q5_0, Ggml.Q5_1]
SEARCHED = [Ggml.Q4_K, Ggml.Q5_K, Ggml.Q6_K]
NEED_NO_IMPORTANCE = [Ggml.Q2_K, Ggml.Q3_K, Ggml.IQ4_NL, Ggml.IQ4_XS, Ggml.IQ3_S, Ggml.MXFP4]
NEED_IMPORTANCE = [Ggml.IQ3_XXS, Ggml.IQ2_S, Ggml.IQ2_XS, Ggml.IQ2_XXS]
WEIGHTED = [*EXACT[1:], *SEARCHED, *NEED_NO_IMPORTANCE, *NEED_IMPORTANCE]
MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"


def each(kinds):
    return pytest.mark.parametrize("kind", kinds, ids=lambda kind: kind.name)


@pytest.fixture(scope="module")
def ggml_encode(llama_cpp):
    """The function that llama-quantize calls."""
    quantize = ctypes.CDLL(llama_cpp / "lib/libggml-base.so").ggml_quantize_chunk
    pointer, number = ctypes.c_void_p, ctypes.c_int64
    quantize.argtypes = [ctypes.c_int, pointer, pointer, number, number, number, pointer]

    def encode(values, kind, importance=None):
        blocks = np.empty(gguf.quant_shape_to_byte_shape(values.shape, kind), np.uint8)
        columns = None if importance is None else importance.ctypes.data
        quantize(kind, values.ctypes.data, blocks.ctypes.data, 0, *values.shape, columns)
        return blocks

    return encode


@pytest.fixture
def encode(cli, tmp_path):
    def run(matrices, kind, importance=None):
        source, result = tmp_path / "in.safetensors", tmp_path / "out.gguf"
        save_file({f"{name}.weight": values for name, values in matrices.items()}, source)
        flags = ["--quantize", "Q8_0", "--tensor-type", f"*={kind.name}", "--no-sync"]
        if importance is not None:
            means = {f"{name}.weight": importance[None] for name in matrices}
            flags += ["--imatrix", write_imatrix(tmp_path / "imatrix.gguf", means)]
        cli("convert", source, result, *flags)
        tensors = gguf.GGUFReader(result).tensors
        assert [tensor.tensor_type for tensor in tensors] == [kind] * len(matrices)
        return {tensor.name.removesuffix(".weight"): np.array(tensor.data) for tensor in tensors}

    return run


@pytest.fixture(scope="module")
def real_weights():
    """The first rows of every matrix whose rows divide by 256."""
    try:
        path = hf_hub_download(MODEL, "model.safetensors")
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"cannot download {MODEL} from the Hub: {error}")
    matrices = {}
    with safe_open(path, "pt") as file:
        for name in file.keys():  # noqa: SIM118
            shape = file.get_slice(name).get_shape()
            if len(shape) == 2 and shape[1] % 256 == 0:
                rows = file.get_slice(name)[: 50_000 // shape[1]]
                matrices[f"matrix{len(matrices)}"] = rows.float().numpy()
    assert len(matrices) >= 30
    return matrices


def awkward_matrices():
    random = np.random.default_rng(0)
    x = random.standard_normal((64, 512))
    rare = random.permuted(np.tile(np.arange(256) == 0, (128, 1)), axis=1).reshape(x.shape)
    matrices = {
        "normal": x * 0.02,
        "uniform": random.uniform(-1, 1, x.shape),
        "heavy_tails": random.standard_t(2, x.shape),
        "sparse": np.where(x > 1, x, 0) * random.choice([-1, 1], x.shape),
        "zeros": np.copysign(0, x),
        "constant": np.broadcast_to(x[:, :1], x.shape),
        "positive": np.abs(x) + 1,
        "negative": -np.abs(x) - 1,
        "high_outlier": np.where(rare, 5, x * 0.02),
        "low_outlier": np.where(rare, -5, x * 0.02),
        "uneven": x * np.repeat(np.exp(random.standard_normal((64, 16))), 32, axis=1),
        "tiny": x * 1e-5,
        "huge": x * 1e4,
    }
    return {name: np.ascontiguousarray(values, np.float32) for name, values in matrices.items()}


def rounding_cases():
    """Ties, equal magnitudes, zeros of both signs, and scales from subnormal to very large."""
    random = np.random.default_rng(1)
    x = random.standard_normal((4096, 32))
    first = np.arange(32) == 0
    matrices = {
        "byte_ties": np.where(first, 127, np.round(x * 20) / 2),
        "nibble_ties": np.where(first, -16, np.round(x * 6) / 2),
        "few_bits": np.round(x * 16) / 16 * 0.37,
        "zero_minimum": np.where(x > 0, x, np.copysign(0, x + 0.7)),
        "every_size": x * np.logspace(-36, 4, len(x))[:, None],
    }
    return awkward_matrices() | {name: each.astype("f4") for name, each in matrices.items()}


def errors(blocks, kind, values):
    """The RMS error: plain, and with the weights that ggml's own search gives the values."""
    values = values.reshape(-1, 32).astype(np.float64)
    squares = np.square(gguf.dequantize(blocks, kind).reshape(values.shape) - values)
    rms = np.sqrt(np.mean(values**2, axis=1, keepdims=True))
    weights = values**2 if kind == Ggml.Q6_K else rms + np.abs(values)
    return np.sqrt([squares.mean(), (weights * squares).mean()])


@each(EXACT)
def test_blocks_of_32_are_ggmls_bytes(encode, ggml_encode, kind):
    matrices = rounding_cases()
    for name, blocks in encode(matrices, kind).items():
        np.testing.assert_array_equal(blocks, ggml_encode(matrices[name], kind), name)


@each(EXACT)
def test_blocks_of_32_are_the_gguf_packages_bytes(encode, kind):
    values = awkward_matrices()["normal"]
    np.testing.assert_array_equal(encode({"w": values}, kind)["w"], gguf.quantize(values, kind))


@each(SEARCHED)
def test_no_real_matrix_has_more_error_than_in_ggml(encode, ggml_encode, real_weights, kind):
    for name, blocks in encode(real_weights, kind).items():
        values = real_weights[name]
        ratios = errors(blocks, kind, values) / errors(ggml_encode(values, kind), kind, values)
        assert ratios.max() <= 1, (name, ratios)


@each(SEARCHED)
def test_awkward_blocks_have_about_ggmls_error_or_less(encode, ggml_encode, kind):
    matrices = awkward_matrices()
    for name, blocks in encode(matrices, kind).items():
        values = matrices[name]
        ours, theirs = errors(blocks, kind, values), errors(ggml_encode(values, kind), kind, values)
        # Below the rounding of an F16 unit, the smaller error is a matter of luck.
        rounding = errors(np.zeros_like(blocks), kind, values) * 2**-11
        assert (ours <= np.maximum(1.03 * theirs, rounding)).all(), (name, ours, theirs)


def uneven_importance(columns):
    return np.exp(np.random.default_rng(2).standard_normal(columns), dtype=np.float32)


def weighted_error(blocks, kind, values, importance=1):
    misses = gguf.dequantize(blocks, kind).astype(np.float64) - values
    return np.sqrt(np.mean(importance * misses**2))


@each(NEED_NO_IMPORTANCE)
def test_real_matrices_lose_no_more_than_in_ggml(encode, ggml_encode, real_weights, kind):
    values = np.concatenate([matrix[:8] for matrix in real_weights.values()])
    ours, theirs = encode({"w": values}, kind)["w"], ggml_encode(values, kind)
    assert weighted_error(ours, kind, values) <= weighted_error(theirs, kind, values)


@each(WEIGHTED)
def test_with_importance_they_lose_no_more_either(encode, ggml_encode, real_weights, kind):
    values = np.concatenate([matrix[:8] for matrix in real_weights.values()])
    importance = uneven_importance(values.shape[1])
    both = encode({"w": values}, kind, importance)["w"], ggml_encode(values, kind, importance)
    ours, theirs = (weighted_error(blocks, kind, values, importance) for blocks in both)
    assert ours <= theirs


@pytest.mark.parametrize("kind,name", [(Ggml.Q4_K, "positive"), (Ggml.Q6_K, "constant")])
@pytest.mark.parametrize("importance", [None, uneven_importance(512)], ids=["plain", "weighted"])
def test_positive_and_constant_blocks_lose_no_more(encode, ggml_encode, kind, name, importance):
    values = awkward_matrices()[name].astype(np.float16).astype(np.float32)
    both = encode({"w": values}, kind, importance)["w"], ggml_encode(values, kind, importance)
    ours, theirs = (weighted_error(blocks, kind, values) for blocks in both)
    assert ours <= theirs


@each([Ggml.Q8_0, Ggml.Q4_K, Ggml.Q3_K, Ggml.IQ4_NL, Ggml.IQ3_S])
@pytest.mark.parametrize("value", [np.nan, -np.inf, 1e12])
def test_a_value_that_no_block_holds_is_refused(assert_refused, tmp_path, kind, value):
    values = np.ones((40, 256), np.float32)
    values[-1, -1] = value
    source = tmp_path / "in.safetensors"
    save_file({"odd.weight": values}, source)
    arguments = ["convert", source, tmp_path / "out.gguf", "--quantize", kind.name]
    assert_refused(arguments, "odd.weight")
