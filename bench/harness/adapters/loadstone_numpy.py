import loadstone._frameworks.numpy  # noqa: F401  (else imported in the timed part)
from harness.adapters.loadstone_api import load, map_file, names, save, save_durably
from harness.adapters.numpy_arrays import as_bytes

__all__ = ["as_bytes", "load", "map_file", "names", "save", "save_durably"]
