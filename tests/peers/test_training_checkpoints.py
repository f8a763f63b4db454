"""What torch and DeepSpeed save from several ranks opens as their own consolidation has it.

training_ranks.py makes the checkpoints.
"""

import json
import os
import pickle
import re
import shutil
import warnings
from unittest import mock

import pytest
import torch
import torch.distributed.checkpoint as dcp
import transformers
from safetensors.torch import load_file
from torch.distributed.checkpoint._consolidate_hf_safetensors import consolidate_safetensors_files
from torch.distributed.checkpoint.format_utils import dcp_to_torch_save

import loadstone
from llama_cpp_support import LLAMA, ask, needs_llama_cpp, save_byte_level, save_model
from rank_support import run_ranks
from servers.files import FileServer

pytestmark = pytest.mark.filterwarnings("ignore::loadstone.CheckpointWarning")

EVERY_WAY = ["dcp", "dcp-alone", "hf", "ranks"]
TOKENS = [5, 80, 300, 41]


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    """`runs(ranks)` is the folder with all that so many ranks have saved."""
    folders = {}

    def folder_of(ranks):
        if ranks not in folders:
            folder = tmp_path_factory.mktemp(f"ranks-{ranks}")
            save_model(folder / "model", {**LLAMA, "tie_word_embeddings": True})
            save_byte_level(folder / "model")
            scenarios = ["fsdp", "tensor_parallel", "placements", "sharded_tensors"]
            scenarios += ["two_axes"] if ranks == 4 else ["zero"]
            run_ranks(ranks, "training_ranks.py", folder, *scenarios)
            folders[ranks] = folder
        return folders[ranks]

    return folder_of


@pytest.fixture
def copy_of(runs, tmp_path):
    """A checkpoint that the test may damage."""
    return lambda name, ranks=3: shutil.copytree(runs(ranks) / name, tmp_path / name)


def assert_equal(source, expected):
    found = loadstone.open(source, framework="torch").load()
    torch.testing.assert_close(dict(found), dict(expected), rtol=0, atol=0)


def zero_to_fp32(folder):
    with mock.patch.dict(os.environ, DS_ACCELERATOR="cpu"), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        from deepspeed.utils import zero_to_fp32 as script

        return script.get_fp32_state_dict_from_zero_checkpoint(folder)


@pytest.mark.parametrize("way", EVERY_WAY)
@pytest.mark.parametrize(
    ("ranks", "name"),
    [(ranks, name) for ranks in (2, 3, 4) for name in ("fsdp", "tp", "placements")]
    + [(4, "2d"), (4, "hsdp")],
)
def test_the_tensors_are_those_that_the_ranks_gather(cli, runs, ranks, name, way):
    folder = runs(ranks) / f"{name}-{way}"
    assert_equal(folder, torch.load(runs(ranks) / f"{name}.pt"))
    said = cli("verify", folder).stderr
    assert f"the {ranks} here are taken to be all" in said if way == "hf" else said == ""


@pytest.mark.parametrize("ranks", [2, 3, 4])
@pytest.mark.parametrize("name", ["fsdp", "tp", "placements", "sharded"])
def test_they_are_those_of_torchs_consolidation(runs, tmp_path, ranks, name):
    dcp_to_torch_save(runs(ranks) / f"{name}-dcp", tmp_path / "whole.pt")
    whole = torch.load(tmp_path / "whole.pt")
    assert_equal(runs(ranks) / f"{name}-dcp", whole)
    assert_equal(runs(ranks) / f"{name}-ranks", whole)
    if name in ("fsdp", "tp"):
        folder = runs(ranks) / f"{name}-hf"
        consolidate_safetensors_files(str(folder), str(tmp_path), dict.fromkeys(whole, 1))
        assert_equal(folder, load_file(tmp_path / "model-00001-of-00001.safetensors"))


@pytest.mark.parametrize(
    "name", ["fsdp-dcp-safetensors", "fsdp-dcp-many-files", "fsdp1-ranks", "strided-ranks"]
)
def test_other_ways_to_save(runs, name):
    assert_equal(runs(3) / name, torch.load(runs(3) / f"{name.partition('-')[0]}.pt"))


