"""With the means of the inputs, each row's rounding errors cancel on the mean input."""

from types import SimpleNamespace

import numpy as np
import pytest

import loadstone
from llama_cpp_support import arrays_of
from mix_support import write_gguf, write_imatrix

MATRIX, STACK, VALUES = "blk.0.attn_q.weight", "blk.0.ffn_up_exps.weight", "blk.0.attn_v.weight"
COLUMNS = 2048


@pytest.fixture
def model(tmp_path):
    """Each expert has its own mean input, which is half of the inputs' mean square."""
    random = np.random.default_rng(0)
    shapes = {MATRIX: (150, COLUMNS), STACK: (3, 100, COLUMNS), VALUES: (16, COLUMNS)}
    tensors = {name: random.standard_normal(shape, "f4") for name, shape in shapes.items()}
    centres = {
        name: random.standard_normal((3 if name == STACK else 1, COLUMNS)) for name in shapes
    }
    return SimpleNamespace(
        file=write_gguf(tmp_path / "model.gguf", "llama", {}, tensors),
        tensors=tensors,
        centres=centres,
        squares={name: 1 + each**2 for name, each in centres.items()},
        counts={name: [8192] * len(each) for name, each in centres.items()},
        folder=tmp_path,
    )


def imatrix_of(model, centres):
    return write_imatrix(model.folder / "imatrix.gguf", model.squares, model.counts, centres)


def decoded(model, kind, centres, **options):
    out = model.folder / "out.gguf"
    options |= {"tensor_type": {"*": kind}, "imatrix": imatrix_of(model, centres)}
    loadstone.convert(model.file, out, quantize="Q8_0", force=True, sync=False, **options)
    return arrays_of(out)


def output_errors(model, found, name):
    """For each matrix, the mean squared error of its outputs, on inputs of variance 1."""
    centres = model.centres[name]
    errors = (found[name] - model.tensors[name]).reshape(len(centres), -1, COLUMNS)
    return (np.einsum("mrc,mc->mr", errors, centres) ** 2 + (errors**2).sum(2)).mean(1)


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_1", "IQ4_NL", "IQ2_XS", "IQ3_S", "Q2_K", "Q6_K"])
def test_the_outputs_of_each_expert_lose_less(model, kind):
    plain, corrected = (decoded(model, kind, centres) for centres in (None, model.centres))
    for name in (MATRIX, STACK):
        ratios = output_errors(model, corrected, name) / output_errors(model, plain, name)
        assert ratios.max() < 0.8, name
    np.testing.assert_array_equal(corrected[VALUES], plain[VALUES])


def test_small_means_few_inputs_and_eight_bits_change_nothing(model):
    model.counts[STACK] = [0, 1, 2]
    centres = model.centres | {MATRIX: model.centres[MATRIX] / 10}
    np.testing.assert_equal(decoded(model, "Q4_K", centres), decoded(model, "Q4_K", None))
    np.testing.assert_equal(decoded(model, "Q8_0", model.centres), decoded(model, "Q8_0", None))


def test_the_weights_of_silent_inputs_stay_near(model):
    model.centres[MATRIX][:, ::3] = 1e-6
    model.squares[MATRIX][:, ::3] = 1e-12
    found = decoded(model, "Q6_K", model.centres)[MATRIX]
    assert np.abs(found - model.tensors[MATRIX]).mean() < 0.05


def test_means_that_no_inputs_could_have_are_bounded(model):
    found = decoded(model, "Q4_0", {name: each * 1e30 for name, each in model.centres.items()})
    assert np.abs(found[MATRIX] - model.tensors[MATRIX]).mean() < 0.1


def test_any_part_and_any_number_of_threads_give_the_same_blocks(model):
    view = loadstone.open(model.file).quantize("Q4_K", imatrix=imatrix_of(model, model.centres))
    whole = view.load(threads=1)
    np.testing.assert_equal(dict(view.load(threads=4)), dict(whole))
    part = view.slice(STACK, np.s_[::2, 3:90:4, 256:1024])[STACK]
    np.testing.assert_array_equal(part, whole[STACK][::2, 3:90:4, 144:576])


@pytest.mark.parametrize(
    ("centres", "said"),
    [(np.ones((1, 512)), "differ in size"), (np.full((1, COLUMNS), np.nan), "nan")],
)
def test_wrong_means_are_refused(assert_refused, model, centres, said):
    imatrix = imatrix_of(model, model.centres | {MATRIX: centres})
    flags = "--quantize", "Q4_K_M", "--imatrix", imatrix, "--dry-run"
    assert_refused(["convert", model.file, model.folder / "out.gguf", *flags], MATRIX, said)
