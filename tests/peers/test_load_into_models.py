"""`load_into` fills a model of transformers as `from_pretrained` does, whatever it renames."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import loadstone
from family_models import GEMMA, MODELS, TEXT, multimodal, save_random
from random_models import VISION
from small_family_models import assert_same_state, small

ROWS = {name: small(name) for name in MODELS}
ROWS["gemma3-multimodal"] = multimodal(
    "gemma3", "gemma3", GEMMA | {"num_hidden_layers": 2}, vision_config=VISION
)
STACK = "model.layers.1.mlp.experts.gate_up_proj"


def blank(state):
    """Of the same shapes, with tied entries tied, and with no value left from before."""
    made = {x.data_ptr(): torch.full_like(x, 77) for x in state.values()}
    return {name: made[x.data_ptr()] for name, x in state.items()}


def filled(source, like):
    loadstone.load_into(source, state := blank(like))
    return state


def saved_state(folder, name):
    save_random(folder, ROWS[name])
    return pretrained_state(folder, ROWS[name].auto_class)


def pretrained_state(folder, auto_class=TEXT, **options):
    model, report = auto_class.from_pretrained(
        folder, dtype=torch.float32, output_loading_info=True, **options
    )
    assert not any(report.values()), report
    return model.state_dict()


def rewrite(folder, change):
    path = folder / "model.safetensors"
    tensors = change(load_file(path))
    path.unlink()  # transformers may have mapped it.
    save_file({name: x.clone() for name, x in tensors.items()}, path, {"format": "pt"})


@pytest.fixture(scope="module", params=ROWS)
def saved(request, tmp_path_factory):
    folder = tmp_path_factory.mktemp("model")
    state = saved_state(folder, request.param)
    yield SimpleNamespace(model=ROWS[request.param], folder=folder, state=state)
    shutil.rmtree(folder)


def test_the_state_is_that_of_from_pretrained(saved):
    assert_same_state(filled(saved.folder, saved.state), saved.state)


def test_wrappers_of_the_destination_are_seen_through(saved):
    wrapped = {f"module._orig_mod.{name}": x for name, x in saved.state.items()}
    assert_same_state(filled(saved.folder, wrapped), wrapped)


def test_a_trainers_state_fills_the_names_of_the_hub(saved, tmp_path):
    shutil.copy(saved.folder / "config.json", tmp_path)
    wrapped = {f"_orig_mod.{name}": x.clone() for name, x in saved.state.items()}
    save_file(wrapped, tmp_path / "model.safetensors")
    on_hub = load_file(saved.folder / "model.safetensors")
    assert_same_state(filled(tmp_path, on_hub), on_hub)


def test_a_gguf_file_fills_the_text_model(cli, saved, tmp_path):
    cli("convert", saved.folder, tmp_path / "model.gguf", "--no-sync")
    towers = ("vision", "visual", "projector", "connector")
    unused = (*towers, "pooler") if saved.model.auto_class is transformers.AutoModel else towers
    text = {name: x for name, x in saved.state.items() if not any(m in name for m in unused)}
    found = filled(tmp_path / "model.gguf", text)
    if saved.model.family == "xlm-roberta":  # GGUF lacks the rows that padding has.
        (name,) = (name for name in text if "position_embeddings" in name)
        found[name], text[name] = found[name][2:], text[name][2:]
    assert_same_state(found, text, 1e-5)


def test_gpt2_as_the_hub_has_it(tmp_path):
    saved_state(tmp_path, "gpt2")
    rewrite(tmp_path, lambda all_: {k.removeprefix("transformer."): x for k, x in all_.items()})
    expected = pretrained_state(tmp_path)
    assert_same_state(filled(tmp_path, expected), expected)
    untied = {name: x.clone() for name, x in expected.items()}
    assert_same_state(filled(tmp_path, untied), expected)


def test_berts_gamma_and_beta(tmp_path):
    def older(name):
        return "bert." + name.replace("Norm.weight", "Norm.gamma").replace("Norm.bias", "Norm.beta")

    saved_state(tmp_path, "bert")
    rewrite(tmp_path, lambda tensors: {older(name): x for name, x in tensors.items()})
    expected = pretrained_state(tmp_path, transformers.AutoModel)
    assert_same_state(filled(tmp_path, expected), expected)


def test_fp8_experts_are_decoded_to_the_destinations_dtype(tmp_path):
    def in_fp8(tensors):
        for name in [name for name in tensors if ".experts." in name]:
            rows, columns = tensors[name].shape
            scales = torch.rand(rows // 32, columns // 32) / 100 + 0.01
            spread = scales.repeat_interleave(32, 0).repeat_interleave(32, 1)
            tensors[name] = (tensors[name] / spread).to(torch.float8_e4m3fn)
            tensors[name + "_scale_inv"] = scales
        return tensors

    saved_state(tmp_path, "qwen3_moe")
    rewrite(tmp_path, in_fp8)
    config = json.loads((tmp_path / "config.json").read_text())
    config["quantization_config"] = {"quant_method": "fp8", "weight_block_size": [32, 32]}
    (tmp_path / "config.json").write_text(json.dumps(config))
    decoding = transformers.FineGrainedFP8Config(dequantize=True)
    expected = pretrained_state(tmp_path, quantization_config=decoding)
    for dtype in torch.float32, torch.bfloat16:
        cast = {name: x.to(dtype) for name, x in expected.items()}
        assert_same_state(filled(tmp_path, cast), cast)


def test_a_stored_name_wins(tmp_path):
    state = saved_state(tmp_path, "qwen3_moe")
    others = {STACK: state[STACK] + 1, "norm.weight": torch.ones(96)}
    rewrite(tmp_path, lambda tensors: tensors | others)
    assert_same_state(filled(tmp_path, state), state | {STACK: others[STACK]})


EXPERT = "model.layers.1.mlp.experts.10.up_proj.weight"
FAULTS = {
    "missing": (lambda tensors: tensors.pop(EXPERT), EXPERT),
    "misshapen": (lambda tensors: tensors.update({EXPERT: torch.ones(3, 96)}), EXPERT),
    "no norm": (lambda tensors: tensors.pop("model.norm.weight"), '"model.norm.weight"'),
    "no head": (lambda tensors: tensors.pop("lm_head.weight"), '"lm_head.weight"'),
    "ambiguous": (
        lambda tensors: tensors.update(
            dict.fromkeys(
                ["norm.weight", "text_model.norm.weight"], tensors.pop("model.norm.weight")
            )
        ),
        '"model.norm.weight" could be any of',
    ),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_fault_is_named_before_anything_is_written(tmp_path, fault):
    damage, said = FAULTS[fault]
    state = blank(saved_state(tmp_path, "qwen3_moe"))
    tensors = load_file(tmp_path / "model.safetensors")
    damage(tensors)
    rewrite(tmp_path, lambda _: tensors)
    with pytest.raises(loadstone.Error) as raised:
        loadstone.load_into(tmp_path, state)
    assert said in str(raised.value)
    assert all((x == 77).all() for x in state.values())


def prefixed(prefix, state):
    return {prefix + name: x for name, x in state.items()}


@pytest.mark.parametrize(("stored", "wanted"), [("net.", ""), ("", "net."), ("module.", "model.")])
def test_prefixes_of_an_unknown_model(stored, wanted):
    state = torch.nn.TransformerEncoderLayer(8, 2, 16).state_dict()
    expected = prefixed(wanted, state)
    assert_same_state(filled(prefixed(stored, state), expected), expected)


def test_an_unknown_model_is_not_guessed_at():
    state = torch.nn.TransformerEncoderLayer(8, 2, 16).state_dict()
    with pytest.raises(loadstone.Error, match=r"could be any of .*student.*teacher"):
        filled(prefixed("student.", state) | prefixed("teacher.", state), state)
    with pytest.raises(loadstone.Error, match=r'no tensor named "decoder\.'):
        filled(prefixed("encoder.", state), prefixed("decoder.", state))
    with pytest.raises(loadstone.Error, match=r'no tensor named "model\.norm1\.bias"'):
        filled(state, state | {"model.norm1.bias": torch.ones(8)})


def test_each_rank_reads_its_part_of_a_stack(tmp_path):
    for name in "qwen3_moe", "gpt_oss":
        state = saved_state(tmp_path / name, name)
        save_file({k: x.clone() for k, x in state.items()}, tmp_path / f"{name}.safetensors")
    here = Path(__file__).parent
    command = [sys.executable, here / "loopback_torchrun.py", "--nproc-per-node=2"]
    command += ["--start-method=fork", "--run-path", here / "stack_ranks.py", tmp_path]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    subprocess.run(command, env=environment, check=True, timeout=300)
    for rank in range(2):
        results = json.loads((tmp_path / f"{rank}.json").read_text())
        print(results)
        by_expert, by_row, by_column = results["reads"]
        for read, held in by_expert, by_row:
            assert held <= read <= 1.05 * held
        assert by_column[0] <= 2.05 * by_column[1]  # It reads through the gaps between short rows.
        assert "rank 1 failed to load" in results["failure"]
        assert "layers.9.mlp.experts.down_proj" in results["failure"]
