"""The rows of `MODELS` with fewer layers, for tests that load each of them many times."""

import dataclasses

import torch

from family_models import MODELS

LAYERS = 4


def small(name, **changes):
    """It keeps its layers if later ones share with earlier ones, or a list names them."""
    model = MODELS[name]
    settings = dict(model.settings)
    if model.model_type.startswith("gemma3"):
        settings["sliding_window_pattern"] = 3  # So that one layer is full.
    if not settings.keys() & {"num_kv_shared_layers", "layer_types", "full_attn_idxs"}:
        settings["n_layer" if "n_layer" in settings else "num_hidden_layers"] = LAYERS
    return dataclasses.replace(model, settings=settings | changes)


def assert_same_state(found, expected, tolerance=0.0):
    torch.testing.assert_close(dict(found), dict(expected), rtol=0, atol=tolerance)
