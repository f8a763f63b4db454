"""BERT's tensors by role: a forward pass that knows no tensor's name gives transformers' values."""

import warnings

import gguf
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors.torch import save_file
from torch.nn import functional

import loadstone

TOKENS = torch.tensor([1, 17, 3, 60, 41, 8, 8, 2])
SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "intermediate_size": 48,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "max_position_embeddings": 16,
    "num_labels": 3,
}


def random_bert(kind="BertModel"):
    torch.manual_seed(0)
    model = getattr(transformers, kind)(transformers.BertConfig(**SIZES)).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            parameter.normal_(std=0.3)
    return model


def encode(weights):
    settings = weights.hyperparameters

    def linear(x, role, layer):
        return functional.linear(x, weights.at(role, layer).weight, weights.at(role, layer).bias)

    def norm(x, role, layer=None):
        module = weights.at(role, layer)
        eps = settings["layer_norm_eps"]
        return functional.layer_norm(x, x.shape[-1:], module.weight, module.bias, eps)

    x = weights.at("embed_tokens").weight[TOKENS] + weights.at("embed_token_types").weight[0]
    x = norm(x + weights.at("embed_positions").weight[: len(TOKENS)], "embedding_norm")
    heads = (settings["num_attention_heads"], -1)
    for layer in range(settings["num_hidden_layers"]):
        qkv = (linear(x, f"{n}_proj", layer).unflatten(1, heads).transpose(0, 1) for n in "qkv")
        mixed = functional.scaled_dot_product_attention(*qkv).transpose(0, 1).flatten(1)
        x = norm(x + linear(mixed, "o_proj", layer), "attention_sum_norm", layer)
        wide = functional.gelu(linear(x, "up_proj", layer))
        x = norm(x + linear(wide, "down_proj", layer), "mlp_sum_norm", layer)
    return x


def assert_encodes_as(model, path):
    weights = loadstone.load_model(path, framework="torch")
    assert weights.architecture == "bert"
    with torch.no_grad():
        expected = model.base_model(TOKENS[None]).last_hidden_state[0]
    torch.testing.assert_close(encode(weights), expected, atol=1e-4, rtol=0)
    return weights


@pytest.mark.parametrize(
    ("kind", "head"),
    [
        ("BertModel", None),
        ("BertForSequenceClassification", "classifier"),
        ("BertForTokenClassification", "classifier"),
        ("BertForQuestionAnswering", "answer_span"),
    ],
)
def test_each_class_is_bound_whole(tmp_path, kind, head):
    model = random_bert(kind)
    model.save_pretrained(tmp_path)
    with warnings.catch_warnings(action="error"):
        weights = assert_encodes_as(model, tmp_path)
    assert len(weights.tensors()) == len(model.state_dict())
    assert head is None or weights.at(head).weight.shape == (3, 32)


def test_the_first_releases_names_and_its_heads_for_pretraining(tmp_path):
    model = random_bert("BertForPreTraining")
    model.config.save_pretrained(tmp_path)
    state = {
        name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta"): each.clone()
        for name, each in model.state_dict().items()
    }
    state["bert.embeddings.position_ids"] = torch.arange(16)[None]
    save_file(state, tmp_path / "model.safetensors")
    with pytest.warns(loadstone.CheckpointWarning, match="tensors of its heads for pretraining"):
        assert_encodes_as(model, tmp_path)


def test_a_gguf_file_under_the_names_of_the_gguf_package(tmp_path):
    model = random_bert()
    writer = gguf.GGUFWriter(tmp_path / "bert.gguf", "bert")
    writer.add_block_count(2)
    writer.add_context_length(16)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(48)
    writer.add_head_count(4)
    writer.add_layer_norm_eps(1e-12)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.BERT, 2)
    for name, tensor in model.state_dict().items():
        if not name.startswith("pooler."):  # llama.cpp's converter leaves it out.
            writer.add_tensor(names.get_name(name, (".weight", ".bias")), tensor.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    assert assert_encodes_as(model, tmp_path / "bert.gguf").find("pooler") is None


def test_settings_that_change_the_arithmetic_reach_the_engine(tmp_path):
    model = random_bert()
    model.config.is_decoder = True
    model.save_pretrained(tmp_path)
    settings = loadstone.load_model(tmp_path).hyperparameters
    assert settings["is_decoder"] is True and settings["position_embedding_type"] == "absolute"


def test_a_real_model():
    name = "sentence-transformers/all-MiniLM-L6-v2"
    try:
        folder = snapshot_download(name, allow_patterns=["config.json", "model.safetensors"])
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"{name} cannot be downloaded: {error}")
    assert_encodes_as(transformers.AutoModel.from_pretrained(folder), folder)
