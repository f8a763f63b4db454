"""What all commands share: help, usage errors, failures, limits, warnings and escaping."""

import re
import shlex

import numpy as np
import pytest

from model_files import write_raw
from systems import IS_WINDOWS, needs_unix

COMMANDS = ["inspect", "load", "print", "verify", "diff", "convert"]


@pytest.fixture(params=COMMANDS)
def command_on(request, out):
    """Each command's shortest arguments for a source that has the tensor `steps`."""

    def arguments(source):
        rest = {"print": ["steps"], "diff": [source], "convert": [out]}
        return [request.param, source, *rest.get(request.param, [])]

    return arguments


def failure_status(arguments):
    return 2 if arguments[0] == "diff" else 1


def test_version(cli):
    assert re.fullmatch(r"loadstone \d+\.\d+\.\d+\n", cli("--version").stdout)


def test_help_lists_the_commands(cli):
    assert re.findall(r"^  (\w+)  ", cli("--help").stdout, re.MULTILINE) == [*COMMANDS, "pull"]


@pytest.mark.parametrize("command", COMMANDS)
def test_examples_in_the_help_are_valid_usage(cli, command, tmp_path):
    examples = re.findall(r"^  loadstone (.*)", cli(command, "--help").stdout, re.MULTILINE)
    assert examples
    for arguments in map(shlex.split, examples):
        assert arguments[0] == command
        result = cli(*arguments, status=failure_status(arguments), cwd=tmp_path)
        assert arguments[1] in result.stderr and "--help" not in result.stderr


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        ("", "A command is required"),
        ("inspekt a", "inspekt"),
        ("inspect", "SOURCE is required"),
        ("inspect a b", "loadstone inspect --help"),
        ("inspect a --jsn", "--jsn"),
        ("inspect a --limit tensors", "equals sign"),
        ("inspect a --limit size=1", "header_bytes"),
        ("inspect a --limit tensors=many", "many"),
        ("load a --dtype F17", "BF16"),
        ("load a --io mmap", "direct"),
        ("load a --device tpu", "tpu"),
        ("load a --threads 0", "--threads"),
        ("load a --threads -1", "--threads"),
        ("print a", "NAME is required"),
        ("diff a", "B is required"),
        ("diff a b --atol -1", "not a tolerance"),
        ("diff a b --rtol nan", "not a tolerance"),
        ("diff a b --rtol 1%", "not a tolerance"),
        ("convert a", "DEST is required"),
        ("convert a b --max-shard-size big", "not a size"),
        ("convert a b --metadata key", "equals sign"),
        ("convert a b --rename =x", "equals sign"),
        ("convert a b --keep x", "--dtype"),
        ("convert a b --dtype F16 --dtype F32", "--dtype"),
    ],
)
def test_wrong_usage(cli, arguments, words):
    result = cli(*arguments.split(), status=2)
    assert words in result.stderr
    assert result.stdout == ""


def test_success_is_quiet_on_standard_error(cli, command_on, model):
    result = cli(*command_on(model))
    assert result.stdout and result.stderr == ""


def test_missing_source(cli, command_on, tmp_path):
    arguments = command_on(tmp_path / "absent.safetensors")
    result = cli(*arguments, status=failure_status(arguments))
    assert re.fullmatch(r"loadstone: error: .*absent\.safetensors.*\n", result.stderr)
    assert result.stdout == ""


def test_truncated_source(cli, command_on, model):
    model.write_bytes(model.read_bytes()[:-1])
    arguments = command_on(model)
    assert ": truncated" in cli(*arguments, status=failure_status(arguments)).stderr


def test_failed_write_to_standard_output(cli, command_on, model):
    arguments = command_on(model)
    with open("/dev/full", "w") as full:
        result = cli(*arguments, status=failure_status(arguments), stdout=full)
    assert "cannot write to standard output" in result.stderr


def test_format_overrides_the_content(cli, command_on, model, tmp_path):
    page = tmp_path / "page"
    page.write_text("<!DOCTYPE html><html></html>")
    cli(*command_on(model), "--format", "safetensors")
    assert "safetensors" in cli(*command_on(model), "--format", "zzz", status=2).stderr
    assert "HTML" in cli(*command_on(page), status=failure_status(command_on(page))).stderr


def test_every_command_takes_limits(cli, command_on, model):
    arguments = command_on(model)
    error = cli(*arguments, "--limit", "tensors=4", status=failure_status(arguments)).stderr
    assert "limits.tensors" in error and "--limit" in error
    cli(*arguments, "--limit", "tensors=5", "--limit", "header_bytes=200MB")


@pytest.mark.parametrize("limit", ["header_bytes", "metadata_bytes", "files", "rank", "nesting"])
def test_each_limit_is_its_own(cli, model, tmp_path, limit):
    cli("convert", model, tmp_path / "shards", "--max-shard-size", "600")
    error = cli("inspect", tmp_path / "shards", "--limit", f"limits.{limit}=1", status=1).stderr
    assert f"limits.{limit}" in error


def test_a_limit_can_be_raised(cli, tmp_path):
    deep = write_raw(tmp_path / "deep", {"a": ("U8", [1] * 65, b"x")})
    cli("inspect", deep, status=1)
    cli("inspect", deep, "--limit", "rank=65")


def test_a_warning_shows_once(cli, command_on, tmp_path):
    source = write_raw(tmp_path / "long", {"steps": ("U8", [1], b"x")}, extra=b"123")
    arguments = command_on(source)
    result = cli(*arguments, status=1 if arguments[0] == "verify" else 0)
    assert result.stderr.count("3 extra bytes") == 1
    assert "extra bytes" not in result.stdout


def test_control_characters_never_reach_the_terminal(cli, save, model, out):
    odd = "a\x1b[2J\n\r\x7f\x9b\u202eé"
    source = save({odd: np.array([np.nan, 1e30], np.float32)}, {odd: odd})
    for status, *arguments in [
        (0, "inspect", source),
        (0, "inspect", source, "--all", "--stats"),
        (0, "print", source, odd),
        (1, "print", model, odd),
        (0, "verify", source),
        (1, "diff", source, model),
        (0, "load", source, "--dtype", "F16"),
        (0, "convert", source, out, "--dry-run"),
        (2 if IS_WINDOWS else 0, "convert", model, out.with_name(odd + out.name)),
        (2, "inspect", source, odd),
    ]:
        result = cli(*arguments, status=status)
        text = result.stdout + result.stderr
        assert r"a\x1b[2J\n\r\x7f\x9b\u202eé" in text, arguments
        assert text.replace("\n", "").isprintable(), arguments


@pytest.mark.parametrize("bad", [b"\xff", b"\x9b", b"\xe2\x82", b"\xf0\x9b", b"\xed\xa0\x80"])
@needs_unix
def test_invalid_utf8_in_a_path_is_escaped(cli, model, bad):
    moved = model.rename(model.with_name((b"m" + bad + b"z").decode(errors="surrogateescape")))
    assert "m" + "".join(f"\\x{byte:02x}" for byte in bad) + "z" in cli("inspect", moved).stdout
