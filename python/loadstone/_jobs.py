"""`convert`, `verify` and `diff`. The library has their rules; only types are checked here."""

import numbers
import os
import threading
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from loadstone import _dtypes, _errors, _load, _native, _options
from loadstone._info import TensorInfo
from loadstone._job_results import (
    ConvertResult,
    DiffOutcome,
    DiffResult,
    DiffSum,
    MetadataDiff,
    NonFinite,
    QuantizationReport,
    TensorDiff,
    VerifyResult,
)
from loadstone._load import Source
from loadstone._progress import Progress, Watcher


def _optional_text(option: str, value: object) -> str | None:
    return None if value is None else _options.text(option, value)


def _texts(option: str, values: str | Iterable[str]) -> list[str]:
    if isinstance(values, str) or not isinstance(values, Iterable):
        return [_options.text(option, values)]
    return [_options.text(option, value) for value in values]


def _one_or_many(given: Any) -> list[Any]:
    if isinstance(given, Iterable) and not isinstance(given, str | bytes):
        return list(given)
    return [] if given is None else [given]


def _number(keyword: str, given: Any) -> float:
    if not isinstance(given, numbers.Real):
        raise _errors.type_error(f"{keyword} takes numbers, not {given!r}")
    return float(given)


def _paths_by_key(option: str, given: object) -> dict[str, bytes]:
    if not isinstance(given, Mapping):
        raise _errors.type_error(f"{option} takes a mapping of str to paths, not {given!r}")
    return {
        _options.text(option, key): _options.path(f"{option}[{key!r}]", path)
        for key, path in given.items()
    }


def _tolerance(option: str, value: object) -> float | None:
    if value is None:
        return None
    if not isinstance(value, numbers.Real):
        raise _errors.type_error(f"{option} is a number, not {value!r}")
    return float(value)


def _job_options(
    inputs: list["_native._Input"],
    format: str | None,
    limits: Mapping[str, int | str] | None,
    threads: int | None,
    watcher: Watcher,
) -> _options.Job:
    threads = _load.threads_for(inputs, threads)
    return _options.Job(
        format=_optional_text("format", format) or "",
        limits=_options.limits(limits),
        watching=_options.Load().updated(
            threads=threads, progress=watcher.callback, check_stop=watcher.check_stop
        ),
    )


def _quantization_report(
    bits_per_weight: float, types: list[Any], fallbacks: list[Any], losses: list[Any]
) -> QuantizationReport:
    return QuantizationReport(
        bits_per_weight,
        tuple(QuantizationReport.Share(*fields) for fields in types),
        tuple(QuantizationReport.Fallback(*fields) for fields in fallbacks),
        tuple(QuantizationReport.Loss(*fields) for fields in losses),
    )


def convert(
    source: Source,
    destination: str | os.PathLike[Any],
    *,
    root: str | None = None,
    include: str | Iterable[str] = (),
    exclude: str | Iterable[str] = (),
    lora: str | os.PathLike[Any] | Iterable[str | os.PathLike[Any]] | None = None,
    lora_scale: float | Iterable[float] = (),
    plain: bool = False,
    dequantize: bool = False,
    dtype: Any = None,
    quantize: str | None = None,
    size: int | str | None = None,
    imatrix: str | os.PathLike[Any] | None = None,
    tensor_type: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    group_size: int | None = None,
    keep: str | Iterable[str] = (),
    rename: Mapping[str, str] | Iterable[tuple[str, str]] = (),
    metadata: Mapping[str, str] | None = None,
    metadata_type: Mapping[str, str] | None = None,
    metadata_file: Mapping[str, str | os.PathLike[Any]] | None = None,
    drop_metadata: str | Iterable[str] = (),
    architecture: str | None = None,
    tokenizer: str | os.PathLike[Any] | None = None,
    base: str | os.PathLike[Any] | None = None,
    mmproj: str | os.PathLike[Any] | None = None,
    to: str | None = None,
    compress: bool = False,
    max_shard_size: int | str | None = None,
    dry_run: bool = False,
    force: bool = False,
    sync: bool = True,
    format: str | None = None,
    limits: Mapping[str, int | str] | None = None,
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
) -> ConvertResult:
    """Writes the source to a file or a model folder, as the command `loadstone convert` does.

    Each keyword does what the flag of its name does; see `loadstone convert --help`. The values of
    `metadata` are text, which is parsed as the type of its key. `source` and the last five keywords
    are those of `load`. If the result has a note, such as that the file is no model for llama.cpp,
    that is also issued as a `CheckpointWarning`, once the files are written.
    """
    options = _options.Convert(
        root=_optional_text("root", root),
        include=_texts("include", include),
        exclude=_texts("exclude", exclude),
        lora=[_options.path("lora", each) for each in _one_or_many(lora)],
        lora_scale=[_number("lora_scale", each) for each in _one_or_many(lora_scale)],
        plain=bool(plain),
        dequantize=bool(dequantize),
        dtype=None if dtype is None else _dtypes.name_of(dtype),
        quantize=_optional_text("quantize", quantize),
        group_size=_options.group(group_size),
        keep=_texts("keep", keep),
        rename=_options.text_pairs("rename", rename),
        metadata=dict(_options.text_pairs("metadata", metadata or {})),
        metadata_type=dict(_options.text_pairs("metadata_type", metadata_type or {})),
        metadata_file=_paths_by_key("metadata_file", metadata_file or {}),
        drop_metadata=_texts("drop_metadata", drop_metadata),
        architecture=_optional_text("architecture", architecture),
        tokenizer=None if tokenizer is None else _options.path("tokenizer", tokenizer),
        base=None if base is None else _options.path("base", base),
        mmproj=None if mmproj is None else _options.path("mmproj", mmproj),
        to=_optional_text("to", to) or "",
        compress=bool(compress),
        max_shard_size=_options.size("max_shard_size", max_shard_size or 0),
        dry_run=bool(dry_run),
        force=bool(force),
        sync=bool(sync),
        imatrix=None if imatrix is None else _options.path("imatrix", imatrix),
        tensor_type=_options.text_pairs("tensor_type", tensor_type),
        size=None if size is None else _options.size("size", size),
    )
    path = _options.path("destination", destination)
    inputs = list(_load.native_inputs(source))
    with Watcher("Converting", progress, stop) as watcher:
        job = _job_options(inputs, format, limits, threads, watcher)
        files, tensors, note, deleted, report, size_before = _native.convert(
            inputs, path, options, job
        )
    if note:
        _errors.warn(_errors.warning("ignored", note))
    return ConvertResult(
        files=tuple(Path(os.fsdecode(file)) for file in files),
        tensors=tuple(TensorInfo(*fields) for fields in tensors),
        note=note or None,
        deleted=tuple(Path(os.fsdecode(file)) for file in deleted),
        quantization=None if report is None else _quantization_report(*report),
        source_bytes=size_before,
    )


