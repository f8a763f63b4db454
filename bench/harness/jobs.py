"""Times whole commands of the program beside what they replace.

Exits with 1 if a target is missed.
"""

import argparse
import json
import math
import sys
import tempfile
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

import gguf
import numpy as np
from huggingface_hub import snapshot_download  # type: ignore[import-not-found,unused-ignore]
from safetensors.numpy import save_file

from harness import folder_to_gguf, system
from harness.commands import Converter
from harness.markdown import mebibytes, table
from harness.models import tokenized_folder
from harness.stored import map_tensors
from harness.trial import Places, TrialError

EXPERTS_MODEL = "ibm-granite/granite-3.1-1b-a400m-instruct"
ADAPTER_RANK = 16
MEMORY_BOUND = 256 << 20


@dataclass
class Race:
    title: str
    source: Path
    ours: Converter
    other: Converter
    least_speed: float
    """The target, as the other's time over ours."""
    check: Callable[[], None]
    """Raises `TrialError` for a wrong result."""

    @property
    def speed(self) -> float:
        return self.other.median / self.ours.median

    @property
    def met(self) -> bool:
        return self.speed >= self.least_speed and self.ours.peak_bytes <= MEMORY_BOUND

    def cells(self) -> list[str]:
        return [
            self.title,
            f"{self.ours.median:.2f}",
            mebibytes(self.ours.peak_bytes),
            f"{self.other.median:.2f}, {self.other.name}",
            mebibytes(self.other.peak_bytes),
            f"{self.speed:.2f}",
            f"{self.least_speed:.2f}",
            "yes" if self.met else "**no**",
        ]


def require_same_tensor_types(first: Path, second: Path) -> None:
    ours, others = (
        {tensor.name: tensor.tensor_type for tensor in gguf.GGUFReader(path).tensors}
        for path in (first, second)
    )
    if ours != others:
        raise TrialError(f"{first} and {second} differ in their tensors or their types")


def experts_model() -> Path:
    wanted = ["model.safetensors", "*.json", "*.txt"]
    return Path(snapshot_download(EXPERTS_MODEL, allow_patterns=wanted))


def experts_to_gguf(places: Places, scratch: Path) -> Iterator[Race]:
    folder = experts_model()
    ours, plain, theirs = (scratch / f"{name}.gguf" for name in ("ours", "plain", "theirs"))
    peer = folder_to_gguf.peers_commands(places.tools, folder, plain, theirs)
    yield Race(
        "Granite MoE to Q4_K_M",
        folder,
        Converter("Loadstone", folder_to_gguf.our_commands(places.programs, folder, ours), [ours]),
        Converter("llama.cpp", peer, [plain, theirs]),
        least_speed=15,
        check=lambda: require_same_tensor_types(ours, theirs),
    )


def write_adapter(model: Path, folder: Path) -> None:
    """As PEFT saves one for every matrix of the layers, with the model's tokenizer."""
    generator = np.random.default_rng(0)
    factors, parameters = {}, []
    for name, tensor in map_tensors(model / "model.safetensors").items():
        if ".layers." not in name or len(tensor.shape) < 2 or "router" in name:
            continue
        *experts, rows, columns = tensor.shape
        rank = ADAPTER_RANK * math.prod(experts)
        module = name.removesuffix(".weight")
        if experts:
            parameters.append(name)
        for factor, shape in (("A", (rank, columns)), ("B", (rows, rank))):
            values = generator.standard_normal(shape, np.float32) / 50
            factors[f"base_model.model.{module}.lora_{factor}.weight"] = values
    config = {"r": ADAPTER_RANK, "lora_alpha": 32, "target_parameters": parameters}
    folder.mkdir()
    save_file(factors, folder / "adapter_model.safetensors")
    (folder / "adapter_config.json").write_text(json.dumps({**config, "peft_version": "0.22.0"}))
    for file in model.glob("tokenizer*.json"):  # Saved again, so its bytes are other ones.
        (folder / file.name).write_text(json.dumps(json.loads(file.read_text()), indent=1))


def require_other_values(first: Path, second: Path) -> None:
    require_same_tensor_types(first, second)
    ours, others = (gguf.GGUFReader(path).tensors for path in (first, second))
    for one, other in zip(ours, others, strict=True):
        is_adapted = one.name.startswith("blk.") and one.tensor_type.name != "F32"
        if np.array_equal(one.data, other.data) == is_adapted:
            raise TrialError(f"wrong result in {one.name}")


def merging(places: Places, scratch: Path) -> Iterator[Race]:
    merged, plain = scratch / "merged.gguf", scratch / "plain.gguf"
    models = {"Qwen3-0.6B's shapes": tokenized_folder(places.data), "Granite MoE": experts_model()}
    for index, (title, folder) in enumerate(models.items()):
        adapter = scratch / f"adapter-{index}"
        write_adapter(folder, adapter)
        (command,) = folder_to_gguf.our_commands(places.programs, folder, merged)
        yield Race(
            f"{title} to Q4_K_M, with a LoRA of rank {ADAPTER_RANK}",
            folder,
            Converter("Loadstone", [[*command, "--lora", adapter]], [merged]),
            Converter(
                "no LoRA", folder_to_gguf.our_commands(places.programs, folder, plain), [plain]
            ),
            least_speed=1 / 1.3,
            check=lambda: require_other_values(merged, plain),
        )


PARTS = {"gguf": experts_to_gguf, "lora": merging}


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/jobs", description=__doc__)
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--runs", type=int, default=5, help="of Loadstone (default: 5)")
    parser.add_argument("--data", type=Path, required=True, help="where the files go")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    parser.add_argument("--tools", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    places = Places(data=arguments.data, programs=arguments.programs, tools=arguments.tools)
    places.data.mkdir(parents=True, exist_ok=True)

    races = []
    for part in arguments.parts:
        with tempfile.TemporaryDirectory(dir=places.data) as scratch:
            for race in PARTS[part](places, Path(scratch)):
                print(f"Timing: {race.title}", file=sys.stderr)
                for _ in range(arguments.runs):
                    race.ours.run(race.source)
                    # A peer that takes minutes varies little.
                    if sum(race.other.seconds) < 60:
                        race.other.run(race.source)
                race.check()
                races.append(race)
    cpu = system.describe(places.data)["CPU"]
    print(f"Median seconds from a cached source, with no sync, on {cpu}.\n")
    headings = ["Job", "Loadstone", "Peak MiB", "Beside", "Peak MiB", "Speed", "Target", "Met"]
    print(table(headings, (race.cells() for race in races)))
    return 0 if all(race.met for race in races) else 1


if __name__ == "__main__":
    sys.exit(main())
