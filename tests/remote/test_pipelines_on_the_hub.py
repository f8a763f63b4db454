"""Repositories with their models in subfolders."""

from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import loadstone
from samples import (
    MODEL,
    OTHER_MODEL,
    OTHER_TENSORS,
    TENSORS,
    assert_same,
    fails,
    load,
    read_files,
    sharded,
)

URL = "hf://owner/model"
SMALL_FILES = {
    "model_index.json": b'{"unet": [], "text_encoder": [], "scheduler": []}',
    "scheduler/scheduler_config.json": b"{}",
    "text_encoder/config.json": b"{}",
    "unet/config.json": b"{}",
}
PIPELINE = SMALL_FILES | {"unet/diffusion_pytorch_model.safetensors": OTHER_MODEL}
PIPELINE |= {f"text_encoder/{name}": content for name, content in sharded(TENSORS).items()}
OTHER_WEIGHTS = {
    "pruned.safetensors": MODEL,
    "ema.safetensors": MODEL,
    "unet/diffusion_pytorch_model.fp16.safetensors": MODEL,
    "vae_decoder/model.onnx": b"\x08",
}
WHOLE = {f"text_encoder.{name}": array for name, array in TENSORS.items()}
WHOLE |= {f"unet.{name}": array for name, array in OTHER_TENSORS.items()}


def test_a_pipeline_loads_and_converts_from_the_hub(cli, hub, tmp_path):
    hub.commit("owner/model", PIPELINE | OTHER_WEIGHTS)
    with pytest.warns(loadstone.CheckpointWarning):
        assert_same(load(URL), WHOLE)
    assert "pruned.safetensors" in cli("convert", URL, tmp_path / "out", "--dtype", "F16").stderr
    files = read_files(tmp_path / "out")
    assert {name: files[name] for name in files if name.endswith(".json")} == SMALL_FILES
    halves = {name: array.astype(np.float16) for name, array in OTHER_TENSORS.items()}
    assert_same(load_file(tmp_path / "out/unet/diffusion_pytorch_model.safetensors"), halves)


@pytest.mark.parametrize("within", ["", "pipeline/"])
def test_pull_takes_one_set_of_each_component(hub, setenv, within):
    files = PIPELINE | OTHER_WEIGHTS | {"sample.png": b"PNG"}
    hub.commit("owner/model", {within + name: content for name, content in files.items()})
    url = f"{URL}/{within}".rstrip("/")
    assert read_files(Path(loadstone.pull(url))) == PIPELINE
    setenv(HF_HUB_OFFLINE=1)
    assert_same(load(url), WHOLE)


def test_pull_does_not_take_every_quantisation_of_a_model(hub):
    files = {"config.json": b"{}", "a/model.safetensors": MODEL, "b/model.safetensors": MODEL}
    hub.commit("owner/model", files)
    with fails("file_not_found", "pull one of its folders"):
        loadstone.pull(URL)
