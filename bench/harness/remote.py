"""Times loading a model from servers on 127.0.0.1, and checks what is loaded.

http: each connection is capped at 25 MB/s, and each request waits 30 ms. `loadstone load URL` runs
against `curl` and then `loadstone load`, which run once, since the cap sets their time.

s3: from SeaweedFS, loadstone.load and runai-model-streamer make torch tensors, in turns, each time
in a new process. Imports are not timed.

Exits with 1 if a result is wrong, or the cap does not hold.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from statistics import median

from harness import slow_server
from harness.markdown import table
from harness.models import FEW_LAYERS, LARGE_TENSORS, expected_tensors
from servers import seaweedfs
from servers.environment import network_settings
from servers.process import find_program

CURL = ["curl", "--disable", "--silent", "--show-error", "--fail"]
S3_CLIENTS = {"loadstone.load": "loadstone_torch", "runai-model-streamer": "runai_torch"}


def run(*command: str | Path) -> str:
    return subprocess.check_output(command, text=True, timeout=1800)


def timed(*command: str | Path) -> float:
    start = time.perf_counter()
    run(*command)
    return time.perf_counter() - start


def cells(seconds: list[float], size: int) -> list[str]:
    spread = f"{min(seconds):.2f} to {max(seconds):.2f}" if len(seconds) > 1 else ""
    return [f"{median(seconds):.2f}", spread, f"{size / median(seconds) / 1e6:,.0f}"]


def check_cap(url: str, size: int, count: int) -> None:
    """Has curl fetch `count` ranges of `size` bytes over one connection."""
    report = "%{num_connects} %{size_download} %{time_starttransfer} %{time_total}\n"
    requests = ["--output", os.devnull, url] * count
    output = run(*CURL, "--range", f"0-{size - 1}", "--write-out", report, *requests)
    rows = [[float(word) for word in line.split()] for line in output.splitlines()]
    connections, sizes, waits, totals = zip(*rows, strict=True)
    rate = max(size / (total - slow_server.LATENCY) for total in totals)
    print(
        f"curl, {count} ranges of {size / 1e6:g} MB on one connection: each waited at least "
        f"{min(waits) * 1e3:.0f} ms, and then ran at no more than {rate / 1e6:.1f} MB/s.\n"
    )
    as_asked = sum(connections) == 1 and set(sizes) == {size}
    if not as_asked or min(waits) < slow_server.LATENCY or rate > slow_server.RATE:
        sys.exit("The server's cap does not hold.")


def time_http(program: Path, file: Path, scratch: Path, runs: int) -> None:
    size, copy = file.stat().st_size, scratch / file.name
    with slow_server.serve(file) as url:
        check_cap(url, 250_000, 20)
        check_cap(url, 8_000_000, 3)
        run(program, "diff", url, file)
        before = time.process_time()
        direct = [timed(program, "load", url) for _ in range(runs)]
        server_cpu = (time.process_time() - before) / runs
        two_steps = timed(*CURL, "--output", copy, url) + timed(program, "load", copy)
    copy.unlink()
    lines = [
        ["`loadstone load URL`", *cells(direct, size)],
        ["`curl -o`, then `loadstone load`", *cells([two_steps], size)],
    ]
    print(table(["Command", "Median seconds", "Range", "MB/s"], lines), end="\n\n")
    print(f"Loadstone is {two_steps / median(direct):.1f} times as fast.", end=" ")
    print(f"The server took {server_cpu:.2f} s of CPU for each of its loads.\n")


def time_s3(weed: str, file: Path, scratch: Path, runs: int) -> None:
    trials: dict[str, list[dict[str, float]]] = {name: [] for name in S3_CLIENTS}
    with seaweedfs.start(weed, scratch) as server:
        os.environ.update(server.environment, RUNAI_STREAMER_S3_USE_VIRTUAL_ADDRESSING="0")
        url = server.put(f"models/{file.name}", file)
        os.sync()
        for turn in range(runs + 1):  # The first warms the server.
            for name in sorted(S3_CLIENTS, reverse=turn % 2 == 1):
                words = ["-m", "harness.remote_trial", S3_CLIENTS[name], url, str(file)]
                trial = json.loads(run(sys.executable, *words).splitlines()[-1])
                if trial["fingerprint"] != expected_tensors(file, None).fingerprint:
                    sys.exit(f"{name} loaded wrong values.")
                if turn > 0:
                    trials[name].append(trial)
    seconds = {name: [trial["seconds"] for trial in trials[name]] for name in trials}
    cpu = {name: median(trial["cpu"] for trial in trials[name]) for name in trials}
    size = file.stat().st_size
    lines = ([name, *cells(seconds[name], size), f"{cpu[name]:.2f}"] for name in trials)
    print(table(["Client", "Median seconds", "Range", "MB/s", "CPU seconds"], lines), end="\n\n")
    ours, theirs = map(median, seconds.values())
    print(f"Loadstone is {theirs / ours:.2f} times as fast.\n")


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="bench/remote", description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("--only", choices=["http", "s3"], help="default: both")
    parser.add_argument("--small", action="store_true", help="a model of 160 MB, not 1.19 GB")
    parser.add_argument("--runs", type=int, default=5, help="default: 5")
    parser.add_argument("--data", type=Path, required=True, help="where the model is kept")
    parser.add_argument("--program", type=Path, required=True, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.runs < 1:
        parser.error("--runs must be at least 1")
    weed = find_program("weed")
    if arguments.only != "http" and not weed:
        parser.error("there is no SeaweedFS: scripts/setup installs it where there is micromamba")

    file = (FEW_LAYERS if arguments.small else LARGE_TENSORS).file(arguments.data)
    size = f"{file.stat().st_size / 1e9:.2f} GB"
    with tempfile.TemporaryDirectory(dir=arguments.data) as scratch:
        for name in network_settings(os.environ):
            del os.environ[name]
        for name in ("AWS_CONFIG_FILE", "AWS_SHARED_CREDENTIALS_FILE"):
            os.environ[name] = os.devnull
        if arguments.only != "s3":
            print(f"## HTTP, {size}, 25 MB/s on each connection and 30 ms for each request\n")
            time_http(arguments.program, file, Path(scratch), arguments.runs)
        if arguments.only != "http" and weed:
            print(f"## S3 from SeaweedFS, {size}\n")
            time_s3(weed, file, Path(scratch), arguments.runs)


if __name__ == "__main__":
    main()
