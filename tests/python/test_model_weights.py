"""`load_model`, on tiny random models that numpy and safetensors write."""

import json
import signal
import threading
import warnings

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save_file

import loadstone

VOCABULARY, HIDDEN, MLP, HEADS, KEY_HEADS, HEAD = 50, 32, 96, 6, 2, 8
LAYERS, EXPERTS, EXPERT_MLP, POSITIONS, TOKEN_TYPES = 11, 12, 20, 40, 3
SIZES = {
    "vocab_size": VOCABULARY,
    "hidden_size": HIDDEN,
    "intermediate_size": MLP,
    "num_hidden_layers": LAYERS,
    "max_position_embeddings": POSITIONS,
}
DECODER = {
    **SIZES,
    "num_attention_heads": HEADS,
    "num_key_value_heads": KEY_HEADS,
    "head_dim": HEAD,
}
TIED_LLAMA = {**DECODER, "model_type": "llama", "tie_word_embeddings": True, "rope_theta": 16.0}
QWEN3_MOE = {
    **DECODER,
    "model_type": "qwen3_moe",
    "num_experts": EXPERTS,
    "num_experts_per_tok": 5,
    "moe_intermediate_size": EXPERT_MLP,
    "norm_topk_prob": True,
}
BERT = {**SIZES, "model_type": "bert", "num_attention_heads": 4, "type_vocab_size": TOKEN_TYPES}
# `to_gguf` refuses a model without a tokenizer.
TOKENIZER = {
    "model": {"type": "BPE", "vocab": {"a": 0, "b": 1, "ab": 2}, "merges": ["a b"]},
    "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False},
}


def decoder_modules(has_experts):
    """From each role, layer and expert to the module's name and the shape of its weight."""
    modules = {
        ("embed_tokens", None, None): ("model.embed_tokens", (VOCABULARY, HIDDEN)),
        ("norm", None, None): ("model.norm", (HIDDEN,)),
    }
    in_layer = {
        "attention_norm": ("input_layernorm", (HIDDEN,)),
        "q_proj": ("self_attn.q_proj", (HEADS * HEAD, HIDDEN)),
        "k_proj": ("self_attn.k_proj", (KEY_HEADS * HEAD, HIDDEN)),
        "v_proj": ("self_attn.v_proj", (KEY_HEADS * HEAD, HIDDEN)),
        "o_proj": ("self_attn.o_proj", (HIDDEN, HEADS * HEAD)),
        "mlp_norm": ("post_attention_layernorm", (HIDDEN,)),
    }
    inner = EXPERT_MLP if has_experts else MLP
    mlp = {"gate_proj": (inner, HIDDEN), "up_proj": (inner, HIDDEN), "down_proj": (HIDDEN, inner)}
    if has_experts:
        modules["lm_head", None, None] = ("lm_head", (VOCABULARY, HIDDEN))
        in_layer["q_norm"] = ("self_attn.q_norm", (HEAD,))
        in_layer["k_norm"] = ("self_attn.k_norm", (HEAD,))
        in_layer["router"] = ("mlp.gate", (EXPERTS, HIDDEN))
    else:
        in_layer |= {role: (f"mlp.{role}", shape) for role, shape in mlp.items()}
    for layer in range(LAYERS):
        for role, (name, shape) in in_layer.items():
            modules[role, layer, None] = (f"model.layers.{layer}.{name}", shape)
        for expert in range(EXPERTS if has_experts else 0):
            for role, shape in mlp.items():
                name = f"model.layers.{layer}.mlp.experts.{expert}.{role}"
                modules[f"expert_{role}", layer, expert] = (name, shape)
    return modules


