"""Each quantisation scheme's own library, used as directly as it allows: a weight at a time.

As a program, it turns one folder's weights into another's, and writes into the new folder how
long that took once the libraries were loaded: scheme_peers.py decode|encode SCHEME SOURCE DEST
"""

import json
import sys
import time
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import torch
from safetensors.torch import load_file, save_file

from harness import system

Parts = dict[str, Any]
"""A layer's tensors, by their names within it."""
GROUP = 128
SECONDS_FILE = "seconds.txt"
ROOM = 4 << 30
"""For the tensors in memory and the new file in the page cache."""


@dataclass
class Codec:
    encode: Callable[[Any], Parts]
    decode: Callable[[Parts], Any]
    settings: dict[str, Any]
    """The config's `quantization_config`."""
    decoded_name: str = "weight"
    metadata: dict[str, str] = field(default_factory=dict)
    """What the file says of each weight, by the weight's name within its layer."""


def compressed_tensors(preset: str, form: str) -> Codec:
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.quantization import preset_name_to_scheme
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    scheme = preset_name_to_scheme(preset, ["Linear"])
    compressor, arguments = BaseCompressor.get_value_from_registry(form), scheme.weights

    def encode(weight: Any) -> Parts:
        rows, columns = arguments.block_structure or (1, arguments.group_size or weight.shape[1])
        blocks = weight.unflatten(1, (-1, columns)).unflatten(0, (-1, rows))
        low, high = blocks.amin((1, 3)), blocks.amax((1, 3))
        parts = {"weight": weight}
        if arguments.strategy == "tensor_group":
            parts["weight_global_scale"] = generate_gparam(low.min().float(), high.max().float())
        scales, _ = calculate_qparams(low, high, arguments, parts.get("weight_global_scale"))
        return dict(compressor.compress(parts | {"weight_scale": scales}, scheme))

    groups = {"group_0": json.loads(scheme.model_dump_json())}
    settings = {"quant_method": "compressed-tensors", "config_groups": groups}
    return Codec(encode, lambda parts: compressor.decompress(parts, scheme)["weight"], settings)


def modelopt_nvfp4() -> Codec:
    from modelopt.torch.quantization.qtensor import NVFP4QTensor

    def encode(weight: Any) -> Parts:
        codes, scales, global_scale = NVFP4QTensor.quantize(weight, 16)
        stored = codes._quantized_data
        return {"weight": stored, "weight_scale": scales, "weight_scale_2": global_scale}

    def decode(parts: Parts) -> Any:
        rows, columns = parts["weight"].shape
        return NVFP4QTensor((rows, 2 * columns), torch.bfloat16, parts["weight"]).dequantize(
            scale=parts["weight_scale"], double_scale=parts["weight_scale_2"], block_sizes={-1: 16}
        )

    return Codec(encode, decode, {"quant_method": "modelopt"})


