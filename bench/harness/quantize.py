"""Compares the quantisation codecs with ggml's and MLX's, and `convert` with llama-quantize.

Exits with 1 if a target is missed.
"""

import argparse
import subprocess
import sys
import tempfile
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download  # type: ignore[import-not-found,unused-ignore]

from harness import codec_rates, system
from harness.commands import Converter
from harness.markdown import mebibytes, table
from harness.models import CHAT_MODEL

MIX = "Q4_K_M"
TARGET_RATIO = 3
MEMORY_BOUND = 256 << 20
SAMPLE_VALUES = 1 << 20


def export(program: Path, model: str, destination: Path) -> Path:
    if not Path(model).exists():
        model = snapshot_download(model, allow_patterns=["*.safetensors", "*.json", "*.txt"])
    subprocess.run([program, "convert", model, destination], stdout=sys.stderr, check=True)
    return destination


def sample_of(source: Path) -> codec_rates.Floats:
    """As many values from the start of each matrix whose rows are whole blocks of 256."""
    matrices = [
        tensor
        for tensor in gguf.GGUFReader(source).tensors
        if len(tensor.shape) == 2 and tensor.shape[0] % codec_rates.ROW == 0
    ]
    parts = []
    for tensor in matrices:
        rows = -(-SAMPLE_VALUES // (len(matrices) * int(tensor.shape[0])))
        parts.append(gguf.dequantize(tensor.data[:rows], tensor.tensor_type).ravel())
    if sum(map(len, parts)) < codec_rates.TILE:
        sys.exit(f"{source} has too few weights in rows that divide by {codec_rates.ROW}")
    return np.concatenate(parts)


def report_codecs(source: Path, programs: Path, llama: Path) -> bool:
    print("Timing the codecs", file=sys.stderr)
    values = sample_of(source)
    results = codec_rates.compare_all(
        values, programs / "bench_codecs.so", llama / "lib/libggml-base.so"
    )
    print(
        f"Millions of values a second on one thread, at best. Encoding is of {values.size:,} of "
        f"the model's weights as F32, and decoding of {codec_rates.TILE:,}, in cache. The peer is "
        "ggml, or MLX on the CPU.\n"
    )
    print(table(codec_rates.HEADINGS, (result.cells() for result in results)), end="\n\n")
    return all(result.met for result in results)


def report_errors(source: Path, ours: Path, peers: Path) -> bool:
    """Compares the two outputs, tensor by tensor."""
    originals, our_tensors, peers_tensors = (
        {tensor.name: tensor for tensor in gguf.GGUFReader(path).tensors}
        for path in (source, ours, peers)
    )
    kinds = {name: tensor.tensor_type for name, tensor in peers_tensors.items()}
    if kinds != {name: tensor.tensor_type for name, tensor in our_tensors.items()}:
        sys.exit("the two programs wrote different tensors, or chose different dtypes")

    def errors_of(name: str) -> list[float]:
        values = gguf.dequantize(originals[name].data, originals[name].tensor_type).ravel()
        decoded = (gguf.dequantize(each[name].data, kinds[name]) for each in both)
        return [codec_rates.rms_error(each, values) for each in decoded]

    both = our_tensors, peers_tensors
    lines = []
    for kind in sorted(set(kinds.values())):
        names = [name for name in kinds if kinds[name] == kind]
        if kind.name.endswith("_K"):
            errors = np.array([errors_of(name) for name in names])
            sizes = [originals[name].n_elements for name in names]
            overall = np.sqrt(np.average(errors**2, axis=0, weights=sizes))
            worst = (errors[:, 0] / errors[:, 1]).max()
            met, cells = worst <= 1, [*(f"{error:.6f}" for error in overall), f"{worst:.3f}"]
        else:
            met = all(np.array_equal(*(each[name].data for each in both)) for name in names)
            cells = ["same bytes" if met else "other bytes", "", ""]
        lines.append([kind.name, str(len(names)), *cells, "yes" if met else "**no**"])
    headings = ["Dtype", "Tensors", "RMS error", "`llama-quantize`", "Worst tensor's ratio", "Met"]
    print(table(headings, lines))
    return all(line[-1] == "yes" for line in lines)


def report_convert(source: Path, folder: Path, programs: Path, llama: Path, runs: int) -> bool:
    output, peers_output = folder / "ours.gguf", folder / "peers.gguf"
    ours = Converter(
        "loadstone convert",
        [[programs / "loadstone", "convert", source, output, "--quantize", MIX, "--no-sync"]],
        [output],
    )
    peer = Converter(
        "llama-quantize",
        [[llama / "bin/llama-quantize", source, peers_output, MIX, str(system.CPUS)]],
        [peers_output],
    )
    for done in range(runs):
        print(f"Converting: round {done + 1} of {runs}", file=sys.stderr)
        ours.run(source)
        peer.run(source)
    ratio = peer.median / ours.median
    met = ratio >= TARGET_RATIO and ours.peak_bytes <= MEMORY_BOUND
    print(
        f"From a cached GGUF of {mebibytes(source.stat().st_size)} MiB to {MIX}, on {system.CPUS} "
        f"threads, with no sync. Medians of {runs}.\n"
    )
    target = f"{TARGET_RATIO}, in {mebibytes(MEMORY_BOUND)} MiB"
    lines = [
        [*ours.cells(), f"{ratio:.1f}", target, "yes" if met else "**no**"],
        [*peer.cells(), "", "", ""],
    ]
    headings = ["Program", "Seconds", "Output MiB", "Peak MiB", "Ratio", "Target", "Met"]
    print(table(headings, lines), end="\n\n")
    return report_errors(source, output, peers_output) and met


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/codecs", description=__doc__)
    parser.add_argument(
        "--model",
        default=CHAT_MODEL,
        help="an unquantised GGUF, a model's folder or its name on the Hub (default: %(default)s)",
    )
    parser.add_argument("--runs", type=int, default=5, help="of each program (default: 5)")
    parser.add_argument("--data", type=Path, required=True, help="where the files go for a while")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--llama", type=Path, required=True, help="where llama.cpp is installed")
    arguments = parser.parse_args()
    programs, llama = arguments.programs, arguments.llama
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    if not (llama / "bin/llama-quantize").exists():
        parser.error(f"there is no llama.cpp in {llama}: give --llama, or see scripts/setup")

    arguments.data.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=arguments.data) as folder:
        source = Path(arguments.model)
        if source.suffix != ".gguf":
            source = export(programs / "loadstone", arguments.model, Path(folder, "in.gguf"))
        print(f"{arguments.model}, on {system.describe(arguments.data)['CPU']}.\n")
        codecs_met = report_codecs(source, programs, llama)
        convert_met = report_convert(source, Path(folder), programs, llama, arguments.runs)
    return 0 if codecs_met and convert_met else 1


if __name__ == "__main__":
    sys.exit(main())
