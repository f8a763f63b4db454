"""What a small file can cost: each runs in 256 MB of address space."""

import io
import json
import pickle
import re
import resource
import struct
import zipfile

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from hostile import makers
from systems import IS_NATIVE_LINUX


def within_256_mb():
    if IS_NATIVE_LINUX:  # An emulator would not start in so little.
        resource.setrlimit(resource.RLIMIT_AS, (256_000_000,) * 2)


def zipped(members, method=zipfile.ZIP_DEFLATED):
    content = io.BytesIO()
    with zipfile.ZipFile(content, "w", method) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return content.getvalue()


def padded_npy():
    header = b"{'descr': '|u1', 'fortran_order': False, 'shape': (0,)}".ljust(10_000_000)
    return b"\x93NUMPY\2\0" + struct.pack("<I", len(header)) + header


SMALL_FILES = {
    "one array by 2^22 paths": lambda: makers.pickle(makers.pickled_array(1), b"2\x86" * 22),
    "deflated lists": lambda: [zipped({"a/data.pkl": b"\x80\4" + b"]" * 20_000_000})],
    "deflated calls": lambda: [zipped({"a/data.pkl": b"\x80\4N" + b")R" * 10_000_000})],
    "deflated headers": lambda: [zipped({f"{i}.npy": padded_npy() for i in range(9)})],
}


@pytest.mark.parametrize("name", SMALL_FILES)
def test_a_small_file_is_refused_before_it_costs_much(cli, tmp_path, name):
    source = makers.write(tmp_path / "small", *SMALL_FILES[name]())
    error = cli("inspect", source, status=1, preexec_fn=within_256_mb).stderr
    assert f"{source}: the memory for" in error and "limits.metadata_bytes" in error
    assert f"a file of {source.stat().st_size:,} bytes" in error


def test_raising_the_limit_gives_a_small_file_all_of_it(cli, tmp_path):
    source = makers.write(tmp_path / "a", *makers.pickle(makers.pickled_array(1), b"2\x86" * 18))
    cli("load", source, status=1)
    assert "262,144 tensors" in cli("load", source, "--limit", "metadata_bytes=1GB").stdout


@pytest.fixture
def merge(cli, tmp_path):
    """Merges a LoRA of ones, and gives what each module gained, or else the error."""

    def run(modules, alpha_pattern, status=0):
        base = {f"{module}.weight": np.zeros((1, 1), np.float32) for module in modules}
        save_file(base, tmp_path / "base.safetensors")
        one = np.ones((1, 1), np.float32)
        factors = {f"{module}.lora_{f}.weight": one for module in modules for f in "AB"}
        save_file(factors, tmp_path / "adapter_model.safetensors")
        config = {"r": 1, "lora_alpha": 1, "alpha_pattern": alpha_pattern}
        (tmp_path / "adapter_config.json").write_text(json.dumps(config))
        out = tmp_path / "out.safetensors"
        arguments = [tmp_path / "base.safetensors", out, "--lora", tmp_path, "--threads", 1]
        result = cli("convert", *arguments, status=status, preexec_fn=within_256_mb)
        return result.stderr if status else {k[:-7]: v.item() for k, v in load_file(out).items()}

    return run


@pytest.mark.parametrize(
    "patterns",
    [
        [rf"\pL{{300}}{i}" for i in range(200)],
        [rf"(.{{30}}){{30}}{i}" for i in range(200)],
        ["a{0,1000}" * 4000],
        [r"\pL" * 10_000],
        [rf".*a.{{20}}{i}" for i in range(5000)],
        [rf"(.?){{250}}{i}" for i in range(700)],
    ],
    ids=["classes", "nested", "repeats", "one long", "many", "slow to match"],
)
def test_costly_patterns_are_refused(merge, patterns):
    modules = [f"model.layers.{i}.self_attn.q_proj" for i in range(200)]
    error = merge(modules, dict.fromkeys(patterns, 2), status=1)
    assert "adapter_config.json: " in error and "no memory" not in error


def test_a_pattern_for_each_of_many_modules_is_cheap(merge):
    alphas = {f"model.layers.{i // 8}.experts.{i % 8}.up_proj": i + 2 for i in range(8000)}
    assert merge(alphas, alphas) == alphas


def test_the_first_pattern_wins_as_in_pythons_re(merge):
    modules = [
        "h.1.0",
        "h.110",
        "a.h.1.0",
        "ah.1.0",
        "x.self_attn",
        "q",
        "b.q",
        "b.k",
        "c.v-1",
        "xup",
    ]
    patterns = [
        r"^q",
        r"^h\.1\.0$",
        "[bc].k",
        "h.1.0",
        "self.attn",
        "q",
        "k",
        "v-1",
        r"\w+\.q",
        ".*up",
    ]
    alphas = {pattern: number for number, pattern in enumerate(patterns, 2)}
    assert merge(modules, alphas) == {
        module: next((alphas[p] for p in patterns if re.match(rf"(.*\.)?({p})$", module)), 1)
        for module in modules
    }


def test_a_config_of_far_too_many_modules_is_refused_as_a_whole(cli, tmp_path):
    config = makers.tiny_llama(tmp_path / "model") / "config.json"
    experts = {"model_type": "qwen3_moe", "num_experts": 100_000, "norm_topk_prob": True}
    experts["num_key_value_heads"] = 1
    config.write_text(json.dumps(json.loads(config.read_text()) | experts))
    said = cli("convert", config.parent, tmp_path / "m.gguf", preexec_fn=within_256_mb).stderr
    assert "modules, and with 12 tensors most are missing" in said


def test_a_real_pickle_gets_memory_for_each_of_its_arrays(cli, tmp_path):
    """The densest spelling, with more arrays than the floor holds. tests/peers has a million."""
    arrays = {str(i): np.zeros(1, np.uint8) for i in range(100_000)}
    (tmp_path / "many.pkl").write_bytes(pickle.dumps(arrays, 5))
    assert "100,000 tensors" in cli("load", tmp_path / "many.pkl").stdout


@pytest.mark.parametrize("after", ["itself", "half of itself", "nothing"])
def test_archives_that_follow_one_another_are_not_read_as_one(cli, tmp_path, after):
    np.savez(tmp_path / "a.npz", w=np.ones(2))
    one = (tmp_path / "a.npz").read_bytes()
    second = {"itself": one, "half of itself": one[:100], "nothing": zipped({})}[after]
    source = makers.write(tmp_path / "both", one, second)
    assert "several archives" in cli("inspect", source, status=1).stderr


def test_bytes_after_an_archive_are_told(cli, tmp_path):
    np.savez(tmp_path / "a.npz", w=np.ones(2))
    with zipfile.ZipFile(tmp_path / "a.npz", "a") as archive:
        archive.comment = b"no extra bytes"
    cli("verify", tmp_path / "a.npz")
    source = makers.write(tmp_path / "more", (tmp_path / "a.npz").read_bytes(), b"extra")
    assert "5 extra bytes" in cli("inspect", source).stderr
    cli("verify", source, status=1)
