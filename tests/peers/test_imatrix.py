"""Importance matrices: what llama-imatrix writes is read, and each number reaches its column."""

import pickle
from types import SimpleNamespace

import numpy as np
import pytest

import loadstone
from llama_cpp_support import (
    CORPUS,
    QWEN3_MOE,
    arrays_of,
    ask,
    metadata_of,
    needs_llama_cpp,
    save_byte_level,
    save_model,
)
from mix_support import MIXES, MIXES_WITH_A_MATRIX, PURE, run_llama, write_gguf, write_imatrix

STACK, MATRIX = "blk.0.ffn_up_exps.weight", "blk.0.attn_q.weight"


@pytest.fixture(scope="module")
def measured(cli, llama_cpp, tmp_path_factory):
    """A model with experts as a folder and as a file, and llama-imatrix's two files for it."""
    root = tmp_path_factory.mktemp("imatrix")
    folder, file, text = root / "model", root / "model.gguf", root / "calibration.txt"
    sizes = {"hidden_size": 256, "moe_intermediate_size": 256, "head_dim": 64, "num_experts": 4}
    save_model(folder, {**QWEN3_MOE, **sizes, "num_hidden_layers": 1})
    save_byte_level(folder)
    cli("convert", folder, file, "--no-sync")
    text.write_text("\n".join(CORPUS)[:4000])
    flags = "-m", file, "-f", text, "-c", "64", "--chunks", "3", "-t", "1", "--no-ppl"
    run_llama("llama-imatrix", *flags, "-o", root / "imatrix.gguf")
    run_llama("llama-imatrix", *flags, "-o", root / "imatrix.dat", "--output-format", "dat")
    return SimpleNamespace(
        folder=folder, file=file, gguf=root / "imatrix.gguf", dat=root / "imatrix.dat"
    )


@needs_llama_cpp
@pytest.mark.parametrize("form", ["gguf", "dat"])
def test_the_metadata_is_llama_quantizes_without_folders(cli, measured, tmp_path, form):
    imatrix, ours, theirs = getattr(measured, form), tmp_path / "a.gguf", tmp_path / "b.gguf"
    said = cli("convert", measured.file, ours, "--quantize", "Q4_K_M", "--imatrix", imatrix).stderr
    assert said == ""
    run_llama("llama-quantize", "--imatrix", imatrix, measured.file, theirs, "Q4_K_M", "1")
    names = {"quantize.imatrix.file": imatrix.name, "quantize.imatrix.dataset": "calibration.txt"}
    assert metadata_of(cli, ours) == metadata_of(cli, theirs) | names
    for flags in ["--quantize Q8_0", "--dequantize", "--dtype F16"]:
        cli("convert", ours, theirs, *flags.split(), "--force", "--no-sync")
        assert [key for key in metadata_of(cli, theirs) if "imatrix" in key] == []


@needs_llama_cpp
def test_a_folder_takes_the_matrix_of_its_gguf_file(cli, measured, tmp_path):
    flags = "--quantize", "Q4_K_M", "--imatrix", measured.gguf, "--no-sync"
    cli("convert", measured.folder, tmp_path / "a.gguf", *flags)
    cli("convert", measured.file, tmp_path / "b.gguf", *flags)
    cli("diff", tmp_path / "a.gguf", tmp_path / "b.gguf")


@needs_llama_cpp
def test_every_mix_runs_in_llama_cpp(measured, tmp_path):
    tokens = [5, 80, 300, 41]
    exact = ask(measured.file, tokens=tokens).logits
    for mix in MIXES + MIXES_WITH_A_MATRIX + PURE:
        out = tmp_path / f"{mix}.gguf"
        loadstone.convert(measured.file, out, quantize=mix, imatrix=measured.gguf, sync=False)
        error = (ask(out, tokens=tokens).logits - exact).norm() / exact.norm()
        assert error < (0.8 if "Q2" in mix else 0.5), mix


@pytest.fixture
def small(tmp_path):
    """Each expert has its own few columns that matter. Its rows are more than one tile."""
    random = np.random.default_rng(0)
    tensors = {
        "token_embd.weight": random.standard_normal((8, 768), "f4"),
        MATRIX: random.standard_normal((700, 768), "f4"),
        STACK: random.standard_normal((5, 30, 768), "f4"),
    }
    means = {
        name: np.where(random.random((count, 768)) < 0.1, 4096.0, 1.0)
        for name, count in [(MATRIX, 1), (STACK, 5)]
    }
    file = write_gguf(tmp_path / "model.gguf", "llama", {}, tensors)
    return SimpleNamespace(file=file, tensors=tensors, means=means, folder=tmp_path)


def quantized(small, kind, imatrix=None, **options):
    out = small.folder / "out.gguf"
    options |= {"imatrix": imatrix, "force": True, "sync": False}
    result = loadstone.convert(small.file, out, quantize=kind, **options)
    return arrays_of(out), result.quantization


def weighted_errors(small, found, name):
    """The relative error of each matrix of the tensor."""
    values = small.tensors[name].reshape(len(small.means[name]), -1, 768)
    weights = small.means[name][:, None]
    squares = (weights * (found[name].reshape(values.shape) - values) ** 2).sum((1, 2))
    return np.sqrt(squares / (weights * values**2).sum((1, 2)))


