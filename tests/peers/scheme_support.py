"""Small models that each scheme's own library quantises and saves, with their values."""

import copy
import json
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import pytest
import torch
import transformers
from safetensors.torch import load_file, save_file

import loadstone
from llama_cpp_support import LLAMA, save_byte_level, save_model

# Rows of 384 have an odd number of groups of 128, and 64 outputs are half a block.
MODEL = LLAMA | {
    "hidden_size": 256,
    "intermediate_size": 384,
    "num_attention_heads": 8,
    "architectures": ["LlamaForCausalLM"],
}
PROMPT = [5, 17, 3, 60, 41, 8, 8, 29]


@dataclass
class Quantized:
    folder: Path
    values: dict
    """The state dict that the library computes with, in F32."""

    def model(self):
        model = transformers.AutoModelForCausalLM.from_config(transformers.LlamaConfig(**MODEL))
        model.load_state_dict(self.values)
        return model.eval()


def logits_of(model):
    with torch.no_grad():
        return model(torch.tensor([PROMPT])).logits[0].float()


def projections(model):
    return {name: module for name, module in model.named_modules() if name.endswith("_proj")}


def plain_values(model):
    return {name: tensor.float().clone() for name, tensor in model.state_dict().items()}


def edit_config(folder, **members):
    file = folder / "config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | members))


def edit_tensors(folder, change):
    """`change` edits the dict of the folder's tensors in place."""
    file = folder / "model.safetensors"
    tensors = {name: each.clone() for name, each in load_file(file).items()}
    change(tensors)
    save_file({name: each.contiguous() for name, each in tensors.items()}, file)


# Single weights.


def noise(*shape):
    return torch.randn(*shape, generator=torch.Generator().manual_seed(sum(shape)))


def as_bytes(settings):
    return torch.tensor(list(json.dumps(settings).encode()), dtype=torch.uint8)


def opened(folder, parts, settings=None, metadata=None, prefix="l."):
    tensors = {prefix + name: each.contiguous() for name, each in parts.items() if each is not None}
    save_file(tensors, folder / "model.safetensors", metadata)
    if settings:
        (folder / "config.json").write_text(json.dumps({"quantization_config": settings}))
    return loadstone.open(folder)


def decoded(model):
    return model.dequantize().load(framework="torch")


def assert_refused_as(model, said):
    with pytest.raises(ValueError, match=said) as caught:
        decoded(model)
    assert "model.safetensors" in str(caught.value) or model.name in str(caught.value)


# compressed-tensors.


def block_extremes(weight, arguments):
    """The least and the greatest value under each scale, as llm-compressor's observer has them."""
    if arguments.strategy == "tensor":
        return weight.min().reshape(1), weight.max().reshape(1)
    rows, columns = arguments.block_structure or (1, arguments.group_size or -1)
    columns = weight.shape[1] if columns < 0 else columns
    padding = (0, -weight.shape[1] % columns, 0, -weight.shape[0] % rows)
    blocks = torch.nn.functional.pad(weight, padding).unflatten(1, (-1, columns))
    blocks = blocks.unflatten(0, (-1, rows))
    return blocks.amin((1, 3)), blocks.amax((1, 3))


def calibrate(module, fused=()):
    """Sets a module's scales by the library's rules. `fused` modules share a global scale."""
    from compressed_tensors.quantization.utils import calculate_qparams, generate_gparam

    arguments, weight = module.quantization_scheme.weights, module.weight.data
    global_scale = None
    if hasattr(module, "weight_global_scale"):
        together = torch.cat([each.weight.data.flatten() for each in fused or [module]]).float()
        global_scale = generate_gparam(together.min(), together.max())
        module.weight_global_scale.data = global_scale
    scales, zeros = calculate_qparams(*block_extremes(weight, arguments), arguments, global_scale)
    module.weight_scale.data = scales
    if hasattr(module, "weight_zero_point"):
        module.weight_zero_point.data = zeros
    for name in ("input_scale", "input_global_scale"):
        if hasattr(module, name):
            getattr(module, name).data.fill_(0.5)


def fused_with(name, modules):
    parent, _, own = name.rpartition(".")
    for group in (("q_proj", "k_proj", "v_proj"), ("gate_proj", "up_proj")):
        if own in group:
            return [modules[f"{parent}.{each}"] for each in group]
    return []


def compress(model, groups, **settings):
    """Quantises the model in place, and gives the compressor that can describe it."""
    from compressed_tensors import ModelCompressor
    from compressed_tensors.quantization import QuantizationConfig, apply_quantization_config

    config = QuantizationConfig(config_groups=groups, ignore=["lm_head"], **settings)
    apply_quantization_config(model, config)
    modules = projections(model)
    for name, module in modules.items():
        if hasattr(module, "weight_scale"):
            calibrate(module, fused_with(name, modules))
    compressor = ModelCompressor.from_pretrained_model(model)
    compressor.compress_model(model)
    return compressor