def bert_modules():
    outside = {
        "embed_tokens": ("word_embeddings", (VOCABULARY, HIDDEN)),
        "embed_positions": ("position_embeddings", (POSITIONS, HIDDEN)),
        "embed_token_types": ("token_type_embeddings", (TOKEN_TYPES, HIDDEN)),
        "embedding_norm": ("LayerNorm", (HIDDEN,)),
    }
    in_layer = {
        "q_proj": ("attention.self.query", (HIDDEN, HIDDEN)),
        "k_proj": ("attention.self.key", (HIDDEN, HIDDEN)),
        "v_proj": ("attention.self.value", (HIDDEN, HIDDEN)),
        "o_proj": ("attention.output.dense", (HIDDEN, HIDDEN)),
        "attention_sum_norm": ("attention.output.LayerNorm", (HIDDEN,)),
        "up_proj": ("intermediate.dense", (MLP, HIDDEN)),
        "down_proj": ("output.dense", (HIDDEN, MLP)),
        "mlp_sum_norm": ("output.LayerNorm", (HIDDEN,)),
    }
    return {
        (role, None, None): (f"embeddings.{name}", shape) for role, (name, shape) in outside.items()
    } | {
        (role, layer, None): (f"encoder.layer.{layer}.{name}", shape)
        for layer in range(LAYERS)
        for role, (name, shape) in in_layer.items()
    }


def random_tensors(modules, has_biases=False):
    normal = np.random.default_rng(0).standard_normal
    tensors = {}
    for name, shape in modules.values():
        tensors[f"{name}.weight"] = normal(shape, np.float32)
        if has_biases and not name.endswith("_embeddings"):
            tensors[f"{name}.bias"] = normal(shape[0], np.float32)
    return tensors


LLAMA_MODULES, MOE_MODULES = decoder_modules(False), decoder_modules(True)
BERT_MODULES = bert_modules()
LLAMA_TENSORS, MOE_TENSORS = random_tensors(LLAMA_MODULES), random_tensors(MOE_MODULES)
BERT_TENSORS = random_tensors(BERT_MODULES, has_biases=True)
EMBEDDING = LLAMA_TENSORS["model.embed_tokens.weight"]


@pytest.fixture
def write(tmp_path):
    def write_folder(config, tensors):
        folder = tmp_path / "model"
        folder.mkdir()
        (folder / "config.json").write_text(json.dumps(config))
        (folder / "tokenizer.json").write_text(json.dumps(TOKENIZER))
        (folder / "tokenizer_config.json").write_text(json.dumps({"eos_token": "ab"}))
        save_file(tensors, folder / "model.safetensors")
        return folder

    return write_folder


@pytest.fixture
def llama(write):
    return write(TIED_LLAMA, LLAMA_TENSORS)


def assert_holds(model, modules, tensors):
    assert len(model.modules) == len(modules)
    for module in model.modules:
        place = (module.role, module.layer, module.expert)
        name, shape = modules[place]
        assert model.at(*place) is module and model.find(*place) is module
        assert (module.name, module.rows, module.columns) == (name, *(*shape, 0)[:2])
        assert (module.dtype, module.scaling, module.scales) == ("F32", None, None)
        assert np.array_equal(module.weight, tensors[f"{name}.weight"]), name
        assert np.array_equal(module.bias, tensors.get(f"{name}.bias")), name
    saved = model.tensors()
    assert saved.keys() == tensors.keys()
    assert all(np.array_equal(saved[name], tensors[name]) for name in tensors)


def test_experts_come_by_role_layer_and_expert(write):
    model = loadstone.load_model(write(QWEN3_MOE, MOE_TENSORS))
    assert model.architecture == "qwen3_moe"
    assert_holds(model, MOE_MODULES, MOE_TENSORS)
    layers = [module.layer for module in model.modules if module.layer is not None]
    assert layers == sorted(layers)


def test_a_gguf_file_gives_the_same_table(write, tmp_path):
    with loadstone.open(write(QWEN3_MOE, MOE_TENSORS)) as folder:
        loadstone.save(tmp_path / "model.gguf", folder.to_gguf())
    assert_holds(loadstone.load_model(tmp_path / "model.gguf"), MOE_MODULES, MOE_TENSORS)


