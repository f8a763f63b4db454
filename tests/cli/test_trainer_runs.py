"""A trainer's output folder stands for its latest checkpoint."""

import json

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from model_files import names_in

STATE = [
    "optimizer.pt",
    "scheduler.pt",
    "scaler.pt",
    "rng_state.pth",
    "rng_state_1.pth",
    "random_states_0.pkl",
    "training_args.bin",
]


def save_checkpoint(run, step, is_finished=True, is_adapter=False):
    """Every weight is `step`; an adapter adds that to every weight."""
    folder = run / f"checkpoint-{step}"
    folder.mkdir(parents=True)
    if is_adapter:
        factors = {
            "a.lora_A.weight": np.ones((1, 2)),
            "a.lora_B.weight": np.full((2, 1), 1.0 * step),
        }
        save_file(factors, folder / "adapter_model.safetensors")
        (folder / "adapter_config.json").write_text(json.dumps({"r": 1, "lora_alpha": 1}))
    else:
        save_file({"a.weight": np.full((2, 2), step, np.float32)}, folder / "model.safetensors")
        (folder / "config.json").write_text("{}")
    for name in [*STATE, "trainer_state.json"] if is_finished else STATE[:1]:
        (folder / name).write_text("{}")
    return folder


@pytest.fixture
def run(tmp_path):
    return tmp_path / "run"


@pytest.fixture
def converted(cli, tmp_path):
    """`converted(source, *flags)` gives the first weight of the result, and the warnings."""

    def convert(source, *flags):
        said = cli("convert", source, tmp_path / "out", "--no-sync", *flags).stderr.splitlines()
        return load_file(tmp_path / "out/model.safetensors")["a.weight"][0, 0], said

    return convert


def test_the_highest_number_is_opened_without_its_state(cli, converted, run, tmp_path):
    for step in (9, 100, 20):
        save_checkpoint(run, step)
    (run / "training_args.bin").write_text("{}")
    weight, [line] = converted(run)
    assert weight == 100 and '"checkpoint-100"' in line
    assert names_in(tmp_path / "out") == ["config.json", "model.safetensors"]
    for command in (["inspect"], ["verify"], ["diff", tmp_path / "out"]):
        assert '"checkpoint-100"' in cli(*command, run).stderr


def test_an_unfinished_checkpoint_is_passed_over_and_named(converted, run):
    save_checkpoint(run, 1)
    save_checkpoint(run, 2, is_finished=False)
    weight, [line] = converted(run)
    assert weight == 1 and 'unfinished, with no trainer_state.json: "checkpoint-2"' in line


def test_where_none_has_a_state_the_latest_with_weights_counts(converted, run):
    for step in (1, 2):
        save_checkpoint(run, step, is_finished=False)
    (run / "checkpoint-3").mkdir()
    weight, [line] = converted(run)
    assert weight == 2 and 'unfinished, with no weights: "checkpoint-3"' in line


def test_a_run_with_no_weights_anywhere_is_refused(cli, run):
    (run / "checkpoint-1").mkdir(parents=True)
    said = cli("inspect", run, status=1).stderr
    assert "no file of weights" in said and "checkpoint-1" in said


def test_a_runs_own_weights_win_and_its_state_causes_no_warning(converted, run, tmp_path):
    save_checkpoint(tmp_path, 7).rename(run)
    save_checkpoint(run, 8)
    (run / "global_step7").mkdir()
    (run / "scaler.json").write_text("{}")
    assert converted(run) == (7, [])
    assert names_in(tmp_path / "out") == ["config.json", "model.safetensors", "scaler.json"]


def test_a_run_is_an_adapter_too(converted, run, tmp_path):
    for step in (3, 10):
        latest = save_checkpoint(run, step, is_adapter=True)
    # axolotl writes the config to the run's folder before it trains.
    (run / "adapter_config.json").write_text((latest / "adapter_config.json").read_text())
    weight, [line] = converted(save_checkpoint(tmp_path, 1), "--lora", run)
    assert weight == 11 and '"checkpoint-10"' in line