def decompressed_weight(module):
    """The library's arithmetic in F32. Its `decompress` does that of FP4 and MXFP8 in BF16."""
    from compressed_tensors.compressors import BaseCompressor
    from compressed_tensors.compressors.mx_utils import decompress_mx_scale
    from compressed_tensors.compressors.nvfp4.helpers import unpack_fp4_from_uint8
    from compressed_tensors.quantization import dequantize

    scheme, parts = module.quantization_scheme, dict(module.state_dict())
    scales, codes = parts["weight_scale"], parts.get("weight_packed", parts.get("weight"))
    if scales.itemsize > 1:
        compressor = BaseCompressor.get_value_from_registry(scheme.format)
        return compressor.decompress(parts | {"weight_scale": scales.float()}, scheme)["weight"]
    if codes.dtype == torch.uint8:
        codes = unpack_fp4_from_uint8(codes, codes.shape[0], 2 * codes.shape[1])
    scales = decompress_mx_scale(scales) if scales.dtype == torch.uint8 else scales
    global_scale = parts.get("weight_global_scale")
    return dequantize(codes.float(), scales.float(), args=scheme.weights, global_scale=global_scale)


def by_compressed_tensors(folder, model, groups, **settings):
    values = plain_values(model)
    compressor = compress(model, groups, **settings)
    save_file(
        {name: each.contiguous() for name, each in model.state_dict().items()},
        folder / "model.safetensors",
    )
    compressor.update_config(folder)
    for name, module in projections(model).items():
        values[f"{name}.weight"] = decompressed_weight(module)
    return values


def preset(name, **settings):
    return partial(by_compressed_tensors, groups={name: ["Linear"]}, **settings)


def integers(bits, targets=("Linear",), **weights):
    weights = {"num_bits": bits, "type": "int", "strategy": "group", **weights}
    return {"targets": list(targets), "weights": weights}


def groups(*each):
    return partial(by_compressed_tensors, groups={f"group_{i}": g for i, g in enumerate(each)})


# The other libraries.


def by_bitsandbytes(folder, model, **settings):
    import bitsandbytes as bnb

    values = plain_values(model)
    config = transformers.BitsAndBytesConfig(**settings)
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, device_map="cpu"
    )
    for name, module in projections(loaded).items():
        weight = module.weight
        if config.load_in_8bit:
            decoded = bnb.functional.int8_vectorwise_dequant(weight.data, weight.SCB)
        else:
            decoded = bnb.functional.dequantize_4bit(weight.data, weight.quant_state)
        values[f"{name}.weight"] = decoded.float()
    loaded.save_pretrained(folder)
    return values


def by_torchao(folder, model, name):
    from torchao import quantization

    values = plain_values(model)
    config = transformers.TorchAoConfig(getattr(quantization, name)())
    loaded = transformers.AutoModelForCausalLM.from_pretrained(
        folder, quantization_config=config, device_map="cpu"
    )
    for module_name, module in projections(loaded).items():
        values[f"{module_name}.weight"] = module.weight.dequantize().float()
    loaded.save_pretrained(folder)
    return values


def by_modelopt(folder, model, name, quantizes_cache=False):
    import modelopt.torch.quantization as mtq
    from modelopt.torch.export import export_hf_checkpoint
    from modelopt.torch.quantization.qtensor import FP8QTensor, NVFP4QTensor

    values = plain_values(model)
    config = copy.deepcopy(getattr(mtq, name))
    if quantizes_cache:
        config["quant_cfg"] += mtq.FP8_KV_CFG["quant_cfg"]
    model.config.architectures = MODEL["architectures"]
    mtq.quantize(model, config, logits_of)
    export_hf_checkpoint(model, torch.float32, export_dir=folder)
    stored = load_file(folder / "model.safetensors")
    for module in projections(model):
        codes, scales = stored[f"{module}.weight"], stored[f"{module}.weight_scale"]
        shape = values[f"{module}.weight"].shape
        if codes.dtype == torch.uint8:
            values[f"{module}.weight"] = NVFP4QTensor(shape, torch.float32, codes).dequantize(
                scale=scales, double_scale=stored[f"{module}.weight_scale_2"], block_sizes={-1: 16}
            )
        else:
            blocks = {-1: 128, -2: 128} if scales.dim() == 4 else None
            values[f"{module}.weight"] = FP8QTensor(shape, torch.float32, codes).dequantize(
                scale=scales[:, 0, :, 0] if blocks else scales, block_sizes=blocks
            )
    return values


def scales_and_zeros(weight, bits, group):
    """Of [outputs, groups], for rounding to the nearest code. No zero point is 0."""
    blocks = weight.unflatten(1, (-1, group))
    scales = ((blocks.amax(2) - blocks.amin(2)) / (2**bits - 1)).half().float()
    return scales, (-blocks.amin(2) / scales).round().clamp(1, 2**bits - 1)