def test_an_encoder_has_biases_and_no_layer_configs(write):
    model = loadstone.load_model(write(BERT, BERT_TENSORS))
    assert (model.architecture, model.layer_configs) == ("bert", None)
    assert_holds(model, BERT_MODULES, BERT_TENSORS)


def test_hyperparameters_are_plain_values_with_defaults(write):
    found = loadstone.load_model(write(QWEN3_MOE, MOE_TENSORS)).hyperparameters
    wanted = {"num_experts": 12, "rms_norm_eps": 1e-6, "norm_topk_prob": True, "hidden_act": "silu"}
    wanted |= {"embedding_scale": 1.0, "norms_add_one": False}
    assert {key: (found[key], type(found[key])) for key in wanted} == {
        key: (value, type(value)) for key, value in wanted.items()
    }


@pytest.mark.parametrize(
    ("changes", "window", "frequencies"),
    [
        ({}, None, (1, 1 / 2, 1 / 4, 1 / 8)),
        ({"use_sliding_window": True, "sliding_window": 7}, 7, (1, 1 / 2, 1 / 4, 1 / 8)),
        ({"rope_scaling": {"rope_type": "novel", "factor": 2.0}}, None, None),
    ],
)
def test_each_layer_has_its_window_and_rope(write, changes, window, frequencies):
    model = loadstone.load_model(write(QWEN3_MOE | {"rope_theta": 16.0} | changes, MOE_TENSORS))
    assert len(model.layer_configs) == LAYERS
    assert model.layer_configs[-1] == loadstone.LayerConfig(window, 1.0, frequencies)


def test_a_module_that_the_model_lacks(llama):
    model = loadstone.load_model(llama)
    for place in [("router", 0), ("q_proj",), ("q_proj", LAYERS), ("q_proj", 0, 0)]:
        assert model.find(*place) is None
        with pytest.raises(KeyError, match=f'the llama model has no "{place[0]}"'):
            model.at(*place)
    with pytest.raises(ValueError, match="layer must be a whole number from 0"):
        model.find("norm", -1)
    with pytest.raises(TypeError, match="a role is a str"):
        model.at(0)


@pytest.mark.parametrize("stored_head", [{}, {"lm_head.weight": EMBEDDING.copy()}])
def test_a_tied_head_is_the_embedding(write, stored_head):
    folder = write(TIED_LLAMA, LLAMA_TENSORS | stored_head)
    model = loadstone.load_model(folder, dtype="float16")
    head = model.at("lm_head").weight
    assert head is model.at("embed_tokens").weight
    assert np.array_equal(head, EMBEDDING.astype(np.float16))
    assert model.tensors().keys() == LLAMA_TENSORS.keys()


def test_a_stored_head_that_differs_is_loaded_with_a_warning(write):
    folder = write(TIED_LLAMA, LLAMA_TENSORS | {"lm_head.weight": -EMBEDDING})
    with pytest.warns(loadstone.CheckpointWarning, match="they differ") as caught:
        model = loadstone.load_model(folder)
    assert [each.filename for each in caught] == [__file__]
    assert np.array_equal(model.at("lm_head").weight, -EMBEDDING)
    assert model.hyperparameters["tie_word_embeddings"] is False


def test_a_warning_of_opening_comes_once(llama):
    with open(llama / "model.safetensors", "ab") as file:
        file.write(b"trailing")
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        loadstone.load_model(llama)
    assert [each.category for each in caught] == [loadstone.CheckpointWarning]


def test_a_weight_with_scales_comes_with_its_parts(llama):
    quantized = loadstone.open(llama).quantize("mlx-4", group_size=32)
    down = loadstone.load_model(quantized).at("down_proj", 10)
    assert (down.rows, down.columns, down.dtype) == (HIDDEN, MLP, "U32")
    assert down.scaling == loadstone.Scaling(
        "affine", 4, (HIDDEN, MLP), (1, 32), "scales", "biases", ()
    )
    for part in ("weight", "scales", "biases"):
        assert np.array_equal(getattr(down, part), quantized[f"{down.name}.{part}"])
    decoded = loadstone.load_model(quantized, dtype="float32").at("down_proj", 10)
    assert (decoded.scaling, decoded.scales, decoded.weight.shape) == (None, None, (HIDDEN, MLP))


