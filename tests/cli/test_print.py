import ast

import ml_dtypes
import numpy as np
import pytest

from model_files import random_floats, write_raw, write_zeros

CUBE = np.arange(4 * 5 * 6).reshape(4, 5, 6)
F4_VALUES = np.arange(16, dtype=np.uint8).view(ml_dtypes.float4_e2m1fn).astype(np.float32)
F4_BYTES = bytes.fromhex("1032547698badcfe")


@pytest.fixture
def printed(cli):
    """The values that the program prints, as nested lists."""
    return lambda *arguments: ast.literal_eval(cli("print", *arguments).stdout.split("\n", 1)[1])


def test_layout(cli, save):
    assert cli("print", save({"a": CUBE}), "a", "::3,:2,:3").stdout == (
        "a  I64  [4, 5, 6] -> [2, 2, 3]\n"
        "[[[ 0,  1,  2],\n"
        "  [ 6,  7,  8]],\n"
        "\n"
        " [[90, 91, 92],\n"
        "  [96, 97, 98]]]\n"
    )


@pytest.mark.parametrize(
    "subscript",
    [
        "...",
        "0:4,::2",
        "-1",
        "-2:",
        "...,-1",
        "1,...,2:5",
        "1,2,3",
        "1,2,3,...",
        ":,0",
        "0,",
        " 1 , -100:100 ",
        "::-1,3:0:-2,::-4",
        "::-9223372036854775808,::9223372036854775807",
        "0,0,-1:-100:-1",
    ],
)
def test_slices_mean_what_they_mean_in_python(printed, save, subscript):
    expected = eval(f"CUBE[{subscript}]").tolist()
    source = save({"a": CUBE})
    assert printed(source, "a", subscript) == expected
    assert printed(source, "a", f"[{subscript}]") == expected


@pytest.mark.parametrize(
    ("subscript", "status", "words"),
    [
        ("x", 2, "not an index"),
        ("1.5", 2, "not an index"),
        ("0,,1", 2, "not an index"),
        ("1:2:3:4", 2, "not an index"),
        ("::0", 2, "zero"),
        ("...,...", 2, "ellipsis"),
        ("4", 1, "index 4 is outside an axis of length 4"),
        ("-5", 1, "index -5"),
        ("0,0,0,0", 1, "more axes"),
    ],
)
def test_bad_slices(cli, save, subscript, status, words):
    result = cli("print", save({"a": CUBE}), "a", subscript, status=status)
    assert words in result.stderr and result.stdout == ""


def test_summary_shows_the_ends(printed, save):
    values = np.arange(100 * 200).reshape(100, 200)

    def ends(items):
        return [*items[:3], ..., *items[-3:]]

    source = save({"a": values})
    assert printed(source, "a") == ends([ends(row) for row in values.tolist()])
    assert printed(source, "a", ":5") == values[:5].tolist()


def test_all_prints_every_value_exactly(cli, printed, save):
    values = random_floats(2, 5000)
    source = save({"a": values})
    assert np.array_equal(np.float32(printed(source, "a", ":,::-1", "--all")), values[:, ::-1])
    assert max(map(len, cli("print", source, "a", "--all").stdout.splitlines())) <= 100


def test_a_terabyte_is_not_read(printed, tmp_path):
    source = write_zeros(tmp_path / "huge", [2**19, 2**19])
    assert printed(source, "w")[-1] == [0, 0, 0, ..., 0, 0, 0]


def test_many_short_axes_are_summarised(cli, tmp_path):
    text = cli("print", write_zeros(tmp_path / "deep", [4] * 14), "w").stdout
    assert "..." in text and 0 < text.count("0") <= 10_000


@pytest.mark.parametrize(
    ("values", "text"),
    [
        (np.array([-(2**63), 2**63 - 1]), f"[{-(2**63)},  {2**63 - 1}]"),
        (np.array([2**64 - 1], np.uint64), f"[{2**64 - 1}]"),
        (np.array([-3, 65], np.int8), "[-3, 65]"),
        (np.array([True, False]), "[ true, false]"),
        (np.array([np.nan, -np.inf, 0.1], np.float32), "[ nan, -inf,  0.1]"),
        (np.array([1 / 3]), f"[{1 / 3}]"),
        (np.array([1.5], ml_dtypes.bfloat16), "[1.5]"),
        (np.array([-448], ml_dtypes.float8_e4m3fn), "[-448]"),
        (np.array([1 - 2j, 0.5j], np.complex64), "[  1-2j, 0+0.5j]"),
        (np.array(2.5), "2.5"),
        (np.zeros((3, 0)), "[]"),
    ],
)
def test_values(cli, save, values, text):
    assert cli("print", save({"a": values}), "a").stdout.splitlines()[1:] == [text]


def test_packed_values_slice_anywhere(printed, tmp_path):
    source = write_raw(tmp_path / "packed", {"a": ("F4", [2, 7], F4_BYTES[:7])})
    assert printed(source, "a", ":,1::2") == F4_VALUES[:14].reshape(2, 7)[:, 1::2].tolist()


@pytest.mark.parametrize(
    ("dtype", "content"),
    [("F4", F4_BYTES), ("F8_E4M3", F4_VALUES.astype(ml_dtypes.float8_e4m3fn).tobytes())],
)
def test_scaled_weights_print_as_stored(cli, printed, tmp_path, dtype, content):
    scale = ("F32", [], np.float32(100).tobytes())
    tensors = {"l.weight": (dtype, [2, 8], content), "l.weight_scale": scale}
    source = write_raw(tmp_path / "scaled", tensors)
    assert printed(source, "l.weight", ":,1:7:2") == F4_VALUES.reshape(2, 8)[:, 1:7:2].tolist()
    assert "stored values" in cli("print", source, "l.weight").stderr


@pytest.mark.parametrize("name", ["a[0]", "*", "load", ""])
def test_a_name_is_only_a_name(printed, save, name):
    assert printed(save({name: np.array([1]), "a0": np.array([2])}), name) == [1]


def test_missing_tensor(cli, model):
    assert "model.nrom" in cli("print", model, "model.nrom", status=1).stderr


def test_unknown_dtype_fails(cli, tmp_path):
    source = write_raw(tmp_path / "new", {"a": ("F3", [8], b"abc")})
    assert "F3" in cli("print", source, "a", status=1).stderr
