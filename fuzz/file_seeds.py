"""Small files of each format, as its own library writes them."""

import io
import json
import struct
import tempfile
import zipfile
from collections import OrderedDict
from collections.abc import Callable
from pathlib import Path
from typing import Any

import gguf
import numpy as np
import onnx
import safetensors.torch
import torch
from onnx import TensorProto, helper, numpy_helper

Seeds = dict[str, bytes]


def bundle(files: dict[str, bytes]) -> bytes:
    """See bundle.h."""
    return b"".join(f"\n@@@ {name}\n".encode() + content for name, content in files.items())


def written(write: Callable[..., object], *values: Any, **options: Any) -> bytes:
    file = io.BytesIO()
    write(file, *values, **options)
    return file.getvalue()


def counting(*shape: int, dtype: torch.dtype = torch.float32) -> torch.Tensor:
    return torch.arange(1.0, 1 + torch.Size(shape).numel()).reshape(shape).to(dtype)


def safetensors_seeds() -> Seeds:
    plain = {
        "matrix": counting(2, 3, dtype=torch.bfloat16),
        "flags": counting(3, dtype=torch.bool),
        "empty": counting(0, 2),
        "scalar": counting(dtype=torch.int64),
    }
    scaled = {
        "a.weight": counting(2, 4, dtype=torch.float8_e4m3fn),
        "a.weight_scale": counting(2, 1),
        "b.weight": counting(2, 4, dtype=torch.uint32),
        "b.scales": counting(2, 1, dtype=torch.uint8),
    }
    return {
        "plain": safetensors.torch.save(plain, {"format": "pt"}),
        "scaled": safetensors.torch.save(scaled),
    }


def npy_seeds() -> Seeds:
    values = np.arange(12).reshape(2, 3, 2)
    write = np.lib.format.write_array
    return {
        "plain": written(write, values.astype("<f2")),
        "fortran-big-endian": written(write, np.asfortranarray(values.astype(">c8")), (2, 0)),
        "scalar": written(write, np.array(True), (3, 0)),
    }


def pickled(value: object, protocol: int = 2, *, zipped: bool = False) -> bytes:
    options = {"pickle_protocol": protocol, "_use_new_zipfile_serialization": zipped}
    return written(lambda file: torch.save(value, file, **options))


def state() -> dict[str, torch.Tensor]:
    base = counting(3, 4, dtype=torch.float16)
    return OrderedDict(a=base, tied=base, view=base.T[1:, ::2], wide=base[0].expand(2, 4))


def zip_seeds() -> Seeds:
    values = np.arange(24, dtype="f4").reshape(4, 6)
    arrays = {"a": values, "b": values.T, "text": np.array(["x"])}
    torch_zip = pickled(state(), zipped=True)
    deflated = io.BytesIO()
    with (
        zipfile.ZipFile(io.BytesIO(torch_zip)) as stored,
        zipfile.ZipFile(deflated, "w", zipfile.ZIP_DEFLATED) as archive,
    ):
        for name in stored.namelist():
            archive.writestr(name, stored.read(name))
    return {
        "npz": written(np.savez, **arrays),
        "npz-deflated": written(np.savez_compressed, **arrays),
        "pytorch": torch_zip,
        "pytorch-deflated": deflated.getvalue(),
    }


def pickle_seeds() -> Seeds:
    nested = {
        "arrays": [np.arange(4.0).reshape(2, 2).T, np.int16(3)],
        (1, "key"): (torch.nn.Parameter(counting(2)), {1.5, 2**70}, b"bytes", None),
        "conjugate": counting(2, dtype=torch.complex64).conj(),
    }
    unusual = {"fp8": counting(2, dtype=torch.float8_e5m2), "sparse": counting(2).to_sparse()}
    return {
        "state": pickled(state()),
        "module": pickled(torch.nn.Sequential(torch.nn.Linear(2, 1)), 4, zipped=True),
        "unusual": pickled(unusual, zipped=True),
        **{f"nested-{protocol}": pickled(nested, protocol) for protocol in (1, 2, 5)},
    }


def gguf_file(fill: Callable[[gguf.GGUFWriter], None], **options: Any) -> bytes:
    with tempfile.NamedTemporaryFile() as file:
        writer = gguf.GGUFWriter(file.name, "llama", **options)
        fill(writer)
        writer.write_header_to_file()
        writer.write_kv_data_to_file()
        writer.write_tensors_to_file()
        writer.close()
        return Path(file.name).read_bytes()


