"""Headers that are long enough to be parsed in pieces."""

import json

import numpy as np
import pytest
import safetensors
from safetensors.numpy import load, save

import loadstone

COUNT = 20_000


def tensors_named(pattern):
    return {pattern.format(i): np.full(2, i, np.int32) for i in range(COUNT)}


def edited(content, edit):
    end = 8 + int.from_bytes(content[:8], "little")
    header = edit(content[8:end].decode()).encode()
    return len(header).to_bytes(8, "little") + header + content[end:]


def with_metadata_last(header):
    fields = json.loads(header)
    fields["__metadata__"] = fields.pop("__metadata__")
    return json.dumps(fields)


@pytest.mark.parametrize("edit", [str, with_metadata_last])
@pytest.mark.parametrize("pattern", ["layers.{}.weight", 'x]}},"{}', "]}},{}"])
def test_they_give_what_safetensors_reads(pattern, edit):
    metadata = {"note": '"a":[1]},' * (20_000 if "]" in pattern else 1)}
    content = edited(save(tensors_named(pattern), metadata), edit)
    checkpoint = loadstone.open(content)
    assert checkpoint.metadata == metadata
    as_lists = [
        {k: v.tolist() for k, v in each.items()} for each in (checkpoint.load(), load(content))
    ]
    assert as_lists[0] == as_lists[1]


@pytest.mark.parametrize(
    ("edit", "cause"),
    [
        (lambda header: header.rstrip()[:-1] + ",}", "not valid JSON"),
        (lambda header: header.rstrip()[:-1] + ',"__metadata__":{}}', "__metadata__ twice"),
        (lambda header: header.replace('.9999.w":{"dtype"', '.9999.w":{"type"'), "it has no dtype"),
        (lambda header: header.replace("]},", "]},,", 1), "not valid JSON"),
    ],
)
def test_a_fault_anywhere_is_named(edit, cause):
    content = edited(save(tensors_named("layers.{}.w"), {"a": "b"}), edit)
    with pytest.raises(safetensors.SafetensorError):
        load(content)
    with pytest.raises(loadstone.Error, match=cause):
        loadstone.open(content)
