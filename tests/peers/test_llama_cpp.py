"""Whole models pass between transformers' folders and llama.cpp's files."""

import json
import shutil
import subprocess
from pathlib import Path
from pydoc_data.topics import topics

import gguf
import numpy as np
import peft
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors import safe_open
from safetensors.torch import load_file, save_file

import loadstone
from llama_cpp_support import (
    GEMMA,
    LLAMA,
    QWEN2,
    QWEN3,
    QWEN3_MOE,
    TEXTS,
    arrays_of,
    ask,
    dtypes_of,
    llama_quantize,
    metadata_of,
    needs_llama_cpp,
    save_byte_level,
    save_model,
    save_pieces,
)
from random_models import LINEAR, LLAMA3, YARN, multimodal_gemma

pytestmark = needs_llama_cpp

PROMPT = [(37 * position + 5) % 640 for position in range(40)]
CONFIGS = {
    "llama": LLAMA,
    "llama-biases": {**LLAMA, "attention_bias": True, "mlp_bias": True, "rope_scaling": LINEAR},
    "llama3": {**LLAMA, "head_dim": 32, "rope_scaling": LLAMA3, "tie_word_embeddings": True},
    "qwen2": {**QWEN2, "rope_theta": 300.0, "rms_norm_eps": 0.01, "rope_scaling": YARN},
    "qwen3": {**QWEN3, "tie_word_embeddings": True},
    "qwen3-yarn": {**QWEN3, "rope_scaling": {**YARN, "attention_factor": 1.5}},
    "qwen3-moe": QWEN3_MOE,
    "gemma3": {**GEMMA, "final_logit_softcapping": 2.0, "tie_word_embeddings": False},
    "gemma3-period": {**GEMMA, "sliding_window_pattern": 2, "rope_local_base_freq": 50.0},
    "gemma3-no-window": {**GEMMA, "num_hidden_layers": 2, "sliding_window_pattern": 1},
    "gemma3-62-layers": {**GEMMA, "num_hidden_layers": 62, "query_pre_attn_scalar": 8},
    "gemma3-multimodal": multimodal_gemma({**GEMMA, "rope_scaling": LINEAR}),
}


def logits_of(model):
    with torch.no_grad():
        logits = model(input_ids=torch.tensor([PROMPT])).logits[0]
    assert logits.std() > 0.3
    return logits


def loaded(folder, **options):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model


@pytest.fixture
def decode(program, tmp_path):
    def run(model):
        out = tmp_path / "logits.safetensors"
        tokens = ",".join(map(str, PROMPT[:8]))
        command = [program.with_name("loadstone-decode"), model, "--tokens", tokens]
        subprocess.run([*command, "--logits", out], capture_output=True, timeout=300, check=True)
        return load_file(out)["logits"].clone()

    return run


@pytest.mark.parametrize("name", CONFIGS)
def test_a_model_means_the_same_in_every_form(cli, decode, tmp_path, name):
    folder, file, back = tmp_path / "model", tmp_path / "model.gguf", tmp_path / "back"
    expected = logits_of(save_model(folder, CONFIGS[name]))
    (save_pieces if name.startswith("gemma") else save_byte_level)(folder)
    warnings = cli("convert", folder, file, "--no-sync").stderr
    assert ("vision tower" in warnings) == name.endswith("multimodal")

    # llama.cpp looks GELU up in a table of F16.
    tolerance = 5e-2 if name.startswith("gemma") else 2e-4
    torch.testing.assert_close(ask(file, tokens=PROMPT).logits, expected, atol=tolerance, rtol=0)

    rounding = 1e-5 if "rope_scaling" in CONFIGS[name] else 0  # Its numbers pass through F32.
    torch.testing.assert_close(decode(file), decode(folder), atol=rounding, rtol=0)

    cli("convert", file, back, "--no-sync")
    torch.testing.assert_close(logits_of(loaded(back)), expected, atol=1e-4, rtol=0)
    with safe_open(back / "model.safetensors", "pt") as saved:
        assert saved.metadata() == {"format": "pt"}


