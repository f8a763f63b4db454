"""What a person gets on a terminal: suggestions, colours, widths, the heat map and summaries."""

import re

import numpy as np
import pytest

from model_files import TINY_MODEL, random_floats, rows
from systems import needs_unix
from terminals import COLOUR, plain_lines, shown_on_terminal


@pytest.fixture
def terminal(program):
    return lambda *arguments, **options: shown_on_terminal(program, *arguments, **options)


def test_no_arguments_give_the_help(cli):
    result = cli(status=2)
    assert result.stdout == "" and result.stderr.startswith(cli("--help").stdout)


def test_help_is_a_command(cli):
    assert cli("help").stdout == cli("--help").stdout
    assert cli("help", "diff").stdout == cli("diff", "--help").stdout


@pytest.mark.parametrize(
    ("arguments", "meant"),
    [
        ("inspekt a", "inspect"),
        ("dfif a b", "diff"),
        ("help inspct", "inspect"),
        ("arch", "architectures"),
        ("download a", "pull"),
        ("model.gguf", "inspect model.gguf"),
        ("--verison", "--version"),
        ("inspect --jsn", "--json"),
        ("inspect a -json", "--json"),
        ("diff a b --as_model", "--as-model"),
        ("diff a b --sort eror", "error"),
        ("convert a b --quantise=Q8_0", "--quantize"),
        ("convert a b --quant Q8_0", "--quantize"),
        ("convert a b --quantize q4km", "Q4_K_M"),
        ("convert a b --quantize mlx4", "mlx-4"),
        ("convert a b --dtype BF61", "BF16"),
        ("convert a b --dtype bflaot16", "bfloat16"),
        ("convert MODEL b --to safetensor", "safetensors"),
        ("convert MODEL b.gguf --quantize Q8_0 --tensor-type *=Q6K", "Q6_K"),
        ("convert MODEL b.gguf --metadata a=1 --metadata-type a=unit32", "uint32"),
        ("convert MODEL b.gguf --architecture qwen-3", "qwen3"),
        ("load a --io mmap", "map"),
        ("load a --limit tensor=5", "tensors"),
    ],
)
def test_a_slip_gets_a_suggestion(cli, tmp_path, arguments, meant):
    words = [TINY_MODEL if word == "MODEL" else word for word in arguments.split()]
    assert f'did you mean "{meant}"' in cli(*words, status=2, cwd=tmp_path).stderr


@pytest.mark.parametrize("arguments", ["zebra", "inspect a --zebra", "load a --dtype zebra"])
def test_nothing_is_suggested_for_a_word_that_is_near_none(cli, arguments):
    error = cli(*arguments.split(), status=2).stderr
    assert "zebra" in error and "did you mean" not in error


def test_a_flag_before_its_command(cli):
    assert "--json goes after the command" in cli("--json", "inspect", "a", status=2).stderr


@pytest.mark.parametrize(
    ("arguments", "status"),
    [
        ("inspect Qwen/Qwen3-0.6B", 1),
        ("inspect huggingface.co/Qwen/Qwen3-0.6B", 1),
        ("diff MODEL Qwen/Qwen3-0.6B", 2),
        ("pull Qwen/Qwen3-0.6B", 2),
        ("convert MODEL out --lora Qwen/Qwen3-0.6B", 1),
        ("convert MODEL out --tokenizer Qwen/Qwen3-0.6B", 1),
    ],
)
def test_a_name_on_the_hub_is_given_its_url(cli, tmp_path, arguments, status):
    words = [TINY_MODEL if word == "MODEL" else word for word in arguments.split()]
    assert cli(*words, status=status, cwd=tmp_path).stderr.endswith(" hf://Qwen/Qwen3-0.6B\n")


@pytest.mark.parametrize(
    "path", ["gpt2", "runs/a.safetensors", "./a/b", "a/b/c", "runs/empty", "runs/step-100"]
)
def test_other_paths_are_not_taken_for_the_hubs(cli, tmp_path, path):
    (tmp_path / "runs/empty").mkdir(parents=True)
    assert "hf://" not in cli("inspect", path, status=1, cwd=tmp_path).stderr


@needs_unix
def test_a_terminal_gets_every_command_for_no_arguments(terminal):
    shown = "\n".join(plain_lines(terminal(status=2)))
    assert re.findall(r"^  (\w+)  ", shown, re.MULTILINE)[-3:] == [
        "pull",
        "average",
        "architectures",
    ]


@needs_unix
@pytest.mark.parametrize("command", ["convert", "diff", "inspect"])
def test_the_help_fits_and_loses_no_word(cli, terminal, command):
    lines = plain_lines(terminal(command, "--help", columns=70))
    assert [line for line in lines if len(line) > 70 and not line.startswith("  loadstone")] == []
    assert " ".join(lines).split() == cli(command, "--help").stdout.split()


@needs_unix
@pytest.mark.parametrize(
    ("variables", "is_coloured"),
    [({}, True), ({"NO_COLOR": "1"}, False), ({"TERM": "dumb"}, False)],
)
def test_colour(terminal, model, variables, is_coloured):
    assert bool(COLOUR.search(terminal("inspect", model, **variables))) == is_coloured
    error = terminal("inspect", "absent", status=1, streams=["stderr"], **variables)
    assert bool(COLOUR.search(error)) == is_coloured
    assert plain_lines(error)[0].startswith("loadstone: error: absent")


