"""`load_model` gives each framework's own arrays, even where the framework copies them."""

from pathlib import Path

import jax
import mlx.core as mx
import numpy as np
import pytest
import torch
from safetensors.torch import load_file

import loadstone

TIED_MODEL = Path(__file__).parents[2] / "examples/tiny-model"


@pytest.mark.parametrize(
    ("framework", "array_type"), [("torch", torch.Tensor), ("mlx", mx.array), ("jax", jax.Array)]
)
def test_a_tied_head_is_the_embeddings_array(framework, array_type):
    stored = load_file(TIED_MODEL / "model.safetensors")["model.embed_tokens.weight"]
    model = loadstone.load_model(TIED_MODEL, framework=framework, dtype="float32")
    head = model.at("lm_head").weight
    assert isinstance(head, array_type) and head is model.at("embed_tokens").weight
    assert np.array_equal(np.asarray(head), stored.float().numpy())
