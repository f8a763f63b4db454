"""What the adapters that deliver numpy arrays share."""

from typing import Any

import ml_dtypes  # noqa: F401  (teaches numpy the name bfloat16)
import numpy as np
from numpy.typing import NDArray

from harness.fingerprint import Bytes

Arrays = dict[str, NDArray[Any]]


def as_bytes(array: NDArray[Any]) -> Bytes:
    return array.reshape(-1).view(np.uint8)