@pytest.mark.parametrize("kind", ["Q4_0", "Q5_1", "IQ4_NL", "Q3_K", "Q4_K"])
def test_each_expert_loses_less_where_it_matters(small, kind):
    rule = {"tensor_type": {"*": kind}}
    plain, _ = quantized(small, "Q8_0", **rule)
    imatrix = write_imatrix(small.folder / "imatrix.gguf", small.means)
    found, _ = quantized(small, "Q8_0", imatrix, **rule)
    for name in small.means:
        ratios = weighted_errors(small, found, name) / weighted_errors(small, plain, name)
        assert ratios.max() < 0.9, name


def test_both_formats_and_any_part_give_the_same_blocks(small):
    def view(name):
        imatrix = write_imatrix(small.folder / name, small.means)
        return loadstone.open(small.file).quantize("Q4_K", imatrix=imatrix)

    whole = view("imatrix.gguf").load()
    older = pickle.loads(pickle.dumps(view("imatrix.dat")))
    for name, blocks in older.load().items():
        np.testing.assert_array_equal(blocks, whole[name])
    part = older.slice(STACK, np.s_[1::2, 3:20:4, 256:])[STACK]
    np.testing.assert_array_equal(part, whole[STACK][1::2, 3:20:4, 144:])


def test_an_expert_that_was_never_routed_has_equal_importance(small):
    unrouted = write_imatrix(small.folder / "a.gguf", small.means, {STACK: [1, 2, 0, 4, 8]})
    small.means[STACK][2] = 1
    equal = write_imatrix(small.folder / "b.gguf", small.means)
    found, expected = (quantized(small, "Q4_K", each)[0][STACK] for each in (unrouted, equal))
    np.testing.assert_array_equal(found, expected)


def test_the_reported_loss_is_the_weighted_error(small):
    found, report = quantized(small, "Q4_K", write_imatrix(small.folder / "m.dat", small.means))
    losses = {loss.name: loss.relative_error for loss in report.losses}
    assert list(losses.values()) == sorted(losses.values(), reverse=True)
    small.means["token_embd.weight"] = np.ones((1, 768))
    for name in small.tensors:
        assert losses[name] == pytest.approx(weighted_errors(small, found, name).mean(), rel=0.2)


def test_what_changes_nothing_is_warned_of(cli, small):
    quantized(small, "Q4_K")
    imatrix = write_imatrix(small.folder / "imatrix.gguf", small.means)
    arguments = "convert", small.folder / "out.gguf", small.folder / "again.gguf", "--dry-run"
    rules = [f"--tensor-type={rule}" for rule in ("*=Q4_K", "*attn*=Q8_0", "attn_q=Q8_0")]
    said = cli(*arguments, "--quantize", "Q4_K", "--imatrix", imatrix, *rules).stderr
    assert "--imatrix does nothing" in said
    assert '"*attn*" changes nothing' in said
    assert 'as "*attn_q*" does' in said


def test_the_help_names_every_mix_and_marks_those_that_need_a_matrix(cli, small):
    words = cli("convert", "--help").stdout.split()
    for mix in {*MIXES, *MIXES_WITH_A_MATRIX, *PURE} - {"Q3_K"}:
        arguments = "convert", small.file, small.folder / "out.gguf", "--dry-run"
        assert mix in words or f"{mix}*" in words
        cli(*arguments, "--quantize", mix, status=0 if mix in words else 2)


def test_tensors_that_it_lacks_are_named(cli, assert_refused, small):
    imatrix = write_imatrix(small.folder / "imatrix.gguf", {MATRIX: small.means[MATRIX]})
    arguments = ["convert", small.file, small.folder / "out.gguf", "--imatrix", imatrix]
    assert_refused([*arguments, "--quantize", "IQ2_XS"], STACK, "--tensor-type", str(imatrix))
    said = cli(*arguments, "--quantize", "Q4_K_M").stderr
    assert said.count("warning") == 1 and STACK in said and "token_embd" not in said


@pytest.mark.parametrize("suffix", [".gguf", ".dat"])
@pytest.mark.parametrize(
    ("name", "values", "said"),
    [
        (MATRIX, np.ones((1, 512)), "another model"),
        (STACK, np.ones((4, 768)), "another model"),
        ("blk.1.attn_q.weight", np.ones((1, 768)), "another model"),
        (MATRIX, np.float32([[1] * 767 + [np.nan]]), "nan"),
        (MATRIX, np.float32([[1] * 767 + [np.inf]]), "inf"),
        (STACK, -np.ones((5, 768)), "negative"),
    ],
)
def test_a_wrong_matrix_is_refused(assert_refused, small, suffix, name, values, said):
    imatrix = write_imatrix(small.folder / f"imatrix{suffix}", small.means | {name: values})
    flags = "--quantize", "Q4_K_M", "--imatrix", imatrix, "--dry-run"
    arguments = ["convert", small.file, small.folder / "out.gguf", *flags]
    assert_refused(arguments, str(imatrix), name, said)


def test_a_file_of_another_kind_is_refused(assert_refused, small):
    (small.folder / "text.txt").write_text("The calibration text, given by mistake.")
    arguments = ["convert", small.file, small.folder / "out.gguf", "--quantize", "Q4_0"]
    for wrong in (small.file, small.folder / "text.txt"):
        assert_refused([*arguments, "--imatrix", wrong], str(wrong), "importance matrix")
