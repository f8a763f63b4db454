"""Files that other projects wrote, against what each format's reference reader found in them."""

import json
from pathlib import Path

import pytest

CORPUS = Path(__file__).resolve().parents[3] / "shared" / "corpus"


def cases(kind):
    if not CORPUS.is_dir():
        absent = pytest.mark.skip(reason="the corpus of other projects' files is not here")
        return [pytest.param(None, None, marks=absent)]
    expected = json.loads((CORPUS / "expected.json").read_text())
    return [
        pytest.param(CORPUS / path, case[kind], id=path)
        for path, case in expected.items()
        if kind in case
    ]


@pytest.mark.parametrize(("path", "expected"), cases("tensors"))
def test_values(inspect, path, expected):
    listing = inspect(path, "--hash")
    found = {t["name"]: [t["dtype"], t["shape"], t["sha256"]] for t in listing["tensors"]}
    # These hold constants and attributes that the reference readers do not list.
    if listing["format"] in ("onnx", "pytorch"):
        found = {name: tensor for name, tensor in found.items() if name in expected}
    assert found == expected


@pytest.mark.parametrize(("path", "cause"), cases("refuse"))
def test_refusal_names_the_file_and_the_cause(cli, path, cause):
    error = cli("inspect", path, status=1).stderr
    assert str(path) in error
    assert cause in error.replace(str(path), "")
