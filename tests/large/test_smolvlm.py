"""The real SmolVLM, converted with its tower, tells llama.cpp's user what a picture shows."""

import json
import os
import shutil
import subprocess

import numpy as np
import pytest
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
SIDE = 512


@pytest.fixture
def folder(tmp_path):
    """The model, set to cut a picture into one tile and not 16, which would take minutes."""
    try:
        snapshot = snapshot_download(MODEL, allow_patterns=["model.safetensors", "*.json", "*.txt"])
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"cannot download {MODEL} from the Hub: {error}")
    linked = shutil.copytree(snapshot, tmp_path / "model", copy_function=os.symlink)
    preprocessor = linked / "preprocessor_config.json"
    settings = json.loads(preprocessor.read_text())
    preprocessor.unlink()
    preprocessor.write_text(json.dumps({**settings, "size": {"longest_edge": SIDE}}))
    return linked


def draw_red_circle(path):
    rows, columns = np.indices((SIDE, SIDE)) - SIDE // 2
    pixels = np.full((SIDE, SIDE, 3), 255, np.uint8)
    pixels[np.hypot(rows, columns) < SIDE / 3] = (220, 0, 0)
    path.write_bytes(f"P6 {SIDE} {SIDE} 255\n".encode() + pixels.tobytes())


def test_it_describes_a_picture(cli, llama_cpp, folder, tmp_path):
    model, mmproj, picture = (tmp_path / name for name in ("m.gguf", "mmproj.gguf", "circle.ppm"))
    draw_red_circle(picture)
    said = cli("convert", folder, model, "--mmproj", mmproj, "--dtype", "F16", "--no-sync").stderr
    assert said == ""
    command = [
        llama_cpp / "bin/llama-mtmd-cli",
        "-m",
        model,
        "--mmproj",
        mmproj,
        "--image",
        picture,
    ]
    options = ["-n", "32", "-t", "1", "-c", "2048", "--temp", "0", "--no-warmup"]
    for question, answer in [
        ("What shape is this?", "circle"),
        ("What color is the shape?", "red"),
    ]:
        result = subprocess.run(
            [*command, "-p", question, *options],
            capture_output=True,
            text=True,
            timeout=600,
            check=False,
        )
        assert result.returncode == 0, result.stderr[-2000:]
        assert answer in {word.strip(".,") for word in result.stdout.lower().split()}, result.stdout