def gguf_seeds() -> Seeds:
    def plain(writer: gguf.GGUFWriter) -> None:
        writer.add_custom_alignment(8)
        writer.add_array("lists", [[1.5], ["a", "b"], [True]])
        writer.add_tensor("values", np.ones((2, 3), "f2"))

    def blocks(writer: gguf.GGUFWriter) -> None:
        for kind in (gguf.GGMLQuantizationType.Q4_0, gguf.GGMLQuantizationType.Q6_K):
            row = np.arange(gguf.GGML_QUANT_SIZES[kind][1], dtype="u1")
            writer.add_tensor(kind.name, np.stack([row, row]), raw_dtype=kind)

    def model(writer: gguf.GGUFWriter) -> None:
        for key in ("embedding_length", "feed_forward_length", "context_length", "vocab_size"):
            writer.add_uint32(f"llama.{key}", 4)
        writer.add_block_count(1)
        writer.add_head_count(2)
        writer.add_head_count_kv(2)
        writer.add_layer_norm_rms_eps(1e-5)
        writer.add_rope_freq_base(1e4)
        writer.add_tokenizer_model("llama")
        writer.add_token_list(["a", "b", "</s>", "ab"])
        writer.add_token_scores([0.0, 0.0, 0.0, -1.0])
        writer.add_token_types([1, 1, 3, 1])
        parts = ("attn_q", "attn_k", "attn_v", "attn_output", "ffn_gate", "ffn_up", "ffn_down")
        for name in ("token_embd", *(f"blk.0.{part}" for part in parts)):
            writer.add_tensor(f"{name}.weight", np.ones((4, 4), "f2"))
        for name in ("output_norm", "blk.0.attn_norm", "blk.0.ffn_norm"):
            writer.add_tensor(f"{name}.weight", np.ones(4, "f4"))

    return {"plain": gguf_file(plain), "blocks": gguf_file(blocks), "model": gguf_file(model)}


def imatrix_seeds() -> Seeds:
    """For the model in targets.cpp. One expert was never routed."""
    counts = {"blk.0.attn_q.weight": [3], "blk.0.ffn_up_exps.weight": [2, 0]}
    sums = {name: np.outer(each, np.arange(32)).astype("f4") for name, each in counts.items()}

    def fill(writer: gguf.GGUFWriter) -> None:
        writer.add_array("imatrix.datasets", ["text.txt"])
        writer.add_uint32("imatrix.chunk_count", 3)
        for name, values in sums.items():
            writer.add_tensor(f"{name}.in_sum2", values)
            writer.add_tensor(f"{name}.counts", np.array(counts[name], "f4")[:, None])

    dat = struct.pack("<i", len(sums)) + b"".join(
        struct.pack(f"<i{len(name)}sii", len(name), name.encode(), 3, each.size) + each.tobytes()
        for name, each in sums.items()
    )
    trailer = struct.pack("<ii8s", 3, 8, b"text.txt")
    return {"gguf": gguf_file(fill), "dat": dat + trailer, "dat-without-trailer": dat}


def onnx_seeds() -> Seeds:
    def graph(*tensors: TensorProto, nodes: tuple[onnx.NodeProto, ...] = ()) -> onnx.GraphProto:
        return helper.make_graph(nodes, "graph", [], [], tensors)

    def file(content: onnx.GraphProto) -> bytes:
        model = helper.make_model(content)
        helper.set_model_props(model, {"key": "value"})
        return bytes(model.SerializeToString())

    raw = numpy_helper.from_array(np.ones((2, 3), "f4"), "raw")
    kinds = ("FLOAT", "FLOAT16", "INT8", "INT64", "UINT32", "DOUBLE", "INT4", "BOOL")
    typed = [helper.make_tensor(kind, getattr(TensorProto, kind), [2], [1, 0]) for kind in kinds]
    nodes = (
        helper.make_node("Constant", [], ["a"], value=raw),
        helper.make_node("Constant", [], ["b"], value_ints=[1, -2]),
        helper.make_node("If", ["a"], ["c"], then_branch=graph(typed[0]), else_branch=graph(raw)),
    )
    outside = numpy_helper.from_array(np.ones(2, "f4"), "outside")
    onnx.external_data_helper.set_external_data(outside, "weights.bin", 4, 8)
    outside.ClearField("raw_data")
    return {
        "typed": file(graph(raw, *typed)),
        "nodes": file(graph(nodes=nodes)),
        "external": bundle({"model.onnx": file(graph(outside)), "weights.bin": bytes(16)}),
    }


def shard_index_seeds() -> Seeds:
    def shard_set(name: str, save: Callable[[dict[str, torch.Tensor]], bytes]) -> bytes:
        files = {key: name.replace(".", f"-0000{n}-of-00002.") for n, key in enumerate("ab", 1)}
        index = json.dumps({"metadata": {"total_size": 16, "note": [1]}, "weight_map": files})
        shards = {file: save({key: counting(2)}) for key, file in files.items()}
        return bundle({f"{name}.index.json": index.encode(), **shards})

    def part(number: int) -> bytes:
        def fill(writer: gguf.GGUFWriter) -> None:
            writer.add_uint16("split.no", number)
            writer.add_uint16("split.count", 2)
            writer.add_int32("split.tensors.count", 2)
            writer.add_tensor(f"t{number}", np.ones(2, "f4"))

        return gguf_file(fill)

    return {
        "safetensors": shard_set("model.safetensors", safetensors.torch.save),
        "pytorch": shard_set("pytorch_model.bin", pickled),
        "gguf": bundle({f"model-0000{n + 1}-of-00002.gguf": part(n) for n in range(2)}),
    }
