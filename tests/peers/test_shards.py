"""`shard` against torch.chunk, MLX, gguf and transformers, in one process."""

import json

import gguf
import mlx.core as mx
import numpy as np
import pytest
import torch
import transformers
from safetensors.torch import save_file
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.tensor.parallel import ColwiseParallel, parallelize_module
from torch.testing._internal.distributed.fake_pg import FakeStore

import loadstone
from tensor_parallel_support import TOKENS, megatron_logits, tiny_model


def chunk(tensor, rank, ranks, axis):
    parts = tensor.chunk(ranks, axis)
    return parts[rank] if rank < len(parts) else tensor.narrow(axis, 0, 0)


@pytest.mark.parametrize("ranks", [1, 2, 3, 4, 8])
@pytest.mark.parametrize("axis", [0, 1, -1])
def test_parts_are_torchs_chunks(tmp_path, ranks, axis):
    whole = torch.randn(5, 7, 9)
    save_file({"plain": whole, "fused": whole + 1}, tmp_path / "model.safetensors")
    checkpoint = loadstone.open(tmp_path, framework="torch")
    segments = (whole + 1).tensor_split([3, 4], axis)
    for rank in range(ranks):
        part = checkpoint.shard(rank, ranks, {"fused": (axis, [3, 1, 0]), "*": axis})
        assert torch.equal(part["plain"], chunk(whole, rank, ranks, axis))
        expected = torch.cat([chunk(each, rank, ranks, axis) for each in segments], axis)
        assert torch.equal(part["fused"], expected)


def test_wide_rows_are_cut_from_files_and_file_objects(tmp_path):
    whole = torch.randn(70, 6000)
    save_file({"w": whole}, path := tmp_path / "model.safetensors")
    with path.open("rb") as file:
        for source, io in (path, "read"), (path, "direct"), (file, "auto"):
            checkpoint = loadstone.open(source, framework="torch", io=io)
            for ranks in 2, 7:
                part = checkpoint.shard(1, ranks, {"w": 1}).load("w", dtype="float64")
                assert torch.equal(part, chunk(whole.double(), 1, ranks, 1))


@pytest.mark.parametrize(
    "rules", [[("w", 0)], {"w": "0"}, {"w": (0, 2)}, {"w": (0, [1.5])}, {1: 0}]
)
def test_rules_of_the_wrong_type_are_refused(rules):
    with pytest.raises(TypeError) as caught:
        loadstone.open({"w": np.ones(4)}).shard(0, 2, rules)
    assert isinstance(caught.value, loadstone.Error)


@pytest.mark.parametrize("axis", [0, 1, 2])
@pytest.mark.parametrize(
    ("mode", "bits", "group"),
    [("affine", 3, 32), ("affine", 4, 64), ("mxfp4", 4, 32), ("nvfp4", 4, 16), ("mxfp8", 8, 32)],
)
def test_mlx_decodes_a_saved_part(tmp_path, mode, bits, group, axis):
    settings = {"mode": mode, "bits": bits, "group_size": group}
    names = ["l.weight", "l.scales", "l.biases"]
    stored = mx.quantize(mx.random.normal((4, 6, 384), key=mx.random.key(0)), **settings)
    mx.save_safetensors(str(tmp_path / "model.safetensors"), dict(zip(names, stored, strict=False)))
    (tmp_path / "config.json").write_text(json.dumps({"quantization": settings}))

    def decoded(parts):
        return torch.tensor(np.array(mx.dequantize(*parts, **settings, dtype=mx.float32)))

    first = [2, 2, 128][axis]
    segments = decoded(stored).tensor_split([first], axis)
    expected = torch.cat([chunk(each, 1, 2, axis) for each in segments], axis)
    part = loadstone.open(tmp_path, framework="torch").shard(1, 2, {"*": (axis, [first, 0])})
    assert part.scaling("l.weight").shape == expected.shape
    torch.testing.assert_close(part.dequantize()["l.weight"], expected)
    loadstone.save(tmp_path / "part", part)
    saved = mx.load(str(tmp_path / "part/model.safetensors"))
    assert torch.equal(decoded([saved[name] for name in names[: len(stored)]]), expected)
    surplus = loadstone.open(tmp_path).shard(4, 5, {"l.weight": 0})
    assert surplus.dequantize()["l.weight"].shape == (0, 6, 384)


