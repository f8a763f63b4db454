"""A model in each scheme, as its own library saved it, works wherever a plain one does."""

import json
import shutil

import peft
import pytest
import torch
import transformers
from safetensors import safe_open
from safetensors.torch import load_file

import loadstone
from llama_cpp_support import ask, needs_llama_cpp
from peft_support import trained
from scheme_support import PROMPT, WRITERS, logits_of, save_quantized

pytestmark = pytest.mark.filterwarnings("ignore")  # The libraries have much to say without a GPU.


@pytest.fixture(scope="module", params=WRITERS)
def saved(request, tmp_path_factory):
    root = tmp_path_factory.mktemp("scheme")
    yield save_quantized(root / "model", WRITERS[request.param])
    shutil.rmtree(root)


def assert_equal(found, expected):
    assert sorted(found) == sorted(expected)
    for name, values in expected.items():
        assert torch.equal(found[name], values), name


def test_values_are_the_librarys_own(saved):
    model = loadstone.open(saved.folder)
    assert_equal(model.load(framework="torch", dtype="float32"), saved.values)
    halves = {name: each.bfloat16() for name, each in saved.values.items()}
    assert_equal(model.load(framework="torch", dtype="bfloat16"), halves)


def test_diff_compares_the_librarys_values(saved):
    scaled = {name: 1.25 * values for name, values in saved.values.items()}
    result = loadstone.diff(saved.folder, scaled, as_model=True)
    assert sorted(row.name for row in result.tensors) == sorted(saved.values)
    for row in result.tensors:
        assert row.relative_error == pytest.approx(0.25 if saved.values[row.name].any() else 0)


def test_any_part_of_a_decoded_weight(saved):
    name, part = "model.layers.1.mlp.down_proj.weight", (slice(3, 250, 11), slice(5, 380, 7))
    decoded = loadstone.open(saved.folder).dequantize()
    for picked in (part, (slice(9, 12), slice(33, 131))):
        found = decoded.slice(name, picked).load(framework="torch")[name]
        assert torch.equal(found, saved.values[name][picked])


def test_a_decoded_folder_has_no_mark_left(cli, saved, tmp_path):
    cli("convert", saved.folder, tmp_path, "--dtype", "F32")
    assert_equal(load_file(tmp_path / "model.safetensors"), saved.values)
    assert "quant" not in (tmp_path / "config.json").read_text()
    assert not list(tmp_path.glob("*quant*"))
    with safe_open(tmp_path / "model.safetensors", "pt") as file:
        assert set(file.metadata() or {}) <= {"format"}
    loaded = transformers.AutoModelForCausalLM.from_pretrained(tmp_path)
    assert torch.equal(logits_of(loaded), logits_of(saved.model()))


def test_a_copy_is_the_same_model(cli, saved, tmp_path):
    assert cli("convert", saved.folder, tmp_path).stderr == ""
    cli("diff", saved.folder, tmp_path)
    assert_equal(loadstone.open(tmp_path).load(framework="torch", dtype="float32"), saved.values)


@needs_llama_cpp
def test_llama_cpp_runs_it(cli, saved, tmp_path):
    cli("convert", saved.folder, tmp_path / "model.gguf", "--dtype", "F32")
    logits = ask(tmp_path / "model.gguf", tokens=PROMPT).logits
    torch.testing.assert_close(logits, logits_of(saved.model()), atol=1e-3, rtol=0)


def test_an_adapter_is_merged(cli, saved, tmp_path):
    adapted = trained(saved.model(), tmp_path / "adapter", {"target_modules": "all-linear"}, 0.05)
    arguments = ["--lora", tmp_path / "adapter", "--dtype", "F32"]
    cli("convert", saved.folder, tmp_path / "merged", *arguments)
    merged = transformers.AutoModelForCausalLM.from_pretrained(tmp_path / "merged")
    torch.testing.assert_close(logits_of(merged), logits_of(adapted), atol=1e-3, rtol=0)


