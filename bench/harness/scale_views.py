"""How the time of a view grows when its tensors, and the list that picks them, grow tenfold."""

import contextlib
import json
import time
from collections.abc import Callable, Iterator
from pathlib import Path

import numpy as np
from cli.hostile import makers
from safetensors.numpy import save_file

import loadstone
from harness.scale_growth import MOST_TIME_RATIO
from harness.scale_runs import Bench, Row, report

Work = Callable[[], object]


def _modules(count: int) -> list[str]:
    return [f"model.layers.{i // 192}.mlp.experts.{i // 3 % 64}.w{i % 3}" for i in range(count)]


def _opened(folder: Path, count: int) -> loadstone.Checkpoint:
    shapes = {f"{module}.weight": [4, 4] for module in _modules(count)}
    return loadstone.open(makers.write(folder / "base.safetensors", *makers.zero_tensors(shapes)))


def _filter(folder: Path, count: int) -> Work:
    checkpoint = _opened(folder, count)
    names = list(checkpoint)[::2]
    return lambda: checkpoint.filter(names)


def _cast(folder: Path, count: int) -> Work:
    checkpoint = _opened(folder, count)
    dtypes = dict.fromkeys(checkpoint, "F16")
    return lambda: checkpoint.cast(dtypes)


def _absent(folder: Path, count: int) -> Work:
    checkpoint = _opened(folder, count)

    def ask() -> None:
        for module in _modules(count)[::100]:
            with contextlib.suppress(KeyError):
                checkpoint[f"{module}.bias"]

    return ask


def _adapter(settings: Callable[[list[str]], dict[str, object]]) -> Callable[[Path, int], Work]:
    def prepare(folder: Path, count: int) -> Work:
        checkpoint, modules = _opened(folder, count), _modules(count)
        shapes = {f"{module}.lora_A.weight": [1, 4] for module in modules}
        shapes |= {f"{module}.lora_B.weight": [4, 1] for module in modules}
        makers.write(folder / "adapter_model.safetensors", *makers.zero_tensors(shapes))
        (folder / "adapter_config.json").write_text(json.dumps({"r": 1, **settings(modules)}))
        return lambda: checkpoint.merge_lora(folder)

    return prepare


def _requantize(folder: Path, count: int) -> Work:
    values = np.random.default_rng(0).standard_normal((2048, 2048), np.float32)
    save_file({"l.weight": values}, folder / "one.safetensors")
    view = loadstone.open(folder / "one.safetensors")
    for _ in range(count):
        view = view.quantize("mlx-4").dequantize()
    return view.load


CASES: dict[str, tuple[int, Callable[[Path, int], Work]]] = {
    "`filter` with a list of half the names": (10_000, _filter),
    "`cast` with a mapping of every name": (10_000, _cast),
    "Asking for an absent name, once for 100 tensors": (9_000, _absent),
    "An adapter that lists each module": (7_680, _adapter(lambda all: {"target_modules": all})),
    "An adapter with a rank for each module": (
        7_680,
        _adapter(lambda all: {"rank_pattern": dict.fromkeys(all, 1)}),
    ),
    'Rounds of `quantize("mlx-4").dequantize()`': (4, _requantize),
}


def _seconds(bench: Bench, prepare: Callable[[Path, int], Work], size: int) -> float:
    with bench.folders() as name:
        work, times = prepare(Path(name), size), []
        for _ in range(3):
            start = time.perf_counter()
            work()
            times.append(time.perf_counter() - start)
    return min(times)


def _rows(bench: Bench, fraction: float) -> Iterator[Row]:
    for title, (usual, prepare) in CASES.items():
        size = max(1, int(usual * fraction))
        small, large = _seconds(bench, prepare, size), _seconds(bench, prepare, 10 * size)
        cells = [title, f"{size:,}", f"{small:.3f}", f"{large:.3f}", f"{large / small:.1f}"]
        yield Row(cells, large / small <= MOST_TIME_RATIO)


def report_views(fraction: float, bench: Bench) -> bool:
    headings = ["Call", "Size", "Seconds", "Seconds at 10x", "Time ratio"]
    return report("Views, from Python", headings, _rows(bench, fraction))
