"""Ranks under torchrun, with gloo on loopback. The scenarios are in distributed_ranks.py."""

import json

import pytest
from safetensors.torch import save_file

from rank_support import run_ranks
from tensor_parallel_support import TOKENS, tiny_model


@pytest.fixture(scope="module")
def model():
    sizes = {"hidden_size": 64, "intermediate_size": 128, "tie_word_embeddings": True}
    return tiny_model("qwen2", num_attention_heads=8, num_key_value_heads=4, **sizes)


@pytest.fixture(scope="module", params=[2, 4])
def results(request, model, tmp_path_factory):
    """Each rank's. The launch fails unless every scenario gave the single process's values."""
    folder = tmp_path_factory.mktemp("ranks")
    model.save_pretrained(folder / "model")
    save_file({"logits": model(TOKENS).logits.detach()}, folder / "logits.safetensors")
    run_ranks(request.param, "distributed_ranks.py", folder, timeout=300)
    return [json.loads((folder / f"{rank}.json").read_text()) for rank in range(request.param)]


def bytes_of(model, *modules):
    return sum(x.nbytes for name, x in model.named_parameters() if any(m in name for m in modules))


@pytest.mark.parametrize(
    "scenario", ["fsdp", "tensor_parallel", "fsdp_over_tensor_parallel", "megatron"]
)
def test_each_rank_reads_its_share(results, model, scenario):
    counts, whole = [each[scenario] for each in results], bytes_of(model, "")
    print(scenario, [f"{c['read'] / whole:.1%} for {c['held'] / whole:.1%}" for c in counts])
    # A rank reads through the gaps between the rows of a cut by columns, and through those of up
    # to 256 bytes between its biases and norms.
    small = bytes_of(model, "bias", "norm")
    columns = bytes_of(model, "o_proj", "down_proj") / len(results)
    others = {"fsdp": 0, "fsdp_over_tensor_parallel": 1}.get(scenario, len(results) - 1)
    for count in counts:
        assert count["held"] <= count["read"] <= count["held"] + others * columns + small
        assert count["read"] < 0.75 * whole


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("name", 'no tensor named "typo"'),
        ("open", "absent"),
        ("truncated", ".safetensors"),
        ("interrupt", "KeyboardInterrupt"),
        ("partial", "Partial"),
        ("shape", "the DTensor's is [102, 64]"),
    ],
)
def test_a_rank_that_fails_ends_the_call_on_all(results, fault, cause):
    for each in results:
        assert f"rank {len(results) - 1} failed to load" in each["failures"][fault]
        assert cause in each["failures"][fault]
        assert each["failures"]["none"] is None
