"""Times loading a cached safetensors file onto one GPU, beside the peers and the two floors.

The targets are 90% of the slower floor's rate, and 3 times that of safetensors.
"""

import argparse
import json
import statistics
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

from harness.gpu_trial import FLOORS, LOADERS
from harness.markdown import table
from harness.models import QWEN3_0_6B, Model
from random_qwen3 import write_weights

# 7.4 GB, so that the fastest loaders still take a tenth of a second.
_SIZES = replace(
    QWEN3_0_6B,
    hidden_size=4096,
    intermediate_size=12288,
    num_attention_heads=32,
    num_hidden_layers=16,
)
_MODEL = Model("qwen3-8b-16-layers", lambda path: write_weights(path, _SIZES))
_OPTIONAL = ("fastsafetensors", "instanttensor")


def measure(path: Path, device: str, runs: int) -> dict[str, list[float]]:
    """The first round fills the page cache, and is not counted."""
    times: dict[str, list[float]] = {name: [] for name in FLOORS | LOADERS}
    checksums = {}
    for _ in range(runs + 1):
        for name in list(times):
            command = [sys.executable, "-m", "harness.gpu_trial", name, str(path), device]
            trial = subprocess.run(command, capture_output=True, text=True, check=False)
            if trial.returncode != 0 and name not in _OPTIONAL:
                sys.exit(f"{name} failed:\n{trial.stderr}")
            if trial.returncode != 0:
                print(f"{name} is left out: {trial.stderr.strip()[-200:]}", file=sys.stderr)
                del times[name]
                continue
            result = json.loads(trial.stdout.splitlines()[-1])
            times[name].append(result["seconds"])
            if name in LOADERS:
                checksums[name] = result["fingerprint"]
        if len(set(checksums.values())) != 1:
            sys.exit(f"the loaders' values differ: {checksums}")
    return {name: seconds[1:] for name, seconds in times.items()}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="where the model is made and kept")
    parser.add_argument("--file", type=Path, help="a safetensors file to load in its place")
    parser.add_argument("--device", default="cuda:0")
    parser.add_argument("--runs", type=int, default=5)
    arguments = parser.parse_args()

    path = arguments.file or _MODEL.file(arguments.data)
    times = measure(path, arguments.device, arguments.runs)
    rates = {name: path.stat().st_size / statistics.median(each) for name, each in times.items()}
    lines = [
        [name, f"{rates[name] / 1e9:.1f}", f"{min(each):.3f} to {max(each):.3f}"]
        for name, each in times.items()
    ]
    print(table([f"On {arguments.device}", "GB/s, median", "Seconds"], lines))
    ours = rates["loadstone"]
    print(f"\n{ours / min(rates[name] for name in FLOORS):.0%} of the floor's rate (target: 90%)")
    print(f"{ours / rates['safetensors']:.1f} times safetensors' (target: 3)")


if __name__ == "__main__":
    main()
