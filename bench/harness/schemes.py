"""Times decoding a quantised model to BF16, and encoding one, beside each scheme's own library.

Exits with 1 if a target is missed.
"""

import argparse
import shutil
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from safetensors.torch import load_file

from harness import system
from harness.commands import Converter
from harness.markdown import mebibytes, table
from harness.models import pretrained_folder
from harness.scheme_peers import CODECS, ROOM, SECONDS_FILE, Parts, convert
from harness.trial import TrialError

ENCODED = ["fp8", "fp8-block", "nvfp4", "w4a16"]
LEAST_SPEED = {"decode": 5, "encode": 3}
MEMORY_BOUND = 256 << 20
CHECKED = ".layers.3.mlp.down_proj."
HEADINGS = ["Job", "Loadstone", "Peak MiB", "Library"]


@dataclass
class Race:
    direction: str
    scheme: str
    ours: Converter
    peer: Converter
    peers_work: float
    """Its seconds without those of starting Python and importing."""

    @property
    def met(self) -> bool:
        is_fast = self.peers_work >= LEAST_SPEED[self.direction] * self.ours.median
        return is_fast and self.ours.peak_bytes <= MEMORY_BOUND

    def cells(self) -> list[str]:
        return [
            f"{self.direction} {self.scheme}",
            *(f"{self.ours.median:.2f}", mebibytes(self.ours.peak_bytes)),
            f"{self.peers_work:.2f}",
            f"{self.peers_work / self.ours.median:.1f}",
            "yes" if self.met else "**no**",
        ]


def checked_layer(folder: Path) -> Parts:
    stored = load_file(folder / "model.safetensors").items()
    return {name.partition(CHECKED)[2]: each for name, each in stored if CHECKED in name}


def is_right(race: Race, source: Path) -> bool:
    """The libraries round their products to 16 bits on the way, and Loadstone rounds once."""
    layers = [checked_layer(each.outputs[0]) for each in (race.ours, race.peer)]
    if race.direction == "decode":
        ours, theirs = (layer.popitem()[1].float() for layer in layers)
        return bool((ours - theirs).norm() <= 0.005 * theirs.norm())
    weight = checked_layer(source)["weight"].float()
    ours, theirs = (CODECS[race.scheme]().decode(layer).float() - weight for layer in layers)
    return bool(ours.norm() <= theirs.norm())


def run(program: Path, direction: str, scheme: str, source: Path, scratch: Path, runs: int) -> Race:
    print(f"Timing: {direction} {scheme}", file=sys.stderr)
    ours, theirs = scratch / "ours", scratch / "theirs"
    flags = ["--dtype", "BF16"] if direction == "decode" else ["--quantize", scheme]
    own = Converter("Loadstone", [[program, "convert", source, ours, "--no-sync", *flags]], [ours])
    script = [sys.executable, "-m", "harness.scheme_peers", direction, scheme]
    peer = Converter(scheme, [[*script, source, theirs]], [theirs])
    for _ in range(runs):
        own.run(source, ROOM)
    peer.run(source)
    race = Race(direction, scheme, own, peer, float((theirs / SECONDS_FILE).read_text()))
    if not is_right(race, source):
        raise TrialError(f"{direction} {scheme}: wrong result")
    return race


def main() -> int:
    parser = argparse.ArgumentParser(prog="bench/schemes", description=__doc__)
    parser.add_argument("--schemes", nargs="+", choices=CODECS, default=list(CODECS))
    parser.add_argument("--runs", type=int, default=3, help="of Loadstone (default: 3)")
    parser.add_argument("--data", type=Path, required=True, help="where the files go")
    parser.add_argument("--programs", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    program, plain = arguments.programs / "loadstone", pretrained_folder(arguments.data)

    races = []
    for scheme in arguments.schemes:
        with tempfile.TemporaryDirectory(dir=arguments.data) as folder:
            scratch, quantized = Path(folder), Path(folder, "quantized")
            if scheme in ENCODED:
                races.append(run(program, "encode", scheme, plain, scratch, arguments.runs))
                shutil.move(scratch / "theirs", quantized)
            else:
                convert(CODECS[scheme](), True, plain, quantized)
            races.append(run(program, "decode", scheme, quantized, scratch, arguments.runs))
    cpu = system.describe(arguments.data)["CPU"]
    print(f"Seconds for Qwen3-0.6B's shapes, from a cached source and with no sync, on {cpu}.\n")
    races.sort(key=lambda race: race.direction)
    print(table([*HEADINGS, "Speed", "Met"], (race.cells() for race in races)))
    return 0 if all(race.met for race in races) else 1


if __name__ == "__main__":
    sys.exit(main())
