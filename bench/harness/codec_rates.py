"""Times each codec and its peer on one thread, on the same values."""

import ctypes
import time
from collections.abc import Callable
from ctypes import c_int, c_int64, c_size_t, c_void_p
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import gguf
import mlx.core as mx
import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float32]
Call = Callable[[], object]

ROW = 256
# Decoders are timed on this many values, which stay in the L2 cache as a step's tile does.
TILE = 1 << 17
ROUNDS = 12
SECONDS_A_ROUND = 0.05

BLOCK_DTYPES = ["Q8_0", "Q4_0", "Q5_0", "Q5_1", "Q4_K", "Q5_K", "Q6_K"]
AFFINE_BITS = [3, 4, 8]
AFFINE_GROUP = 64
# How many times the peer's speed: to encode, and to decode.
TARGETS = {"Q8_0": (4, 1), "Q4_0": (2, 1), "Q4_K": (4, 1), "Q6_K": (4, 3), "mlx-4": (5, 10)}

HEADINGS = [
    "Codec",
    *["Encode", "Peer", "Ratio", "Target"],
    *["Decode", "Peer", "Ratio", "Target"],
    "RMS error / peer's",
    "Met",
]


@dataclass(frozen=True)
class Rates:
    """In values a second."""

    ours: float
    peers: float

    def cells(self, target: int | None) -> list[str]:
        rates = [f"{rate / 1e6:,.0f}" for rate in (self.ours, self.peers)]
        return [*rates, f"{self.ours / self.peers:.1f}", str(target or "")]

    def meets(self, target: int | None) -> bool:
        return target is None or self.ours >= target * self.peers


@dataclass(frozen=True)
class Comparison:
    codec: str
    encode: Rates
    decode: Rates
    error_ratio: float
    same_bytes: bool

    @property
    def met(self) -> bool:
        encode, decode = TARGETS.get(self.codec, (None, None))
        right = self.error_ratio <= 1 if self.codec.endswith("_K") else self.same_bytes
        return right and self.encode.meets(encode) and self.decode.meets(decode)

    def cells(self) -> list[str]:
        encode, decode = TARGETS.get(self.codec, (None, None))
        return [
            self.codec,
            *self.encode.cells(encode),
            *self.decode.cells(decode),
            "same bytes" if self.same_bytes else f"{self.error_ratio:.3f}",
            "yes" if self.met else "**no**",
        ]


def shortest_time(call: Call) -> float:
    times: list[float] = []
    end = time.perf_counter() + SECONDS_A_ROUND
    while (start := time.perf_counter()) < end or not times:
        call()
        times.append(time.perf_counter() - start)
    return min(times)


def race(count: int, ours: Call, peers: Call) -> Rates:
    """The two take turns, and each is judged by its best call."""
    times = np.array([[shortest_time(ours), shortest_time(peers)] for _ in range(ROUNDS)])
    our_time, peers_time = times.min(axis=0)
    return Rates(count / our_time, count / peers_time)


def aligned(count: int, dtype: type[np.generic]) -> NDArray[np.generic]:
    """To a cache line, as the library's buffers are."""
    size = count * np.dtype(dtype).itemsize
    memory = np.zeros(size + 64, np.uint8)
    return memory[-memory.ctypes.data % 64 :][:size].view(dtype)


def address(array: NDArray[np.generic]) -> c_void_p:
    return c_void_p(array.ctypes.data)


def rms_error(decoded: NDArray[np.generic], values: Floats) -> float:
    return float(np.sqrt(np.mean(np.square(decoded.astype(np.float64).ravel() - values))))


def compare_blocks(name: str, values: Floats, ours: ctypes.CDLL, ggml: ctypes.CDLL) -> Comparison:
    kind = gguf.GGMLQuantizationType[name]
    block_values, block_bytes = gguf.GGML_QUANT_SIZES[kind]
    blocks = [aligned(values.size // block_values * block_bytes, np.uint8) for _ in range(2)]
    our_blocks, peers_blocks = map(address, blocks)
    source, tile = address(values), aligned(TILE, np.float32)
    kernel = ctypes.CFUNCTYPE(ctypes.c_uint8, c_void_p, c_void_p, c_size_t)
    encoder = ctypes.CFUNCTYPE(ctypes.c_uint8, c_void_p, c_void_p, c_void_p, c_size_t)
    ours.block_encoder.restype, ours.block_decoder.restype = encoder, kernel

    rows = c_int64(0), c_int64(values.size // ROW), c_int64(ROW)
    encode = race(
        values.size,
        partial(ours.block_encoder(name.encode()), source, None, our_blocks, values.size),
        partial(ggml.ggml_quantize_chunk, c_int(kind), source, peers_blocks, *rows, None),
    )
    decode = race(
        TILE,
        partial(ours.block_decoder(name.encode()), peers_blocks, address(tile), TILE),
        partial(ggml[f"dequantize_row_q{name[1:]}"], peers_blocks, address(tile), c_int64(TILE)),
    )
    ours_error, peers_error = (rms_error(gguf.dequantize(each, kind), values) for each in blocks)
    same = np.array_equal(blocks[0], blocks[1])
    return Comparison(name, encode, decode, ours_error / peers_error, same)


def compare_affine(bits: int, values: Floats, ours: ctypes.CDLL) -> Comparison:
    weights = mx.array(values.reshape(-1, ROW))
    peers = mx.quantize(weights, AFFINE_GROUP, bits)
    expected = [np.array(part).ravel() for part in peers]
    parts = [aligned(part.size, part.dtype.type) for part in expected]
    decoded = aligned(values.size, np.float32)

    def ours_on(function: str, floats: NDArray[np.generic], count: int) -> Call:
        pointers = map(address, [floats, *parts])
        return partial(ours[function], bits, c_size_t(AFFINE_GROUP), *pointers, c_size_t(count))

    encode = race(
        values.size,
        ours_on("encode_affine", values, values.size),
        lambda: mx.eval(mx.quantize(weights, AFFINE_GROUP, bits)),
    )
    codes, scales, biases = (part[: TILE // ROW] for part in peers)
    decode = race(
        TILE,
        ours_on("decode_affine", decoded, TILE),
        lambda: mx.eval(mx.dequantize(codes, scales, biases, AFFINE_GROUP, bits)),
    )
    ours_on("decode_affine", decoded, values.size)()
    peers_error = rms_error(np.array(mx.dequantize(*peers, AFFINE_GROUP, bits)), values)
    same = all(map(np.array_equal, parts, expected))
    return Comparison(f"mlx-{bits}", encode, decode, rms_error(decoded, values) / peers_error, same)


def compare_all(values: Floats, module: Path, ggml_library: Path) -> list[Comparison]:
    """`values` is whole rows of `ROW`, and at least a `TILE`."""
    mx.set_default_device(mx.Device(mx.cpu))
    ours, ggml = ctypes.CDLL(str(module)), ctypes.CDLL(str(ggml_library))
    return [compare_blocks(name, values, ours, ggml) for name in BLOCK_DTYPES] + [
        compare_affine(bits, values, ours) for bits in AFFINE_BITS
    ]