def store_layers(folder, layers, settings):
    def replace(tensors):
        for name, parts in layers.items():
            del tensors[f"{name}.weight"]
            tensors.update({f"{name}.{part}": each for part, each in parts.items()})

    edit_tensors(folder, replace)
    edit_config(folder, quantization_config=settings)


def by_awq(folder, model, group=64):
    from auto_round.export.export_to_awq.utils import WQLinear_GEMM, dequantize_gemm

    values, layers = plain_values(model), {}
    for name, module in projections(model).items():
        scales, zeros = scales_and_zeros(module.weight.data, 4, group)
        layer = WQLinear_GEMM.from_linear(
            module, 4, group, scales=scales.T.contiguous(), zeros=zeros.T.contiguous(), device="cpu"
        )
        layers[name] = layer.state_dict()
        decoded = dequantize_gemm(layer.qweight, layer.qzeros, layer.scales.float(), 4, group)
        values[f"{name}.weight"] = decoded.T.contiguous()
    settings = {"quant_method": "awq", "bits": 4, "group_size": group, "version": "gemm"}
    store_layers(folder, layers, settings | {"zero_point": True})
    return values


def by_gptq(folder, model, bits=4, group=64, has_indices=False):
    from auto_round_extension.torch.qlinear_torch_zp import QuantLinear

    def packed(weight, order):
        linear = torch.nn.Linear(*weight.shape[::-1], bias=False)
        linear.weight.data = weight
        layer = QuantLinear(bits, group, *weight.shape[::-1], bias=False, g_idx=has_indices)
        layer.pack(linear, *scales_and_zeros(weight, bits, group), device="cpu")
        if has_indices:
            layer.g_idx = layer.g_idx[order]
        return layer

    def applied(layer):
        layer.scales = layer.scales.float()
        return layer(torch.eye(layer.infeatures)).T

    values, layers = plain_values(model), {}
    for name, module in projections(model).items():
        weight, order = module.weight.data, torch.randperm(module.in_features)
        layers[name] = packed(weight, order).state_dict()
        # The layer's forward pass fails if it has more outputs than inputs.
        rows = [applied(packed(each, order)) for each in weight.split(len(order))]
        values[f"{name}.weight"] = torch.cat(rows)
    settings = {"quant_method": "gptq", "bits": bits, "group_size": group, "desc_act": has_indices}
    store_layers(folder, layers, settings)
    return values


FP8_TENSOR = {"num_bits": 8, "type": "float", "strategy": "tensor"}
WRITERS = {
    "ct-fp8": preset("FP8", kv_cache_scheme=FP8_TENSOR),
    "ct-fp8-channel": preset("FP8_DYNAMIC"),
    "ct-fp8-block": preset("FP8_BLOCK"),
    "ct-int8": preset("W8A8"),
    "ct-w4a16": preset("W4A16"),
    "ct-w4a16-asymmetric": preset("W4A16_ASYM"),
    "ct-w8a16": preset("W8A16"),
    "ct-nvfp4": preset("NVFP4"),
    "ct-mxfp4": preset("MXFP4A16"),
    "ct-mxfp8": preset("MXFP8A16"),
    "ct-mixed": groups(
        integers(3, ["re:.*(q|k|v)_proj"], group_size=32, symmetric=False),
        integers(6, ["re:.*o_proj"], strategy="channel"),
        integers(2, ["re:.*(gate|up)_proj"], group_size=64),
        {"targets": ["re:.*down_proj"], "weights": FP8_TENSOR},
    ),
    "modelopt-fp8": partial(by_modelopt, name="FP8_DEFAULT_CFG", quantizes_cache=True),
    "modelopt-fp8-block": partial(by_modelopt, name="FP8_2D_BLOCKWISE_WEIGHT_ONLY_CFG"),
    "modelopt-nvfp4": partial(by_modelopt, name="NVFP4_DEFAULT_CFG"),
    "gptq": by_gptq,
    "gptq-3-reordered": partial(by_gptq, bits=3, group=32, has_indices=True),
    "awq": by_awq,
    "bnb-nf4-nested": partial(
        by_bitsandbytes,
        load_in_4bit=True,
        bnb_4bit_quant_type="nf4",
        bnb_4bit_use_double_quant=True,
    ),
    "bnb-fp4-in-bf16": partial(
        by_bitsandbytes,
        load_in_4bit=True,
        bnb_4bit_quant_type="fp4",
        bnb_4bit_quant_storage="bfloat16",
    ),
    "bnb-int8": partial(by_bitsandbytes, load_in_8bit=True),
    "torchao-fp8": partial(by_torchao, name="Float8WeightOnlyConfig"),
    "torchao-int8": partial(by_torchao, name="Int8WeightOnlyConfig"),
}


def save_quantized(folder, writer):
    model = save_model(folder, MODEL)
    values = writer(folder, model)
    save_byte_level(folder)
    return Quantized(folder, values)
