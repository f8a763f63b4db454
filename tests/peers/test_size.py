"""`--size` keeps to its bytes, and gives them to the matrices that need them."""

import re
from types import SimpleNamespace

import gguf
import numpy as np
import pytest

import loadstone
from llama_cpp_support import (
    QWEN3_MOE,
    arrays_of,
    ask,
    needs_llama_cpp,
    save_byte_level,
    save_model,
)
from mix_support import write_gguf, write_imatrix

LAYERS = 6
HEAD, NORM = "output.weight", "output_norm.weight"


def down(layer):
    return f"blk.{layer}.ffn_down.weight"


@pytest.fixture
def model(tmp_path):
    """About 1.2 MB in F16. Its rows divide by 256, by 32 only, and by neither."""
    random = np.random.default_rng(0)
    shapes = {"token_embd.weight": (96, 256), HEAD: (96, 256)}
    for layer in range(LAYERS):
        shapes |= {down(layer): (128, 512), f"blk.{layer}.attn_q.weight": (256, 96)}
    shapes["blk.0.attn_k.weight"] = (16, 40)
    tensors = {name: random.standard_normal(shape).astype("f2") for name, shape in shapes.items()}
    tensors[NORM] = np.where(np.arange(256) % 16 == 0, 0.5, 0.01).astype("f4")
    means = {name: np.ones((1, shape[1])) for name, shape in shapes.items() if "blk" in name}
    return SimpleNamespace(tensors=tensors, means=means, folder=tmp_path, out=tmp_path / "out.gguf")


def source_of(model):
    return write_gguf(model.folder / "model.gguf", "llama", {}, model.tensors)


def imatrix_of(model):
    return write_imatrix(model.folder / "imatrix.gguf", model.means)


def convert(model, **options):
    """Gives each tensor's type."""
    loadstone.convert(source_of(model), model.out, force=True, sync=False, **options)
    return {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(model.out).tensors}


def bits(kind):
    values, size = gguf.GGML_QUANT_SIZES[kind]
    return 8 * size / values


def test_each_size_is_nearly_filled_and_a_larger_one_loses_less(model):
    errors = []
    for size in [240_000, 300_000, 380_000, 470_000, 600_000]:
        convert(model, size=size, imatrix=imatrix_of(model))
        assert 0.97 * size < model.out.stat().st_size <= size
        found = arrays_of(model.out)
        errors.append(sum(np.square(found[name] - model.tensors[name]).sum() for name in found))
    assert errors == sorted(errors, reverse=True)


def test_shards_keep_to_it_together(cli, model):
    cli("convert", source_of(model), model.out, "--size", "350KB", "--max-shard-size", "60KB")
    sizes = [shard.stat().st_size for shard in model.folder.glob("out-*.gguf")]
    assert len(sizes) > 5
    assert 330_000 < sum(sizes) <= 350_000


def test_a_generous_size_changes_nothing(model):
    assert set(convert(model, size="1GB").values()) == {0, 1}  # F32 and F16
    for name, values in arrays_of(model.out).items():
        np.testing.assert_array_equal(values, model.tensors[name])


def test_the_least_size_is_told_and_works(cli, model):
    said = cli("convert", source_of(model), model.out, "--size", "100KB", status=2).stderr
    assert "model.gguf" in said and "--imatrix" in said
    assert not model.out.exists()
    least = int(re.search(r"least --size is (\d+)", said)[1])
    types = convert(model, size=least)
    assert model.out.stat().st_size <= least
    assert types[down(0)].name == "Q2_K"  # The smaller ones need importance.
    assert convert(model, size=least, imatrix=imatrix_of(model)) != types
    with pytest.raises(ValueError, match="least --size"):
        convert(model, size=least - 1)


def test_the_least_size_holds_for_shards_and_is_warned_of(cli, model):
    arguments = "convert", source_of(model), model.out, "--max-shard-size", "30KB", "--size"
    least = re.search(r"least --size is (\d+)", cli(*arguments, "1KB", status=2).stderr)[1]
    model.tensors[NORM] *= 100
    source_of(model)
    assert "predict much worse" in cli(*arguments, least).stderr


