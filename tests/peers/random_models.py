"""Small models of transformers with random weights, and settings that several tests give them."""

import json

import torch
import transformers

LINEAR = {"rope_type": "linear", "factor": 8.0}
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 256}
LLAMA3 = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 128,
}
VISION = {
    "model_type": "siglip_vision_model",
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
    "image_size": 8,
    "patch_size": 4,
}


def multimodal_gemma(text_settings):
    return {
        "model_type": "gemma3",
        "text_config": text_settings,
        "vision_config": VISION,
        "mm_tokens_per_image": 4,
    }


def written_config(folder, settings):
    """Leaves `settings` as the folder's config, and gives what transformers reads in it."""
    (folder / "config.json").write_text(json.dumps(settings))
    return transformers.AutoConfig.from_pretrained(folder)


def random_model(config, matrix_std=None, vector_std=0.7):
    """The same in every run. No weight is zero or one, so each one counts.

    With no `matrix_std`, each matrix keeps its outputs about as large as its inputs.
    """
    torch.manual_seed(0)
    model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.float32).eval()
    with torch.no_grad():
        for parameter in model.parameters():
            std = matrix_std or 1.2 / parameter.shape[-1] ** 0.5
            parameter.normal_(std=std if parameter.dim() > 1 else vector_std)
    return model
