"""One small weight in each quantisation scheme, with the settings that it needs."""

import safetensors.torch
import torch

from file_seeds import Seeds, bundle, counting
from model_seeds import Json, text


def words(*shape: int) -> torch.Tensor:
    return counting(*shape, dtype=torch.int32)


def codes(*shape: int) -> torch.Tensor:
    return counting(*shape, dtype=torch.uint8)


def fp8(*shape: int) -> torch.Tensor:
    return counting(*shape, dtype=torch.float8_e4m3fn)


def json_tensor(value: Json) -> torch.Tensor:
    return torch.tensor(list(text(value)), dtype=torch.uint8)


def layer(parts: dict[str, torch.Tensor], settings: Json, metadata: Json | None = None) -> bytes:
    tensors = {f"l.{name}": each for name, each in parts.items()}
    texts = {key: text(value).decode() for key, value in (metadata or {}).items()}
    return bundle(
        {
            "config.json": text({"quantization_config": settings}),
            "model.safetensors": safetensors.torch.save(tensors, texts or None),
        }
    )


def compressed(**weights: object) -> Json:
    return {"quant_method": "compressed-tensors", "config_groups": {"a": {"weights": weights}}}


def scheme_seeds() -> Seeds:
    one, halves = counting(1), counting(2, 16, dtype=torch.float16)
    integers = {
        "weight_packed": words(16, 2),
        "weight_scale": halves.T.contiguous(),
        "weight_zero_point": words(2, 2),
        "weight_shape": torch.tensor([16, 16]),
        "weight_g_idx": words(16) % 2,
    }
    state = {"quant_type": "nf4", "blocksize": 8, "shape": [2, 16]}
    nested = {"nested_blocksize": 2, "nested_offset": 0.5}
    four_bits = {
        "weight": codes(16, 1),
        "weight.absmax": codes(4),
        "weight.quant_map": counting(16),
        "weight.nested_absmax": counting(2),
        "weight.nested_quant_map": torch.zeros(256),
        "weight.quant_state.bitsandbytes__nf4": json_tensor(state | nested),
    }
    eight_bits = counting(2, 4, dtype=torch.int8)
    grouped = {"qzeros": words(2, 2), "scales": halves}
    sizes = {"bits": 4, "group_size": 8}
    return {
        "packed": layer(integers, compressed(num_bits=4, group_size=8, symmetric=False)),
        "nvfp4": layer(
            {"weight_packed": codes(2, 16), "weight_scale": fp8(2, 2), "weight_global_scale": one},
            compressed(num_bits=4, type="float", group_size=16),
        ),
        "modelopt": layer(
            {"weight": codes(2, 32), "weight_scale": codes(2, 2), "pre_quant_scale": counting(64)},
            {"quant_method": "modelopt"},
        ),
        "gptq": layer(grouped | {"qweight": words(2, 16)}, sizes | {"quant_method": "gptq"}),
        "awq": layer(grouped | {"qweight": words(16, 2)}, sizes | {"quant_method": "awq"}),
        "nf4": layer(four_bits, {"quant_method": "bitsandbytes"}),
        "int8": layer({"weight": eight_bits, "SCB": counting(2), "weight_format": 0 * codes()}, {}),
        "mxfp4": layer({"w_blocks": codes(2, 2, 2, 16), "w_scales": codes(2, 2, 2)}, {}),
        "torchao": layer(
            {"_weight_qdata": eight_bits, "_weight_scale": counting(2, 2)},
            {"quant_method": "torchao"},
            {"l.weight": {"_type": "Int8Tensor", "_data": {"block_size": [1, 2]}}},
        ),
        "comfy": layer(
            {
                "weight": fp8(2, 2),
                "weight_scale": one,
                "comfy_quant": json_tensor({"format": "float8_e4m3fn"}),
            },
            {},
            {"_quantization_metadata": {"layers": {"l": "float8_e4m3fn"}}},
        ),
    }