@needs_unix
def test_json_on_a_terminal_is_plain(cli, terminal, model):
    assert terminal("diff", model, model, "--json") == cli("diff", model, model, "--json").stdout


@pytest.fixture
def optimizer(save):
    """Its folded names list hundreds of numbers, as an optimizer's state does."""
    tensors = {f"state.{i}.exp_avg": np.zeros((1 + i % 3, 2), np.float32) for i in range(400)}
    return save({**tensors, "名前." + "é" * 200: np.ones(1)}, {"note": "long " * 100})


@needs_unix
@pytest.mark.parametrize("columns", [30, 60, 80, 120])
@pytest.mark.parametrize(
    "command",
    [
        "inspect A",
        "inspect A --all",
        "inspect A --stats --hash",
        "diff A B",
        "diff A B --sort name",
    ],
)
def test_tables_fit(terminal, optimizer, model, command, columns):
    words = [{"A": optimizer, "B": model}.get(word, word) for word in command.split()]
    shown = terminal(*words, columns=columns, status=int(words[0] == "diff"))
    assert max(map(len, plain_lines(shown))) <= columns


@needs_unix
def test_a_long_name_keeps_its_ends_and_a_pipe_gets_all(cli, terminal, optimizer):
    (line,) = (line for line in plain_lines(terminal("inspect", optimizer)) if "{0," in line)
    assert re.fullmatch(r"state\.\{0,3,6,[\d,]*,…\}\.exp_avg +F32 +\[1, 2\] +8 B +x 134", line)
    assert ",".join(map(str, range(0, 400, 3))) in cli("inspect", optimizer).stdout


@needs_unix
@pytest.mark.parametrize(
    ("columns", "shown"),
    [
        (80, "…_model.layers.{0..11}.self_attn.q_proj.lora_B.weight"),
        (60, "…{0..11}…ttn.q_proj.lora_B.weight"),
        (40, "…{0..11}…ra_B.weight"),
    ],
)
def test_a_long_name_keeps_its_layers_and_its_role(terminal, save, columns, shown):
    name = "base_model.model.language_model.layers.{}.self_attn.q_proj.lora_B.weight"
    source = save({name.format(layer): np.zeros(1, np.uint8) for layer in range(12)})
    assert plain_lines(terminal("inspect", source, columns=columns))[1].split()[:3] == [
        shown,
        "U8",
        "[1]",
    ]


@needs_unix
def test_all_wraps_and_cuts_nothing(terminal, optimizer):
    shown = "".join(plain_lines(terminal("inspect", optimizer, "--all")))
    assert shown.count("é") == 200 and "…" not in shown
    assert shown.replace(" ", "").count("long") == 100


def layers(count, changes):
    """Two roles in each layer. `changes` gives some tensors a relative error."""
    names = [f"h.{layer}.{role}.weight" for layer in range(count) for role in ("attn", "mlp")]
    return {name: random_floats(4, 4) * np.float32(1 + changes.get(name, 0)) for name in names}


@needs_unix
def test_the_heat_map_shows_where_the_change_is(terminal, save):
    changes = {"h.1.attn.weight": 0.001, "h.4.attn.weight": 0.1, "h.5.mlp.weight": np.nan}
    shown = terminal("diff", save(layers(6, {})), save(layers(6, changes)), status=1, NO_COLOR="1")
    lines = plain_lines(shown)
    start = next(i for i, line in enumerate(lines) if line.startswith("h  "))
    assert lines[start : start + 3] == [
        "h            0  1  2  3  4  5         all",
        "attn         ·  ▁▁▁·  ·  ███·       4.08%",
        "mlp          ·  ·  ·  ·  ·  !!!       inf",
    ]
    assert "0.1% ▁▂▃▄▅▆▇█ 10%  · equal  ! inf" in lines
    assert [line.split()[0] for line in lines[1:4]] == list(changes)[::-1]
    assert lines[-1] == "3 tensors different, 9 equal"


@needs_unix
def test_many_layers_share_cells_and_the_report_stays_short(terminal, save):
    changes = {f"h.{layer}.mlp.weight": 0.001 for layer in range(300)} | {"h.299.attn.weight": 1}
    sources = save(layers(300, {})), save(layers(300, changes))
    lines = plain_lines(terminal("diff", *sources, status=1, NO_COLOR="1"))
    assert len(lines) < 24 and max(map(len, lines)) <= 80
    assert re.search(r"^attn +·+█ ", "\n".join(lines), re.MULTILINE)
    assert "and 293 more tensors; --sort error lists all" in lines
    assert len(plain_lines(terminal("diff", *sources, "--sort", "error", status=1))) > 600


@needs_unix
def test_convert_ends_with_the_sizes_and_the_time(terminal, save, out):
    source = save({"w": random_floats(1000, 1000)})
    lines = plain_lines(terminal("convert", source, out, "--dtype", "F16"))
    assert rows(lines[1]) == [f"{out} 2 MB"]
    assert re.fullmatch(r"done: 4 MB -> 2 MB \(50%\) in [\d.]+ s", lines[-1])


@needs_unix
def test_the_bar_shows_the_rate_and_the_time_left(terminal, save, out):
    source = save({"w": random_floats(5_000_000)})
    shown = terminal("convert", source, out, streams=["stderr"])
    assert re.search(r"100% +20 MB of 20 MB, [\d.]+ [kMG]?B/s, 0 s left", shown)
