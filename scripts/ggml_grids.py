"""Prints src/kernels/ggml/grids.h from the gguf package's tables."""

import textwrap
from importlib.metadata import version

import numpy as np
from gguf import quants

GRIDS = {
    "kIq1Grid": quants.IQ1_S,
    "kIq2XxsGrid": quants.IQ2_XXS,
    "kIq2XsGrid": quants.IQ2_XS,
    "kIq2SGrid": quants.IQ2_S,
    "kIq3XxsGrid": quants.IQ3_XXS,
    "kIq3SGrid": quants.IQ3_S,
}

HEAD = f"""\
#pragma once

#include "kernels/ggml/grid.h"

// The codebooks of ggml's IQ types, which are constants of the format. scripts/ggml_grids.py made
// this file from the gguf package {version("gguf")}, which is under the MIT licence.

namespace loadstone::kernels::ggml {{

// clang-format off"""

TAIL = """\
// clang-format on

}  // namespace loadstone::kernels::ggml"""


def main() -> None:
    print(HEAD)
    for name, kind in GRIDS.items():
        kind.init_grid()
        points = np.reshape(np.asarray(kind.grid), kind.grid_shape).astype(int)
        levels = np.unique(points)
        bits = (len(levels) - 1).bit_length()
        count, width = points.shape
        packed = np.searchsorted(levels, points) @ (1 << bits * np.arange(width))
        shape = f"{count}, {width}, {len(levels)}"
        print(f"inline constexpr PointGrid<{shape}> {name}{{{{{', '.join(map(str, levels))}}}, {{")
        words = ", ".join(f"0x{word:04x}" for word in packed) + "}};"
        print(textwrap.fill(words, 100, initial_indent="    ", subsequent_indent="    "))
    print(TAIL)


if __name__ == "__main__":
    main()