def test_a_model_is_bound_as_stored_or_decoded(saved):
    stored = load_file(saved.folder / "model.safetensors")
    module = loadstone.load_model(saved.folder, framework="torch").at("down_proj", 1)
    assert (module.rows, module.columns) == (256, 384)
    own = {name for name in stored if name.startswith(module.name + ".")}
    assert len(own) == 2 + len(module.other_scales)
    assert module.weight.nbytes == max(stored[name].nbytes for name in own)
    decoded = loadstone.load_model(saved.folder, framework="torch", dtype="float32")
    assert torch.equal(decoded.at("down_proj", 1).weight, saved.values[f"{module.name}.weight"])


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_a_model_in_memory_is_filled(saved, dtype):
    state = {name: torch.zeros_like(each, dtype=dtype) for name, each in saved.values.items()}
    loadstone.load_into(saved.folder, state)
    assert_equal(state, {name: each.to(dtype) for name, each in saved.values.items()})


def test_each_rank_gets_its_codes_and_scales(saved, tmp_path):
    """The cuts are uneven, so that rows of 384 keep their groups of 128."""
    model = loadstone.open(saved.folder)
    stored = {info.name for info in model.infos() if model.scaling(info.name)}
    for module, axis, lengths in (("up_proj", 0, (256, 128)), ("down_proj", 1, (256, 128))):
        name = next(each for each in stored if f"layers.0.mlp.{module}" in each)
        plain = f"model.layers.0.mlp.{module}.weight"
        rules = {name: (axis, [loadstone.Segment(384, 3)])}
        for rank, expected in enumerate(saved.values[plain].split(lengths, axis)):
            shard = model.shard(rank, 2, rules)
            assert torch.equal(shard.dequantize().load(framework="torch")[plain], expected)
            loadstone.save(tmp_path / f"{module}-{rank}", shard)
            again = loadstone.open(tmp_path / f"{module}-{rank}").dequantize()
            assert torch.equal(again.load(framework="torch")[plain], expected)


def test_it_is_quantised_again_for_mlx_and_for_servers(cli, saved, tmp_path):
    name = "model.layers.0.self_attn.q_proj.weight"
    for kind in ("mlx-8", "fp8"):
        said = cli("convert", saved.folder, tmp_path / kind, "--quantize", kind).stderr
        found = loadstone.open(tmp_path / kind).load(framework="torch", dtype="float32")
        assert sorted(found) == sorted(saved.values)
        assert (found[name] - saved.values[name]).norm() < 0.04 * saved.values[name].norm()
        assert "twice" in said or torch.equal(found[name], saved.values[name])
        assert not list((tmp_path / kind).glob("*quant*"))
        config = json.loads((tmp_path / kind / "config.json").read_text())["quantization_config"]
        assert config.get("quant_method") == (None if kind == "mlx-8" else "compressed-tensors")


@needs_llama_cpp
def test_qlora_goes_to_llama_cpp_in_one_command(cli, tmp_path):
    base = save_quantized(tmp_path / "base", WRITERS["bnb-nf4-nested"]).folder
    model = peft.prepare_model_for_kbit_training(
        transformers.AutoModelForCausalLM.from_pretrained(base, device_map="cpu")
    )
    model = peft.get_peft_model(model, peft.LoraConfig(r=8, target_modules=["q_proj", "down_proj"]))
    before = logits_of(model)
    optimizer = torch.optim.Adam([each for each in model.parameters() if each.requires_grad], 0.01)
    for _ in range(5):
        model(torch.tensor([PROMPT]), labels=torch.tensor([PROMPT])).loss.backward()
        optimizer.step()
        optimizer.zero_grad()
    model.save_pretrained(tmp_path / "adapter")
    expected = logits_of(model.eval())
    assert (expected - before).std() > 0.2 * expected.std()

    for flags, share in (([], 0.01), (["--quantize", "Q8_0"], 0.05)):
        flags += ["--lora", tmp_path / "adapter", "--force"]
        cli("convert", base, tmp_path / "tuned.gguf", *flags)
        logits = ask(tmp_path / "tuned.gguf", tokens=PROMPT).logits
        assert (logits - expected).std() < share * expected.std()
