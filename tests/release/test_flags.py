"""Each command and long flag in the release's help still works, in a call that worked then."""

import re

import pytest

import places
from commands import output_of
from tiny_models import Model, write_adapter, write_model

# A command or a flag with a value that a later release brings needs a row here.
OPERANDS = {
    "inspect": "{model}",
    "load": "{model}",
    "print": "{model} model.norm.weight",
    "verify": "{model}",
    "diff": "{model} {model}",
    "convert": "{model} out",
    "pull": "{hub_model}",
    "completion": "bash",
}
VALUES = {
    "--atol": "0.5",
    "--device": "cpu",
    "--drop-metadata": "format",
    "--dtype": "F16",
    "--exclude": "*.mlp.*",
    "--format": "safetensors",
    "--group-size": "32",
    "--include": "model.*",
    "--io": "read",
    "--keep": "*norm*",
    "--limit": "tensors=1000",
    "--lora": "{adapter}",
    "--max-shard-size": "1MB",
    "--metadata": "author=me",
    "--quantize": "mlx-8",
    "--rename": "^model=text",
    "--root": "model",
    "--rtol": "0.5",
    "--threads": "2",
    "--to": "pytorch",
}
COMPANIONS = {"--compress": "--to npz", "--group-size": "--quantize mlx-4", "--keep": "--dtype F16"}
UNLISTED_COMMANDS = ["completion"]


def released_usages():
    """Each command alone and with each of its flags. The empty command is the program itself."""
    program = places.released_program()
    listing = output_of(program, "--help").partition("\nCommands:\n")[2].partition("\n\n")[0]
    commands = re.findall(r"^  (\w+)", listing, re.MULTILINE)
    assert commands, "the release's help lists no commands"
    for command in ["", *commands, *UNLISTED_COMMANDS]:
        text = output_of(program, *command.split(), "--help")
        flags = re.findall(r"^  (?:-\w,)?(--[\w-]+)", text, re.MULTILINE)
        assert flags, f"the release's help lists no flags for `{command}`"
        yield from (f"{command} {flag}".strip() for flag in flags)
        if command:
            yield command


@pytest.fixture(scope="module")
def inputs(tmp_path_factory):
    folder, model = tmp_path_factory.mktemp("inputs"), Model("llama", tied=True, layers=1)
    return {
        "model": write_model(folder / "model", model),
        "adapter": write_adapter(folder / "adapter", model),
    }


@pytest.mark.parametrize("usage", list(released_usages()))
def test_it_is_accepted(released_program, program, inputs, request, usage, tmp_path):
    first, last = usage.split()[0], usage.split()[-1]
    line = " ".join([usage, VALUES.get(last, ""), COMPANIONS.get(last, "")])
    if not first.startswith("--"):
        line += " " + OPERANDS[first]
    if first == "pull":
        inputs = inputs | {"hub_model": request.getfixturevalue("hub_model")}
    arguments = [word.format(**inputs) for word in line.split()]
    for name, each in {"released": released_program, "today": program}.items():
        (tmp_path / name).mkdir()
        output_of(each, *arguments, cwd=tmp_path / name)