@pytest.mark.parametrize("ranks", [2, 3])
@pytest.mark.parametrize("stage", [1, 2, 3])
def test_zero_is_what_zero_to_fp32_gives(cli, runs, ranks, stage):
    folder = runs(ranks) / f"zero{stage}"
    expected = zero_to_fp32(folder)
    frozen = "model.layers.0.self_attn.q_proj.weight"
    if stage == 1:  # The script loses the frozen parameters there.
        assert frozen not in expected
        expected = zero_to_fp32(runs(ranks) / "zero2") | expected
    assert expected[frozen].dtype == torch.bfloat16
    assert {"seen", "lm_head.weight"} <= set(expected)
    assert_equal(folder, expected)
    assert_equal(folder / "global_step2", expected)
    assert cli("verify", folder).stderr == ""


def test_nested_state_has_dotted_names_and_its_other_values_are_named(cli, runs, tmp_path):
    dcp_to_torch_save(runs(3) / "nested", tmp_path / "whole.pt")
    assert_equal(runs(3) / "nested", loadstone.load(tmp_path / "whole.pt", framework="torch"))
    said = cli("convert", runs(3) / "nested", tmp_path / "m.safetensors", "--root", "model").stderr
    assert "optimizer.param_groups" in said
    assert_equal(tmp_path / "m.safetensors", torch.load(runs(3) / "fsdp.pt"))


def logits_of(runs, ranks, weights):
    model = transformers.AutoModelForCausalLM.from_pretrained(runs(ranks) / "model").float()
    model.load_state_dict({name: x for name, x in weights.items() if name != "seen"})
    return model(torch.tensor([TOKENS])).logits[0].detach()


@needs_llama_cpp
@pytest.mark.parametrize(
    ("ranks", "name", "flags"),
    [
        (2, "fsdp-hf", []),
        (3, "nested", ["--root", "model"]),
        (4, "2d-dcp", []),
        (4, "tp-ranks", []),
        (2, "zero2", ["--exclude", "seen"]),
        (3, "zero3", ["--exclude", "seen"]),
    ],
)
def test_it_goes_straight_to_a_gguf_that_runs(cli, runs, tmp_path, ranks, name, flags):
    folder, out = runs(ranks), tmp_path / "out.gguf"
    cli("convert", folder / name, out, "--tokenizer", folder / "model", "--dtype", "F32", *flags)
    if name.startswith("zero"):
        weights = zero_to_fp32(folder / name)
    else:
        weights = torch.load(folder / f"{name.replace('nested', 'fsdp').partition('-')[0]}.pt")
    expected = logits_of(runs, ranks, weights)
    assert (ask(out, tokens=TOKENS).logits - expected).norm() < 0.01 * expected.norm()


@pytest.mark.parametrize(
    ("name", "weights", "config", "opened"),
    [
        ("fsdp-ranks", "actor", "actor/huggingface", "actor"),
        ("fsdp-dcp", "checkpoint-2/pytorch_model_fsdp_0", "checkpoint-2", ""),
        ("fsdp-dcp", "run/pytorch_model_fsdp_0", "run", "run/pytorch_model_fsdp_0"),
        ("zero3", "checkpoint-2", "checkpoint-2", ""),
        ("zero3", "run", "run", "run/global_step2"),
    ],
)
def test_each_trainers_config_is_found(cli, runs, tmp_path, name, weights, config, opened):
    run, out = tmp_path / "trained", tmp_path / "out"
    shutil.copytree(runs(3) / name, run / weights)
    no_weights = shutil.ignore_patterns("*.safetensors")
    shutil.copytree(runs(3) / "model", run / config, ignore=no_weights, dirs_exist_ok=True)
    (run / config / "trainer_state.json").write_text("{}")
    assert "not copied" not in cli("convert", run / opened, out, "--no-sync").stderr
    assert sorted(os.listdir(out)) == sorted(os.listdir(runs(3) / "model"))
    cli("diff", out, runs(3) / name)


def test_without_a_config_the_way_out_is_told(cli, runs, tmp_path):
    assert "--tokenizer" in cli("convert", runs(3) / "fsdp-dcp", tmp_path / "out.gguf").stderr


def test_finished_weights_beside_the_ranks_files_win(copy_of, runs):
    for name in ("zero3", "fsdp-dcp", "fsdp-ranks"):
        folder = copy_of(name)
        shutil.copy(runs(3) / "model/model.safetensors", folder)
        assert_equal(folder, load_file(folder / "model.safetensors"))


