"""The tests' checkpoints, as bytes, and the checks that they share."""

import contextlib
import json
import threading

import numpy as np
import pytest
from safetensors.numpy import save

import loadstone


def random_tensors(count, values, seed=0):
    rows = np.random.default_rng(seed).standard_normal((count, values // 64, 64), np.float32)
    return {f"layers.{index}.weight": row for index, row in enumerate(rows)}


def sharded(tensors):
    """name -> content, of an index and a shard for each tensor."""
    shards = {
        name: f"model-{number:05}-of-{len(tensors):05}.safetensors"
        for number, name in enumerate(tensors, 1)
    }
    index = json.dumps({"metadata": {}, "weight_map": shards}).encode()
    files = {file: save({name: tensors[name]}) for name, file in shards.items()}
    return {"model.safetensors.index.json": index, **files}


# 3 MiB in all: more than opening reads.
TENSORS = random_tensors(3, 1 << 18)
MODEL = save(TENSORS)
LATE = len(MODEL) - 300_000
"""A byte of MODEL that only loading asks for."""
OTHER_TENSORS = random_tensors(3, 1 << 18, seed=1)
OTHER_MODEL = save(OTHER_TENSORS)
SIDE_FILES = {
    "config.json": b'{"model_type": "unheard-of", "dtype": "float32"}',
    "tokenizer.json": b'{"version": "1.0"}',
    "tokenizer_config.json": b"{}",
    "merges.txt": b"",
}


def adapter():
    """The files of a PEFT adapter of TENSORS, and what it adds to `layers.0.weight`."""
    random = np.random.default_rng(2)
    a, b = (random.integers(-2, 3, shape).astype(np.float32) for shape in [(2, 64), (4096, 2)])
    config = {"peft_type": "LORA", "r": 2, "lora_alpha": 4}
    factors = {"base_model.model.layers.0.lora_A.weight": a}
    factors["base_model.model.layers.0.lora_B.weight"] = b
    files = {"adapter_config.json": json.dumps(config).encode()}
    return {**files, "adapter_model.safetensors": save(factors)}, 2 * b @ a


def write_files(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)
    return folder


def read_files(folder):
    files = (path for path in folder.rglob("*") if not path.is_dir())
    return {str(path.relative_to(folder)): path.read_bytes() for path in files}


def load(source, **options):
    """A load that would go on for ever ends as `cancelled`, which no test expects."""
    stop = threading.Event()
    timer = threading.Timer(60, stop.set)
    timer.start()
    try:
        return loadstone.load(source, stop=stop, **options)
    finally:
        timer.cancel()


def assert_same(actual, expected=TENSORS):
    assert sorted(actual) == sorted(expected)
    assert [name for name in expected if not np.array_equal(actual[name], expected[name])] == []


@contextlib.contextmanager
def fails(code, *said):
    """The block raises that error, whose message holds each of `said`, in any letter case."""
    with pytest.raises(loadstone.Error) as caught:
        yield caught
    message = str(caught.value)
    assert caught.value.code == code, message
    assert [text for text in said if text.lower() not in message.lower()] == [], message
    assert "Secret" not in message  # Every credential and signature here holds that word.
