"""`--metadata` gives a key the type that the gguf package writes, and that llama.cpp reads."""

import inspect
import json
import re

import gguf
import numpy as np
import pytest
import torch

from llama_cpp_support import LLAMA, ask, edit_json, needs_llama_cpp, save_byte_level, save_model

# A value for each parameter of the writer's methods, by a pattern for its annotation.
SAMPLES = {
    "int": [64],
    "float": [0.5],
    "bool": [True],
    "str": ["7"],
    "bytes": [b"\1\2"],
    r"(Sequence|list)\[int\]": [[1, 2]],
    r"(Sequence|list)\[float\]": [[0.5, 2.0]],
    r"(Sequence|list)\[bool\]": [[True, False]],
    r"(Sequence|list)\[str\]": [["a", "b"]],
}


def test_inspect_names_each_file_type_as_gguf_does(cli, tmp_path):
    for kind in set(gguf.LlamaFileType) - {gguf.LlamaFileType.GUESSED}:
        writer = gguf.GGUFWriter(tmp_path / "typed.gguf", "llama")
        writer.add_file_type(kind)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        name = kind.name.partition("_")[2]
        said = cli("inspect", tmp_path / "typed.gguf").stdout
        assert f"general.file_type = {kind.value}  (U32)  {name}\n" in said
        assert (
            json.loads(cli("inspect", tmp_path / "typed.gguf", "--json").stdout)["file_type"]
            == name
        )


def samples_for(annotation):
    samples = []
    for choice in annotation.split(" | "):
        if isinstance(getattr(gguf, choice, None), type):  # One of the package's enums.
            samples.append(list(getattr(gguf, choice))[-1])
        for pattern, values in SAMPLES.items():
            samples += values if re.fullmatch(pattern, choice) else []
    return samples


def fields_of(path):
    fields = gguf.GGUFReader(path).fields.values()
    return {f.name: (f.types, f.contents()) for f in fields if not f.name.startswith("GGUF.")}


def write(writer):
    writer.add_tensor("w", np.ones(2, np.float32))
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@pytest.mark.parametrize("choice", [0, -1], ids=["first type", "last type"])
def test_every_key_of_the_writer_gets_its_type(cli, tmp_path, choice):
    bare, theirs, ours = (tmp_path / f"{name}.gguf" for name in ("bare", "theirs", "ours"))
    write(gguf.GGUFWriter(bare, "novel"))
    writer = gguf.GGUFWriter(theirs, "novel")
    for name, method in inspect.getmembers(writer, inspect.ismethod):
        parameters = list(inspect.signature(method).parameters.values())
        if name.startswith("add_") and len(parameters) == 1:
            samples = samples_for(parameters[0].annotation)
            assert samples, name
            method(samples[choice])
    write(writer)
    expected = fields_of(theirs)
    assert len(expected) > 200

    flags = [
        f"--metadata={key}={value if isinstance(value, str) else json.dumps(value)}"
        for key, (_, value) in expected.items()
    ]
    cli("convert", bare, ours, *flags)
    assert fields_of(ours) == expected


@needs_llama_cpp
def test_llama_cpp_runs_the_edited_file(cli, tmp_path):
    factor, prompt = "llama.rope.scaling.factor", list(range(5, 45))
    folder, edited, broken, mended = (
        tmp_path / name for name in ("model", "edited.gguf", "broken.gguf", "mended.gguf")
    )
    scaled = save_model(folder, {**LLAMA, "rope_scaling": {"rope_type": "linear", "factor": 2.0}})
    with torch.no_grad():
        expected = scaled(input_ids=torch.tensor([prompt])).logits[0]
    edit_json(folder / "config.json", lambda config: config.pop("rope_scaling"))
    save_byte_level(folder)
    template = tmp_path / "chat.jinja"
    template.write_text("{{ 'größe' }}\n", "utf-8-sig")

    flags = ["--metadata=llama.rope.scaling.type=linear", f"--metadata={factor}=2.0"]
    cli("convert", folder, edited, *flags, f"--metadata-file=tokenizer.chat_template={template}")
    answer = ask(edited, tokens=prompt)
    torch.testing.assert_close(answer.logits, expected, atol=2e-4, rtol=0)
    assert answer.templates["default"] == "{{ 'größe' }}\n"

    assert "may refuse" in cli("convert", edited, broken, f"--metadata-type={factor}=str").stderr
    with pytest.raises(AssertionError, match="wrong type"):
        ask(broken, tokens=prompt)
    cli("convert", broken, mended, f"--metadata-type={factor}=f32")
    assert mended.read_bytes() == edited.read_bytes()
