"""Links, limits and leftovers, as people meet them on a machine that they share."""

import json
import os
import resource
import subprocess

import numpy as np
import pytest
from safetensors.numpy import save_file

from hostile import makers
from model_files import names_in, random_floats, read_raw, write_raw
from systems import TARGET, needs_native_linux, needs_unix


def limited(**limits):
    def restrict():
        for name, value in limits.items():
            resource.setrlimit(getattr(resource, f"RLIMIT_{name}"), (value, value))

    return restrict


def model_folder(folder, tensors, *side_files):
    folder.mkdir()
    save_file(tensors, folder / "model.safetensors")
    for name in side_files:
        (folder / name).parent.mkdir(exist_ok=True)
        (folder / name).write_text("{}")
    return folder


@pytest.mark.parametrize("target", ["/proc/self/fd/1", "/dev/stdout", "/dev/fd/1", "/dev/null"])
def test_a_link_to_a_descriptor_or_a_device_is_not_replaced(cli, model, out, tmp_path, target):
    (tmp_path / "hop").symlink_to(target)
    out.symlink_to("../hop")
    with (tmp_path / "log").open("w") as regular_file:
        error = cli("convert", model, out, "--force", status=1, stdout=regular_file).stderr
    assert f"{out}: not a regular file" in error and out.is_symlink()


def test_a_pipe_is_not_deleted_as_a_part_of_the_old_set(cli, model, out):
    os.mkfifo(out)
    error = cli("convert", model, out, "--force", "--max-shard-size", 600, status=1).stderr
    assert "not a regular file" in error and names_in(out.parent) == [out.name]


@pytest.mark.parametrize("link", ["symlink_to", "hardlink_to"])
@pytest.mark.parametrize("numbered", [True, False])
def test_a_link_to_one_shard_cannot_destroy_its_set(cli, tensors, tmp_path, link, numbered):
    folder = tmp_path / "set"
    folder.mkdir()
    pattern = "model-0000{}-of-00005.safetensors" if numbered else "part{}.safetensors"
    shards = {name: pattern.format(number) for number, name in enumerate(tensors, 1)}
    for name, shard in shards.items():
        save_file({name: tensors[name]}, folder / shard)
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": shards}))
    before = names_in(folder)
    getattr(tmp_path / "one.safetensors", link)(folder / pattern.format(1))
    error = cli("convert", tmp_path / "one.safetensors", folder, "--force", status=2).stderr
    assert pattern.format(2) in error and names_in(folder) == before


def test_another_models_side_files_are_named(cli, tensors, model, tmp_path):
    stale = ["chat_template.jinja", "generation_config.json", "additional_chat_templates/a.jinja"]
    old = model_folder(tmp_path / "old", tensors, "config.json", "results.json", *stale)
    new = model_folder(tmp_path / "new", tensors, "config.json")
    said = cli("convert", new, old, "--force").stderr
    assert sorted(line.split()[2] for line in said.splitlines()) == sorted(
        str(old / name) for name in stale
    )
    assert cli("convert", model, old, "--force").stderr.count(" stays, though") == 4
    assert cli("convert", old, old, "--force").stderr == ""


@needs_unix
def test_side_files_that_cannot_be_read_are_left_out(cli, tensors, tmp_path):
    source = model_folder(tmp_path / "source", tensors, "config.json", "1_Pooling/config.json")
    (source / "README.md").symlink_to("../../blobs/gone")
    (source / "1_Pooling/notes.txt").symlink_to("gone")
    os.mkfifo(source / "log.txt")
    said = cli("convert", source, tmp_path / "out").stderr
    assert '"README.md", "log.txt", "1_Pooling/notes.txt"' in said
    assert names_in(tmp_path / "out") == ["1_Pooling", "config.json", "model.safetensors"]


@pytest.mark.parametrize(("command", "descriptors"), [("load", 128), ("diff", 256), ("diff", 64)])
@needs_unix
def test_many_shards_open_under_a_low_limit(cli, tmp_path, command, descriptors):
    for number in range(1, 161):
        shard = tmp_path / f"model-{number:05}-of-00160.safetensors"
        save_file({f"w{number}": random_floats(8192)}, shard)
    rest = [tmp_path] if command == "diff" else ["--threads", 200, "--io", "direct"]
    cli(command, tmp_path, *rest, preexec_fn=limited(NOFILE=descriptors))