def test_vectors_are_f32_and_matrices_keep_their_dtype(cli, tmp_path):
    model = save_model(tmp_path, QWEN2).to(torch.bfloat16)
    model.save_pretrained(tmp_path)
    save_byte_level(tmp_path)
    file = tmp_path / "model.gguf"
    cli("convert", tmp_path, file)
    reader = gguf.GGUFReader(file)
    kinds = {(len(tensor.shape), tensor.tensor_type.name) for tensor in reader.tensors}
    assert kinds == {(1, "F32"), (2, "BF16")}
    assert reader.fields["general.file_type"].contents() == gguf.LlamaFileType.MOSTLY_BF16
    assert reader.fields["general.name"].contents() == tmp_path.name
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN2, 2)
    arrays = arrays_of(file)
    for name, tensor in model.state_dict().items():
        assert np.array_equal(
            arrays.pop(names.get_name(name, (".weight", ".bias"))), tensor.float()
        )
    assert not arrays


@pytest.mark.parametrize("is_copy", [True, False])
def test_a_stored_head_of_a_tied_model_goes_only_if_it_is_a_copy(cli, tmp_path, is_copy):
    folder = tmp_path / "model"
    save_model(folder, {**LLAMA, "tie_word_embeddings": True})
    save_pieces(folder)
    state = {name: t.clone() for name, t in load_file(folder / "model.safetensors").items()}
    state["lm_head.weight"] = state["model.embed_tokens.weight"].clone()
    state["lm_head.weight"][-1, -1] += 0 if is_copy else 1
    save_file(state, folder / "model.safetensors")
    warnings = cli("convert", folder, tmp_path / "model.gguf").stderr
    assert ("output.weight" not in dtypes_of(cli, tmp_path / "model.gguf")) == is_copy
    assert ("differ" not in warnings) == is_copy


WIDE = {"hidden_size": 256, "intermediate_size": 256, "num_hidden_layers": 2}


@pytest.mark.parametrize("settings", [LLAMA, GEMMA], ids=["llama", "gemma3"])
def test_a_file_from_llama_quantize_becomes_a_folder(cli, decode, tmp_path, settings):
    folder, back = tmp_path / "model", tmp_path / "back"
    original = save_model(folder, {**settings, **WIDE}).state_dict()
    save_pieces(folder)
    cli("convert", folder, tmp_path / "f32.gguf", "--no-sync")
    llama_quantize(tmp_path / "f32.gguf", tmp_path / "small.gguf", "Q4_K_M")
    assert {"Q4_K", "Q6_K"} <= set(dtypes_of(cli, tmp_path / "small.gguf").values())
    cli("convert", tmp_path / "small.gguf", back, "--dequantize", "--no-sync")
    model = loaded(back)
    for name, tensor in model.state_dict().items():
        assert (tensor - original[name]).norm() < 0.1 * original[name].norm(), name
    expected = logits_of(model)[:8]
    torch.testing.assert_close(decode(tmp_path / "small.gguf"), expected, atol=1e-3, rtol=0)


def test_stacked_experts_get_the_types_that_llama_quantize_gives_them(cli, decode, tmp_path):
    folder, ours, theirs = tmp_path / "model", tmp_path / "ours.gguf", tmp_path / "theirs.gguf"
    save_model(folder, {**QWEN3_MOE, **WIDE, "head_dim": 64, "moe_intermediate_size": 256})
    save_byte_level(folder)
    cli("convert", folder, tmp_path / "f32.gguf", "--no-sync")
    cli("convert", folder, ours, "--quantize", "Q4_K_M", "--no-sync")
    llama_quantize(tmp_path / "f32.gguf", theirs, "Q4_K_M")
    assert dtypes_of(cli, ours) == dtypes_of(cli, theirs)
    cli("convert", theirs, tmp_path / "back", "--dequantize", "--no-sync")
    expected = logits_of(loaded(tmp_path / "back"))[:8]
    torch.testing.assert_close(decode(theirs), expected, atol=1e-3, rtol=0)


