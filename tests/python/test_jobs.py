"""convert, verify and diff from Python. tests/cli goes through the same rules in more detail."""

import dataclasses
import io
import json
import math
import struct
import threading
import warnings

import numpy as np
import pytest
from cli.model_files import gguf_text, names_in, random_floats, write_gguf, write_raw, write_zeros
from safetensors import safe_open
from safetensors.numpy import load_file, save, save_file

import loadstone

pytestmark = pytest.mark.filterwarnings("error")

GGML_F32, GGML_Q8_0, GGML_UNKNOWN = 0, 8, 999
GGUF_U32, GGUF_TEXT = 4, 8
EMBEDDING, NORM = random_floats(4, 32), random_floats(32, seed=1)
FP8 = {
    "l.weight": ("F8_E4M3", [1, 2], b"8@"),  # 1 and 2.
    "l.weight_scale": ("F32", [], np.float32(3).tobytes()),
    "norm.weight": ("F16", [1], np.float16(1).tobytes()),
}


@pytest.fixture
def out(tmp_path):
    """An empty folder for the destination."""
    (tmp_path / "out").mkdir()
    return tmp_path / "out"


@pytest.fixture
def gguf_model(tmp_path):
    tensors = {
        "token_embd.weight": (GGML_F32, [4, 32], EMBEDDING.tobytes()),
        "output_norm.weight": (GGML_F32, [32], NORM.tobytes()),
    }
    metadata = {
        "general.architecture": (GGUF_TEXT, gguf_text("llama")),
        "llama.context_length": (GGUF_U32, struct.pack("<I", 64)),
    }
    return write_gguf(tmp_path / "model.gguf", tensors, metadata)


@pytest.fixture
def adapter(tmp_path):
    """Adds 2 * ones(4, 1) @ ones(1, 32) to `l.weight`."""
    folder = tmp_path / "adapter"
    folder.mkdir()
    factors = {
        "base_model.model.l.lora_A.weight": np.ones((1, 32), np.float32),
        "base_model.model.l.lora_B.weight": np.ones((4, 1), np.float32),
    }
    save_file(factors, folder / "adapter_model.safetensors")
    config = {"peft_type": "LORA", "r": 1, "lora_alpha": 2}
    (folder / "adapter_config.json").write_text(json.dumps(config))
    return folder


def test_convert_applies_its_steps_in_order(model, tensors, out):
    result = loadstone.convert(
        model,
        out / "a.safetensors",
        root="h",
        include="0.*",
        exclude=["0.k"],
        dtype=np.float16,
        rename={r"^(\d)": r"layer\1"},
        metadata={"by": "me"},
        drop_metadata="format",
    )
    written = load_file(out / "a.safetensors")
    assert list(written) == ["layer0.q"]
    assert written["layer0.q"].tobytes() == tensors["h.0.q"].astype(np.float16).tobytes()
    with safe_open(out / "a.safetensors", "numpy") as file:
        assert file.metadata() == {"by": "me"}
    info = loadstone.TensorInfo("layer0.q", "F16", (6, 8), 96, None, None, None)
    assert (result.files, result.tensors, result.note) == ((out / "a.safetensors",), (info,), None)
    assert result.source_bytes == sum(each.bytes for each in loadstone.open(model).infos())
    with pytest.raises(dataclasses.FrozenInstanceError):
        result.note = ""


@pytest.mark.parametrize("wrap", [dict, save, lambda each: io.BytesIO(save(each)), loadstone.open])
def test_the_jobs_take_every_source(wrap, tensors, model, out):
    loadstone.convert([wrap(tensors), {"more": NORM}], out / "a", to="npz", compress=True)
    with np.load(out / "a") as written:
        np.testing.assert_equal(dict(written), {**tensors, "more": NORM})
        assert {each.compress_type for each in written.zip.infolist()} == {8}
    assert loadstone.verify(wrap(tensors)).tensor_count == len(tensors)
    assert loadstone.diff(wrap(tensors), model).equal


def test_a_dry_run_names_the_files_and_only_force_replaces_them(model, out):
    planned = loadstone.convert(model, out, max_shard_size="200B", dry_run=True)
    assert names_in(out) == []
    loadstone.convert(model, out, max_shard_size="200B", sync=False)
    assert sorted(planned.files) == sorted(out.iterdir()) and len(planned.files) > 2
    with pytest.raises(FileExistsError):
        loadstone.convert(model, out)
    loadstone.convert(model, out, force=True)
    assert names_in(out) == ["model.safetensors"]


