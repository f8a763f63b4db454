"""diffusers loads the pipelines that are converted, and finds its own values in them."""

import diffusers
import pytest
import torch

import loadstone
import tiny_pipelines
from tiny_pipelines import models_of


def weights_of(pipeline):
    return {
        f"{folder}.{name}": tensor
        for folder, model in models_of(pipeline).items()
        for name, tensor in model.state_dict().items()
    }


def assert_loads_as(folder, original, dtype=torch.float32, **options):
    """It loads in F32, so that a file which was not cast shows by its values."""
    loaded = diffusers.DiffusionPipeline.from_pretrained(folder, dtype=torch.float32, **options)
    expected = {name: tensor.to(dtype).float() for name, tensor in weights_of(original).items()}
    torch.testing.assert_close(weights_of(loaded), expected, rtol=0, atol=0)
    return loaded


def picture_by(pipeline):
    settings = {"num_inference_steps": 2, "height": 16, "width": 16, "output_type": "pt"}
    return pipeline("a cat", generator=torch.Generator().manual_seed(0), **settings).images


@pytest.mark.parametrize("make", [tiny_pipelines.stable_diffusion, tiny_pipelines.flux])
def test_a_converted_pipeline_loads_and_draws(cli, tmp_path, make):
    original = make()
    original.save_pretrained(tmp_path / "in")
    options = ["--dtype", "BF16", "--max-shard-size", "20kB"]
    assert cli("convert", tmp_path / "in", tmp_path / "out", *options).stderr == ""
    assert (tmp_path / "out/vae/diffusion_pytorch_model.safetensors.index.json").exists()
    loaded = assert_loads_as(tmp_path / "out", original, torch.bfloat16)
    for model in models_of(original).values():
        for parameter in model.parameters():
            parameter.data = parameter.data.bfloat16().float()
    torch.testing.assert_close(picture_by(loaded), picture_by(original))


@pytest.mark.parametrize(
    "saved_as", [{"safe_serialization": False}, {"variant": "fp16", "max_shard_size": "100KB"}]
)
def test_pickles_and_sharded_variants_get_the_usual_names(cli, tmp_path, saved_as):
    original = tiny_pipelines.stable_diffusion()
    original.save_pretrained(tmp_path / "in", **saved_as)
    cli("convert", tmp_path / "in", tmp_path / "out")
    assert_loads_as(tmp_path / "out", original, use_safetensors=True)


def test_the_library_loads_a_pipeline_and_saves_its_views(tmp_path):
    original = tiny_pipelines.stable_diffusion()
    original.save_pretrained(tmp_path / "in")
    loaded = loadstone.load(tmp_path / "in", framework="torch")
    assert "unet.conv_in.weight" in loaded and "vae.decoder.conv_in.weight" in loaded
    for name, tensor in weights_of(original).items():
        assert name.startswith("text_encoder.") or torch.equal(loaded[name], tensor)
    loadstone.save(tmp_path / "out", loadstone.open(tmp_path / "in").cast("F16"))
    assert_loads_as(tmp_path / "out", original, torch.float16)


def test_quantising_a_view_treats_each_component_as_it_does_alone(tmp_path):
    tiny_pipelines.flux().save_pretrained(tmp_path / "in")
    whole = loadstone.open(tmp_path / "in").quantize("mlx-4", group_size=32, keep="vae.*")
    loadstone.save(tmp_path / "out", whole)
    for name in "transformer", "text_encoder_2":
        alone = loadstone.open(tmp_path / "in" / name).quantize("mlx-4", group_size=32)
        loadstone.save(tmp_path / name, alone)
        for file in (tmp_path / name).iterdir():
            assert (tmp_path / "out" / name / file.name).read_bytes() == file.read_bytes()
    config = "vae/config.json"
    assert (tmp_path / "out" / config).read_bytes() == (tmp_path / "in" / config).read_bytes()


def test_a_pickled_dense_module_is_cast_under_its_own_name(cli, tmp_path):
    dense = {"linear.weight": torch.randn(4, 8)}
    (tmp_path / "in/2_Dense").mkdir(parents=True)
    torch.save({"embed.weight": torch.randn(3, 8)}, tmp_path / "in/pytorch_model.bin")
    torch.save(dense, tmp_path / "in/2_Dense/pytorch_model.bin")
    cli("convert", tmp_path / "in", tmp_path / "out", "--dtype", "F16")
    found = torch.load(tmp_path / "out/2_Dense/pytorch_model.bin", weights_only=True)
    expected = {name: tensor.half() for name, tensor in dense.items()}
    torch.testing.assert_close(found, expected, rtol=0, atol=0)
