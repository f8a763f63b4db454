"""Tiny diffusers pipelines with random weights. Each call gives the same values."""

import string

import diffusers
import torch
import transformers

TEXT_WIDTH = 32


def stable_diffusion():
    """A UNet with a VAE, CLIP's text encoder and tokenizer, and a scheduler."""
    torch.manual_seed(0)
    unet = diffusers.UNet2DConditionModel(
        sample_size=8,
        block_out_channels=(32, 64),
        layers_per_block=1,
        down_block_types=("CrossAttnDownBlock2D", "DownBlock2D"),
        up_block_types=("UpBlock2D", "CrossAttnUpBlock2D"),
        cross_attention_dim=TEXT_WIDTH,
        norm_num_groups=8,
    )
    return _perturbed(
        diffusers.StableDiffusionPipeline(
            unet=unet,
            vae=_vae(),
            text_encoder=_clip_text_encoder(),
            tokenizer=_clip_tokenizer(),
            scheduler=diffusers.DDIMScheduler(clip_sample=False, steps_offset=1),
            safety_checker=None,
            feature_extractor=None,
            requires_safety_checker=False,
        )
    )


def flux():
    """A transformer with one block of each kind, a VAE, and the text encoders of CLIP and T5."""
    torch.manual_seed(0)
    transformer = diffusers.FluxTransformer2DModel(
        in_channels=16,
        num_layers=1,
        num_single_layers=1,
        attention_head_dim=16,
        num_attention_heads=2,
        joint_attention_dim=TEXT_WIDTH,
        pooled_projection_dim=TEXT_WIDTH,
        axes_dims_rope=(4, 4, 8),
    )
    t5 = transformers.T5Config(
        vocab_size=64, d_model=TEXT_WIDTH, d_kv=8, d_ff=64, num_layers=1, num_heads=4
    )
    return _perturbed(
        diffusers.FluxPipeline(
            transformer=transformer,
            vae=_vae(shift_factor=0.1),
            text_encoder=_clip_text_encoder(),
            tokenizer=_clip_tokenizer(),
            text_encoder_2=transformers.T5EncoderModel(t5),
            tokenizer_2=_t5_tokenizer(),
            scheduler=diffusers.FlowMatchEulerDiscreteScheduler(),
        )
    )


def models_of(pipeline):
    """By subfolder, the parts that have weights."""
    parts = pipeline.components.items()
    return {name: part for name, part in parts if isinstance(part, torch.nn.Module)}


def _perturbed(pipeline):
    """Norms start as ones and biases as zeros, which would hide a mix-up among them."""
    for model in models_of(pipeline).values():
        model.eval()
        with torch.no_grad():
            for parameter in model.parameters():
                parameter += 0.02 * torch.randn_like(parameter)
    pipeline.set_progress_bar_config(disable=True)
    return pipeline


def _vae(**settings):
    return diffusers.AutoencoderKL(
        block_out_channels=(8, 16),
        down_block_types=("DownEncoderBlock2D",) * 2,
        up_block_types=("UpDecoderBlock2D",) * 2,
        norm_num_groups=4,
        **settings,
    )


def _clip_text_encoder():
    config = transformers.CLIPTextConfig(
        vocab_size=64,
        hidden_size=TEXT_WIDTH,
        intermediate_size=64,
        num_hidden_layers=2,
        num_attention_heads=4,
        max_position_embeddings=16,
        bos_token_id=0,
        eos_token_id=1,
        pad_token_id=1,
    )
    return transformers.CLIPTextModel(config)


def _clip_tokenizer():
    letters = [letter + end for end in ("", "</w>") for letter in string.ascii_lowercase]
    tokens = ["<|startoftext|>", "<|endoftext|>", *letters]
    vocab = {token: index for index, token in enumerate(tokens)}
    return transformers.CLIPTokenizer(vocab=vocab, merges=[], model_max_length=16)


def _t5_tokenizer():
    tokens = ["<pad>", "</s>", "<unk>", "\u2581", *string.ascii_lowercase]
    vocab = [(token, -1.0) for token in tokens]
    return transformers.T5Tokenizer(vocab=vocab, extra_ids=0, model_max_length=16)
