"""Metadata's types: what `convert` gives a key, and what `inspect` shows."""

import os
import struct

import numpy as np
import pytest
from safetensors import safe_open

from model_files import gguf_text, names_in, rows, write_gguf

# GGUF's number for each scalar type, and struct's letter.
SCALARS = {
    "U8": (0, "B"),
    "I8": (1, "b"),
    "U16": (2, "H"),
    "I16": (3, "h"),
    "U32": (4, "I"),
    "I32": (5, "i"),
    "F32": (6, "f"),
    "BOOL": (7, "?"),
    "text": (8, None),
    "U64": (10, "Q"),
    "I64": (11, "q"),
    "F64": (12, "d"),
}
LIST = 9
FACTOR, TEMPLATE = "llama.rope.scaling.factor", "tokenizer.chat_template"
STORED = {
    "general.architecture": ("text", "llama"),
    "llama.context_length": ("text", "4096"),
    "llama.attention.head_count": ("list:U32", [4, 2]),
    "eps": ("F32", 1e-5),
    "ids": ("list:I64", [1, 300]),
    "none": ("list:text", []),
}


def encoded(kind, value):
    """GGUF's number for the type, and the bytes of the value."""
    if kind.startswith("list:"):
        item = kind.removeprefix("list:")
        items = b"".join(encoded(item, each)[1] for each in value)
        return LIST, struct.pack("<IQ", SCALARS[item][0], len(value)) + items
    number, letter = SCALARS[kind]
    return number, struct.pack(f"<{letter}", value) if letter else gguf_text(value)


def holds(path, key, kind, value):
    number, content = encoded(kind, value)
    return gguf_text(key) + struct.pack("<I", number) + content in path.read_bytes()


@pytest.fixture
def source(tmp_path):
    metadata = {key: encoded(*typed) for key, typed in STORED.items()}
    return write_gguf(tmp_path / "in.gguf", {"w": (0, [2], np.float32([1, 3]).tobytes())}, metadata)


@pytest.fixture
def gguf(out):
    return out.with_suffix(".gguf")


@pytest.mark.parametrize(
    ("text", "kind", "value"),
    [
        ("255", "U8", 255),
        ("-128", "I8", -128),
        ("65535", "U16", 65535),
        ("-3", "I16", -3),
        ("1e6", "U32", 10**6),
        ("-7", "I32", -7),
        (str(2**64 - 1), "U64", 2**64 - 1),
        (str(-(2**63)), "I64", -(2**63)),
        ("0.1", "F32", 0.1),
        ("0.1", "F64", 0.1),
        ("True", "BOOL", True),
        (" 12 ", "text", " 12 "),
        (f"[0, {2**64 - 1}]", "list:U64", [0, 2**64 - 1]),
        ("[1, 0.1]", "list:F32", [1, 0.1]),
        ("[true, false]", "list:BOOL", [True, False]),
        ('["é", "a\\nb", ""]', "list:text", ["é", "a\nb", ""]),
        ("[]", "list:I16", []),
    ],
)
def test_each_type_is_written_and_shown(cli, inspect, source, gguf, text, kind, value):
    cli("convert", source, gguf, "--metadata", f"k={text}", "--metadata-type", f"k={kind}")
    assert holds(gguf, "k", kind, value)
    assert inspect(gguf)["metadata_types"]["k"] == kind


def test_aliases(cli, source, gguf):
    aliases = {
        "U32": ["u32", "uint32", "UINT32"],
        "F32": ["float32", "fp32", "float"],
        "text": ["str", "string", "STRING"],
        "BOOL": ["bool"],
        "list:I32": ["list[int32]", "[i32]", "I32[]", "array:i32"],
    }
    values = {"text": "1", "list:I32": [1]}
    cases = [(name, kind, values.get(kind, 1)) for kind in aliases for name in aliases[kind]]
    flags = [f"--metadata={name}={value}" for name, _, value in cases]
    cli("convert", source, gguf, *flags, *(f"--metadata-type={name}={name}" for name, *_ in cases))
    assert [case for case in cases if not holds(gguf, *case)] == []


@pytest.mark.parametrize(
    ("key", "kind", "value"),
    [
        ("llama.context_length", "U32", 4096),
        ("eps", "text", "1e-05"),
        ("eps", "F64", float(np.float32(1e-5))),
        ("ids", "list:U16", [1, 300]),
        ("ids", "text", "[1,300]"),
        ("none", "list:F32", []),
    ],
)
def test_a_stored_key_is_retyped(cli, source, gguf, key, kind, value):
    assert cli("convert", source, gguf, "--metadata-type", f"{key}={kind}").stderr == ""
    assert holds(gguf, key, kind, value)


@pytest.mark.parametrize(
    ("key", "text", "kind", "value"),
    [
        (FACTOR, "2.0", "F32", 2),
        ("llama.context_length", "8192", "U32", 8192),  # It was stored as text.
        ("llama.attention.head_count", "8", "U32", 8),
        ("llama.attention.head_count", "[8, 1]", "list:U32", [8, 1]),
        ("llama.attention.head_count_kv", "[8, 1]", "list:I32", [8, 1]),
        ("general.name", "7", "text", "7"),
        ("general.tags", "chat", "text", "chat"),
        ("mine.context_length", "7", "text", "7"),
        ("ids", "[5]", "list:I64", [5]),
    ],
)
def test_a_key_finds_its_type(cli, source, gguf, key, text, kind, value):
    assert cli("convert", source, gguf, "--metadata", f"{key}={text}").stderr == ""
    assert holds(gguf, key, kind, value)


