"""Each of llama-quantize's names gives each tensor the type that llama-quantize gives it."""

import gguf
import numpy as np
import pytest

import loadstone
from llama_cpp_support import needs_llama_cpp
from mix_support import (
    MIXES,
    MIXES_WITH_A_MATRIX,
    PURE,
    planned_by_llama_quantize,
    write_gguf,
    write_imatrix,
)

pytestmark = needs_llama_cpp

ATTENTION = ["attn_q", "attn_k", "attn_v", "attn_output"]
FUSED = ["attn_qkv", "attn_output"]
MLP = ["ffn_gate", "ffn_up", "ffn_down"]
ROUTED = ["ffn_gate_inp", *(f"{name}_exps" for name in MLP)]
SHARED = [f"{name}_shexp" for name in MLP]
GROUPED = {"attention.head_count_kv": 2}


def experts(count):
    return {"expert_count": count, "expert_used_count": 2, "expert_feed_forward_length": 256}


def model(architecture, layers, *, tied=False, columns=256, **keys):
    return architecture, layers, tied, columns, keys


# llama-quantize reads the keys and the names, and does not compare them with the shapes.
MODELS = {
    "dense": model("llama", [ATTENTION + MLP] * 17),
    "grouped and tied": model("qwen3", [ATTENTION + MLP] * 9, tied=True, **GROUPED),
    "rows of 288": model("llama", [ATTENTION + MLP] * 9, tied=True, columns=288, **GROUPED),
    "fused": model("gpt2", [[*FUSED, "ffn_up", "ffn_down"]] * 9),
    "70B": model("llama", [["attn_v"]] * 80, **GROUPED),
    "70B, not grouped": model("qwen2", [["attn_v"]] * 80),
    "8 experts": model("llama", [ATTENTION + ROUTED] * 17, **experts(8)),
    "shared experts": model(
        "qwen2moe", [ATTENTION + MLP] + [ATTENTION + ROUTED + SHARED] * 32, **experts(5)
    ),
    "hybrid": model(
        "lfm2",
        [["shortconv.in_proj", *MLP], ["shortconv.in_proj", *MLP], ATTENTION + MLP] * 9,
        tied=True,
        **{"attention.head_count_kv": [0, 0, 2] * 9, "shortconv.l_cache": 3},
    ),
    "falcon": model("falcon", [[*FUSED, "ffn_up", "ffn_down"]] * 17, **GROUPED),
    "no family, with gaps": model(
        "deci", [ATTENTION, MLP, ATTENTION + MLP, ATTENTION] * 20, **GROUPED
    ),
}


def write_model(folder, architecture, layers, tied, columns, keys):
    """The model's file, and its importance matrix."""
    sizes = {
        "block_count": len(layers),
        "context_length": 64,
        "embedding_length": 256,
        "feed_forward_length": 256,
        "attention.head_count": 8,
        "attention.layer_norm_epsilon": 1e-5,
        "attention.layer_norm_rms_epsilon": 1e-5,
    }
    modules = [f"blk.{i}.{name}" for i, names in enumerate(layers) for name in names]
    tensors, means = {"output_norm.weight": np.ones(columns, "f4")}, {}
    for module in ["token_embd", *modules, *([] if tied else ["output"])]:
        stack = (keys["expert_count"],) if module.endswith("_exps") else ()
        dtype = "f4" if module.endswith("_inp") else "f2"
        tensors[f"{module}.weight"] = np.zeros((*stack, 2, columns), dtype)
        if module in modules:
            means[f"{module}.weight"] = np.ones((*(stack or (1,)), columns))
    file = write_gguf(folder / "model.gguf", architecture, sizes | keys, tensors)
    return file, write_imatrix(folder / "imatrix.gguf", means)


def types_in(view):
    return {info.name: info.dtype for info in view.infos()}


@pytest.mark.parametrize("name", MODELS)
def test_the_types_are_those_of_llama_quantize(tmp_path, name):
    file, imatrix = write_model(tmp_path, *MODELS[name])
    source = loadstone.open(file)
    for mix in MIXES + MIXES_WITH_A_MATRIX:
        expected, _ = planned_by_llama_quantize(file, mix, imatrix)
        assert types_in(source.quantize(mix, imatrix=imatrix)) == expected, mix
    for mix in MIXES:
        expected, needs_matrix = planned_by_llama_quantize(file, mix)
        if needs_matrix:
            with pytest.raises(ValueError, match=f"llama-imatrix -m {file} "):
                source.quantize(mix)
        else:
            assert types_in(source.quantize(mix)) == expected, mix


def test_some_names_are_one_type_for_every_matrix(tmp_path):
    file, imatrix = write_model(tmp_path, *MODELS["8 experts"])
    cases = [(name, None) for name in PURE + MIXES_WITH_A_MATRIX]
    for name, matrix in cases + [(name, imatrix) for name in PURE]:
        view = loadstone.open(file).quantize(name, imatrix=matrix)
        assert set(types_in(view).values()) == {name, "F32"}


def test_the_file_type_is_llama_cpps_number(tmp_path):
    file, imatrix = write_model(tmp_path, *MODELS["dense"])
    meant = {"Q3_K": "Q3_K_M", "Q4_K": "Q4_K_S", "Q5_K": "Q5_K_S", "MXFP4": "MXFP4_MOE"}
    for mix in MIXES + MIXES_WITH_A_MATRIX + PURE:
        name = "ALL_F32" if mix == "F32" else f"MOSTLY_{meant.get(mix, mix)}"
        metadata = loadstone.open(file).quantize(mix, imatrix=imatrix).metadata
        assert metadata["general.file_type"] == gguf.LlamaFileType[name], mix


def test_experts_in_mxfp4_are_rounded_again_only_to_become_smaller(tmp_path):
    kind, name = gguf.GGMLQuantizationType.MXFP4, "blk.0.ffn_up_exps.weight"
    values = np.random.default_rng(0).standard_normal((3, 4, 256), "f4")
    blocks = gguf.quantize(values, kind)
    tensors = {"token_embd.weight": values[0], name: (blocks, kind)}
    source = loadstone.open(write_gguf(tmp_path / "model.gguf", "gpt-oss", experts(3), tensors))
    with pytest.warns(loadstone.CheckpointWarning, match="stay in MXFP4"):
        np.testing.assert_array_equal(source.quantize("Q4_K_M")[name], blocks)
    np.testing.assert_array_equal(source.quantize("MXFP4_MOE")[name], blocks)
    with pytest.warns(loadstone.CheckpointWarning, match="lose precision twice"):
        assert source.quantize("Q2_K").info(name).dtype == "Q2_K"
    assert source.quantize("Q8_0", tensor_type={name: "Q8_0"}).info(name).dtype == "Q8_0"
