"""For the released model families, `convert` writes the very bytes that the release writes.

It runs alone: LOADSTONE_BIN=... LOADSTONE_RELEASED_BIN=... pytest tests/release/test_same_bytes.py
"""

import functools
import hashlib
import json
import re
import shutil
import subprocess

import numpy as np
import pytest

from tiny_models import Model, write_adapter, write_model

LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 80,
}
YARN_ROPE = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 160}
LINEAR_ROPE = {"rope_type": "linear", "factor": 8.0}


def multimodal_gemma(tied, text, head, vision):
    return Model("gemma3", tied, text_prefix=text, head_prefix=head, vision_prefix=vision)


MODELS = {
    "llama-untied": Model("llama", tied=False, layers=11),
    "llama-tied": Model(
        "llama",
        tied=True,
        dtype=np.float16,
        settings={"rope_scaling": LLAMA3_ROPE, "attention_bias": True, "mlp_bias": True},
    ),
    "qwen2-tied": Model("qwen2", tied=True, layers=11),
    "qwen2-untied": Model("qwen2", tied=False, dtype=np.float32),
    "qwen3-untied": Model("qwen3", tied=False, layers=11),
    "qwen3-tied": Model("qwen3", tied=True, settings={"rope_scaling": YARN_ROPE}),
    "qwen3-headless": Model("qwen3", tied=True, text_prefix=""),
    "gemma3-tied": Model("gemma3", tied=True, layers=11, settings={"rope_scaling": LINEAR_ROPE}),
    "gemma3-untied": Model("gemma3", tied=False),
    "gemma3-in-language_model": multimodal_gemma(True, "language_model.", "", ""),
    "gemma3-in-language_model.model": multimodal_gemma(
        False, "language_model.model.", "language_model.", ""
    ),
    "gemma3-in-model.language_model": multimodal_gemma(
        False, "model.language_model.", "", "model."
    ),
    "gemma3-in-model.language_model.model": multimodal_gemma(
        False, "model.language_model.model.", "model.language_model.", "model."
    ),
}

# The destination's name -> the source, and the flags. A source other than `model` is what the
# release wrote for another row, so that a fault shows in its own row alone.
CONVERSIONS = {
    "stored.gguf": ("model", ""),
    "f16.gguf": ("model", "--dtype F16"),
    "q8_0.gguf": ("model", "--quantize Q8_0"),
    "q4_k_m.gguf": ("model", "--quantize Q4_K_M"),
    "mlx-4": ("model", "--quantize mlx-4"),
    "from-stored": ("stored.gguf", ""),
    "from-f16": ("f16.gguf", ""),
    "decoded-q8_0": ("q8_0.gguf", "--dequantize"),
    "decoded-q4_k_m": ("q4_k_m.gguf", "--dequantize"),
    "decoded-q4_k_m.gguf": ("q4_k_m.gguf", "--dequantize --dtype F16"),
    "decoded-mlx-4": ("mlx-4", "--dequantize"),
    "merged": ("model", "--lora {adapter}"),
    "merged.gguf": ("model", "--lora {adapter} --quantize Q8_0"),
    "merged-into-stored.gguf": ("stored.gguf", "--lora {adapter}"),
}


# The release made none of these from a GGUF file.
TOKENIZER_FILES = [
    "tokenizer.json",
    "tokenizer_config.json",
    "generation_config.json",
    "chat_template.jinja",
]


def convert(run, inputs, name, folder):
    source, flags = CONVERSIONS[name]
    flags = [flag.format(adapter=inputs / "adapter") for flag in flags.split()]
    run("convert", inputs / source, folder / name, "--no-sync", *flags)
    return folder / name


def digests(path):
    """The name and SHA-256 of a file, or of each file in a folder."""
    files = [path] if path.is_file() else filter(lambda each: each.is_file(), path.rglob("*"))
    return {
        str(file.relative_to(path.parent)): hashlib.sha256(file.read_bytes()).hexdigest()
        for file in files
    }


@pytest.fixture(scope="module", params=MODELS)
def released_output(request, released_cli, tmp_path_factory):
    """`released_output(name)` is the release's result for that row, beside the row's inputs."""
    folder = tmp_path_factory.mktemp("released")
    write_model(folder / "model", MODELS[request.param])
    write_adapter(folder / "adapter", MODELS[request.param])

    @functools.cache
    def output(name):
        if (source := CONVERSIONS[name][0]) in CONVERSIONS:
            output(source)
        return convert(released_cli, folder, name, folder)

    yield output
    shutil.rmtree(folder)


def remove_what_the_release_lost(today, released):
    """From a GGUF file, the release made no tokenizer, and kept only one of the stop tokens."""
    for name in TOKENIZER_FILES:
        (today / name).unlink()
    config = (today / "config.json").read_text()
    stops = json.loads(config)["eos_token_id"]
    kept = json.loads((released / "config.json").read_text())["eos_token_id"]
    assert kept in stops
    (today / "config.json").write_text(re.sub(r'(?<="eos_token_id": )\[[^]]*]', str(kept), config))


def differences(program, released, today):
    result = subprocess.run([program, "diff", released, today], capture_output=True, check=False)
    return (result.stdout + result.stderr).decode(errors="replace")


@pytest.mark.parametrize("name", CONVERSIONS)
def test_convert_writes_the_released_bytes(cli, released_program, released_output, name, tmp_path):
    released = released_output(name)
    today = convert(cli, released.parent, name, tmp_path)
    if today.is_dir() and CONVERSIONS[name][0].endswith(".gguf"):
        remove_what_the_release_lost(today, released)
    expected = digests(released)
    assert expected, "the release wrote no file"
    assert digests(today) == expected, differences(released_program, released, today)
    shutil.rmtree(tmp_path)