@pytest.mark.parametrize("name", ["zero3", "fsdp-dcp", "fsdp-ranks"])
def test_a_trainers_other_files_do_not_hide_the_checkpoint(cli, copy_of, runs, name):
    folder = copy_of(name)
    for stray in ("meta.pt", "sampler.bin", "dataloader_rank_0.pt", "train_state_rank_0.pt"):
        torch.save({"seed": torch.ones(1)}, folder / stray)
    assert 'ignored "meta.pt", "sampler.bin"' in cli("inspect", folder).stderr
    cli("diff", folder, runs(3) / name)


def test_a_folder_above_finds_the_latest_step_or_the_subfolder(cli, runs, tmp_path):
    shutil.copytree(runs(3) / "model", tmp_path / "run/checkpoint-50")
    shutil.copytree(runs(3) / "fsdp-dcp", tmp_path / "run/checkpoint-100")
    cli("diff", tmp_path / "run", runs(3) / "fsdp-dcp")
    shutil.copytree(runs(3) / "fsdp-ranks", tmp_path / "step/actor")
    torch.save({"seed": torch.ones(1)}, tmp_path / "step/data.pt")
    said = cli("convert", tmp_path / "step", tmp_path / "m.safetensors", "--root", "actor").stderr
    assert 'opened its subfolders and ignored "data.pt"' in said
    cli("diff", tmp_path / "m.safetensors", runs(3) / "fsdp-dcp")


def test_a_root_that_cuts_into_the_model_is_warned_of(cli, runs, tmp_path):
    flags = tmp_path / "m.safetensors", "--root", "model", "--dry-run"
    assert 'the model: "lm_head.weight"' in cli("convert", runs(3) / "fsdp-dcp", *flags).stderr
    assert "--root" not in cli("convert", runs(3) / "nested", *flags).stderr


@pytest.mark.parametrize("name", ["2d-dcp", "2d-hf", "2d-ranks"])
@pytest.mark.parametrize("world_size", [1, 3, 5])
def test_it_is_cut_again_for_any_number_of_ranks(runs, name, world_size):
    whole = torch.load(runs(4) / "2d.pt")
    checkpoint = loadstone.open(runs(4) / name, framework="torch")
    for rank in range(world_size):
        for key, part in checkpoint.shard(rank, world_size, {"*": -1}).items():
            assert torch.equal(part, whole[key].chunk(world_size, -1)[rank]), key
    filled = {key: torch.empty_like(x, dtype=torch.float64) for key, x in whole.items()}
    pickle.loads(pickle.dumps(checkpoint)).load_into(filled)
    torch.testing.assert_close(filled, whole, rtol=0, atol=0, check_dtype=False)


def test_a_slice_reads_only_the_parts_that_it_needs(copy_of, runs):
    folder, name = copy_of("fsdp-dcp"), "model.embed_tokens.weight"
    for rank in (0, 2):
        file = folder / f"__{rank}_0.distcp"
        file.write_bytes(bytes(file.stat().st_size))
    checkpoint = loadstone.open(folder, framework="torch")
    rows = slice(214, 428, 3)
    expected = torch.load(runs(3) / "fsdp.pt")[name][rows]
    assert torch.equal(checkpoint.slice(name, rows)[name], expected)
    with pytest.raises(loadstone.Error, match=r"__[02]_0\.distcp"):
        checkpoint[name]