def random_groups(outputs: int, inputs: int, *words: int) -> Parts:
    """Decoding GPTQ and AWQ takes as long whatever their codes are."""
    return {
        "qweight": torch.randint(-(2**31), 2**31, words, dtype=torch.int32),
        "qzeros": torch.full((inputs // GROUP, outputs // 8), 0x78967896, dtype=torch.int32),
        "scales": (torch.rand(inputs // GROUP, outputs) / 100 + 0.001).half(),
    }


def gptq(reorders: bool) -> Codec:
    from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

    def encode(weight: Any) -> Parts:
        outputs, inputs = weight.shape
        order = torch.randperm(inputs) if reorders else torch.arange(inputs)
        return random_groups(outputs, inputs, inputs // 8, outputs) | {
            "g_idx": order.int() // GROUP
        }

    def decode(parts: Parts) -> Any:
        """The layer decodes only in its forward pass, which takes no more outputs than inputs."""
        inputs, decoded = len(parts["g_idx"]), []
        for first in range(0, parts["scales"].shape[1], inputs):
            outputs = slice(first, first + inputs)
            scales = parts["scales"][:, outputs]
            layer = QuantLinear(4, GROUP, inputs, scales.shape[1], bias=False, g_idx=True)
            layer.qweight, layer.scales = parts["qweight"][:, outputs], scales
            layer.qzeros = parts["qzeros"][:, first // 8 : (first + inputs) // 8]
            layer.g_idx = parts["g_idx"]
            with mock.patch("torch.matmul", return_value=scales[0]) as product:
                layer(torch.ones(1, inputs, dtype=torch.bfloat16))
            decoded.append(product.call_args.args[1].T)
        return torch.cat(decoded)

    settings = {"quant_method": "gptq", "bits": 4, "group_size": GROUP, "desc_act": reorders}
    return Codec(encode, decode, settings)


def awq() -> Codec:
    from auto_round.export.export_to_awq.utils import dequantize_gemm

    def encode(weight: Any) -> Parts:
        outputs, inputs = weight.shape
        return random_groups(outputs, inputs, inputs, outputs // 8)

    return Codec(
        encode,
        lambda parts: (
            dequantize_gemm(parts["qweight"], parts["qzeros"], parts["scales"], 4, GROUP).T
        ),
        {"quant_method": "awq", "bits": 4, "group_size": GROUP},
    )


def bitsandbytes(bits: int) -> Codec:
    from bitsandbytes import functional

    def encode(weight: Any) -> Parts:
        if bits == 8:
            codes, scales, _ = functional.int8_vectorwise_quant(weight.half())
            return {"weight": codes, "SCB": scales}
        codes, state = functional.quantize_4bit(weight, quant_type="nf4", compress_statistics=True)
        stored = state.as_dict(packed=True).items()
        return {"weight": codes} | {f"weight.{name}": each.clone() for name, each in stored}

    def decode(parts: Parts) -> Any:
        codes = parts.pop("weight")
        if bits == 8:
            return functional.int8_vectorwise_dequant(codes, parts["SCB"])
        return functional.dequantize_4bit(codes, functional.QuantState.from_dict(parts, "cpu"))

    return Codec(encode, decode, {"quant_method": "bitsandbytes"})


def mxfp4() -> Codec:
    """Each matrix stands in for a stack of one expert."""
    from transformers.integrations.mxfp4 import convert_moe_packed_tensors

    def encode(weight: Any) -> Parts:
        blocks = (1, weight.shape[0], weight.shape[1] // 32)
        return {
            "stack_blocks": torch.randint(256, (*blocks, 16), dtype=torch.uint8),
            "stack_scales": torch.randint(118, 123, blocks, dtype=torch.uint8),
        }

    def decode(parts: Parts) -> Any:
        return convert_moe_packed_tensors(parts["stack_blocks"], parts["stack_scales"])

    return Codec(encode, decode, {"quant_method": "mxfp4"}, "stack")


def torchao(name: str) -> Codec:
    from torchao import quantization

    kind = getattr(quantization, name)

    def encode(weight: Any) -> Parts:
        made = kind.from_hp(weight, granularity=quantization.PerRow())
        return {"_weight_qdata": made.qdata, "_weight_scale": made.scale}

    def decode(parts: Parts) -> Any:
        codes = parts["_weight_qdata"]
        block = [1, codes.shape[1]]
        return kind(codes, parts["_weight_scale"], block, dtype=torch.bfloat16).dequantize()

    metadata = {"weight": json.dumps({"_type": name})}
    return Codec(encode, decode, {"quant_method": "torchao"}, metadata=metadata)


CODECS: dict[str, Callable[[], Codec]] = {
    "fp8": partial(compressed_tensors, "FP8_DYNAMIC", "float-quantized"),
    "fp8-block": partial(compressed_tensors, "FP8_BLOCK", "float-quantized"),
    "nvfp4": partial(compressed_tensors, "NVFP4A16", "nvfp4-pack-quantized"),
    "w4a16": partial(compressed_tensors, "W4A16", "pack-quantized"),
    "int8": partial(compressed_tensors, "W8A8", "int-quantized"),
    "modelopt-nvfp4": modelopt_nvfp4,
    "gptq": partial(gptq, reorders=False),
    "gptq-reordered": partial(gptq, reorders=True),
    "awq": awq,
    "nf4": partial(bitsandbytes, 4),
    "bitsandbytes-int8": partial(bitsandbytes, 8),
    "mxfp4": mxfp4,
    "torchao-fp8": partial(torchao, "Float8Tensor"),
    "torchao-int8": partial(torchao, "Int8Tensor"),
}


def convert(codec: Codec, encodes: bool, source: Path, destination: Path) -> None:
    """Changes the layers whose names end in `_proj`, and copies the other tensors."""
    tensors, metadata = {}, {"format": "pt"}
    layers: dict[str, Parts] = defaultdict(dict)
    for name, tensor in load_file(source / "model.safetensors").items():
        start, found, part = name.partition("_proj.")
        if found:
            layers[start + found][part] = tensor
        else:
            tensors[name] = tensor
    for layer, parts in layers.items():
        if encodes:
            made = codec.encode(parts["weight"])
            metadata |= {layer + name: text for name, text in codec.metadata.items()}
        else:
            made = {codec.decoded_name: codec.decode(parts).to(torch.bfloat16)}
        tensors |= {layer + name: each.contiguous() for name, each in made.items()}
    destination.mkdir()
    save_file(tensors, destination / "model.safetensors", metadata)
    settings = {"quantization_config": codec.settings} if encodes else {}
    (destination / "config.json").write_text(json.dumps(settings))


if __name__ == "__main__":
    direction, scheme, source_folder, destination_folder = sys.argv[1:]
    loaded = CODECS[scheme]()
    loaded.decode(loaded.encode(torch.randn(GROUP, GROUP).bfloat16()))  # Some import lazily.
    system.touch_and_free(ROOM)  # Importing takes long enough for free pages to be taken back.
    began = time.perf_counter()
    with torch.no_grad():
        convert(loaded, direction == "encode", Path(source_folder), Path(destination_folder))
    Path(destination_folder, SECONDS_FILE).write_text(str(time.perf_counter() - began))