def test_other_scales_come_by_name(write):
    name = "model.layers.10.mlp.up_proj"
    parts = {
        f"{name}.weight": np.ones((MLP, HIDDEN), ml_dtypes.float8_e4m3fn),
        f"{name}.weight_scale": np.array([2], np.float32),
        f"{name}.input_scale": np.array([3], np.float32),
    }
    config = TIED_LLAMA | {"quantization_config": {"quant_method": "fp8"}}
    up = loadstone.load_model(write(config, LLAMA_TENSORS | parts)).at("up_proj", 10)
    assert (up.scaling.mode, up.scales.item(), up.biases) == ("fp8", 2, None)
    assert {name: scale.item() for name, scale in up.other_scales.items()} == {"input_scale": 3}


def test_the_dtype_tells_what_ggufs_blocks_are(llama):
    blocks = loadstone.open(llama).to_gguf().quantize("Q8_0")
    down = loadstone.load_model(blocks).at("down_proj", 10)
    assert (down.dtype, down.columns, down.weight.shape) == ("Q8_0", MLP, (HIDDEN, MLP // 32 * 34))


def test_one_error_lists_every_fault(write):
    missing = "model.layers.10.mlp.experts.11.up_proj.weight"
    misshapen = "model.layers.3.mlp.gate.weight"
    tensors = MOE_TENSORS | {misshapen: MOE_TENSORS[misshapen].T.copy(), "stray": EMBEDDING}
    del tensors[missing]
    folder = write(QWEN3_MOE, tensors)
    with pytest.raises(loadstone.Error, match="1 missing, 1 misshapen, 1 unused") as caught:
        loadstone.load_model(folder)
    for words in (str(folder), missing, misshapen, "stray"):
        assert words in str(caught.value)


@pytest.mark.usefixtures("no_collector")
def test_close_frees_at_once_all_but_the_arrays_that_are_held(llama):
    before = loadstone.memory().active
    with loadstone.load_model(llama) as model:
        head, kept = model.at("lm_head"), model.at("norm").weight
        assert loadstone.memory().active - before >= sum(t.nbytes for t in LLAMA_TENSORS.values())
    model.close()
    assert np.array_equal(kept, LLAMA_TENSORS["model.norm.weight"])
    del kept
    assert loadstone.memory().active == before
    for ask in (model.tensors, lambda: head.weight):
        with pytest.raises(ValueError, match="the model is closed"):
            ask()
    assert (model.architecture, model.at("lm_head").rows) == ("llama", VOCABULARY)


@pytest.mark.usefixtures("no_collector")
def test_the_last_reference_frees_the_model(llama):
    before = loadstone.memory().active
    loadstone.load_model(llama)
    assert loadstone.memory().active == before


def test_stop_and_ctrl_c_end_a_load_that_has_begun(llama):
    stop = threading.Event()
    with pytest.raises(loadstone.Error) as caught:
        loadstone.load_model(llama, stop=stop, progress=lambda *_: stop.set())
    assert caught.value.code == "cancelled"
    previous = signal.signal(signal.SIGINT, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt):
            loadstone.load_model(llama, progress=lambda *_: signal.raise_signal(signal.SIGINT))
    finally:
        signal.signal(signal.SIGINT, previous)


def test_the_options_reach_the_load(llama):
    with pytest.raises(MemoryError):
        loadstone.load_model(llama, memory_limit=1000)
    with pytest.raises(ValueError, match='only framework="torch" delivers to cuda'):
        loadstone.load_model(llama, device="cuda")