@needs_native_linux
def test_convert_needs_no_second_thread(cli, save, out):
    source = save({"w": random_floats(2_000_000)})
    # No thread's stack fits in the address space.
    cli("convert", source, out, preexec_fn=limited(STACK=2**32, AS=2**30))
    assert read_raw(out) == read_raw(source)


@pytest.mark.parametrize("place", ["/proc/new/model", "/proc/model.safetensors", "{file}/a/b"])
def test_a_dry_run_checks_that_it_could_write(cli, model, place):
    destination = place.format(file=model)
    assert "cannot write in it" in cli("convert", model, destination, "--dry-run", status=1).stderr


def test_a_dry_run_checks_the_free_space(cli, out, tmp_path):
    """The source is one byte, broadcast to 32 PiB."""
    source = makers.write(tmp_path / "huge.pt", *makers.broadcast_tensor(2**55))
    assert "are free: No space" in cli("convert", source, out, "--dry-run", status=1).stderr


def test_a_dry_run_lists_what_would_be_deleted(cli, model, tmp_path):
    folder = tmp_path / "set"
    cli("convert", model, folder, "--max-shard-size", 600)
    before = names_in(folder)
    old_set = "".join(f"  {folder / name}\n" for name in before)
    assert (
        f"would delete:\n{old_set}" in cli("convert", model, folder, "--force", "--dry-run").stdout
    )
    assert names_in(folder) == before
    assert f"\ndeleted:\n{old_set}" in cli("convert", model, folder, "--force").stdout
    assert "delete" not in cli("convert", model, folder, "--force", "--dry-run").stdout.split()


def test_of_two_programs_at_once_exactly_one_succeeds(program, model, tmp_path):
    for number in range(40):
        (folder := tmp_path / str(number)).mkdir()
        command = [program, "convert", model, folder / "m.gguf", "--no-sync"]
        quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
        split = subprocess.Popen([*command, "--max-shard-size", "1100"], **quiet)
        single = subprocess.Popen(command, **quiet)
        assert sorted([single.wait(), split.wait()]) == [0, 1]
        assert len(names_in(folder)) == (2 if split.returncode == 0 else 1)


def test_mapping_says_when_it_reads_instead(cli, model, tmp_path):
    mapped = cli("load", model, "--io", "map")
    assert "not mapped" not in mapped.stdout + mapped.stderr
    assert "not mapped" in cli("load", model, "--io", "map", "--dtype", "F16").stdout

    apart = {f"{i}": ("F32", [1], bytes(4)) if i % 2 else ("U8", [1], b"\0") for i in range(4)}
    said = cli("load", write_raw(tmp_path / "odd", apart), "--io", "map").stderr
    assert said.count("is read and not mapped, since it is not aligned") == 1

    np.savez_compressed(tmp_path / "a.npz", w=np.ones(4))
    assert '"w": it is read and not mapped' in cli("load", tmp_path / "a.npz", "--io", "map").stderr


@pytest.mark.parametrize(
    ("width", "flags"),
    [(4096, ["--no-sync"]), (4096, ["--no-sync", "--threads", 64]), (16384, ["--dry-run"])],
)
@pytest.mark.skipif(TARGET != "linux", reason="only Linux's own calls heed the address space")
def test_a_model_larger_than_the_address_space_goes_to_gguf(cli, tmp_path, width, flags):
    folder = makers.tiny_llama(tmp_path / "model", width)
    model = {"type": "BPE", "vocab": {"a": 0, "b": 1}, "merges": []}
    split = {"type": "ByteLevel", "add_prefix_space": False}
    (folder / "tokenizer.json").write_text(json.dumps({"model": model, "pre_tokenizer": split}))
    (folder / "tokenizer_config.json").write_text('{"eos_token": "b"}')
    arguments = [folder, tmp_path / "m.gguf", "--quantize", "Q4_0", *flags]
    result = cli("convert", *arguments, preexec_fn=limited(AS=256 << 20))
    assert "12 tensors" in result.stdout and "plain tensors" not in result.stdout
