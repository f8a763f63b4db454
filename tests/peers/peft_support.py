"""Makes adapters with PEFT."""

import peft
import torch

ATTENTION = ["q_proj", "v_proj"]


def randomize_trainable(model, deviation=0.2):
    with torch.no_grad():
        for parameter in model.parameters():
            if parameter.requires_grad:
                parameter.normal_(std=deviation)


def trained(model, folder, options, deviation=0.2, **saving):
    """Saves an adapter all of whose trainable values are random."""
    config = peft.LoraConfig(**{"r": 4, "lora_alpha": 6, "target_modules": ATTENTION, **options})
    model = peft.get_peft_model(model, config).eval()
    torch.manual_seed(1)
    randomize_trainable(model, deviation)
    model.save_pretrained(folder, **saving)
    return model
