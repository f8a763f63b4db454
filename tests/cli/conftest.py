import json

import numpy as np
import pytest

from model_files import random_floats


@pytest.fixture
def tensors():
    layers = {f"model.layers.{i}.weight": random_floats(16, 8, seed=i) for i in range(3)}
    return {**layers, "model.norm": random_floats(8), "steps": np.arange(5)}


@pytest.fixture
def model(save, tensors):
    return save(tensors, {"author": "me", "licence": "MIT"})


@pytest.fixture
def out(tmp_path):
    """A destination file, alone in its folder."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out" / "out.safetensors"


@pytest.fixture
def inspect(cli):
    return lambda *arguments: json.loads(cli("inspect", "--json", *arguments).stdout)
