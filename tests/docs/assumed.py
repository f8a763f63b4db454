"""The files and the Python names that the manual's examples take for granted."""

import json
import shutil
import sys
import warnings

import numpy as np
import onnx
import torch
import torch.distributed.checkpoint as dcp
from safetensors.numpy import save_file

import loadstone
from manual import ROOT
from mix_support import write_imatrix
from tower_models import TOWERS, save_with_tower


def ones(*shape):
    return np.ones(shape, np.float32)


def write_adapter(folder):
    folder.mkdir()
    layer = "base_model.model.model.layers.0.self_attn.q_proj"
    factors = {f"{layer}.lora_A.weight": ones(2, 32), f"{layer}.lora_B.weight": ones(32, 2)}
    save_file(factors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4}
    (folder / "adapter_config.json").write_text(json.dumps(config))


def write_training_steps(folder):
    weights = dict(loadstone.load(folder / "Qwen3-0.6B", framework="torch"))
    with warnings.catch_warnings(action="ignore"):  # It says that there is only one process.
        for step in ("step-900", "step-1000"):
            dcp.save({"model": weights}, checkpoint_id=folder / step, no_dist=True)


def write_files(folder):
    for name in ("Qwen3-0.6B", "SmolLM2-135M-Instruct"):
        shutil.copytree(ROOT / "examples/tiny-model", folder / name)
    write_adapter(folder / "adapter")
    write_training_steps(folder)
    infos = loadstone.open(folder / "Qwen3-0.6B").to_gguf().infos()
    means = {info.name: ones(1, info.shape[1]) for info in infos if len(info.shape) == 2}
    write_imatrix(folder / "imatrix.gguf", means)
    save_with_tower(folder / "SmolVLM-256M-Instruct", TOWERS["smolvlm"])
    shutil.copy(folder / "Qwen3-0.6B/model.safetensors", folder)
    (folder / "gpt2").mkdir()
    gpt2 = {"wte.weight": ones(4, 768), "h.0.ln_1.weight": ones(768)}
    save_file(gpt2, folder / "gpt2/model.safetensors")
    save_file({"w": ones(4)}, folder / "a.safetensors")
    save_file({"w": 2 * ones(4)}, folder / "b.safetensors")
    torch.save({"epoch": 1, "state_dict": {"w": torch.ones(4)}}, folder / "last.ckpt")
    graph = onnx.helper.make_graph([], "g", [], [], [onnx.numpy_helper.from_array(ones(4), "w")])
    onnx.save(onnx.helper.make_model(graph), folder / "model.onnx")


def python_names():
    qwen = loadstone.open("Qwen3-0.6B")
    others = {name: ones(4, 4) for name in [*"abqkvx", "ids", "h.0.c_attn.weight"]}
    model = torch.nn.ModuleDict({"model": torch.nn.ModuleDict({"norm": torch.nn.RMSNorm(32)})})
    return {
        "numpy": np,
        "sys": sys,
        "checkpoint": qwen,
        "c": loadstone.open([qwen, others]),
        "model": model,
        "tensors": others,
        "array": ones(4),
        "compute": lambda name: ones(4096, 4096),
        "name": "a",
        "dtype": "float16",
        "selector": "*.weight",
        "rank": 0,
        "world_size": 2,
    }


def models_names():
    def model(scope, config):
        return [scope.get(name) for name in scope.names()]

    return {"Model": model, "config": None}


def distributed_names():
    rows = {"qkv_proj": 6144, "gate_up_proj": 28672, "o_proj": 4, "down_proj": 4}
    fused = {f"layer.{name}.weight": ones(count, 4) for name, count in rows.items()}
    return {"checkpoint": loadstone.open(fused), "rank": 0, "world_size": 2}


def names(example):
    """The files are in the working directory."""
    if example.text.startswith("c.to_gguf"):  # It takes a whole model, and nothing more.
        return {"c": loadstone.open("Qwen3-0.6B")}
    makers = {"python": python_names, "models": models_names, "distributed": distributed_names}
    return {"loadstone": loadstone, **makers.get(example.page.stem, dict)()}