def test_norms_stay_f32_for_llama_cpp(gguf_model, out):
    loadstone.convert(gguf_model, out / "a.gguf", dtype="F16")
    written = (out / "a.gguf").read_bytes()
    assert EMBEDDING.astype(np.float16).tobytes() in written and NORM.tobytes() in written
    with pytest.warns(loadstone.CheckpointWarning, match="llama.cpp needs these in F32"):
        loadstone.convert(gguf_model, out / "plain.gguf", dtype="F16", plain=True)
    assert NORM.astype(np.float16).tobytes() in (out / "plain.gguf").read_bytes()
    with pytest.raises(ValueError, match="runs F32, F16, BF16"):
        loadstone.convert(gguf_model, out / "b.gguf", dtype="F64")


def test_weights_are_decoded_to_the_models_dtype(tmp_path, out):
    loadstone.convert(write_raw(tmp_path / "fp8", FP8), out / "a.safetensors", dequantize=True)
    weight = load_file(out / "a.safetensors")["l.weight"]
    assert (weight.dtype, weight.tolist()) == (np.float16, [[3, 6]])


def test_an_adapter_is_merged_but_not_into_its_own_folder(adapter, out):
    base = {"l.weight": EMBEDDING}
    loadstone.convert(base, out, lora=adapter)
    np.testing.assert_array_equal(load_file(out / "model.safetensors")["l.weight"], EMBEDDING + 2)
    with pytest.raises(ValueError, match="holds an adapter"):
        loadstone.convert(base, adapter, lora=adapter, force=True)
    assert names_in(adapter) == ["adapter_config.json", "adapter_model.safetensors"]


@pytest.mark.parametrize("leftover", ["model.safetensors", "config.json"])
def test_files_that_would_shadow_the_weights_cause_a_warning(out, leftover):
    (out / leftover).write_text("{}")
    with pytest.warns(loadstone.CheckpointWarning, match=f"{leftover} stays"):
        loadstone.convert({"w": NORM}, out, to="pytorch", force=True)


def test_what_a_target_cannot_hold_is_refused(tmp_path, out):
    blocks = write_gguf(tmp_path / "blocks", {"w": (GGML_Q8_0, [32], bytes(34))})
    with pytest.raises(ValueError, match=r'cannot hold tensor "w".*--dequantize'):
        loadstone.convert(blocks, out / "a.safetensors")
    with pytest.raises(ValueError, match=r'cannot hold tensor "l.weight'):
        loadstone.convert(write_raw(tmp_path / "fp8", FP8), out / "a.gguf")
    with pytest.raises(ValueError, match="cannot hold mlx-4"):
        loadstone.convert({"l.weight": EMBEDDING}, out / "a.gguf", quantize="mlx-4", group_size=32)
    assert names_in(out) == []


@pytest.mark.parametrize(
    "options",
    [
        {"include": ["typo", "h.*"]},
        {"exclude": ["typo", "typo"]},
        {"keep": "typo", "dtype": "F16"},
        {"rename": [("typo", "x")]},
        {"drop_metadata": "typo"},
    ],
)
def test_a_pattern_that_matches_nothing_warns_once_at_the_callers_line(model, out, options):
    with pytest.raises(loadstone.CheckpointWarning):
        loadstone.convert(model, out, **options)
    assert names_in(out) == []
    with warnings.catch_warnings(record=True) as issued:
        warnings.simplefilter("always")
        loadstone.convert(model, out, **options)
    [warning] = issued
    assert '"typo' in str(warning.message) and warning.filename == __file__


def test_metadata_keeps_its_type(gguf_model, out):
    key = "llama.context_length"
    loadstone.convert(gguf_model, out / "a.gguf", metadata={key: "4096"})
    assert gguf_text(key) + struct.pack("<II", GGUF_U32, 4096) in (out / "a.gguf").read_bytes()
    with pytest.raises(ValueError, match="a number of type U32"):
        loadstone.convert(gguf_model, out / "b.gguf", metadata={key: "-1"})


def test_metadata_is_typed_and_read_from_files(gguf_model, out, tmp_path):
    (tmp_path / "count").write_text("7\n")
    loadstone.convert(
        gguf_model,
        out / "a.gguf",
        metadata_file={"count": tmp_path / "count"},
        metadata_type={"count": "uint32"},
    )
    assert gguf_text("count") + struct.pack("<II", GGUF_U32, 7) in (out / "a.gguf").read_bytes()
    with pytest.raises(FileNotFoundError, match="missing"):
        loadstone.convert(gguf_model, out / "b.gguf", metadata_file={"a": tmp_path / "missing"})


