"""One timed run of the row that turns a model's folder into a quantised GGUF."""

import sys
from pathlib import Path

import gguf
import numpy as np

from harness import system
from harness.commands import Command, time_commands
from harness.contestants import Contestant
from harness.models import LARGE_TENSORS, tokenized_folder
from harness.stored import map_tensors
from harness.trial import Places, Sample, TrialError

MIX = "Q4_K_M"
# Of the RMS error over the values' own RMS. Q4_K loses about 0.07 of normal values.
LARGEST_ERROR = 0.08
SAMPLED_ROWS = 16


def our_commands(programs: Path, folder: Path, output: Path) -> list[Command]:
    return [[programs / "loadstone", "convert", folder, output, "--quantize", MIX, "--no-sync"]]


def peers_commands(tools: Path, folder: Path, plain: Path, output: Path) -> list[Command]:
    converter = tools / "llama-converter/convert_hf_to_gguf.py"
    return [
        [sys.executable, converter, folder, "--outfile", plain, "--outtype", "bf16"],
        [tools / "llama/bin/llama-quantize", plain, output, MIX, str(system.CPUS)],
    ]


def run(contestant: Contestant, places: Places) -> Sample:
    folder = tokenized_folder(places.data)
    plain, output = places.data / "plain.gguf", places.data / "output.gguf"
    if contestant.role == "loadstone":
        commands = our_commands(places.programs, folder, output)
    else:
        commands = peers_commands(places.tools, folder, plain, output)
    try:
        sample = time_commands(commands, folder, [plain, output])
        check(gguf.GGUFReader(output), places)
        return sample
    finally:
        plain.unlink(missing_ok=True)
        output.unlink(missing_ok=True)


def check(result: gguf.GGUFReader, places: Places) -> None:
    """Every tensor is there, and each matrix is a K-quant whose last rows are the source's."""
    stored = map_tensors(LARGE_TENSORS.file(places.data))
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.QWEN3, len(stored))
    sources = {names.get_name(name, (".weight",)): tensor for name, tensor in stored.items()}
    if set(sources) != {tensor.name for tensor in result.tensors}:
        raise TrialError("the file has other tensors than the folder")
    for tensor in (each for each in result.tensors if len(each.shape) == 2):
        source = sources[tensor.name]
        rows = source.data.reshape(source.shape[0], -1)[-SAMPLED_ROWS:]
        values = gguf.dequantize(rows, gguf.GGMLQuantizationType.BF16)
        error = gguf.dequantize(tensor.data[-SAMPLED_ROWS:], tensor.tensor_type) - values
        is_close = np.linalg.norm(error) <= LARGEST_ERROR * np.linalg.norm(values)
        if tensor.tensor_type.name not in ("Q4_K", "Q6_K") or not is_close:
            raise TrialError(f"wrong result in {tensor.name}")
