"""What the program must refuse, or survive, with 1 GB of address space."""

import resource
import struct
import subprocess
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from . import makers as m
from .makers import Part

ADDRESS_SPACE = 10**9
HEADER, METADATA, TENSORS, FILES, RANK, NESTING = 10**8, 512 << 20, 5_000_000, 20_000, 64, 128
DEFAULTS = {
    "header_bytes": HEADER,
    "metadata_bytes": METADATA,
    "tensors": TENSORS,
    "files": FILES,
    "rank": RANK,
    "nesting": NESTING,
}
U8, U16, U32, TEXT, LIST = 0, 2, 4, 8, 9  # GGUF's types.

# Fills a folder, and returns the program's arguments.
Maker = Callable[[Path], list[str | Path]]


def limit_address_space() -> None:
    resource.setrlimit(resource.RLIMIT_AS, (ADDRESS_SPACE, ADDRESS_SPACE))


@dataclass(frozen=True)
class Case:
    limit: str | None  # None if the input is within the limits, and only needs much memory.
    name: str
    make: Maker
    is_costly: bool = False  # To write or to read, so that only the benchmark has it.

    def is_met_by(self, result: subprocess.CompletedProcess[str], folder: Path) -> bool:
        names_the_file = result.returncode == 1 and f"error: {folder}" in result.stderr
        if self.limit is None:
            is_explained = "no memory to" in result.stderr or "(limits." in result.stderr
            return result.returncode == 0 or (names_the_file and is_explained)
        refusal = f"the limit of {DEFAULTS[self.limit]:,} (limits.{self.limit})"
        return names_the_file and refusal in result.stderr


def file(parts: Callable[[], list[Part]]) -> Maker:
    return lambda folder: ["inspect", m.write(folder / "input", *parts())]


def beside_model(name: str, parts: Callable[[], list[Part]]) -> Maker:
    def make(folder: Path) -> list[str | Path]:
        model = m.tiny_llama(folder / "model")
        m.write(model / name, *parts())
        lora: list[str | Path] = ["--lora", model] if name == "adapter_config.json" else []
        return ["convert", model, folder / "out.gguf", *lora]

    return make


def padded_config(folder: Path) -> list[str | Path]:
    config = m.tiny_llama(folder / "model") / "config.json"
    m.write(config, *padded(config.read_bytes()))
    return ["inspect", config.parent]


def padded_index(folder: Path) -> list[str | Path]:
    m.write(folder / "shard", *m.zero_tensors({"w": [1]}))
    return ["inspect", m.write(folder / "index", *padded(b'{"weight_map":{"w":"shard"}}'))]


def padded_tokenizer(folder: Path) -> list[str | Path]:
    model = b'"model":{"type":"BPE","vocab":{"a":0,"b":1},"merges":[]}'
    split = b'"pre_tokenizer":{"type":"ByteLevel","use_regex":true,"add_prefix_space":false}'
    words = beside_model("tokenizer.json", lambda: padded(b"{%b,%b}" % (split, model)))(folder)
    m.write(folder / "model/tokenizer_config.json", b'{"eos_token":"b"}')
    return [*words, "--force"]


def numbered_files(folder: Path) -> list[str | Path]:
    first = m.write(folder / f"model-00001-of-{FILES + 1}.safetensors", *m.safetensors(b"{}"))
    for number in range(2, FILES + 2):
        (folder / f"model-{number:05}-of-{FILES + 1}.safetensors").hardlink_to(first)
    return ["inspect", folder]


def numbered_shards(count: int, tensors_in_each: int) -> Maker:
    def make(folder: Path) -> list[str | Path]:
        entries = empty_tensors(tensors_in_each)
        for number in range(1, count + 1):
            shard = folder / f"model-{number:05}-of-{count:05}.safetensors"
            m.write(shard, *m.safetensors(entries.replace(b"@", b"%d." % number)))
        return ["inspect", folder]

    return make


def empty_tensors(count: int) -> bytes:
    entry = b',"@%x":{"dtype":"U8","shape":[0],"data_offsets":[0,0]}'
    return b"{" + m.numbered(entry, count)[1:] + b"}"


def index(members: bytes) -> list[Part]:
    return [b'{"weight_map": {', members.removesuffix(b","), b"}}"]