def test_architectures():
    [family] = [each for each in loadstone.architectures() if each.name == "qwen3_moe"]
    assert family == loadstone.Architecture(
        name="qwen3_moe",
        title="Qwen3-MoE",
        kind="experts",
        model_types=("qwen3_moe",),
        gguf="qwen3moe",
        has_mmproj=False,
        loads_as_decoder=False,
        tensor_parallel=True,
    )


def test_a_note_is_also_a_warning(out):
    with pytest.warns(loadstone.CheckpointWarning, match="not a model for llama.cpp") as issued:
        result = loadstone.convert({"l.weight": EMBEDDING}, out / "a.gguf", quantize="Q8_0")
    assert result.note == str(issued[0].message)
    assert [info.dtype for info in result.tensors] == ["Q8_0"]


@pytest.mark.parametrize(
    ("options", "error", "words"),
    [
        ({"keep": "ids"}, ValueError, "--keep needs"),
        ({"group_size": 32}, ValueError, "--group-size needs"),
        ({"group_size": 48, "dequantize": True}, ValueError, "not 48"),
        ({"quantize": "Q8_0", "dequantize": True}, ValueError, "excludes"),
        ({"rename": {"": "x"}}, ValueError, "--rename is empty"),
        ({"metadata": {"": "x"}}, ValueError, "--metadata is empty"),
        ({"exclude": "*"}, KeyError, "leave none of the 5 tensors"),
        ({"root": "typo"}, KeyError, "keys are: h, ids, mask"),
        ({"format": "gguf"}, ValueError, "model.safetensors"),
        ({"limits": {"tensors": 2}}, ValueError, "limits.tensors"),
        ({"metadata": {"a": 1}}, TypeError, "metadata takes a str"),
        ({"include": [1]}, TypeError, "include takes a str"),
        ({"rename": "a=b"}, TypeError, "rename takes a mapping"),
        ({"lora": 1}, TypeError, "lora is a path"),
        ({"mmproj": 1}, TypeError, "mmproj is a path"),
        ({"architecture": 1}, TypeError, "architecture takes a str"),
        ({"metadata_type": {"": "U8"}}, ValueError, "--metadata-type is empty"),
        ({"metadata_type": {"a": int}}, TypeError, "metadata_type takes a str"),
        ({"metadata_file": {"a": 1}}, TypeError, "is a path"),
        ({"metadata_file": "a=b"}, TypeError, "metadata_file takes a mapping"),
        ({"root": "\ud800"}, ValueError, "not valid Unicode"),
    ],
)
def test_wrong_usage_is_refused(model, out, options, error, words):
    with pytest.raises(error, match=words) as raised:
        loadstone.convert(model, out, **options)
    assert isinstance(raised.value, loadstone.Error) and names_in(out) == []


def test_verify_counts_nan_and_inf_which_are_legal():
    odd = np.float16([np.nan, np.inf, -np.inf, 1])
    result = loadstone.verify({"a": odd, "b": NORM, "c": np.float64([np.nan])})
    counts = (loadstone.NonFinite("a", 1, 2), loadstone.NonFinite("c", 1, 0))
    assert result == loadstone.VerifyResult(True, (), counts, 2, 2, 3, 8 + 128 + 8)


def test_verify_lists_what_a_load_tolerates(tmp_path):
    tensors = {"mask": ("BOOL", [3], b"\0\1\2"), "new": ("F9", [1], b"x")}
    result = loadstone.verify(write_raw(tmp_path / "odd", tensors, extra=b"junk"))
    assert not result.ok and len(result.problems) == 3
    assert "1 byte other than" in result.problems[1] and "dtype F9" in result.problems[2]


def test_verify_raises_for_a_wrong_crc_that_a_load_passes_over():
    file = io.BytesIO()
    loadstone.save(file, {"w": NORM}, format="pytorch")
    damaged = file.getvalue().replace(NORM.tobytes(), (-NORM).tobytes())
    np.testing.assert_array_equal(loadstone.load(damaged)["w"], -NORM)
    with pytest.raises(ValueError, match="CRC"):
        loadstone.verify(damaged)


