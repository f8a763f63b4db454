"""A checksum that is quick enough to take after every run, in numpy and in C++ (trial.h).

Each piece is padded with zeros to whole 64-bit words. The result is the sum of word[i] * (2i + 1)
over the words of all the pieces, modulo 2^64, so it depends on where each word is.
"""

from collections.abc import Iterable

import numpy as np
from numpy.typing import NDArray

Bytes = NDArray[np.uint8]

_STEP = 1 << 15
_ODD_NUMBERS = np.arange(1, 2 * _STEP, 2, dtype=np.uint64)


def fingerprint(pieces: Iterable[Bytes]) -> int:
    total = position = 0
    for piece in pieces:
        if padding := -piece.size % 8:
            piece = np.concatenate([piece, np.zeros(padding, np.uint8)])
        words = piece.view(np.uint64)
        for start in range(0, words.size, _STEP):
            part = words[start : start + _STEP]
            total += int(part @ _ODD_NUMBERS[: part.size]) + 2 * position * int(part.sum())
            position += part.size
    return total % 2**64


def fingerprint_names(names: Iterable[str]) -> int:
    return fingerprint(np.frombuffer(name.encode(), np.uint8) for name in sorted(names))
