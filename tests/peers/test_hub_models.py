"""Real models from the Hugging Face Hub load right, and run in transformers after `convert`."""

import shutil
from pathlib import Path

import pytest
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors.torch import load_file
from transformers import AutoConfig, AutoModel, AutoTokenizer

MODELS = ["openai-community/gpt2", "sentence-transformers/all-MiniLM-L6-v2"]
FILES = [
    "model.safetensors",
    "config.json",
    "generation_config.json",
    "tokenizer*.json",
    "special_tokens_map.json",
    "vocab.*",
    "merges.txt",
]


@pytest.fixture(scope="module", params=MODELS)
def snapshot(request):
    try:
        return Path(snapshot_download(request.param, allow_patterns=FILES))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"cannot download {request.param} from the Hub: {error}")


@pytest.fixture
def scratch(tmp_path):
    """A folder that goes at once, because pytest would keep gigabytes of them."""
    yield tmp_path
    shutil.rmtree(tmp_path)


def assert_same_bits(actual, expected):
    assert actual.keys() == expected.keys()
    for name, tensor in expected.items():
        assert (actual[name].dtype, actual[name].shape) == (tensor.dtype, tensor.shape), name
        assert torch.equal(actual[name].view(torch.uint8), tensor.view(torch.uint8)), name


@pytest.mark.parametrize("io", ["auto", "read", "direct", "map"])
@pytest.mark.parametrize("half", [False, True], ids=["stored", "F16"])
def test_load_equals_safetensors_and_torch(load_and_save, snapshot, scratch, io, half):
    expected = load_file(snapshot / "model.safetensors")
    if half:
        expected = {n: t.half() if t.is_floating_point() else t for n, t in expected.items()}
    load_and_save(snapshot, scratch / "loaded.safetensors", io, *(["F16"] if half else []))
    assert_same_bits(load_file(scratch / "loaded.safetensors"), expected)


def run_model(folder, dtype):
    inputs = AutoTokenizer.from_pretrained(folder)("A lodestone points north.", return_tensors="pt")
    model = AutoModel.from_pretrained(folder, dtype=dtype)
    with torch.inference_mode():
        return model(**inputs).last_hidden_state


def test_resharded_model_runs_in_transformers(cli, snapshot, scratch):
    cli("convert", snapshot, scratch, "--max-shard-size", "30MB", "--no-sync")
    assert len(list(scratch.glob("model-*.safetensors"))) > 2
    assert torch.equal(run_model(scratch, "auto"), run_model(snapshot, "auto"))
    cli("verify", scratch)
    cli("diff", snapshot, scratch)


def test_cast_model_runs_in_transformers_with_a_true_config(cli, snapshot, scratch):
    source, cast = scratch / "source", scratch / "cast"
    shutil.copytree(snapshot, source, copy_function=lambda old, new: Path(new).symlink_to(old))
    # These configs are older than the dtype field, which transformers trusts over the weights.
    (source / "config.json").unlink()
    AutoConfig.from_pretrained(snapshot, dtype=torch.float32).save_pretrained(source)

    cli("convert", source, cast, "--dtype", "BF16", "--max-shard-size", "30MB", "--no-sync")
    assert AutoConfig.from_pretrained(cast).dtype == torch.bfloat16
    output = run_model(cast, "auto")
    assert output.dtype == torch.bfloat16
    assert torch.equal(output, run_model(snapshot, torch.bfloat16))