@pytest.mark.parametrize(
    "change", [{"norm_topk_prob": False}, {"mlp_only_layers": [0]}, {"num_experts": 0}]
)
def test_experts_that_llama_cpp_would_run_otherwise_are_not_translated(cli, tmp_path, change):
    save_model(tmp_path / "model", QWEN3_MOE | change)
    save_byte_level(tmp_path / "model")
    said = cli("convert", tmp_path / "model", tmp_path / "model.gguf").stderr
    assert next(iter(change)) in said and "llama.cpp" in said
    assert "model.norm.weight" in dtypes_of(cli, tmp_path / "model.gguf")


def test_a_token_cannot_have_more_experts_than_there_are(tmp_path):
    save_model(tmp_path, QWEN3_MOE | {"num_experts_per_tok": 12})
    with pytest.raises(ValueError, match="num_experts_per_tok is 12, and there are 11 experts"):
        loadstone.open(tmp_path).to_gguf()


def test_a_merged_adapter_leaves_a_files_metadata_as_it_was(cli, tmp_path):
    folder, base, merged = tmp_path / "model", tmp_path / "base.gguf", tmp_path / "merged.gguf"
    model = save_model(folder, CONFIGS["llama3"])
    save_byte_level(folder, chat_template="{{ messages }}")
    cli("convert", folder, base, "--metadata", "general.author=someone")
    options = peft.LoraConfig(target_modules=["q_proj", "k_proj"], init_lora_weights=False)
    before = logits_of(model)
    adapted = peft.get_peft_model(model, options)
    adapted.save_pretrained(tmp_path / "adapter")
    assert (logits_of(adapted) - before).abs().max() > 0.1

    assert "tokenizer" not in cli("convert", base, merged, "--lora", tmp_path / "adapter").stderr
    assert metadata_of(cli, merged) == metadata_of(cli, base)
    logits = ask(merged, tokens=PROMPT).logits
    torch.testing.assert_close(logits, logits_of(adapted), atol=2e-4, rtol=0)


def test_one_command_merges_and_quantises(cli, tmp_path):
    folder, adapter, tuned = tmp_path / "model", tmp_path / "adapter", tmp_path / "tuned.gguf"
    options = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(save_model(folder, {**LLAMA, **WIDE}), options)
    adapted.save_pretrained(adapter)
    save_byte_level(folder)
    cli("convert", folder, tuned, "--lora", adapter, "--quantize", "Q8_0")
    view = loadstone.open(folder).merge_lora(adapter).to_gguf().quantize("Q8_0")
    loadstone.save(tmp_path / "python.gguf", view)
    assert (tmp_path / "python.gguf").read_bytes() == tuned.read_bytes()

    found = loadstone.open(tuned).from_gguf().load(framework="torch", dtype="float32")
    for name, expected in adapted.merge_and_unload().state_dict().items():
        assert (found[name] - expected).norm() < 0.01 * expected.norm(), name
    assert ask(tuned, tokens=PROMPT).logits.isfinite().all()


def test_what_llama_cpp_could_not_load_is_not_written(assert_refused, cli, tmp_path):
    folder, base, adapter = tmp_path / "model", tmp_path / "base.gguf", tmp_path / "adapter"
    model = save_model(folder, LLAMA)
    save_byte_level(folder)
    assert_refused(["convert", folder, base, "--dtype", "F64"], "llama.cpp", status=2)
    assert_refused(["convert", folder, base, "--exclude", "*.1.*"], "\n  missing: ")
    cli("convert", folder, base)
    model.resize_token_embeddings(model.config.vocab_size + 4, mean_resizing=False)
    adapted = peft.get_peft_model(model, peft.LoraConfig(target_modules=["q_proj"]))
    adapted.save_pretrained(adapter, save_embedding_layers=True)
    assert_refused(["convert", base, tmp_path / "out.gguf", "--lora", adapter], "new tokenizer")