def test_a_matrix_whose_sample_is_all_zeros_keeps_its_bits(model):
    model.tensors[down(2)] = np.pad(model.tensors[down(2)][:1], [(0, 4095), (0, 0)])
    assert convert(model, size="3MB")[down(2)].name == "Q8_0"
    assert convert(model, size="1GB")[down(2)].name == "F16"


def test_the_layers_name_the_file(model):
    model.tensors[HEAD] = np.tile(model.tensors[HEAD], (40, 1))
    convert(model, size="2.4MB", tensor_type={HEAD: "F16", "blk.*": "Q4_0"})
    assert gguf.GGUFReader(model.out).fields["general.file_type"].contents() == 2


def test_a_matrix_with_large_inputs_gets_more_bits(model):
    model.means[down(2)] *= 1000
    types = convert(model, size=330_000, imatrix=imatrix_of(model))
    assert bits(types[down(2)]) > 1 + max(bits(types[down(1)]), bits(types[down(3)]))


def test_a_huge_input_keeps_a_matrix_in_blocks_of_32(model):
    """ggml rounds the inputs of a block by the largest of them."""

    def block_length():
        return gguf.GGML_QUANT_SIZES[
            convert(model, size=470_000, imatrix=imatrix_of(model))[down(2)]
        ][0]

    model.tensors[down(2)][:, ::256] = 0
    assert block_length() == 256
    model.means[down(2)][:, ::256] = 1e5
    assert block_length() in (1, 32)


def test_a_head_with_large_logits_gets_more_bits(model):
    quiet = convert(model, size=330_000)[HEAD]
    model.tensors[NORM] *= 8
    assert bits(convert(model, size=330_000)[HEAD]) > 1 + bits(quiet)


def test_the_heads_important_columns_are_found_from_the_norm(model):
    def error(**options):
        convert(model, quantize="Q4_K", **options)
        return np.square((arrays_of(model.out)[HEAD] - model.tensors[HEAD]) * model.tensors[NORM])

    assert error(imatrix=imatrix_of(model)).sum() < 0.6 * error().sum()


def test_chosen_types_hold_and_count(model):
    options = {"tensor_type": {"blk.1.*": "Q8_0"}, "keep": down(2)}
    types = convert(model, size=480_000, **options)
    assert (types[down(1)].name, types[down(2)].name) == ("Q8_0", "F16")
    assert 460_000 < model.out.stat().st_size <= 480_000


def test_a_dry_run_shows_the_plan_that_any_number_of_threads_follows(cli, model):
    arguments = "convert", source_of(model), model.out, "--size", "330000"
    shown = cli(*arguments, "--dry-run").stdout
    assert not model.out.exists()
    one, four = (convert(model, size=330_000, threads=threads) for threads in (1, 4))
    assert one == four
    assert re.search(rf"^{HEAD} +{one[HEAD].name} ", shown, re.M)
    shares = re.search(r".*bits per weight.*", shown)[0]
    assert shares in cli(*arguments, "--force").stdout


def test_a_nan_is_named(assert_refused, model):
    model.tensors[down(3)][:, 5] = np.nan
    assert_refused(["convert", source_of(model), model.out, "--size", "330KB"], down(3))


@needs_llama_cpp
def test_a_folder_with_experts_fits_and_runs_in_llama_cpp(cli, llama_cpp, tmp_path):
    folder, whole, small = tmp_path / "model", tmp_path / "whole.gguf", tmp_path / "small.gguf"
    sizes = {"hidden_size": 256, "moe_intermediate_size": 256, "head_dim": 64, "num_experts": 4}
    save_model(folder, {**QWEN3_MOE, **sizes})
    save_byte_level(folder)
    cli("convert", folder, whole, "--dtype", "F16", "--no-sync")
    size = whole.stat().st_size * 2 // 5
    cli("convert", folder, small, "--size", size, "--no-sync")
    assert 0.97 * size < small.stat().st_size <= size
    exact, found = (ask(file, tokens=[5, 80, 300, 41]).logits for file in (whole, small))
    assert (found - exact).norm() < 0.15 * exact.norm()