def json_list(item: bytes, size: int, rest: bytes = b"}") -> list[Part]:
    return [b'{"list":[', item * (size // len(item)), b"0]", rest]


def padded(json_object: bytes) -> list[Part]:
    """Still valid, with nearly as many values as the limit allows."""
    return json_list(b"{},", 4_950_000, b"," + json_object[1:])


def json_nested(depth: int) -> bytes:
    return b'{"nested":' + b"[" * (depth - 1) + b"0" + b"]" * (depth - 1) + b"}"


def gguf_part(tensors: int) -> list[Part]:
    count = m.gguf_key(b"split.count", U16) + struct.pack("<H", 2)
    total = m.gguf_key(b"split.tensors.count", U32) + struct.pack("<I", tensors)
    return m.gguf(0, 2, count, total)


def gguf_keys(count: int) -> bytes:
    return m.numbered(struct.pack("<Q", 6) + b"%06x" + bytes(5), count)


def long_text(size: int) -> list[Part]:
    return [b"\x8d" + struct.pack("<Q", size), size]


def opcodes(unit: bytes, size: int, last: bytes = b"") -> Maker:
    return file(lambda: m.pickle(b"N(", b"N", unit * (size // len(unit)), last))


def json_cases(name: str, place: Callable[[Callable[[], list[Part]]], Maker]) -> list[Case]:
    return [
        Case("metadata_bytes", name, place(lambda: [b"{".ljust(1024), METADATA - 1023])),
        Case("nesting", name, place(lambda: [json_nested(NESTING + 1)])),
        Case("metadata_bytes", f"{name}, 8 MB of `0,`", place(lambda: json_list(b"0,", 8 << 20))),
        Case(
            "metadata_bytes",
            f"{name}, 500 MB of `0,`",
            place(lambda: json_list(b"0,", 500_000_000)),
            is_costly=True,
        ),
    ]


def side_file_cases(name: str) -> list[Case]:
    return json_cases(name, lambda parts: beside_model(name, parts))


# fmt: off
CASES = [
    Case("header_bytes", "safetensors", file(lambda: m.safetensors(b"{", HEADER))),
    Case("header_bytes", "npy", file(lambda: m.npy(HEADER + 1))),
    Case("header_bytes", "npz", file(lambda: m.archive(b"a.npy", m.npy(HEADER + 1)))),

    Case("metadata_bytes", "GGUF, a string", file(lambda: m.gguf(
        0, 1, m.gguf_key(b"text", TEXT), struct.pack("<Q", METADATA + 1), METADATA + 1))),
    Case("metadata_bytes", "GGUF, 500 MB of empty strings",
         file(lambda: m.gguf_list(TEXT, 62_500_000, 500_000_000))),
    Case("metadata_bytes", "GGUF, 500 MB of entries",
         file(lambda: m.gguf(0, 38_000_000, 500_000_000))),
    Case("metadata_bytes", "GGUF, 4,000,000 lists of one byte", file(lambda: m.gguf_list(
        LIST, 4_000_000, struct.pack("<IQx", U8, 1) * 4_000_000)), True),
    Case("metadata_bytes", "pickle, a string", file(lambda: m.pickle(*long_text(METADATA + 1)))),
    Case("metadata_bytes", "PyTorch, a string",
         file(lambda: m.archive(b"a/data.pkl", m.pickle(*long_text(METADATA + 1))))),
    Case("metadata_bytes", "pickle, 500 MB of None", opcodes(b"N", 500_000_000), True),
    Case("metadata_bytes", "pickle, 100 MB of empty lists", opcodes(b"]", 10**8), True),
    Case("metadata_bytes", "pickle, 100 MB of marks", opcodes(b"(", 10**8), True),
    Case("metadata_bytes", "pickle, 100 MB of labels", opcodes(b"\x94", 10**8), True),
    Case("metadata_bytes", "pickle, 100 MB of push and pop", opcodes(b"N0", 10**8), True),
    Case("metadata_bytes", "pickle, a list of 4,000,000 tuples",
         opcodes(b"N\x85", 8_000_000, b"l"), True),
    Case("metadata_bytes", "pickle, an endless line",
         file(lambda: m.pickle(b"V", METADATA)), True),
    Case("metadata_bytes", "npz, the directory",
         file(lambda: m.archive(b"a.npy", [], more=METADATA))),
    Case("metadata_bytes", "PyTorch, the directory",
         file(lambda: m.archive(b"a/data.pkl", [], more=METADATA))),
    Case("metadata_bytes", "ONNX, a name", file(lambda: m.onnx(
        b"\x2a" + m.varint(METADATA + 7) + b"\x42" + m.varint(METADATA + 1), METADATA + 1))),
    Case("metadata_bytes", "ONNX, 2,000,000 initializers",
         file(lambda: m.onnx(m.field(5, b"") * 2_000_000))),
    Case("metadata_bytes", "ONNX, 2,000,000 attributes",
         file(lambda: m.onnx(m.field(1, m.field(5, m.field(5, b""))) * 2_000_000)), True),

    Case("tensors", "GGUF", file(lambda: m.gguf(TENSORS + 1, 0, 24 * (TENSORS + 1)))),
    Case("tensors", "a set of GGUF parts", file(lambda: gguf_part(TENSORS + 1))),
    Case("tensors", "npz", file(lambda: m.archive(b"a.npy", [], TENSORS + 1, 46 * TENSORS))),
    Case("tensors", "PyTorch",
         file(lambda: m.archive(b"a/data.pkl", [], TENSORS + 1, 46 * TENSORS))),
    Case("tensors", "npz that claims one member",
         file(lambda: m.archive(b"a.npy", [], 1, m.zip_entry(b"a") * TENSORS)), True),
    Case("tensors", "pickle, one array by 2^23 paths",
         file(lambda: m.pickle(m.pickled_array(1), b"2\x86" * 23))),
    Case("tensors", "ONNX", file(lambda: m.onnx(m.field(5, b"") * (TENSORS + 1)))),
    Case("tensors", "index", file(lambda: index(b'"":"",' * (TENSORS + 1)))),
    Case("tensors", "index of 400 MB", file(lambda: index(m.numbered(
        b'\n    "model.layers.%x.mlp.up.weight": "model-00001-of-00002.safetensors",',
        TENSORS + 1))), True),

    Case("files", "index", file(lambda: index(m.numbered(b'"t":"%x",', FILES + 1)))),
    Case("files", "numbered shards", numbered_files),
    Case("files", "ONNX", file(lambda: m.onnx(*map(m.onnx_external, range(FILES))))),

    Case("rank", "safetensors", file(lambda: m.zero_tensors({"w": [1] * (RANK + 1)}))),
    Case("rank", "npy", file(lambda: m.npy_of_rank(RANK + 1))),
    Case("rank", "npy, 100 MB of axes", file(lambda: m.npy_of_rank(HEADER // 2 - 50)), True),
    Case("rank", "npz", file(lambda: m.archive(b"a.npy", m.npy_of_rank(RANK + 1)))),
    Case("rank", "GGUF", file(lambda: m.gguf(1, 0, m.gguf_key(b"w", RANK + 1), 1024))),
    Case("rank", "GGUF, 2^32 - 1", file(lambda: m.gguf(1, 0, m.gguf_key(b"w", 2**32 - 1), 1024))),
    Case("rank", "pickle", file(lambda: m.pickle(m.pickled_array(RANK + 1)))),
    Case("rank", "ONNX", file(lambda: m.onnx(m.field(5, m.field(1, b"\1" * (RANK + 1)))))),

    Case("nesting", "safetensors", file(lambda: m.safetensors(json_nested(NESTING + 1)))),
    Case("nesting", "GGUF", file(lambda: m.gguf_list(
        LIST, 1, struct.pack("<IQ", LIST, 1) * (NESTING - 1), 12))),
    Case("nesting", "pickle", file(lambda: m.pickle(m.pickled_array(1), b"\x85" * (NESTING + 1)))),
    Case("nesting", "pickle, 1,000,000 deep", file(lambda: m.pickle(b"N", b"\x85" * 10**6))),
    Case("nesting", "ONNX", file(lambda: m.onnx(m.onnx_subgraphs(NESTING + 1)))),

    *json_cases("index", file),
    *side_file_cases("config.json"),
    *side_file_cases("tokenizer.json"),
    *side_file_cases("adapter_config.json")[:2],

    Case(None, "index, 1,650,000 `{}`", padded_index, True),
    Case(None, "config.json, 1,650,000 `{}`", padded_config, True),
    Case(None, "tokenizer.json, 1,650,000 `{}`", padded_tokenizer, True),
    Case(None, "safetensors, a header of 100 MB", file(lambda: m.safetensors(b"{", HEADER - 1))),
    Case(None, "safetensors, 100 MB of entries",
         file(lambda: m.safetensors(empty_tensors(1_750_000))), True),
    Case(None, "safetensors, 50 MB of metadata", file(lambda: m.safetensors(
        b'{"__metadata__":{', m.numbered(b'"%x":"",', 4_000_000), b'"":""}}')), True),
    Case(None, "GGUF, 5,000,000 tensors", file(lambda: m.gguf(TENSORS, 0, 24 * TENSORS)), True),
    Case(None, "GGUF, 9,000,000 empty strings",
         file(lambda: m.gguf_list(TEXT, 9_000_000, 72_000_000)), True),
    Case(None, "GGUF, 3,000,000 entries",
         file(lambda: m.gguf(0, 3_000_000, gguf_keys(3_000_000))), True),
    Case(None, "pickle, a string of 511 MiB", file(lambda: m.pickle(*long_text(511 << 20)))),
    Case(None, "shards with no index, 5,000,010 tensors", numbered_shards(30, 166_667), True),
]
# fmt: on