def test_diff_has_a_row_for_every_name():
    changed = EMBEDDING.copy()
    changed[1, 2:5] *= 3
    whole = np.float32([1, 2])
    a = {"same": NORM, "values": EMBEDDING, "shape": NORM, "dtype": whole, "left": NORM}
    b = {"same": NORM, "values": changed, "shape": whole, "dtype": np.int8(whole), "right": whole}
    result = loadstone.diff(save(a, {"k": "1", "both": ""}), save(b, {"new": "2", "both": ""}))
    rows = {row.name: row for row in result.tensors}
    assert {name: row.outcome for name, row in rows.items()} == {
        "same": "equal",
        "values": "values_differ",
        "shape": "shapes_differ",
        "dtype": "dtypes_differ",
        "left": "only_in_a",
        "right": "only_in_b",
    }
    for name, row in rows.items():
        for info, side in ((row.a, a), (row.b, b)):
            assert (info and info.bytes) == (side[name].nbytes if name in side else None)
    row, error = rows["values"], np.abs(EMBEDDING.astype(float) - changed)
    assert (row.compared, row.different, row.first_index) == (128, 3, (1, 2))
    assert (row.max_absolute, row.max_relative) == (error.max(), (error / np.abs(changed)).max())
    assert rows["same"].first_index is None and not result.equal
    assert result.metadata == (
        loadstone.MetadataDiff("k", "1", None),
        loadstone.MetadataDiff("new", None, "2"),
    )


def test_a_tolerance_compares_the_values_that_weights_stand_for(tmp_path):
    scaled = write_raw(tmp_path / "fp8", FP8)
    plain = {"l.weight": np.float32([[3, 6.5]]), "norm.weight": np.float32([1])}
    assert not loadstone.diff(scaled, plain, atol=0).equal
    assert loadstone.diff(scaled, plain, atol=0.5).equal
    assert loadstone.diff(scaled, plain, rtol=0.1).equal


def test_what_cannot_be_compared_is_not_equal(tmp_path):
    a = write_gguf(tmp_path / "a", {"w": (GGML_UNKNOWN, [256], bytes(74))})
    result = loadstone.diff(a, {"w": np.zeros(256, np.float32)}, atol=1)
    [row] = result.tensors
    assert row.outcome is loadstone.DiffOutcome.NOT_COMPARED and not result.equal
    assert "ggml type 999" in row.reason


@pytest.mark.parametrize("tolerance", [-1, math.nan, math.inf, "0"])
@pytest.mark.parametrize("name", ["atol", "rtol"])
def test_a_tolerance_is_finite_and_not_negative(model, name, tolerance):
    with pytest.raises(loadstone.Error, match=name):
        loadstone.diff(model, model, **{name: tolerance})


each_job = pytest.mark.parametrize("job", ["convert", "verify", "diff"])


def operands(job, source, out):
    return {"convert": (source, out), "verify": (source,), "diff": (source, source)}[job]


@each_job
def test_progress_runs_on_the_callers_thread(job, model, tensors, out):
    reports = []

    def note(done, total):
        reports.append((done, total, threading.current_thread()))

    getattr(loadstone, job)(*operands(job, model, out), progress=note)
    size = sum(each.nbytes for each in tensors.values())
    assert reports[-1] == (size, size, threading.current_thread())


@each_job
def test_stop_at_the_last_report_leaves_nothing(job, model, out):
    stop = threading.Event()

    def stop_at_end(done, total):
        if done == total:
            stop.set()

    with pytest.raises(RuntimeError, match="cancelled"):
        getattr(loadstone, job)(*operands(job, model, out), progress=stop_at_end, stop=stop)
    assert names_in(out) == []


@each_job
def test_ctrl_c_ends_a_job(run_python, job, tmp_path, out):
    code = """
        import os, signal, sys, threading, time, loadstone
        signal.signal(signal.SIGINT, signal.default_int_handler)
        def bytes_read():
            with open("/proc/self/io") as counters:
                return int(counters.readline().split()[1])
        def interrupt(at_rest=bytes_read()):
            while bytes_read() < at_rest + 2**24:
                time.sleep(0.001)
            os.kill(os.getpid(), signal.SIGINT)
        threading.Thread(target=interrupt, daemon=True).start()
        try:
            getattr(loadstone, sys.argv[1])(*sys.argv[2:])
        except KeyboardInterrupt:
            print(bytes_read())
    """
    source = write_zeros(tmp_path / "long", [2**29])
    assert int(run_python(code, job, *operands(job, source, out))) < 2**30
    assert names_in(out) == []