def test_keys_follow_a_new_architecture(cli, source, gguf):
    flags = ["--metadata=general.architecture=novel", "--metadata=novel.block_count=3"]
    result = cli("convert", source, gguf, *flags, f"--metadata={FACTOR}=2")
    assert holds(gguf, "novel.block_count", "U32", 3)
    assert f'will ignore "{FACTOR}": the keys of this model begin with "novel."' in result.stderr


def test_llama_cpp_has_no_say_in_another_format(cli, model, out):
    cli("convert", model, out, "--metadata", "general.file_type=mine")
    with safe_open(out, "numpy") as file:
        assert file.metadata()["general.file_type"] == "mine"


def test_a_forced_type_wins_with_a_warning(cli, source, gguf):
    flags = ["--metadata", f"{FACTOR}=big", "--metadata-type", f"{FACTOR}=text"]
    assert f'llama.cpp reads "{FACTOR}" as F32' in cli("convert", source, gguf, *flags).stderr
    assert holds(gguf, FACTOR, "text", "big")


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (f"--metadata {FACTOR}=big", f"add --metadata-type {FACTOR}=TYPE"),
        ("--metadata llama.context_length=-1", 'a number of type U32, which "-1" is not'),
        ("--metadata k=256 --metadata-type k=U8", '"k" is to hold a number of type U8'),
        ("--metadata k=1e30 --metadata-type k=U64", "type U64"),
        ("--metadata k=[1,[2]] --metadata-type k=list:U8", "a JSON list of type list:U8"),
        ("--metadata k=[1] --metadata-type k=list:text", "list:text"),
        ("--metadata k=[null] --metadata-type k=list:F32", "list:F32"),
        ("--metadata k=1,2 --metadata-type k=list:U8", "JSON"),
        ("--metadata-type ids=list:U8", "which its list is not"),
        ("--metadata-type general.architecture=U32", 'its value "llama"'),
        ("--metadata-type eps=F16", "types are text, BOOL"),
        ("--metadata-type eps=", "unknown type"),
        ("--metadata-type llama.context_lenght=U32", 'did you mean "llama.context_length"'),
        ("--metadata k=1 --metadata-file k=a", 'both set "k"'),
        ("--metadata-file k=", "names no file"),
    ],
)
def test_wrong_usage(cli, source, gguf, flags, words):
    assert words in cli("convert", source, gguf, *flags.split(), status=2).stderr
    assert names_in(gguf.parent) == []


@pytest.mark.parametrize(
    ("key", "content", "kind", "value"),
    [
        (TEMPLATE, "{{ größe }}\r\n\n", "text", "{{ größe }}\r\n\n"),
        (TEMPLATE, "\ufeff{{ x }}", "text", "{{ x }}"),
        (TEMPLATE, "", "text", ""),
        (FACTOR, "\ufeff2.5\n", "F32", 2.5),
        ("tokenizer.ggml.merges", '[\n  "a b"\n]\n', "list:text", ["a b"]),
    ],
)
def test_a_value_from_a_file(cli, source, gguf, tmp_path, key, content, kind, value):
    (file := tmp_path / "a=b.txt").write_bytes(content.encode())
    cli("convert", source, gguf, "--metadata-file", f"{key}={file}")
    assert holds(gguf, key, kind, value)


@pytest.mark.parametrize(
    ("make", "status", "words"),
    [
        (lambda _: None, 1, "No such file"),
        (os.mkdir, 1, "not a regular file"),
        (os.mkfifo, 1, "not a regular file"),
        (lambda file: file.write_text("é", "latin-1"), 1, "not UTF-8"),
        (lambda file: file.write_text("2", "utf-16"), 1, "byte-order mark of UTF-16"),
        (lambda file: file.write_text("2", "utf-16-le"), 1, "not UTF-8"),
        (lambda file: file.write_text("2" * 100_001), 1, "metadata_bytes"),
        (lambda file: file.write_text("big"), 2, "a number of type F32"),
    ],
)
def test_a_bad_file_is_named(cli, source, gguf, tmp_path, make, status, words):
    make(file := tmp_path / "value.txt")
    flags = ["--metadata-file", f"{FACTOR}={file}", "--limit", "metadata_bytes=100kB"]
    message = cli("convert", source, gguf, *flags, status=status).stderr
    assert str(file) in message and words in message
    assert names_in(gguf.parent) == []


def test_inspect_shows_the_types(cli, inspect, source):
    assert inspect(source)["metadata_types"] == {key: kind for key, (kind, _) in STORED.items()}
    assert {
        "llama.context_length = 4096 (text)",
        "ids = [1,300] (list:I64)",
        "none = [] (list:text)",
    } <= set(rows(cli("inspect", source).stdout))
