"""`save` with DTensors, on gloo ranks. The scenarios are in saving_ranks.py and killed_ranks.py."""

import json
import os
import shutil
import subprocess
import sys
from collections import Counter

import pytest
import torch
import transformers
from safetensors.torch import load_file

from llama_cpp_support import LLAMA, save_model
from rank_support import HERE, ON_LOOPBACK, run_ranks


@pytest.fixture(scope="module", params=[3, 4])
def ranks(request):
    return request.param


@pytest.fixture(scope="module")
def folder(ranks, tmp_path_factory):
    folder = tmp_path_factory.mktemp("saving")
    save_model(folder / "model", {**LLAMA, "tie_word_embeddings": True})
    run_ranks(ranks, "saving_ranks.py", folder)
    return folder


def test_transformers_loads_what_the_ranks_saved(folder, ranks):
    def state_in(name):
        return transformers.AutoModelForCausalLM.from_pretrained(folder / name).state_dict()

    for name in ["fsdp", "tp"] + ["2d"] * (ranks == 4):
        assert os.listdir(folder / name) == ["model.safetensors"]
        index = json.loads((folder / f"{name}-shards/model.safetensors.index.json").read_text())
        assert len(set(index["weight_map"].values())) > 2
        assert len(index["weight_map"]) == len(state_in("model")) - 1
        for saved in (name, f"{name}-shards"):
            shutil.copy(folder / "model/config.json", folder / saved)
            torch.testing.assert_close(state_in(saved), state_in("model"), rtol=0, atol=0)


def test_the_file_is_the_one_that_safetensors_writes_from_the_whole_tensors(folder):
    saved = folder / "placements.safetensors"
    assert saved.read_bytes() == (folder / "expected.safetensors").read_bytes()
    assert saved.stat().st_mode & 0o777 == 0o444


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("type", "not int"),
        ("partial", "Partial"),
        ("shape", "[4097, 512] on rank"),
        ("gap", '"v": no part holds ['),
        ("path", "all must give one path"),
        ("exists", "FileExistsError"),
        ("format", "save as safetensors"),
        ("stop", "cancelled"),
        ("interrupt", "cancelled|KeyboardInterrupt"),
        ("option", "zz"),
        ("callback", "from the callback"),
        ("room", "File too large"),
    ],
)
def test_a_failure_on_one_rank_raises_on_all_and_the_old_model_stays(folder, ranks, fault, cause):
    for rank in range(ranks):
        said = json.loads((folder / f"{rank}.json").read_text())[fault]
        assert any(each in said for each in cause.split("|")) and "Traceback" not in said, rank
    assert os.listdir(folder / "kept") == ["model.safetensors"]
    assert (load_file(folder / "kept/model.safetensors")["w"] == 1).all()


def test_killing_a_rank_leaves_the_old_or_the_new_model_whole(tmp_path):
    command = [sys.executable, HERE / "killed_ranks.py", tmp_path, "50"]
    printed = subprocess.check_output(command, env=os.environ | ON_LOOPBACK, timeout=900)
    outcomes = json.loads(printed)
    print(Counter((each["victim"], each["state"]) for each in outcomes))
    assert len(outcomes) == 50
    assert any(each["state"] == "old" for each in outcomes)
    for each in outcomes:
        for words in each["words"]:
            assert f"rank {each['victim']} was lost" in words or (words, each["state"]) == (
                "saved",
                "new",
            )
    assert os.listdir(tmp_path / "model") == ["model.safetensors"]  # A later save cleans up.