IRREGULAR = ["full_attention", *["sliding_attention"] * 6]
WINDOWED = {"use_sliding_window": True, "sliding_window": 4, "max_window_layers": 1}
REFUSED = {
    "hidden_act": {**LLAMA, "hidden_act": "relu"},
    "rope_type": {**LLAMA, "rope_scaling": {"rope_type": "dynamic", "factor": 2.0}},
    "llama3": {**QWEN3, "rope_scaling": LLAMA3},
    "beta_fast": {**QWEN3, "rope_scaling": {**YARN, "beta_fast": 16}},
    "attention_bias": {**QWEN3, "attention_bias": True},
    "sliding_window": {**QWEN2, **WINDOWED},
    "head_dim": {**QWEN2, "head_dim": 16},
    "query_pre_attn_scalar": {**GEMMA, "query_pre_attn_scalar": 20},
    "layer_types": {**GEMMA, "layer_types": IRREGULAR},
    "attention_factor": {**GEMMA, "rope_scaling": {**YARN, "attention_factor": 1.5}},
}


@pytest.mark.parametrize("key", REFUSED)
def test_a_config_that_llama_cpp_would_not_follow_is_refused(assert_refused, tmp_path, key):
    folder = tmp_path / "model"
    save_model(folder, REFUSED[key])
    save_pieces(folder)
    said = f": {key}" if key != "llama3" else '"llama3"'
    assert_refused(["convert", folder, tmp_path / "model.gguf"], "config.json", said, "llama.cpp")


@pytest.fixture(scope="module")
def real(cli, tmp_path_factory):
    """The folder of a real model, and its file with no quantisation."""
    name = "HuggingFaceTB/SmolLM2-135M-Instruct"
    try:
        folder = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"{name} cannot be downloaded: {error}")
    file = tmp_path_factory.mktemp("real") / "whole.gguf"
    cli("convert", folder, file, "--no-sync")
    yield folder, file
    shutil.rmtree(file.parent)


def perplexity(logits, tokens):
    return torch.nn.functional.cross_entropy(logits[:-1], torch.tensor(tokens[1:])).exp().item()


@pytest.mark.parametrize("kind", ["Q8_0", "Q4_K_M"])
def test_a_real_model_is_as_good_as_llama_quantize_makes_it(cli, real, kind):
    folder, whole = real
    ours, theirs = whole.with_name(f"ours-{kind}.gguf"), whole.with_name(f"theirs-{kind}.gguf")
    cli("convert", folder, ours, "--quantize", kind, "--no-sync")
    llama_quantize(whole, theirs, kind)
    assert dtypes_of(cli, ours) == dtypes_of(cli, theirs)
    assert metadata_of(cli, ours) == metadata_of(cli, theirs)

    # AutoTokenizer would put GPT-2's patterns in place of those in this model's tokenizer.json.
    tokenizer = transformers.TokenizersBackend.from_pretrained(folder)
    chat = tokenizer.apply_chat_template([{"role": "user", "content": "Hi"}], tokenize=False)
    texts = [*TEXTS, " a leading space", chat]
    tokens = tokenizer(" ".join(topics["objects"].split())).input_ids[:500]
    answer = ask(ours, texts, tokens)
    assert answer.tokens == tokenizer(texts).input_ids
    assert answer.templates == {"default": tokenizer.chat_template}
    assert answer.eos == json.loads((folder / "config.json").read_text())["eos_token_id"]

    figures = [perplexity(each.logits, tokens) for each in (answer, ask(theirs, tokens=tokens))]
    print(f"{kind}: perplexity {figures[0]:.3f}, and llama-quantize's {figures[1]:.3f}")
    assert figures[0] <= 1.01 * figures[1]  # Lower is better, by any amount.
    assert figures[0] < 40  # With q and k in the wrong order it is in the hundreds.
