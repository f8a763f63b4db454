"""Writes files of each format from raw parts, without Loadstone and with no check."""

import json
import math
import os
import struct
from collections.abc import Iterable
from pathlib import Path

# Bytes, or a number of zeros that take no room on the disk.
Part = bytes | int


def length_of(parts: Iterable[Part]) -> int:
    return sum(part if isinstance(part, int) else len(part) for part in parts)


def write(path: Path, *parts: Part) -> Path:
    with path.open("wb") as file:
        for part in parts:
            if isinstance(part, int):
                file.seek(part, os.SEEK_CUR)
            else:
                file.write(part)
        file.truncate()
    return path


def numbered(template: bytes, count: int) -> bytes:
    """`template` with each number below `count` in place of its `%x`."""
    return b"".join([template % number for number in range(count)])


def safetensors(*header: Part) -> list[Part]:
    return [struct.pack("<Q", length_of(header)), *header]


def zero_tensors(shapes: dict[str, list[int]]) -> list[Part]:
    """A safetensors file of F32 zeros."""
    header, end = {}, 0
    for name, shape in shapes.items():
        offsets = [end, end := end + 4 * math.prod(shape)]
        header[name] = {"dtype": "F32", "shape": shape, "data_offsets": offsets}
    text = json.dumps(header, separators=(",", ":")).encode()
    return [*safetensors(text + b" " * (-len(text) % 8)), end]


def larger_than_memory(path: Path) -> int:
    """One sparse tensor `w`. Returns its size in bytes."""
    counters = dict(line.split()[:2] for line in Path("/proc/meminfo").read_text().splitlines())
    size = 2 * 1024 * (int(counters["MemTotal:"]) + int(counters["SwapTotal:"]))
    write(path, *zero_tensors({"w": [size // 4]}))
    return size


def npy(*header: Part) -> list[Part]:
    return [b"\x93NUMPY\2\0" + struct.pack("<I", length_of(header)), *header]


def npy_of_rank(rank: int) -> list[Part]:
    return [*npy(b"{'descr': '|u1', 'fortran_order': False, 'shape': (%b)}" % (b"1," * rank)), 1]


def zip_end(count: int, size: int, offset: int) -> bytes:
    """The records that describe a directory of `size` bytes, which they follow."""
    record = struct.pack("<4sQ4x8xQQQQ", b"PK\6\6", 44, count, count, size, offset)
    locator = struct.pack("<4s4xQI", b"PK\6\7", offset + size, 1)
    return record + locator + b"PK\5\6" + bytes(4) + b"\xff" * 12 + bytes(2)


def zip_entry(name: bytes, size: int = 0) -> bytes:
    """For a stored member at the start of the archive."""
    return struct.pack("<4s16xIIH16x", b"PK\1\2", size, size, len(name)) + name


def archive(name: bytes, content: list[Part], count: int = 1, more: Part = 0) -> list[Part]:
    """One member, and a directory that claims `count` and goes on with `more`."""
    member = [struct.pack("<4s22xH2x", b"PK\3\4", len(name)) + name, *content]
    directory = [zip_entry(name, length_of(content)), more]
    return [*member, *directory, zip_end(count, length_of(directory), length_of(member))]


def gguf(tensors: int, entries: int, *rest: Part) -> list[Part]:
    return [b"GGUF" + struct.pack("<IQQ", 3, tensors, entries), *rest]


def gguf_key(key: bytes, kind: int) -> bytes:
    return struct.pack("<Q", len(key)) + key + struct.pack("<I", kind)


def gguf_list(kind: int, count: int, *items: Part) -> list[Part]:
    """A file whose one entry is a list."""
    return gguf(0, 1, gguf_key(b"list", 9) + struct.pack("<IQ", kind, count), *items)


def pickle(*opcodes: Part) -> list[Part]:
    return [b"\x80\4", *opcodes, b"."]


def pickled_array(rank: int) -> bytes:
    dtype = b"cnumpy\ndtype\n\x8c\2u1\x85R"
    shape = b"(" + b"K\1" * rank + b"t"
    return b"cnumpy.core.numeric\n_frombuffer\n(C\1\0" + dtype + shape + b"\x8c\1CtR"


def broadcast_tensor(count: int) -> list[Part]:
    """A PyTorch file in its legacy form, of one stored byte with a stride of 0."""
    storage = b"(\x8c\7storagectorch\nByteStorage\n\x8c\0010\x8c\3cpuK\1NtQ"
    shape = b"\x8a\x08" + struct.pack("<q", count) + b"\x85"
    tensor = b"ctorch._utils\n_rebuild_tensor_v2\n(" + storage + b"K\0" + shape + b"K\0\x85\x89}tR"
    magic = b"\x8a\x0a" + (0x1950A86A20F9469CFC6C).to_bytes(10, "little")
    pickles = [magic, b"M\xe9\3", b"}", tensor, b"]\x8c\0010a"]
    return [*(part for each in pickles for part in pickle(each)), struct.pack("<QB", 1, 7)]


def varint(number: int) -> bytes:
    return bytes([number]) if number < 128 else bytes([number & 127 | 128]) + varint(number >> 7)


def field(number: int, content: bytes) -> bytes:
    return varint(number << 3 | 2) + varint(len(content)) + content


def onnx(*graph: Part) -> list[Part]:
    return [b"\x08\x08\x3a" + varint(length_of(graph)), *graph]


def onnx_subgraphs(depth: int) -> bytes:
    graph = b""
    for _ in range(depth):
        graph = field(1, field(5, field(6, graph)))
    return graph


def onnx_external(number: int) -> bytes:
    """An initializer whose values are in a file of its own."""
    location = field(13, field(1, b"location") + field(2, b"%d" % number))
    return field(5, b"\x10\1" + field(8, b"%d" % number) + location + b"\x70\1")


def tiny_llama(folder: Path, width: int = 2) -> Path:
    """Of zeros, in a sparse file."""
    folder.mkdir()
    config = {
        "model_type": "llama",
        "hidden_size": width,
        "intermediate_size": width,
        "vocab_size": 2,
    }
    config |= {"num_hidden_layers": 1, "num_attention_heads": 1}
    (folder / "config.json").write_text(json.dumps(config))
    layer = "model.layers.0"
    matrices = [f"{layer}.self_attn.{letter}_proj" for letter in "qkvo"]
    matrices += [f"{layer}.mlp.{word}_proj" for word in ("gate", "up", "down")]
    norms = [f"{layer}.input_layernorm", f"{layer}.post_attention_layernorm", "model.norm"]
    shapes = {f"{name}.weight": [width, width] for name in matrices}
    shapes |= {f"{name}.weight": [2, width] for name in ["model.embed_tokens", "lm_head"]}
    shapes |= {f"{name}.weight": [width] for name in norms}
    write(folder / "model.safetensors", *zero_tensors(shapes))
    return folder
