"""The list of families, as a table and as JSON."""

import json

import pytest

from model_files import rows
from systems import needs_unix
from terminals import plain_lines, shown_on_terminal


@pytest.fixture(scope="module")
def families(cli):
    listed = json.loads(cli("architectures", "--json").stdout)["architectures"]
    return {family["name"]: family for family in listed}


def test_json(families):
    assert list(families) == sorted(families)
    assert families["qwen3_moe"] == {
        "name": "qwen3_moe",
        "title": "Qwen3-MoE",
        "kind": "experts",
        "model_types": ["qwen3_moe"],
        "gguf": "qwen3moe",
        "has_mmproj": False,
        "loads_as_decoder": False,
        "tensor_parallel": True,
    }
    assert (families["llama"]["kind"], families["llama"]["loads_as_decoder"]) == ("dense", True)
    assert (families["bert"]["kind"], families["bert"]["loads_as_decoder"]) == ("embedding", False)


def test_a_pipe_gets_every_column(cli, families):
    table, legend = cli("architectures").stdout.split("\n\n")
    heading, *lines = rows(table)
    assert heading == "name title kind GGUF also model types"
    assert [line.split()[0] for line in lines] == list(families)
    assert "qwen3_moe Qwen3-MoE experts qwen3moe parallel qwen3_moe" in lines
    assert legend.startswith("Every family converts")


@pytest.mark.parametrize("width", [50, 60, 200])
@needs_unix
def test_it_fits_the_terminal(program, families, width):
    shown = shown_on_terminal(program, "architectures", columns=width)
    lines = plain_lines(shown)
    assert max(map(len, lines)) <= width
    assert [line.split()[0] for line in lines[1 : 1 + len(families)]] == list(families)
    assert ("title" in lines[0]) == ("--json" not in shown) == (width == 200)


def test_the_help_names_the_command(cli):
    assert "loadstone architectures" in cli("--help").stdout
    assert "--json" in cli("architectures", "--help").stdout
