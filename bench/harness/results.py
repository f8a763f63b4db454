"""What was measured, and how it stands against the targets."""

import statistics
from dataclasses import dataclass, field

from harness.contestants import Contestant
from harness.rows import Row, Target
from harness.trial import Sample


@dataclass
class Entry:
    """One contestant on one row. After a failure it has no samples."""

    contestant: Contestant
    samples: list[Sample] = field(default_factory=list)
    failure: str | None = None

    @property
    def seconds(self) -> float:
        return statistics.median(sample.seconds for sample in self.samples)

    @property
    def quartiles(self) -> tuple[float, float]:
        """Between which the middle half of the runs lie."""
        times = [sample.seconds for sample in self.samples]
        low, _, high = statistics.quantiles(times, method="inclusive") if times[1:] else times * 3
        return low, high

    @property
    def peak_bytes(self) -> int:
        return max(sample.peak_bytes for sample in self.samples)


@dataclass
class RowResult:
    row: Row
    tensor_bytes: int
    entries: list[Entry]

    def ranking(self) -> list[Entry]:
        return sorted((entry for entry in self.entries if entry.samples), key=lambda e: e.seconds)

    def fastest(self, role: str) -> Entry | None:
        return next((entry for entry in self.ranking() if entry.contestant.role == role), None)

    def speed_over_peer(self, entry: Entry) -> float | None:
        peer = self.fastest("peer")
        return peer.seconds / entry.seconds if peer else None

    def time_over_floor(self, entry: Entry) -> float | None:
        floor = self.fastest("floor")
        return entry.seconds / floor.seconds if floor else None

    def target(self, entry: Entry) -> Target | None:
        contestant = entry.contestant
        judged = contestant.role == "loadstone" and self.row.name not in contestant.unjudged
        return self.row.target if judged else None

    def meets_target(self, entry: Entry) -> bool | None:
        """None where there is no target, or too little was run to tell."""
        target = self.target(entry)
        if target is None:
            return None
        speed, time = self.speed_over_peer(entry), self.time_over_floor(entry)
        verdicts = []
        if target.speed is not None:
            verdicts.append(None if speed is None else speed >= target.speed)
        if target.floor is not None:
            verdicts.append(None if time is None else time <= target.floor)
        return False if False in verdicts else None if None in verdicts else True
