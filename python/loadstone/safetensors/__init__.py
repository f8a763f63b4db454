"""The API of the safetensors package, version 0.8, module for module.

>>> from loadstone.safetensors import safe_open
>>> from loadstone.safetensors.torch import load_file, save_file
"""

from loadstone.safetensors._errors import SafetensorError
from loadstone.safetensors._reading import deserialize, safe_open
from loadstone.safetensors._writing import TensorSpec, serialize, serialize_file

__version__ = "0.8.0"
"""Of the API that this follows, for programs that check it."""

__all__ = [
    "SafetensorError",
    "TensorSpec",
    "deserialize",
    "safe_open",
    "serialize",
    "serialize_file",
]
