"""`patch_transformers` changes who reads the weights, and nothing else."""

import functools
import gc
import shutil
from pathlib import Path

import pytest
import safetensors
import torch
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors.torch import save_file
from transformers import AutoModelForCausalLM, core_model_loading, modeling_utils

import loadstone
from dropin_support import is_mapped, mappings_of

TINY = Path(__file__).parents[2] / "examples" / "tiny-model"
TOKENS = torch.tensor([[32, 100, 77, 5, 120, 13]])


@pytest.fixture(autouse=True)
def unpatched_afterwards():
    yield
    loadstone.unpatch_transformers()


@pytest.fixture(scope="module")
def gpt2(tmp_path_factory):
    """Its folders: as the Hub has it, and in shards that transformers wrote."""
    try:
        files = ["model.safetensors", "config.json", "generation_config.json"]
        single = Path(snapshot_download("openai-community/gpt2", allow_patterns=files))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"cannot download GPT-2 from the Hub: {error}")
    sharded = tmp_path_factory.mktemp("sharded")
    AutoModelForCausalLM.from_pretrained(single).save_pretrained(sharded, max_shard_size="100MB")
    assert len(list(sharded.glob("*.safetensors"))) > 2
    yield {"single": single, "sharded": sharded}
    shutil.rmtree(sharded)


def logits(model):
    with torch.inference_mode():
        return model(TOKENS).logits


@functools.cache
def plain_logits(folder, dtype):
    assert modeling_utils.safe_open is safetensors.safe_open
    return logits(AutoModelForCausalLM.from_pretrained(folder, dtype=dtype))


def load_and_count(folder, dtype="auto"):
    """The model, and the bytes that Loadstone allocated and mapped for it."""
    gc.collect()
    before = loadstone.memory()
    model = AutoModelForCausalLM.from_pretrained(folder, dtype=dtype)
    gc.collect()
    after = loadstone.memory()
    return model, after.active - before.active, after.mapped - before.mapped


def weight_bytes(model):
    return sum(weight.nbytes for weight in model.parameters())


@pytest.mark.parametrize("layout", ["single", "sharded"])
@pytest.mark.parametrize(
    ("dtype", "io"), [("auto", "map"), ("auto", "read"), (torch.bfloat16, "map")], ids=str
)
def test_gpt2_gives_identical_logits(gpt2, layout, dtype, io):
    expected = plain_logits(gpt2["single"], dtype)
    loadstone.patch_transformers(io=io)
    model, active, mapped = load_and_count(gpt2[layout], dtype)
    actual = logits(model)
    assert actual.dtype == expected.dtype
    assert torch.equal(actual, expected)

    # Every weight lives in Loadstone's memory, so torch neither copied nor converted one.
    # The Hub's file has an unpadded header, so its tensors are misaligned, and cannot be mapped.
    if (dtype, io, layout) == ("auto", "map", "sharded"):
        assert (active, mapped) == (0, weight_bytes(model))
    else:
        assert (active, mapped) == (weight_bytes(model), 0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16, torch.float64], ids=str)
def test_converted_weights_are_torchs(dtype):
    expected = AutoModelForCausalLM.from_pretrained(TINY, dtype=dtype).state_dict()
    loadstone.patch_transformers()
    model, active, _ = load_and_count(TINY, dtype)
    torch.testing.assert_close(model.state_dict(), expected, rtol=0, atol=0)
    assert (active >= weight_bytes(model)) == (dtype != torch.float64)


@pytest.mark.parametrize("io", ["map", "auto", "read", "direct"])
def test_io_decides_whether_weights_are_tied_to_the_file(io):
    expected = plain_logits(TINY, "auto")
    loadstone.patch_transformers(io=io)
    model, _, _ = load_and_count(TINY)
    mappings = mappings_of(TINY / "model.safetensors")
    assert {is_mapped(weight, mappings) for weight in model.parameters()} == {io == "map"}
    assert torch.equal(logits(model), expected)


def test_scales_are_converted_by_torch_and_overflow_warns(tmp_path):
    tensors = {
        "a.weight": torch.ones(2, 2).to(torch.float8_e4m3fn),
        "a.weight_scale_inv": torch.tensor([[0.3]]),
        "large": torch.tensor([1e6]),
    }
    save_file(tensors, tmp_path / "file")
    loadstone.patch_transformers()
    file = modeling_utils.safe_open(tmp_path / "file", framework="pt")

    def weight(name):
        slice_ = file.get_slice(name)
        return core_model_loading.spawn_materialize(None, slice_, "cpu", torch.float16)()

    for name in ("a.weight", "a.weight_scale_inv"):
        assert torch.equal(weight(name), tensors[name].half())
    with pytest.warns(loadstone.CheckpointWarning, match="large"):
        assert torch.equal(weight("large"), tensors["large"].half())


def test_damaged_file_raises_the_originals_exception(tmp_path):
    shutil.copy(TINY / "config.json", tmp_path)
    (tmp_path / "model.safetensors").write_bytes((TINY / "model.safetensors").read_bytes()[:-1])
    loadstone.patch_transformers()
    with pytest.raises(safetensors.SafetensorError, match="truncated") as raised:
        AutoModelForCausalLM.from_pretrained(tmp_path)
    assert isinstance(raised.value, loadstone.Error)


def test_unpatching_restores_everything():
    def names():
        return [dict(vars(module)) for module in (modeling_utils, core_model_loading, safetensors)]

    expected, before = plain_logits(TINY, "auto"), names()
    loadstone.patch_transformers()
    loadstone.patch_transformers(io="read")
    assert names() != before
    patched, active, _ = load_and_count(TINY)
    assert active > 0

    loadstone.unpatch_transformers()
    loadstone.unpatch_transformers()
    assert names() == before
    assert load_and_count(TINY)[1:] == (0, 0)
    assert torch.equal(logits(patched), expected)


def test_wrong_io_patches_nothing():
    with pytest.raises(ValueError, match="mmap"):
        loadstone.patch_transformers(io="mmap")
    assert modeling_utils.safe_open is safetensors.safe_open