@pytest.mark.parametrize(
    "name", [*(f"fsdp-{way}" for way in EVERY_WAY), "fsdp-dcp/.metadata", "zero1", "zero3"]
)
def test_from_a_web_server(runs, name, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    folder = runs(3) / name.partition("/")[0]
    with FileServer() as server:
        for file in filter(os.path.isfile, folder.rglob("*")):
            server.put(f"/{file.relative_to(runs(3))}", file.read_bytes())
        url = f"{server.url}/{name}" + ("" if "/" in name else "/")
        assert_equal(url, loadstone.load(folder, framework="torch"))


def test_inspect_shows_how_each_tensor_is_cut(cli, runs):
    def cut(folder, name):
        return re.search(
            rf"{name}\.weight .*?B  +(.*?)(  |$)", cli("inspect", folder).stdout, re.M
        )[1]

    assert cut(runs(4) / "2d-dcp", "q_proj") == "4 x 1"
    assert cut(runs(4) / "2d-dcp", "down_proj") == "2 x 2"
    assert cut(runs(4) / "hsdp-ranks", "down_proj") == "2 x 1, 2 copies"
    assert cut(runs(4) / "tp-ranks", "embed_tokens") == "whole, 4 copies"
    assert cut(runs(3) / "zero3", "embed_tokens") == "3 flat"
    tensors = json.loads(cli("inspect", "--json", runs(3) / "fsdp-dcp").stdout)["tensors"]
    assert tensors[0]["parts"][2] == {
        "file": str(runs(3) / "fsdp-dcp/__2_0.distcp"),
        "offsets": [428, 0],
        "shape": [212, 32],
    }


@pytest.mark.parametrize(
    ("name", "file", "said"),
    [
        ("fsdp-dcp", "__1_0.distcp", None),
        ("fsdp-dcp", ".metadata", "never finished"),
        ("fsdp-dcp-alone", "__2.metadata", None),
        ("fsdp-hf", "shard-00002-model-00001-of-00001.safetensors", "no part holds ["),
        ("fsdp-ranks", "model_world_size_3_rank_0.pt", None),
        ("fsdp-ranks", "model_world_size_3_rank_2.pt", None),
        ("zero2", "global_step2/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt", None),
        ("zero3", "global_step2/bf16_zero_pp_rank_2_mp_rank_00_optim_states.pt", None),
        ("zero3", "global_step2/zero_pp_rank_1_mp_rank_00_model_states.pt", None),
    ],
)
def test_a_missing_or_truncated_file_is_named(cli, copy_of, name, file, said):
    path = copy_of(name) / file
    folder = path.parents[file.count("/")]
    path.write_bytes(path.read_bytes()[:-100])
    assert path.name in cli("inspect", folder, status=1).stderr
    path.write_text("version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 12345\n")
    assert path.name in cli("inspect", folder, status=1).stderr
    path.unlink()
    assert (said or path.name) in cli("inspect", folder, status=1).stderr


def test_a_missing_last_rank_that_nothing_records_is_warned_of(cli, copy_of):
    folder = copy_of("fsdp-hf")
    (folder / "shard-00003-model-00001-of-00001.safetensors").unlink()
    assert "the 2 here are taken to be all" in cli("inspect", folder).stderr


def test_a_gap_and_an_overlap_are_named(cli, runs, tmp_path):
    for rank in (0, 1):
        shutil.copy(
            runs(3) / f"sharded-ranks/model_world_size_3_rank_{rank}.pt",
            tmp_path / f"rank{rank}.pt",
        )
    assert '"by_axis_0": no part holds [8:10, 0:7]' in cli("inspect", tmp_path, status=1).stderr
    shutil.copy(runs(2) / "sharded-ranks/model_world_size_2_rank_1.pt", tmp_path / "rank2.pt")
    said = cli("inspect", tmp_path, status=1).stderr
    assert 'overlap: "rank1.pt" has [4:8, 0:7], and "rank2.pt" has [5:10, 0:7]' in said


@pytest.mark.parametrize(
    ("name", "other", "file"),
    [
        (
            "zero2",
            "zero2/global_step1",
            "global_step2/bf16_zero_pp_rank_1_mp_rank_00_optim_states.pt",
        ),
        (
            "zero3",
            "zero3/global_step1",
            "global_step2/bf16_zero_pp_rank_2_mp_rank_00_optim_states.pt",
        ),
        ("zero3", "zero3/global_step1", "global_step2/zero_pp_rank_1_mp_rank_00_model_states.pt"),
        ("fsdp-dcp-alone", "tp-dcp-alone", "__1.metadata"),
        ("fsdp-dcp", "tp-dcp", "__1_0.distcp"),
        ("step2-ranks", "step1-ranks", "model_world_size_3_rank_1.pt"),
    ],
)
def test_a_file_of_another_step_is_named(cli, copy_of, runs, name, other, file):
    folder = copy_of(name)
    shutil.copy(runs(3) / other / (folder / file).name, folder / file)
    said = cli("inspect", folder, status=1).stderr
    assert (folder / file).name in said and re.search("different saves|another save", said), said


def test_files_of_two_world_sizes_are_refused(cli, copy_of, runs):
    folder = copy_of("fsdp-ranks")
    shutil.copytree(runs(2) / "fsdp-ranks", folder, dirs_exist_ok=True)
    assert "model_world_size_2_rank_0.pt" in cli("inspect", folder, status=1).stderr
    folder = copy_of("zero2")
    shutil.copytree(runs(2) / "zero2", folder, dirs_exist_ok=True)
    assert "zero_pp_rank_2_mp" in cli("inspect", folder, status=1).stderr


def test_verify_compares_replicas_and_checks_the_records(cli, copy_of, runs):
    weight = torch.load(runs(4) / "hsdp.pt")["model.embed_tokens.weight"][320].numpy().tobytes()
    for name, file, said in [
        ("hsdp-dcp-alone", "__3_0.distcp", "CRC"),
        ("hsdp-ranks", "model_world_size_4_rank_3.pt", "CRC"),
    ]:
        path = copy_of(name, 4) / file
        assert weight in path.read_bytes()
        path.write_bytes(path.read_bytes().replace(weight, bytes(len(weight))))
        assert said in cli("verify", path.parent, status=1).stderr
    result = cli("verify", runs(3) / "drifted-ranks", status=1)
    assert re.search(
        r'"w" has replicas that differ.*rank_0\.pt.*rank_1\.pt', result.stdout + result.stderr
    )


@pytest.mark.parametrize(
    "file",
    [
        "fsdp-ranks/model_world_size_3_rank_0.pt",
        "fsdp1-ranks/model_world_size_3_rank_1.pt",
        "fsdp-hf/shard-00001-model-00001-of-00001.safetensors",
        "zero3/global_step2/zero_pp_rank_0_mp_rank_00_model_states.pt",
        "zero1/global_step2/bf16_zero_pp_rank_0_mp_rank_00_optim_states.pt",
    ],
)
def test_one_ranks_file_warns_that_it_is_a_part(cli, runs, file):
    assert "only one rank's part" in cli("inspect", runs(3) / file).stderr


@pytest.mark.parametrize(
    ("name", "said"), [("fsdp-dcp-zstd", "stream.zstd/1"), ("partial-ranks", '"Partial"')]
)
def test_what_is_not_read_is_named(cli, runs, name, said):
    assert said in cli("inspect", runs(3) / name, status=1).stderr


def test_deepspeeds_other_parallelisms_are_refused(cli, copy_of):
    step = copy_of("zero1") / "global_step2"
    shutil.copy(step / "mp_rank_00_model_states.pt", step / "mp_rank_01_model_states.pt")
    assert "mp_rank_01" in cli("inspect", step, status=1).stderr


@pytest.mark.parametrize("name", ["fsdp-dcp", "fsdp-hf", "fsdp-ranks", "zero3"])
@pytest.mark.parametrize("limit", ["files=2", "tensors=5", "rank=1", "metadata_bytes=9000"])
def test_limits_hold(cli, runs, name, limit):
    said = cli("inspect", runs(3) / name, "--limit", limit, status=1).stderr
    assert f"limits.{limit.partition('=')[0]}" in said


@pytest.mark.filterwarnings("ignore:torch.distributed is disabled")
def test_a_save_of_one_process_opens_by_its_folder_or_any_of_its_files(cli, tmp_path):
    state = {"a": torch.ones(2), "b": torch.full((3,), 2.0), "t": torch.arange(6.0).view(2, 3).T}
    dcp.save(state, checkpoint_id=tmp_path, no_dist=True)
    files = [tmp_path / "__0_0.distcp", tmp_path / ".metadata"]
    for source in (tmp_path, *files, files):
        assert_equal(source, state)
    files[1].unlink()
    assert ".metadata" in cli("verify", files[0], status=1).stderr


def test_plain_files_with_a_rank_in_their_names_open_as_before(cli, tmp_path):
    torch.save({"w": torch.ones(2)}, tmp_path / "lora_rank16.pt")
    assert_equal(tmp_path, {"w": torch.ones(2)})
    torch.save({"w": torch.ones(2)}, tmp_path / "lora_rank32.pt")
    assert "open the one that you mean" in cli("inspect", tmp_path, status=1).stderr


def test_a_run_is_averaged_with_a_finished_model(cli, runs, tmp_path):
    """The run stores the tied head, under a root. The model has neither."""
    sources = runs(3) / "model", runs(3) / "nested"
    cli("average", *sources, "--root", "model", "--output", tmp_path / "mean", "--dtype", "F32")
    trained = torch.load(runs(3) / "fsdp.pt")
    first = load_file(sources[0] / "model.safetensors")
    assert_equal(tmp_path / "mean", {k: x.float() / 2 + trained[k] / 2 for k, x in first.items()})
    assert (tmp_path / "mean/config.json").exists()
