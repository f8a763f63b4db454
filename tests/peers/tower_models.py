"""A tiny random model with each vision tower, and what transformers and llama.cpp see with it."""

import json
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import torch

from family_models import MODELS, MULTIMODAL, save_random
from llama_cpp_support import LLAMA_CPP

NORMALIZED = {"image_mean": [0.4, 0.5, 0.6], "image_std": [0.2, 0.3, 0.25]}
SIGLIP = {
    "hidden_size": 32,
    "intermediate_size": 56,
    "num_hidden_layers": 11,
    "num_attention_heads": 2,
    "image_size": 30,
    "patch_size": 5,
    "layer_norm_eps": 0.01,
}
QWEN = {"depth": 11, "hidden_size": 32, "intermediate_size": 56, "num_heads": 2}
QWEN_WINDOWS = {**QWEN, "out_hidden_size": 96, "fullatt_block_indexes": [2, 5, 8]}
QWEN_GRID = {**QWEN, "out_hidden_size": 96, "patch_size": 6, "num_position_embeddings": 64}
TILES = {"size": {"longest_edge": 30}, "max_image_size": {"longest_edge": 30}}


@dataclass(frozen=True)
class Tower:
    text: str
    """The row of `MODELS` that gives the text model."""
    model_type: str
    settings: dict
    """What the config has beside its `text_config`."""
    preprocessor: dict
    picture: tuple
    """A height and a width that nothing resizes."""
    warns: str = ""


TOWERS = {
    "gemma3": Tower(
        "gemma3",
        "gemma3",
        {"vision_config": SIGLIP, "mm_tokens_per_image": 4},
        NORMALIZED,
        (30, 30),
        warns="pooling head",
    ),
    "idefics3": Tower(
        "smolvlm",
        "idefics3",
        {"vision_config": SIGLIP, "scale_factor": 3, "pad_token_id": 1},
        {**NORMALIZED, **TILES},
        (30, 30),
    ),
    "smolvlm": Tower(
        "smolvlm",
        "smolvlm",
        {"vision_config": {**SIGLIP, "hidden_act": "quick_gelu"}, "pad_token_id": 1},
        {**NORMALIZED, **TILES, "rescale_factor": 0.005},
        (30, 30),
    ),
    "qwen2_5_vl": Tower(
        "qwen2_5_vl", "qwen2_5_vl", {"vision_config": QWEN_WINDOWS}, NORMALIZED, (140, 168)
    ),
    "qwen3_vl": Tower(
        "qwen3_vl",
        "qwen3_vl",
        {"vision_config": {**QWEN_GRID, "deepstack_visual_indexes": [3, 10]}},
        NORMALIZED,
        (48, 48),
    ),
    "qwen3_5": Tower("qwen3_5", "qwen3_5", {"vision_config": QWEN_GRID}, NORMALIZED, (48, 48)),
    "qwen3_5_moe": Tower(
        "qwen3_5_moe", "qwen3_5_moe", {"vision_config": QWEN_GRID}, NORMALIZED, (48, 48)
    ),
}


def save_with_tower(folder, tower):
    """Saves the model, with the image processor's config where transformers 4 has it."""
    text = MODELS[tower.text]
    layers = 6 if text.family == "gemma3" else 3  # Gemma's sixth is the first that does not slide.
    model = replace(
        text,
        model_type=tower.model_type,
        settings={**text.settings, "num_hidden_layers": layers},
        auto_class=MULTIMODAL,
        tower=tower.settings,
    )
    loaded = save_random(folder, model)
    (folder / "preprocessor_config.json").write_text(json.dumps(tower.preprocessor))
    return loaded


def picture_for(tower):
    generator = torch.Generator().manual_seed(1)
    return torch.randint(256, (*tower.picture, 3), dtype=torch.uint8, generator=generator)


def as_qwen_patches(pixels, side):
    """Each square of four patches stands together, and each patch is there for two frames."""
    rows, columns = (length // side for length in pixels.shape[1:])
    squares = pixels.reshape(3, rows // 2, 2, side, columns // 2, 2, side)
    patches = squares.permute(1, 4, 2, 5, 0, 3, 6).reshape(rows * columns, 3, 1, side * side)
    return patches.repeat(1, 1, 2, 1).flatten(1), torch.tensor([[1, rows, columns]])


@torch.no_grad()
def seen_by_transformers(loaded, tower):
    """The picture's embeddings, each followed by its features for the first layers, if any."""
    settings = tower.preprocessor
    pixels = picture_for(tower) * settings.get("rescale_factor", 1 / 255)
    pixels = (pixels - torch.tensor(settings["image_mean"])) / torch.tensor(settings["image_std"])
    pixels = pixels.permute(2, 0, 1)
    if tower.model_type.startswith("qwen"):
        inputs = as_qwen_patches(pixels, loaded.config.vision_config.patch_size)
    else:
        inputs = [pixels[None] if tower.model_type == "gemma3" else pixels[None, None]]
    output = loaded.model.get_image_features(*inputs, return_dict=True)
    parts = [output.pooler_output, *output.get("deepstack_features", [])]
    return torch.cat([part[0] for part in parts], dim=-1)


def seen_by_llama_cpp(model, mmproj, tower):
    runner = Path(__file__).with_name("mtmd_runner.py")
    height, width = map(str, tower.picture)
    result = subprocess.run(
        [sys.executable, "-S", runner, LLAMA_CPP / "lib", model, mmproj, width, height],
        input=picture_for(tower).numpy().tobytes(),
        capture_output=True,
        timeout=300,
        check=False,
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
    return torch.frombuffer(bytearray(result.stdout), dtype=torch.float32)
