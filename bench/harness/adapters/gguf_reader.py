from gguf import GGUFReader

from harness.adapters import Job


def names(job: Job) -> list[str]:
    return [tensor.name for tensor in GGUFReader(job["input"]).tensors]
