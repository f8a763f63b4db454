"""The flags of `convert` that decode and encode. The peers' tests check the codecs' values."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file

from model_files import random_floats, read_raw, write_raw

FP8 = {
    "l.weight": ("F8_E4M3", [1, 2], b"8@"),  # 1 and 2.
    "l.weight_scale": ("F32", [], np.float32(3).tobytes()),
    "norm.weight": ("F16", [1], np.float16(1).tobytes()),
}
GPTQ = {
    "l.qweight": ("I32", [1, 1], b"abcd"),
    "l.qzeros": ("I32", [1, 1], b"efgh"),
    "l.scales": ("F16", [1, 1], b"ij"),
    "l.g_idx": ("I32", [1], bytes(4)),
}


@pytest.fixture
def matrices(save):
    return save({"a.weight": random_floats(4, 256), "b.weight": random_floats(4, 256, seed=1)})


@pytest.mark.parametrize(
    ("flags", "dtype"),
    [("--dequantize", "float16"), ("--dequantize --dtype F32", "float32"), ("--dtype F64", "f8")],
)
def test_a_scaled_weight_is_decoded(cli, tmp_path, out, flags, dtype):
    cli("convert", write_raw(tmp_path / "scaled", FP8), out, *flags.split())
    tensors = load_file(out)
    assert sorted(tensors) == ["l.weight", "norm.weight"]
    assert (tensors["l.weight"].dtype, tensors["l.weight"].tolist()) == (dtype, [[3, 6]])


@pytest.mark.parametrize("flags", ["", "--dtype F16 --keep l.weight", "--dequantize --keep l.*"])
def test_a_scaled_weight_is_copied_with_its_scales(cli, tmp_path, out, flags):
    cli("convert", write_raw(tmp_path / "scaled", FP8), out, *flags.split())
    assert read_raw(out) == FP8


@pytest.mark.parametrize("flags", ["--dequantize", "--dtype F32", "--quantize mlx-4"])
def test_another_scheme_is_copied_and_never_decoded(cli, tmp_path, out, flags):
    source = write_raw(tmp_path / "gptq", GPTQ)
    message = cli("convert", source, out, *flags.split(), status=1).stderr
    assert "GPTQ" in message and str(source) in message
    cli("convert", source, out)
    assert read_raw(out) == GPTQ


def test_diff_decodes_only_with_a_tolerance(cli, save, tmp_path):
    scaled = write_raw(tmp_path / "scaled", FP8)
    plain = {"l.weight": np.float32([[3, 6]]), "norm.weight": np.float16([1])}
    cli("diff", scaled, save(plain), "--atol", "0")
    cli("diff", scaled, save(plain), status=1)
    cli("diff", scaled, save({**plain, "l.weight": np.float32([[1, 2]])}), "--atol", "0", status=1)


def test_plain_tensors_go_to_gguf_and_the_command_says_so(cli, inspect, matrices, tmp_path):
    out = tmp_path / "out.gguf"
    result = cli("convert", matrices, out, "--quantize", "Q8_0", "--keep", "b.*")
    assert "plain tensors" in result.stdout and "config.json" in result.stdout
    assert [each["dtype"] for each in inspect(out)["tensors"]] == ["Q8_0", "F32"]
    cli("diff", matrices, out, "--atol", "0.03")
    assert "plain" not in cli("convert", matrices, tmp_path / "b.gguf", "--plain").stdout.split()


def test_a_folder_of_another_architecture_goes_to_gguf_as_tensors(cli, matrices, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    matrices.rename(folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps({"model_type": "bert"}))
    assert "plain tensors" in cli("convert", folder, tmp_path / "out.gguf").stdout
    cli("diff", folder, tmp_path / "out.gguf")


def test_a_lone_mlx_file_needs_its_group_size(cli, matrices, out):
    cli("convert", matrices, out, "--quantize", "mlx-8", "--group-size", "32")
    decoded = out.with_name("decoded.safetensors")
    message = cli("convert", out, decoded, "--dequantize", status=1).stderr
    assert "8 bits in groups of 32" in message and "4 bits in groups of 64" in message
    cli("convert", out, decoded, "--dequantize", "--group-size", "32")
    cli("diff", matrices, decoded, "--atol", "0.03")


def test_nan_names_its_tensor_and_leaves_no_file(cli, save, out):
    values = random_floats(4, 256)
    values[3, 200] = np.nan
    arguments = save({"bad.weight": values}), out.with_suffix(".gguf"), "--quantize", "Q4_K"
    assert '"bad.weight"' in cli("convert", *arguments, status=1).stderr
    assert list(out.parent.iterdir()) == []


@pytest.mark.parametrize(
    ("flags", "said"),
    [
        ("--quantize Q9", "Q4_K_M"),
        ("--quantize mlx-4 --dequantize", "--dequantize"),
        ("--quantize mlx-4 --group-size 48", "48"),
        ("--group-size 32", "--quantize"),
        ("--keep a", "--dtype"),
    ],
)
def test_wrong_usage(cli, matrices, out, flags, said):
    assert said in cli("convert", matrices, out, *flags.split(), status=2).stderr


@pytest.mark.parametrize(("name", "kind"), [("folder", "Q8_0"), ("out.gguf", "mlx-4")])
def test_a_type_for_another_destination(cli, matrices, tmp_path, name, kind):
    message = cli("convert", matrices, tmp_path / name, "--quantize", kind, status=2).stderr
    assert "go to a folder" in message and not (tmp_path / name).exists()


def test_blocks_leave_gguf_decoded(cli, matrices, out):
    cli("convert", matrices, out.with_suffix(".gguf"), "--quantize", "Q8_0")
    assert "--dequantize" in cli("convert", out.with_suffix(".gguf"), out, status=1).stderr
    flags = "--dtype", "F16", "--quantize", "mlx-4"
    assert "precision twice" in cli("convert", out.with_suffix(".gguf"), out, *flags).stderr


def test_no_config_describes_fp8_beside_mlx(cli, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    write_raw(folder / "model.safetensors", {**FP8, "m.weight": ("F32", [1, 64], bytes(256))})
    (folder / "config.json").write_text('{"quantization_config": {"quant_method": "fp8"}}')
    flags = "--quantize", "mlx-4", "--keep", "l.*"
    assert "scaled FP8" in cli("convert", folder, tmp_path / "out", *flags, status=1).stderr


def test_an_adapter_config_does_not_follow_or_meet_merged_weights(cli, matrices, save, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    matrices.rename(folder / "model.safetensors")
    factors = {"a.lora_A.weight": random_floats(2, 256), "a.lora_B.weight": random_floats(4, 2)}
    save(factors).rename(folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 2}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    result = cli("convert", folder, tmp_path / "merged", "--lora", folder)
    assert "adapter_config.json" in result.stderr
    assert [path.name for path in (tmp_path / "merged").iterdir()] == ["model.safetensors"]
    assert "again" in cli("convert", folder, folder, "--lora", folder, "--force", status=1).stderr


def test_a_config_that_outlives_its_weights_is_named(cli, matrices, out):
    (out.parent / "config.json").write_text("{}")
    assert "config.json stays" in cli("convert", matrices, out.parent).stderr


def test_a_config_keeps_its_infinities_as_numbers_and_as_text(cli, tmp_path):
    folder = tmp_path / "model"
    folder.mkdir()
    write_raw(folder / "model.safetensors", {"l.weight": ("F16", [1, 64], bytes(128))})
    config = {"limit": [0.0, float("inf"), -float("inf")], "text": "Infinity", "Infinity": "NaN"}
    (folder / "config.json").write_text(json.dumps(config))
    cli("convert", folder, tmp_path / "small", "--quantize", "mlx-4")
    written = json.loads((tmp_path / "small/config.json").read_text())
    assert written["quantization"]["bits"] == 4
    assert {key: written[key] for key in config} == config


def test_the_first_tensor_type_that_matches_wins(cli, inspect, save, tmp_path):
    shapes = {"a.weight": (4, 256), "b.weight": (4, 256), "c.weight": (4, 96), "d.weight": (4, 256)}
    tensors = {name: random_floats(*shape) for name, shape in shapes.items()}
    source, out = save({**tensors, "norm.weight": random_floats(256)}), tmp_path / "out.gguf"
    rules = ["a.*=bf16", "[abc].*=Q6_K", "norm.*=F16", "typo=Q8_0"]
    flags = [word for rule in rules for word in ("--tensor-type", rule)]
    result = cli("convert", source, out, "--quantize", "Q4_0", *flags)
    found = [each["dtype"] for each in inspect(out)["tensors"]]
    assert found == ["BF16", "Q6_K", "Q8_0", "Q4_0", "F32"]
    assert '"typo" matches no tensor' in result.stderr and 'F32: "norm.weight"' in result.stderr
    assert "1 tensor fell back, since rows of 96" in result.stdout
    assert "1 from Q6_K to Q8_0" in result.stdout


def test_the_summary_follows_the_files(cli, matrices, tmp_path):
    arguments = "convert", matrices, tmp_path / "out.gguf", "--plain", "--quantize", "Q8_0"
    flags = "--tensor-type", "b.*=Q4_0", "--rename", "^b=c"
    shares = "6.50 bits per weight: Q4_0 50%, Q8_0 50%"
    assert cli(*arguments, *flags, "--dry-run").stdout.splitlines()[-1] == shares
    wrote, file, bits, losses = cli(*arguments, *flags).stdout.splitlines()
    assert (wrote.split()[0], file.strip(), bits) == ("wrote", str(arguments[2]), shares)
    assert losses.startswith("lost most, in a sample of rows: c.weight ") and "a.weight" in losses


def test_the_summary_counts_mlxs_weights_and_their_scales(cli, matrices, out):
    said = cli("convert", matrices, out, "--quantize", "mlx-4").stdout
    assert said.splitlines()[-1] == "5.00 bits per weight: mlx-4 100%"


@pytest.mark.parametrize(
    ("name", "flags", "said"),
    [
        ("a.gguf", "--quantize IQ1_S", "read and not written"),
        ("a.gguf", "--quantize Q8_0 --tensor-type a=tq2_0", "read and not written"),
        ("a.gguf", "--quantize Q8_0 --tensor-type a=Q4_K_M", "Q4_K,"),
        ("a.gguf", "--quantize IQ2_XS", "llama-imatrix -m"),
        ("a.gguf", "--imatrix m.dat", "needs --quantize"),
        ("a.gguf", "--tensor-type a=Q8_0", "needs --quantize"),
        ("a.gguf", "--size 1MB --quantize Q8_0", "excludes"),
        ("folder", "--size 1MB", "is for GGUF"),
        ("folder", "--quantize mlx-4 --imatrix m.dat", "is for GGUF"),
        ("folder", "--quantize F16", "--dtype"),
    ],
)
def test_wrong_usage_of_ggmls_flags(cli, matrices, tmp_path, name, flags, said):
    assert said in cli("convert", matrices, tmp_path / name, *flags.split(), status=2).stderr
