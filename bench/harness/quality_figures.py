"""The rows that bench/quality measures, their JSON, and the targets that they must meet.

The JSON has a `setting`, and `rows` by model, then by series, then by mix. A row of `SIZED` is
filed under the mix whose size it was given. A row has `seconds`, `peak_bytes`, `bytes` and
`divergence`, or else an `error`.
"""

from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Any

Json = dict[str, Any]

PEER, OURS, SIZED = "llama-quantize", "loadstone", "loadstone --size"
MIXES = [
    *["Q2_K", "Q2_K_S", "Q3_K_S", "Q3_K_M", "Q3_K_L", "Q4_K_S", "Q4_K_M", "Q5_K_S", "Q5_K_M"],
    *["Q6_K", "Q4_0", "Q4_1", "Q5_0", "Q5_1", "IQ4_NL", "IQ4_XS", "IQ3_M", "IQ3_S", "IQ3_XS"],
    *["IQ3_XXS", "IQ2_M", "IQ2_S", "IQ2_XS", "IQ2_XXS", "MXFP4_MOE"],
]
SIZED_MIXES = ["Q3_K_M", "Q4_K_M", "Q5_K_M"]

# Of our divergence over the peer's.
LARGEST_RATIO = {OURS: 1.03, SIZED: 0.85}
# Of the peer's time over ours.
LEAST_K_SPEED, LEAST_IQ_SPEED = 10, 5
MEMORY_BOUND = 256 << 20


@dataclass(frozen=True)
class Model:
    title: str
    repository: str
    has_experts: bool = False


MODELS = {
    "gpt2": Model("GPT-2", "openai-community/gpt2"),
    "smollm2": Model("SmolLM2-135M", "HuggingFaceTB/SmolLM2-135M-Instruct"),
    "granite": Model("Granite MoE", "ibm-granite/granite-3.1-1b-a400m-instruct", has_experts=True),
}


def wanted_rows(model: str, mixes: Collection[str] = MIXES) -> Iterator[tuple[str, str]]:
    """Each series and mix, in the order of measuring: `SIZED` needs the peer's size."""
    for mix in MIXES:
        if mix in mixes and (MODELS[model].has_experts or not mix.endswith("_MOE")):
            yield from ((PEER, mix), (OURS, mix))
            if mix in SIZED_MIXES:
                yield SIZED, mix


def measured_row(figures: Json, model: str, series: str, mix: str) -> Json | None:
    """None for a row that failed, or has not been run."""
    row: Json = figures["rows"].get(model, {}).get(series, {}).get(mix, {})
    return row if "divergence" in row else None


@dataclass(frozen=True)
class Comparison:
    """One of our rows beside the peer's."""

    series: str
    mix: str
    ours: Json
    peers: Json

    @property
    def ratio(self) -> float:
        return float(self.ours["divergence"] / self.peers["divergence"])

    @property
    def speed(self) -> float:
        return float(self.peers["seconds"] / self.ours["seconds"])

    @property
    def least_speed(self) -> int:
        if self.series == SIZED:
            return 0
        if self.mix.startswith("IQ"):
            return LEAST_IQ_SPEED
        return LEAST_K_SPEED if "_K" in self.mix else 0

    @property
    def misses(self) -> list[str]:
        met = {
            "size": self.ours["bytes"] <= self.peers["bytes"],
            "divergence": self.ratio <= LARGEST_RATIO[self.series],
            "speed": self.speed >= self.least_speed,
            "memory": self.ours["peak_bytes"] < MEMORY_BOUND,
        }
        return [target for target, is_met in met.items() if not is_met]


def compare(figures: Json, model: str, series: str, mix: str) -> Comparison | None:
    """None unless both rows are measured."""
    ours, peers = (measured_row(figures, model, each, mix) for each in (series, PEER))
    return Comparison(series, mix, ours, peers) if ours and peers else None


def setting_text(figures: Json) -> str:
    return "; ".join(f"{name}: {value}" for name, value in figures["setting"].items())