def verify(
    source: Source,
    *,
    format: str | None = None,
    limits: Mapping[str, int | str] | None = None,
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
) -> VerifyResult:
    """Checks every rule of the format and reads every byte, as `loadstone verify` does.

    Whatever would make `load` fail is raised, and so is a wrong CRC; what `load` would tolerate is
    among the result's problems. The arguments are those of `load`.
    """
    inputs = list(_load.native_inputs(source))
    with Watcher("Verifying", progress, stop) as watcher:
        job = _job_options(inputs, format, limits, threads, watcher)
        ok, problems, non_finite, nan, inf, tensor_count, size = _native.verify(inputs, job)
    counts = tuple(NonFinite(*fields) for fields in non_finite)
    return VerifyResult(ok, tuple(problems), counts, nan, inf, tensor_count, size)


def _tensor_diff(fields: tuple[Any, ...]) -> TensorDiff:
    name, outcome, a, b, compared, different, first, max_absolute, max_relative = fields[:9]
    reason, relative_error, cosine, role, layer = fields[9:]
    info_a = a and TensorInfo(*a)
    return TensorDiff(
        name=name,
        outcome=DiffOutcome(outcome),
        a=info_a,
        b=info_a if b is a else b and TensorInfo(*b),
        compared=compared,
        different=different,
        first_index=tuple(first) if different else None,
        max_absolute=max_absolute,
        max_relative=max_relative,
        reason=reason or None,
        relative_error=relative_error,
        cosine=cosine,
        role=role,
        layer=None if layer < 0 else layer,
    )


def _diff_sum(fields: tuple[Any, ...]) -> DiffSum:
    layer_list, layer, role, *figures = fields
    return DiffSum(layer_list or None, None if layer < 0 else layer, role or None, *figures)


def diff(
    a: Source,
    b: Source,
    *,
    atol: float | None = None,
    rtol: float | None = None,
    as_model: bool = False,
    sort: str | None = None,
    html: str | os.PathLike[Any] | None = None,
    format: str | None = None,
    limits: Mapping[str, int | str] | None = None,
    threads: int | None = None,
    progress: Progress = False,
    stop: threading.Event | None = None,
) -> DiffResult:
    """Compares two checkpoints by name, as `loadstone diff` does.

    Two values agree if `abs(a - b) <= atol + rtol * abs(b)`. If either tolerance is given, even as
    0, dtypes may differ, and weights with scales beside them are decoded.

    `as_model` compares two conventions of one model, such as a folder and its GGUF, by the weights'
    decoded values. `sort` orders the rows by `name` or by `error`; otherwise they are in A's order.
    `html` is a file to write a page to. The other arguments are those of `load`.
    """
    options = _options.Diff(
        atol=_tolerance("atol", atol),
        rtol=_tolerance("rtol", rtol),
        as_model=bool(as_model),
        sort=_optional_text("sort", sort) or "",
        html=None if html is None else _options.path("html", html),
    )
    inputs_a, inputs_b = list(_load.native_inputs(a)), list(_load.native_inputs(b))
    with Watcher("Comparing", progress, stop) as watcher:
        job = _job_options(inputs_a + inputs_b, format, limits, threads, watcher)
        equal, tensors, of_a, of_b, sums, note = _native.diff(inputs_a, inputs_b, options, job)
    metadata = (MetadataDiff(key, of_a.get(key), of_b.get(key)) for key in sorted(of_a | of_b))
    (total, changed), layers, roles, layer_roles = (tuple(map(_diff_sum, rows)) for rows in sums)
    return DiffResult(
        equal=equal,
        tensors=tuple(map(_tensor_diff, tensors)),
        metadata=tuple(metadata),
        total=total,
        changed=changed,
        layers=layers,
        roles=roles,
        layer_roles=layer_roles,
        note=note or None,
    )
