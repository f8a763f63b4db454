"""The files of llama.cpp's own converter become folders that compute what the originals do."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from family_models import MODELS, assert_within, load_back, results_of, save_random, variant
from llama_cpp_support import LLAMA_CPP
from random_models import YARN

UNKNOWN_TO_IT = {"ministral", "gemma2-uncapped", "smolvlm", "gpt_neox", "gpt_neox-serial"}
NAMES = [name for name, model in MODELS.items() if model.gives_logits and name not in UNKNOWN_TO_IT]
# The converter needs these keys, or takes them to be as in the published models.
AS_PUBLISHED = {
    "gemma2": {"rope_theta": 10000.0},
    "gpt2": {"n_ctx": 300},
    "deepseek_v2": {"n_group": 1, "topk_group": 1},
    "gpt_oss": {"rope_scaling": {**YARN, "truncate": False}},
    "ministral3": {
        "rope_parameters": {**MODELS["ministral3"].settings["rope_parameters"], "mscale": 1.0}
    },
}


@pytest.fixture(scope="module", params=["", "--fuse-qkv --fuse-gate-up-exps"])
def converted(request, tmp_path_factory):
    """By name, the folder in which the converter has worked, and transformers' results."""
    all_of_them = {}
    for name in NAMES:
        folder = tmp_path_factory.mktemp("theirs") / "model"
        model = variant(name, **AS_PUBLISHED.get(name, {}))
        loaded = save_random(folder, model)
        all_of_them[name] = folder.parent, results_of(loaded, folder)
        # The converter needs some keys in their older spellings.
        config = json.loads((folder / "config.json").read_text())
        (folder / "config.json").write_text(json.dumps(model.config | config))
    runner = Path(__file__).with_name("llama_cpp_converter.py")
    folders = [root / "model" for root, _ in all_of_them.values()]
    command = [
        sys.executable,
        runner,
        LLAMA_CPP.with_name("llama-converter"),
        request.param,
        *folders,
    ]
    subprocess.run(command, check=True, capture_output=True, timeout=600)
    return all_of_them


@pytest.mark.parametrize("name", NAMES)
def test_their_file_comes_back(cli, converted, name):
    root, expected = converted[name]
    assert not (root / "theirs.txt").exists(), (root / "theirs.txt").read_text()[-300:]
    said = cli("convert", root / "theirs.gguf", root / "back").stderr
    assert "not understood" not in said and "will not load" not in said, said
    found = results_of(load_back(root / "back", MODELS[name]), root)
    assert_within(found, expected[:, : found.shape[1]], 0.001)  # It cuts Gemma's unused rows.
