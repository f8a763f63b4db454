"""Times `diff`, the pages of `--html`, and a page of 100,000 tensors in Chromium."""

import argparse
import shutil
import statistics
import subprocess
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from pathlib import Path

from playwright.sync_api import sync_playwright  # type: ignore[import-not-found,unused-ignore]

import random_qwen3
from harness import system
from harness.commands import Command, time_commands
from harness.markdown import mebibytes, table
from harness.models import SMALL_TENSORS, pretrained_folder

TOKENIZER = Path(random_qwen3.__file__).with_name("tiny-model")


def jobs(program: Path, data: Path, scratch: Path) -> Iterator[tuple[str, int, Command]]:
    """Each has a title, the exit status that is right for it, and the program's arguments."""

    def converted(source: Path, name: str, *flags: str | Path) -> Path:
        command: Command = [program, "convert", source, scratch / name, *flags]
        subprocess.run(command, check=True, capture_output=True)
        return scratch / name

    model, many = pretrained_folder(data), SMALL_TENSORS.file(data)
    half = converted(model, "half", "--dtype", "F16")
    gguf = converted(model, "model.gguf", "--quantize", "Q4_K_M", "--tokenizer", TOKENIZER)
    rounded = converted(many, "many.safetensors", "--dtype", "F8_E5M2")
    page = scratch / "page.html"
    yield "`diff` of the model and a copy", 0, ["diff", model, converted(model, "copy")]
    yield "`diff` with its F16", 1, ["diff", model, half, "--atol", "0"]
    yield "`diff --as-model` with its Q4_K_M", 1, ["diff", model, gguf, "--as-model"]
    yield "The same with `--html`", 1, ["diff", model, gguf, "--as-model", "--html", page]
    yield "`inspect --html` of the model", 0, ["inspect", model, "--html", page]
    yield "`diff --html` of 100,000 small tensors", 1, ["diff", many, rounded, "--html", page]


def browser_rows(page_file: Path, runs: int) -> Iterator[list[str]]:
    """An action ends with the first frame that is drawn after it."""
    seconds = defaultdict(list)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        page = browser.new_page()
        actions: dict[str, Callable[[], object]] = {
            "Opening that page in Chromium": lambda: page.goto(page_file.as_uri()),
            "Sorting its table": lambda: page.get_by_role("button", name="cosine").click(),
            "Searching it": lambda: page.get_by_label("Search").fill("99"),
        }
        for _ in range(runs):
            for title, action in actions.items():
                start = time.perf_counter()
                action()
                page.evaluate("new Promise(requestAnimationFrame)")
                seconds[title].append(time.perf_counter() - start)
    for title, times in seconds.items():
        yield [title, f"{statistics.median(times):.2f}", ""]


def main() -> None:
    parser = argparse.ArgumentParser(prog="bench/diff", description=__doc__)
    parser.add_argument("--runs", type=int, choices=range(1, 100), default=5, metavar="N")
    parser.add_argument("--data", type=Path, required=True, help="where the files go")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    arguments.data.mkdir(parents=True, exist_ok=True)

    rows = []
    with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
        for title, status, words in jobs(arguments.program, arguments.data, Path(scratch)):
            command = ["sh", "-c", f'"$@"; [ $? = {status} ]', "sh", arguments.program, *words]
            samples = [time_commands([command], Path(words[1]), []) for _ in range(arguments.runs)]
            median = statistics.median(sample.seconds for sample in samples)
            peak = max(sample.peak_bytes for sample in samples)
            rows.append([title, f"{median:.2f}", mebibytes(peak)])
        rows += browser_rows(Path(scratch, "page.html"), arguments.runs)
    print(f"Medians, from cached files, on {system.describe(arguments.data)['CPU']}.\n")
    print(table(["Job", "Seconds", "Peak MiB"], rows))


if __name__ == "__main__":
    main()
