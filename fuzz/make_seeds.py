"""Makes seeds/ again. Run it in the environment of `scripts/setup peers`."""

from pathlib import Path

import torch

import file_seeds
import model_seeds
import remote_seeds
import scheme_seeds
import training_seeds

MAKERS = {
    "safetensors": file_seeds.safetensors_seeds,
    "npy": file_seeds.npy_seeds,
    "zip": file_seeds.zip_seeds,
    "pickle": file_seeds.pickle_seeds,
    "gguf": file_seeds.gguf_seeds,
    "imatrix": file_seeds.imatrix_seeds,
    "onnx": file_seeds.onnx_seeds,
    "shard_index": file_seeds.shard_index_seeds,
    "training": training_seeds.training_seeds,
    "model_config": model_seeds.model_config_seeds,
    "schemes": scheme_seeds.scheme_seeds,
    "adapter_config": model_seeds.adapter_config_seeds,
    "tokenizer": model_seeds.tokenizer_seeds,
    "http_response": remote_seeds.http_response_seeds,
    "hub_listing": remote_seeds.hub_listing_seeds,
    "s3_xml": remote_seeds.s3_xml_seeds,
    "hub_address": remote_seeds.hub_address_seeds,
}

if __name__ == "__main__":
    torch.manual_seed(0)
    for target, make in MAKERS.items():
        folder = Path(__file__).parent / "seeds" / target
        folder.mkdir(parents=True, exist_ok=True)
        for name, content in make().items():
            (folder / name).write_bytes(content)
