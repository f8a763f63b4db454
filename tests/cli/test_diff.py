import ml_dtypes
import numpy as np
import pytest

from model_files import random_floats, rows, write_raw

NAN, INF = np.nan, np.inf


@pytest.fixture
def diff(cli, save):
    """Compares two arrays, and returns the lines of the report."""

    def run(a, b, *flags, status):
        sources = [save({"w": np.asarray(values)}) for values in (a, b)]
        return rows(cli("diff", *sources, *flags, status=status).stdout)

    return run


def test_another_layout_is_no_difference(cli, save, tmp_path):
    a, b = random_floats(1_500_001), random_floats(3, 7)
    reordered = {"b": ("F32", b.shape, b.tobytes()), "a": ("F32", a.shape, a.tobytes())}
    result = cli("diff", save({"a": a, "b": b}), write_raw(tmp_path / "other", reordered))
    assert result.stdout == "0 tensors different, 2 equal\n"


def test_names_shapes_and_dtypes(cli, save):
    one = np.ones(2, np.float32)
    a = save({"gone": one, "half": one, "same": one, "shape": one})
    b = save({"new": one, "half": one.astype(np.float16), "same": one, "shape": one[None]})
    assert rows(cli("diff", a, b, status=1).stdout) == [
        "name difference",
        "gone only in A: F32 [2]",
        "half dtype F32 vs F16; equal values",
        "new only in B: F32 [2]",
        "shape shape [2] vs [1, 2]",
        "",
        "4 tensors different, 1 equal",
    ]


def test_values_far_into_a_tensor(diff):
    a = np.ones((3000, 1001), np.float32)
    b = a.copy()
    b[2000, 17], b[-1, -1] = 0.25, 5
    report = diff(a, b, status=1)
    assert report[1] == "w 2 of 3,003,000 values, first at [2000, 17]; max abs 4, max rel 3"


@pytest.mark.parametrize(
    ("a", "b", "flags", "status"),
    [
        ([NAN, INF, -INF, 0.0], [-NAN, INF, -INF, -0.0], "", 0),
        ([NAN], [1.0], "--atol 1e300", 1),
        ([1.0], [NAN], "--atol 1e300", 1),
        ([1.0], [INF], "--rtol 1", 1),
        ([INF], [-INF], "--atol 1 --rtol 1", 1),
        ([1.0], [1.5], "--atol 0.5", 0),
        ([1.0], [1.5], "--atol 0.49", 1),
        ([1.0], [2.0], "--rtol 0.5", 0),
        ([2.0], [1.0], "--rtol 0.5", 1),
        ([2.0], [1.0], "--rtol 0.5 --atol 0.5", 0),
        ([2**63 - 1], [2**63 - 2], "", 1),
        ([2**63 - 1], [2**63 - 2], "--atol 1", 0),
        ([-1], [2**64 - 1], "--atol 1", 1),
        ([2**53 + 1], [2.0**53], "--atol 0", 1),
        ([2**53], [2.0**53], "--atol 0", 0),
        ([-1], [-1 - 2.0**-52], "--atol 0", 1),
        ([2**64 - 1], [2.0**64], "--atol 0.9", 1),
        ([2**64 - 1], [2.0**64], "--atol 1", 0),
        ([2**53], [2.0**53], "", 1),
        ([True], [1], "--rtol 0", 0),
        ([True], [False], "", 1),
        (np.complex64([3 + 4j]), np.complex64([0]), "--atol 5", 0),
        (np.complex64([3 + 4j]), [0.0], "--atol 4.9", 1),
        (1.0, 2.0, "", 1),
        ([], [], "", 0),
    ],
)
def test_when_values_agree(diff, a, b, flags, status):
    diff(a, b, *flags.split(), status=status)


def test_one_value_among_many_tensors(cli, save):
    tensors = {f"t{i}": np.full(i % 3, i) for i in range(10_000)}
    report = rows(
        cli("diff", save(tensors), save({**tensors, "t9001": np.array([0])}), status=1).stdout
    )
    assert report[1].startswith("t9001 1 of 1 value,")
    assert report[-1] == "1 tensor different, 9,999 equal"


def test_a_cast_is_within_a_tolerance(diff):
    a = random_floats(3_000_001)
    b = a.astype(ml_dtypes.bfloat16)
    largest = np.abs(a - b.astype(np.float32)).max()
    assert f"max abs {largest:.3g}," in diff(a, b, "--rtol", 2**-8, status=0)[-1]
    diff(a, b, "--rtol", 2**-9, status=1)


def test_packed_values_against_plain_ones(cli, save, tmp_path):
    groups = 1_000_001
    packed = write_raw(tmp_path / "f6", {"w": ("F6_E2M3", [4 * groups], b"\x08\x82\x20" * groups)})
    cli("diff", packed, save({"w": np.ones(4 * groups, np.float16)}), "--atol", 0)


def test_metadata_is_shown_but_is_no_difference(cli, save):
    a = save({}, {"changed": "1", "gone": "x", "same": "s"})
    b = save({}, {"changed": "2", "same": "s"})
    assert rows(cli("diff", a, b).stdout)[:4] == [
        "metadata A B",
        "changed 1 2",
        "gone x (absent)",
        "",
    ]


def test_unknown_dtype_is_trouble(cli, tmp_path):
    source = write_raw(tmp_path / "new", {"a": ("F3", [8], b"abc"), "b": ("U8", [1], b"x")})
    result = cli("diff", source, source, status=2)
    assert "F3" in result.stderr
    assert result.stdout == "0 tensors different, 1 equal, 1 not compared\n"
