"""Who is timed, and on which rows."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Literal

LOADS = ("cached", "f32", "f16", "uncached", "small")
OTHER_COLD = ("uncached-f32", "uncached-shards")
SAVES = ("save", "durable")
USUAL = (*LOADS, "mapped", "names", *SAVES)
NUMPY_FILES = ("npy", "npy-save", "npz", "npz-save", "deflated", "deflated-save")
PRETRAINED = ("pretrained", "pretrained-f32")


@dataclass(frozen=True)
class Contestant:
    name: str
    # Targets apply to "loadstone", against the fastest "peer", which runs at its defaults or as its
    # documents advise. An "extra" is only reported.
    role: Literal["loadstone", "peer", "extra", "floor"]
    rows: tuple[str, ...]
    # A program of bench/CMakeLists.txt, or else a module of `adapters`.
    program: str | None = None
    adapter: str | None = None
    # Added to every job.
    options: Mapping[str, str] = field(default_factory=dict)
    environment: Mapping[str, str] = field(default_factory=dict)
    # The Python packages whose versions are reported.
    packages: tuple[str, ...] = ()
    # Those of its rows where it is only reported.
    unjudged: tuple[str, ...] = ()
    # How it is used, and why it is in no other row.
    note: str = ""


CONTESTANTS = [
    Contestant(
        "loadstone",
        "loadstone",
        (*USUAL, *OTHER_COLD, "second", "pt", "quantize", *NUMPY_FILES, "gguf"),
        program="bench_runner",
        note="From C++, so it makes no Python objects. To quantise, the command line.",
    ),
    Contestant(
        "loadstone-bind",
        "extra",
        ("cached", "f32"),
        program="bench_runner",
        options={"bind": "decoder"},
        note="`models::load_decoder`: it reads the config, checks every tensor, and binds them.",
    ),
    *(
        Contestant(
            f"loadstone-{io}",
            "extra",
            ("uncached", "second"),
            program="bench_runner",
            options={"io": io},
            note=f"With `io={io}`.",
        )
        for io in ("read", "direct")
    ),
    *(
        Contestant(
            f"loadstone-{framework}",
            "loadstone",
            (*USUAL, *own_rows),
            adapter=f"loadstone_{framework}",
            options={"framework": framework},
            packages=(framework,),
            unjudged=unjudged,
            note=f"From Python: `loadstone.load`, `open` and `save`, with {framework}.",
        )
        for framework, own_rows, unjudged in [
            ("numpy", (*OTHER_COLD, *NUMPY_FILES, "gguf"), ()),
            ("torch", ("pt",), ("small",)),
        ]
    ),
    Contestant(
        "loadstone-dropin-numpy",
        "loadstone",
        ("cached", "uncached", "names", "small", "save"),
        adapter="dropin_numpy",
        note="`loadstone.safetensors.numpy`. That API cannot convert or sync, or map for numpy.",
    ),
    Contestant(
        "loadstone-dropin-torch",
        "loadstone",
        ("cached", "uncached", "mapped", "small", "save"),
        adapter="dropin_torch",
        unjudged=("small",),
        note='`loadstone.safetensors.torch`, with `backend="pread"` where it does not map. '
        "That API cannot convert or sync.",
    ),
    Contestant(
        "transformers-patched",
        "loadstone",
        PRETRAINED,
        adapter="transformers_model",
        options={"patched_io": "map"},
        note="After `loadstone.patch_transformers()`.",
    ),
    Contestant(
        "transformers-patched-read",
        "extra",
        ("pretrained",),
        adapter="transformers_model",
        options={"patched_io": "read"},
        note='After `loadstone.patch_transformers(io="read")`, so no weight is tied to the file.',
    ),
    Contestant(
        "floor",
        "floor",
        ("cached", "f32", "f16", "uncached", *OTHER_COLD, *SAVES, "pt"),
        program="bench_floor",
        note="Moves the bytes and parses nothing: see bench/floor.cpp. "
        "It always reads the tensors from one safetensors file.",
    ),
    Contestant(
        "safetensors-torch",
        "peer",
        (*LOADS, "mapped", *SAVES),
        adapter="safetensors_torch",
        options={"backend": "mmap"},
        packages=("safetensors", "torch"),
        note="Its tensors are views of the file, so a load clones or converts each.",
    ),
    Contestant(
        "safetensors-torch-pread",
        "peer",
        LOADS,
        adapter="safetensors_torch",
        options={"backend": "pread"},
        note='With `backend="pread"`.',
    ),
    Contestant(
        "safetensors-torch-thp",
        "extra",
        ("cached", "f32", "f16"),
        adapter="safetensors_torch",
        options={"backend": "mmap"},
        environment={"THP_MEM_ALLOC_ENABLE": "1"},
        note="With `THP_MEM_ALLOC_ENABLE=1`. Not a default, so no target is set against it.",
    ),
    Contestant(
        "safetensors-numpy",
        "peer",
        (*LOADS, "names", *SAVES),
        adapter="safetensors_numpy",
        options={"backend": "mmap"},
        packages=("numpy", "ml_dtypes"),
        note="Always copies, so it cannot map.",
    ),
    Contestant(
        "safetensors-numpy-pread",
        "peer",
        (*LOADS, "names"),
        adapter="safetensors_numpy",
        options={"backend": "pread"},
        note='With `backend="pread"`.',
    ),
    Contestant(
        "mlx",
        "peer",
        (*LOADS, "names", *SAVES),
        adapter="mlx_cpu",
        packages=("mlx",),
        note="Its lazy arrays are evaluated in the timed part. It cannot map.",
    ),
    Contestant(
        "ztensor",
        "peer",
        (*LOADS, "mapped", "names"),
        adapter="ztensor_numpy",
        packages=("ztensor",),
        note="It maps, so a load copies or converts with numpy. It cannot write safetensors.",
    ),
    Contestant(
        "runai-model-streamer",
        "peer",
        (*LOADS, *OTHER_COLD),
        adapter="runai_torch",
        packages=("runai-model-streamer",),
        note="It cannot map or save.",
    ),
    Contestant(
        "fastsafetensors",
        "peer",
        LOADS,
        adapter="fastsafetensors_torch",
        packages=("fastsafetensors",),
        note="Made for GPUs; here on the CPU, with `nogds=True`. It cannot map or save.",
    ),
    Contestant(
        "tensorizer",
        "peer",
        ("cached", "f32", "f16", "uncached"),
        adapter="tensorizer_torch",
        options={"format": "tensors"},
        packages=("tensorizer",),
        note="Loads a copy in its own format, whose writer refuses 100,000 tensors. "
        "It cannot map, or read or write safetensors.",
    ),
    Contestant(
        "torch",
        "peer",
        ("pt",),
        adapter="torch_load",
        packages=("torch",),
        note="`torch.load(weights_only=True)`.",
    ),
    Contestant(
        "numpy",
        "peer",
        NUMPY_FILES,
        adapter="numpy_files",
        packages=("numpy",),
        note="`load`, `save`, `savez` and `savez_compressed`. None of them syncs.",
    ),
    Contestant(
        "gguf",
        "peer",
        ("gguf",),
        adapter="gguf_reader",
        packages=("gguf",),
        note="`GGUFReader`, which parses the metadata when it opens, as Loadstone does.",
    ),
    Contestant(
        "llama.cpp",
        "peer",
        ("quantize",),
        note="`convert_hf_to_gguf.py` to BF16, and then `llama-quantize`. Neither syncs.",
    ),
    Contestant(
        "transformers",
        "peer",
        PRETRAINED,
        adapter="transformers_model",
        packages=("transformers", "safetensors", "torch"),
        note="As it comes: weights that need no conversion stay views of the file. "
        "Patched or not, it loads a tiny model first, so that no import is timed.",
    ),
]
