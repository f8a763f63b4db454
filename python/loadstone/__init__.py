"""Loads, converts and saves ML model weights.

>>> tensors = loadstone.load("Qwen3-0.6B", framework="torch", dtype="float32")
>>> with loadstone.open("Qwen3-0.6B") as checkpoint:
...     loadstone.save("half.safetensors", checkpoint.cast("float16"))

`loadstone.safetensors` has the API of the safetensors package.
"""

from loadstone import _native
from loadstone._architectures import Architecture, architectures
from loadstone._average import average
from loadstone._checkpoint import Checkpoint
from loadstone._errors import CheckpointWarning, Error
from loadstone._info import Scaling, TensorInfo
from loadstone._job_results import (
    ConvertResult,
    DiffOutcome,
    DiffResult,
    DiffSum,
    MetadataDiff,
    NonFinite,
    QuantizationReport,
    TensorDiff,
    VerifyResult,
)
from loadstone._jobs import convert, diff, verify
from loadstone._load import load, load_into, load_model, open
from loadstone._memory import MemoryStats, memory, reset_peak
from loadstone._model_weights import LayerConfig, ModelWeights, Module
from loadstone._named_savers import save_gguf, save_safetensors, savez, savez_compressed
from loadstone._pull import pull
from loadstone._save import Writer, save
from loadstone._scope import Scope
from loadstone._sharding import Segment
from loadstone._transformers import patch_transformers, unpatch_transformers

__version__: str = _native.version()

__all__ = [
    "Architecture",
    "Checkpoint",
    "CheckpointWarning",
    "ConvertResult",
    "DiffOutcome",
    "DiffResult",
    "DiffSum",
    "Error",
    "LayerConfig",
    "MemoryStats",
    "MetadataDiff",
    "ModelWeights",
    "Module",
    "NonFinite",
    "QuantizationReport",
    "Scaling",
    "Scope",
    "Segment",
    "TensorDiff",
    "TensorInfo",
    "VerifyResult",
    "Writer",
    "architectures",
    "average",
    "convert",
    "diff",
    "load",
    "load_into",
    "load_model",
    "memory",
    "open",
    "patch_transformers",
    "pull",
    "reset_peak",
    "save",
    "save_gguf",
    "save_safetensors",
    "savez",
    "savez_compressed",
    "unpatch_transformers",
    "verify",
]
