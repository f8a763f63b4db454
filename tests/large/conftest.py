"""Real models, and peers that are too heavy for CI. `scripts/test-large` runs these."""

from pathlib import Path

import pytest
from huggingface_hub import snapshot_download

from llama_cpp_support import LLAMA_CPP


@pytest.fixture(scope="session")
def llama_cpp():
    """The folder in which llama.cpp is installed."""
    return LLAMA_CPP


@pytest.fixture(scope="session")
def download():
    """`download(name)` gives the folder of a model on the Hub."""

    def folder_of(name):
        wanted = ["*.json", "*.txt", "*.model", "*.jinja", "model.safetensors"]
        return Path(snapshot_download(name, allow_patterns=wanted, ignore_patterns="o*/*"))

    return folder_of
