"""GGUF files of any architecture with no real weights, their importance matrices, and the types
that llama-quantize plans for them."""

import re
import struct
import subprocess

import gguf
import numpy as np

from llama_cpp_support import LLAMA_CPP

# Those of llama-quantize's names that mean the same here with an importance matrix and without.
MIXES = """Q8_0 Q5_K_M Q5_K_S Q4_K_M Q4_K_S Q4_1 IQ4_NL IQ4_XS MXFP4_MOE Q3_K Q3_K_L Q3_K_M Q3_K_S
    IQ3_M IQ3_S IQ3_XS IQ3_XXS Q2_K Q2_K_S IQ2_M IQ2_S IQ2_XS IQ2_XXS F16 BF16 F32""".split()  # noqa: SIM905
MIXES_WITH_A_MATRIX = ["Q6_K", "Q5_1", "Q5_0", "Q4_0"]
PURE = ["Q5_K", "Q4_K", "MXFP4"]


def finish(writer):
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


def write_gguf(path, architecture, keys, tensors):
    """`keys` lack the architecture's prefix. A tensor is an array, or bytes and their type."""
    writer = gguf.GGUFWriter(path, architecture)
    for key, value in keys.items():
        add = {int: writer.add_uint32, float: writer.add_float32, list: writer.add_array}
        add[type(value)](f"{architecture}.{key}", value)
    for name, tensor in tensors.items():
        values, kind = tensor if isinstance(tensor, tuple) else (tensor, None)
        writer.add_tensor(name, values, raw_dtype=kind)
    finish(writer)
    return path


def write_imatrix(path, means, counts=None, centres=None):
    """`means` has the inputs' mean squares, as [experts or 1, columns] for each name, and `centres`
    their plain means. The suffix of `path` picks the format."""
    if path.suffix == ".dat":
        parts = [struct.pack("<i", len(means))]
        for name, values in means.items():
            parts += [struct.pack("<i", len(name)), name.encode()]
            parts += [struct.pack("<ii", 4, values.size), (values * 4).astype("<f4").tobytes()]
        path.write_bytes(b"".join([*parts, struct.pack("<ii", 7, 8), b"text.txt"]))
        return path
    writer = gguf.GGUFWriter(path, "")
    writer.add_type("imatrix")
    writer.add_array("imatrix.datasets", ["text.txt"])
    writer.add_uint32("imatrix.chunk_count", 7)
    writer.add_uint32("imatrix.chunk_size", 512)
    for name, values in means.items():
        own = np.float32((counts or {}).get(name, 2 ** (np.arange(len(values)) % 8)))
        own = own.reshape(-1, 1)
        writer.add_tensor(f"{name}.in_sum2", np.float32(values * own))
        writer.add_tensor(f"{name}.counts", own)
        if centres:
            writer.add_tensor(f"{name}.in_sum", np.float32(centres[name] * own))
    finish(writer)
    return path


def run_llama(program, *arguments):
    """Gives the log of one of llama.cpp's programs."""
    command = [LLAMA_CPP / "bin" / program, *arguments]
    result = subprocess.run(command, capture_output=True, timeout=300, check=False)
    log = result.stderr.decode(errors="replace")
    assert result.returncode == 0, log[-2000:]
    return log


def planned_by_llama_quantize(source, mix, imatrix=None):
    """Each tensor's type, and whether the mix needs the importance matrix that it was not given."""
    flags = ["--imatrix", imatrix] if imatrix else []
    log = run_llama("llama-quantize", "--dry-run", *flags, source, mix)
    rows = re.findall(r"\] (\S+) +- \[.*\], type = +(\w+), size = .*?(?:\((\w+)\))?$", log, re.M)
    assert rows, log
    types = {name: (planned or stored).upper() for name, stored, planned in rows}
    return types, "will require an imatrix" in log
