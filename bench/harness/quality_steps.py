"""The steps that measure what a quantised model has lost, for any model and any text.

A step that makes a file returns its path, and does nothing if the file is already there.
"""

import math
import re
import subprocess
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain, zip_longest
from pathlib import Path

from huggingface_hub import snapshot_download  # type: ignore[import-not-found,unused-ignore]

from harness import system
from harness.commands import Command
from harness.trial import TrialError

FORTUNES = Path("/usr/share/games/fortunes")
CHUNK_TOKENS = 512


@dataclass(frozen=True)
class Programs:
    loadstone: Path
    llama: Path
    """The folder in which llama.cpp is installed."""
    evaluators: Path
    """The folder of the llama-imatrix and llama-perplexity that were built for this CPU."""
    threads: int = system.CPUS


def log_of(command: Command) -> str:
    done = subprocess.run(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
        check=False,
    )
    if done.returncode != 0:
        raise TrialError(done.stdout[-2000:])
    return done.stdout


@contextmanager
def staged(destination: Path) -> Iterator[Path]:
    """Gives a path to write, so that an interrupted step leaves nothing at `destination`."""
    partial = destination.with_name(f"partial-{destination.name}")
    destination.parent.mkdir(parents=True, exist_ok=True)
    partial.unlink(missing_ok=True)
    try:
        yield partial
        partial.replace(destination)
    finally:
        partial.unlink(missing_ok=True)


def make_text(categories: Sequence[str], destination: Path) -> Path:
    """Debian's fortunes. The categories take turns, so that the first chunks have them all."""
    if not destination.exists():
        texts = ((FORTUNES / name).read_text("utf-8") for name in categories)
        fortunes = (re.split(r"^%\n", text, flags=re.MULTILINE) for text in texts)
        in_turn = chain.from_iterable(zip_longest(*fortunes))
        with staged(destination) as partial:
            partial.write_text("\n".join(filter(None, in_turn)), "utf-8")
    return destination


def make_unquantised(programs: Programs, model: str, destination: Path) -> Path:
    """`model` is a folder, or a name on the Hub."""
    if not destination.exists():
        if not Path(model).exists():
            wanted = ["model*.safetensors", "*.json", "*.txt"]
            model = snapshot_download(model, allow_patterns=wanted, ignore_patterns="*/*")
        with staged(destination) as partial:
            log_of([programs.loadstone, "convert", model, partial])
    return destination


def evaluate(programs: Programs, tool: str, model: Path, *options: str | Path) -> str:
    """Runs a tool of llama.cpp on the CPU, one chunk at a time, and gives its log."""
    sizes = ["--ctx-size", str(CHUNK_TOKENS), "--batch-size", str(CHUNK_TOKENS)]
    machine = ["--threads", str(programs.threads), "--device", "none"]
    return log_of([programs.evaluators / tool, "--model", model, *sizes, *machine, *options])


def make_matrix(
    programs: Programs, model: Path, text: Path, chunks: int, destination: Path
) -> Path:
    """An importance matrix. The name of `destination` must end in .gguf."""
    if not destination.exists():
        with staged(destination) as partial:
            reading = ["--file", str(text), "--chunks", str(chunks)]
            evaluate(programs, "llama-imatrix", model, *reading, "--no-ppl", "--output", partial)
    return destination


def make_logits(
    programs: Programs, model: Path, text: Path, chunks: int, destination: Path
) -> Path:
    """The tokens of the text, and the model's predictions for the second half of each chunk."""
    if not destination.exists():
        with staged(destination) as partial:
            reading = ["--file", str(text), "--chunks", str(chunks)]
            evaluate(programs, "llama-perplexity", model, *reading, "--kl-divergence-base", partial)
    return destination


def divergence(programs: Programs, model: Path, logits: Path) -> float:
    """The mean KL divergence of the model's predictions from those that `make_logits` kept."""
    log = evaluate(
        programs, "llama-perplexity", model, "--kl-divergence", "--kl-divergence-base", logits
    )
    found = re.search(r"^.*Mean +KLD: +(\S+)", log, re.MULTILINE)
    if found is None or not math.isfinite(float(found[1])):
        raise TrialError(f"llama-perplexity gave no finite divergence:\n{log[-2000:]}")
    return float(found[1])


def our_command(
    programs: Programs, source: Path, output: Path, matrix: Path, *options: str
) -> Command:
    """`options` is `--quantize MIX` or `--size BYTES`."""
    common = ["--imatrix", str(matrix), "--no-sync", "--threads", str(programs.threads)]
    return [programs.loadstone, "convert", source, output, *options, *common]


def peers_command(
    programs: Programs, source: Path, output: Path, matrix: Path, mix: str
) -> Command:
    quantize = programs.llama / "bin/llama-quantize"
    return [quantize, "--imatrix", matrix, source, output, mix, str(programs.threads)]


def llama_commit(programs: Programs) -> str:
    """conda-forge's programs give 1 for their build number, so only the commit tells them apart."""
    log = log_of([programs.llama / "bin/llama-perplexity", "--version"])
    return log.partition("version: ")[2].partition("(")[2].partition(")")[0]