@pytest.mark.parametrize("axis", [0, 1])
@pytest.mark.parametrize("block", [(320, 448), (1, 448), (320, 1), (128, 128)])
def test_fp8_parts_decode_and_save(tmp_path, tmp_path_factory, block, axis):
    weight = torch.randn(320, 448).to(torch.float8_e4m3fn)
    scale = torch.rand(-(-320 // block[0]), -(-448 // block[1]))
    spread = scale.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:320, :448]
    tensors = {"l.weight": weight, "l.weight_scale_inv": scale, "l.input_scale": torch.ones(())}
    save_file(tensors, tmp_path / "model.safetensors")
    config = {"quantization_config": {"weight_block_size": [128, 128]}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    # The last rank gets a block that is cut short.
    ranks, rule = 2, (axis, [loadstone.Segment(256), loadstone.Segment(heads=1)])
    whole, end = (weight.float() * spread).tensor_split([256], axis)
    for rank in range(ranks):
        part = loadstone.open(tmp_path, framework="torch").shard(rank, ranks, {"l.weight": rule})
        expected = torch.cat([chunk(whole, rank, ranks, axis), end], axis)
        loadstone.save(saved := tmp_path_factory.mktemp("part"), part)
        for each in part, loadstone.open(saved, framework="torch"):
            assert each.scaling("l.weight").others == ("l.input_scale",)
            assert torch.equal(each.load("l.weight", dtype="float32"), expected)


@pytest.mark.parametrize("axis", [0, 1])
def test_ggml_blocks_are_cut_between_blocks(axis):
    whole = loadstone.open({"l.weight": np.random.default_rng(0).normal(size=(6, 128))})
    whole = whole.quantize("Q4_0")

    def decoded(checkpoint):
        return torch.tensor(gguf.dequantize(checkpoint["l.weight"], gguf.GGMLQuantizationType.Q4_0))

    assert torch.equal(decoded(whole.shard(1, 2, {"*": axis})), chunk(decoded(whole), 1, 2, axis))


def heads(queries, keys):
    return {"num_attention_heads": queries, "num_key_value_heads": keys, "hidden_size": 4 * queries}


@pytest.mark.parametrize(
    ("architecture", "settings", "ranks"),
    [
        ("llama", heads(9, 3) | {"attention_bias": True, "mlp_bias": True}, 2),
        ("llama", heads(12, 3), 6),
        ("qwen2", heads(10, 5) | {"tie_word_embeddings": True}, 4),
        ("qwen3", heads(4, 1), 4),
    ],
)
def test_the_built_in_rules_give_the_models_outputs(tmp_path, architecture, settings, ranks):
    model = tiny_model(architecture, **settings)
    model.save_pretrained(tmp_path)
    checkpoint = loadstone.open(tmp_path, framework="torch")
    shards = [checkpoint.shard(rank, ranks).load() for rank in range(ranks)]
    logits = megatron_logits(model.config, shards, range(ranks), ranks, lambda x: x)
    torch.testing.assert_close(logits, model(TOKENS).logits, atol=1e-4, rtol=1e-4)


def test_the_built_in_rules_cut_gemmas_text_model_and_not_its_vision_tower(tmp_path):
    vision = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
    config = transformers.Gemma3Config(
        text_config=tiny_model("gemma3").config,
        vision_config=vision | {"num_attention_heads": 2, "image_size": 16, "patch_size": 4},
        mm_tokens_per_image=4,
    )
    transformers.Gemma3ForConditionalGeneration(config).save_pretrained(tmp_path)
    whole = loadstone.open(tmp_path, framework="torch")
    axes = {"o_proj": 1, "down_proj": 1, "embed_tokens": 0}
    axes |= {f"{kind}_proj": 0 for kind in ("q", "k", "v", "gate", "up")}
    for name, part in whole.shard(1, 2).load().items():
        axis = axes.get(name.split(".")[-2]) if "language_model" in name else None
        assert torch.equal(part, whole[name] if axis is None else chunk(whole[name], 1, 2, axis))


def test_the_built_in_rules_cut_a_gguf_model(tmp_path):
    writer = gguf.GGUFWriter(tmp_path / "model.gguf", "llama")
    writer.add_block_count(1)
    writer.add_context_length(8)
    writer.add_embedding_length(32)
    writer.add_feed_forward_length(48)
    writer.add_head_count(4)
    writer.add_head_count_kv(1)
    writer.add_layer_norm_rms_eps(1e-6)
    shapes = {
        "token_embd": [(10, 32), (5, 32)],
        "blk.0.attn_q": [(32, 32), (16, 32)],
        "blk.0.attn_k": [(8, 32), (8, 32)],
        "blk.0.attn_output": [(32, 32), (32, 16)],
        "blk.0.ffn_down": [(32, 48), (32, 24)],
        "output": [(10, 32), (5, 32)],
    }
    for name, (shape, _) in shapes.items():
        writer.add_tensor(f"{name}.weight", np.ones(shape, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    part = loadstone.open(tmp_path / "model.gguf").shard(1, 2)
    assert [info.shape for info in part.infos()] == [shape for _, shape in shapes.values()]


def test_the_built_in_rules_refuse_what_they_cannot_cut(tmp_path):
    tiny_model("llama", **heads(9, 3)).save_pretrained(tmp_path)
    model = loadstone.open(tmp_path)
    for ranks in 4, 6:
        with pytest.raises(ValueError, match="9 heads with 3 KV heads"):
            model.shard(0, ranks)
    mlp = "model.layers.0.mlp"
    fused = model.concat({f"{mlp}.in.weight": [f"{mlp}.gate_proj.weight", f"{mlp}.up_proj.weight"]})
    with pytest.raises(ValueError, match=r"no built-in rule cuts .*mlp\.in\.weight"):
        fused.shard(0, 3)
    tensors = model.load(framework="torch")
    tensors[f"{mlp}.up_proj.qweight"] = tensors.pop(f"{mlp}.up_proj.weight").int()
    tensors[f"{mlp}.up_proj.scales"] = torch.ones(1, 50)
    save_file(tensors, tmp_path / "model.safetensors")
    with pytest.raises(ValueError, match="GPTQ"):
        loadstone.open(tmp_path).shard(0, 3)


def test_load_into_fills_tied_entries_once(tmp_path):
    source = tiny_model("llama", tie_word_embeddings=True)
    source.save_pretrained(tmp_path)
    target = transformers.AutoModelForCausalLM.from_config(source.config)
    loadstone.load_into(tmp_path, target.state_dict())
    assert torch.equal(target(TOKENS).logits, source(TOKENS).logits)
    with pytest.raises(
        KeyError, match="lm_head"
    ):  # Without its config, nothing says that it is tied.
        loadstone.load_into(loadstone.load(tmp_path), tiny_model("llama").state_dict())

    values, memory = np.arange(4.0), np.zeros(4)
    loadstone.load_into({"a": values, "b": values.copy()}, {"a": memory, "b": memory, "c": memory})
    assert memory.tolist() == [0, 1, 2, 3]
    with pytest.raises(ValueError, match="'a' and 'b' differ"):
        loadstone.load_into({"a": values, "b": -values}, {"a": memory, "b": memory})


def test_load_into_fills_a_model_from_the_meta_device(tmp_path):
    source = tiny_model("llama", tie_word_embeddings=True)
    source.save_pretrained(tmp_path)
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(source.config)
    with pytest.raises(TypeError, match="state_dict"):
        loadstone.load_into(tmp_path, model)
    with pytest.raises(ValueError, match="to_empty"):
        loadstone.load_into(tmp_path, model.state_dict())
    model.to_empty(device="cpu").init_weights()
    loadstone.load_into(tmp_path, model.state_dict())
    assert torch.equal(model(TOKENS).logits, source(TOKENS).logits)


def test_fsdp_keeps_its_part_of_the_tensor_parallel_part():
    """On 4 by 2 ranks, cutting 9 rows in the mesh's order would give the last row to rank 6."""
    torch.distributed.init_process_group("fake", store=FakeStore(), rank=7, world_size=8)
    try:
        mesh = init_device_mesh("cpu", (4, 2), mesh_dim_names=("dp", "tp"))
        model = torch.nn.Linear(2, 9, bias=False)
        parallelize_module(model, mesh["tp"], ColwiseParallel(), src_data_rank=None)
        state = fully_shard(model, mesh=mesh["dp"]).state_dict()
        loadstone.load_into({"weight": np.arange(18.0).reshape(9, 2)}, state)
        assert state["weight"].to_local().tolist() == [[16, 17]]
    finally:
        torch.distributed.destroy_process_group()


def test_the_built_in_rules_cut_each_expert_and_not_the_router(tmp_path):
    experts = {"num_experts": 3, "num_experts_per_tok": 2, "moe_intermediate_size": 20}
    tiny_model("qwen3_moe", **experts).save_pretrained(tmp_path)
    whole = loadstone.open(tmp_path, framework="torch")
    axes = {"o_proj": 1, "down_proj": 1, "embed_tokens": 0, "lm_head": 0}
    axes |= {f"{kind}_proj": 0 for kind in ("q", "k", "v", "gate", "up")}
    parts = whole.shard(1, 2).load()
    assert parts["model.layers.1.mlp.experts.2.down_proj.weight"].shape == (32, 10)
    for name, part in parts.items():
        axis = axes.get(name.split(".")[-2])
        assert torch.equal(part, whole[name] if axis is None else chunk(whole[name], 1, 2, axis))
