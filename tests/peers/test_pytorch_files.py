"""torch writes what we read, and reads what we write, value for value."""

import argparse
import collections
import enum
import hashlib
import json
import math
import os
import pickle
import random
import types
import warnings
import zipfile

import ml_dtypes
import numpy as np
import pytest
import torch
import torch.distributed.checkpoint as dcp
from safetensors.torch import load_file, save_file
from torch import nn

pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning", "ignore::UserWarning")

DTYPES = {
    torch.bool: "BOOL",
    torch.uint8: "U8",
    torch.int8: "I8",
    torch.uint16: "U16",
    torch.int16: "I16",
    torch.uint32: "U32",
    torch.int32: "I32",
    torch.uint64: "U64",
    torch.int64: "I64",
    torch.float16: "F16",
    torch.bfloat16: "BF16",
    torch.float32: "F32",
    torch.float64: "F64",
    torch.complex64: "C64",
    torch.complex128: "C128",
    torch.float8_e4m3fn: "F8_E4M3",
    torch.float8_e5m2: "F8_E5M2",
    torch.float8_e4m3fnuz: "F8_E4M3FNUZ",
    torch.float8_e5m2fnuz: "F8_E5M2FNUZ",
    torch.float8_e8m0fnu: "F8_E8M0",
    torch.float4_e2m1fn_x2: "F4",
}
FP4 = torch.float4_e2m1fn_x2

FORMS = pytest.mark.parametrize("form", ["zip", "legacy"])
PROTOCOLS = pytest.mark.parametrize("protocol", range(6))


@pytest.fixture(autouse=True)
def seeded():
    torch.manual_seed(0)


@pytest.fixture
def path(tmp_path):
    """With no extension, since the content decides."""
    return tmp_path / "checkpoint"


def save(value, path, form="zip", protocol=2, **options):
    if form == "plain":
        path.write_bytes(pickle.dumps(value, protocol))
    else:
        options["_use_new_zipfile_serialization"] = form == "zip"
        torch.save(value, path, pickle_protocol=protocol, **options)
    return path


def summary(value):
    """Its dtype, shape and the hash of its row-major little-endian bytes."""
    if not isinstance(value, torch.Tensor):
        array = np.asarray(value)
        array = array.astype(array.dtype.newbyteorder("="))
        name = DTYPES[getattr(torch, array.dtype.name)]
        return name, list(array.shape), hashlib.sha256(array.tobytes()).hexdigest()
    shape = [*value.shape[:-1], 2 * value.shape[-1]] if value.dtype == FP4 else list(value.shape)
    values = value.detach().view(torch.uint8) if value.itemsize == 1 else value.detach()
    dense = torch.empty(values.numel(), dtype=values.dtype)
    dense.view(values.shape).copy_(values)
    content = dense.view(torch.uint8).numpy().tobytes() if dense.numel() else b""
    return DTYPES[value.dtype], shape, hashlib.sha256(content).hexdigest()


def summaries(tensors):
    return {name: summary(tensor) for name, tensor in tensors.items()}


def prefixed(prefix, tensors):
    return {f"{prefix}.{name}": tensor for name, tensor in tensors.items()}


@pytest.fixture
def check(cli):
    """`check(path, tensors)` expects exactly these, and gives the warnings and unknown classes."""

    def run(path, tensors):
        result = cli("inspect", path, "--json", "--hash")
        report = json.loads(result.stdout)
        found = {t["name"]: (t["dtype"], t["shape"], t["sha256"]) for t in report["tensors"]}
        assert report["format"] == "pytorch"
        assert found == summaries(tensors)
        return result.stderr, report.get("unknown_classes", [])

    return run


def noise(dtype, *shape):
    top = 2 if dtype == torch.bool else 256
    count = math.prod(shape)
    content = torch.randint(top, ((count + 1) * dtype.itemsize,), dtype=torch.uint8)
    return content.view(dtype)[:count].view(shape)


def random_view(rng, dtype, storage):
    """Any strides: permuted, with gaps, zero or overlapping."""
    rank = rng.randint(1 if dtype == FP4 else 0, 4)
    shape = rng.choices([0, 1, 2, 3, 5], weights=[1, 6, 6, 6, 6], k=rank)
    if rng.random() < 0.5:
        strides = [rng.choice([0, 1, 2, 3, 7, 31]) for _ in shape]
    else:
        strides, stride = [0] * len(shape), 1
        for axis in rng.sample(range(len(shape)), len(shape)):
            strides[axis] = stride
            stride *= max(shape[axis], 1)
    if dtype == FP4:
        strides[-1] = 1
    return storage.as_strided(shape, strides, rng.choice([0, 0, 1, 13]))


def random_tensors(seed, dtypes=DTYPES):
    """Several views of one storage, for each dtype."""
    rng = random.Random(seed)
    torch.manual_seed(seed)
    tensors = {}
    for dtype in dtypes:
        storage = noise(dtype, 700)
        for index in range(6):
            tensors[f"{DTYPES[dtype]}.{index}"] = random_view(rng, dtype, storage)
    return tensors


def rezip(source, destination, compression=zipfile.ZIP_STORED, change=lambda name, data: data):
    with zipfile.ZipFile(source) as old, zipfile.ZipFile(destination, "w", compression) as new:
        for name in sorted(old.namelist(), reverse=True):
            if (data := change(name.split("/", 1)[1], old.read(name))) is not None:
                new.writestr(name, data)
    return destination


class Pickled:
    """Pickles as the given call, as another version of torch or another device would."""

    def __init__(self, *call):
        self.call = call

    def __reduce_ex__(self, protocol):
        return self.call


class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.body = nn.Sequential(nn.Conv2d(3, 4, 2), nn.BatchNorm2d(4), nn.ReLU(), nn.Flatten())
        self.heads = nn.ModuleList([nn.Linear(4, 4), nn.Linear(4, 4, bias=False)])
        self.heads[1].weight = self.heads[0].weight
        self.gain = nn.Parameter(torch.randn(4))

    def forward(self, x):
        x = self.body(x)
        for head in self.heads:
            x = head(x)
        return x * self.gain


def trained():
    model = Net()
    optimizer = torch.optim.Adam(model.parameters())
    model(torch.randn(2, 3, 2, 2)).sum().backward()
    optimizer.step()
    return model, optimizer


# Layouts and dtypes.


@PROTOCOLS
@pytest.mark.parametrize("form", ["zip", "legacy", "plain"])
def test_every_dtype_and_layout_in_every_protocol(check, path, form, protocol):
    tensors = random_tensors(10 * len(form) + protocol)
    assert check(save(tensors, path, form, protocol), tensors) == ("", [])


@pytest.mark.parametrize("io", ["read", "direct", "map"])
def test_large_views_load_and_stream(check, load_and_save, path, tmp_path, io):
    base = torch.randn(700, 1100)
    tensors = {
        "transposed": base.T,
        "channels_last": torch.randn(4, 24, 50, 60).to(memory_format=torch.channels_last),
        "columns": base[3:, 5:900:3],
        "far_columns": base[:, 7],
        "offset": base[100:],
        "expanded": base[5].expand(300, -1),
        "expanded_inside": base[:, None, :8].expand(-1, 50, -1),
        "windows": base.view(-1)[:20_000].unfold(0, 64, 3),
        "whole": base,
        "tied": base,
    }
    check(save(tensors, path), tensors)
    load_and_save(path, tmp_path / "loaded.safetensors", io)
    assert summaries(load_file(tmp_path / "loaded.safetensors")) == summaries(tensors)


def test_views_are_cast_as_torch_casts_them(cli, path, tmp_path):
    rng = random.Random(1)
    storage = torch.randn(700, dtype=torch.float32)
    tensors = {str(index): random_view(rng, storage.dtype, storage) for index in range(60)}
    cast = tmp_path / "cast.safetensors"
    cli("convert", save(tensors, path), cast, "--dtype", "bf16")
    assert summaries(load_file(cast)) == summaries({k: v.bfloat16() for k, v in tensors.items()})


@FORMS
def test_lazy_conjugates_and_negatives(check, path, form):
    z = torch.randn(3, 5, dtype=torch.complex64)
    tensors = {
        "z": z,
        "conj": z.conj(),
        "adjoint": torch.randn(3, 5, dtype=torch.complex128).mH,
        "imag": z.clone().conj().imag,
        "neg": torch._neg_view(z),
        "neg_conj": torch._neg_view(z.conj()),
        "half": torch._neg_view(torch.randn(4, 2).half()).T,
    }
    assert tensors["imag"].is_neg() and tensors["adjoint"].is_conj()
    check(save(tensors, path, form), tensors)


def test_unknown_dtype_lists_and_fails_only_when_asked_for(cli, path, tmp_path):
    known = torch.randn(2)
    save({"odd": noise(torch.complex32, 2, 3), "known": known}, path)
    odd = json.loads(cli("inspect", path, "--json").stdout)["tensors"][0]
    assert (odd["name"], odd["dtype"], odd["shape"]) == ("odd", "complex32", [2, 3])
    out = tmp_path / "out.safetensors"
    assert "complex32" in cli("convert", path, out, status=1).stderr
    cli("convert", path, out, "--exclude", "odd")
    assert summaries(load_file(out)) == summaries({"known": known})


@PROTOCOLS
@pytest.mark.parametrize("form", ["zip", "legacy", "plain"])
def test_numpy_arrays_and_scalars(check, path, form, protocol):
    rng = np.random.default_rng(protocol)
    cube = rng.standard_normal((3, 4, 5))
    codes = ["?", "u1", "i1", "u2", "i2", "u4", "i4", "u8", "i8", "f2", "f4", "f8", "c8", "c16"]
    arrays = {code: (abs(cube) * 20).astype(code) for code in codes}
    arrays |= {f"scalar_{code}": arrays[code][1, 2, 3] for code in codes}
    arrays |= {
        "fortran": np.asfortranarray(cube),
        "permuted": cube.transpose(1, 2, 0),
        "reversed": cube[::-1, ::2],
        "big_endian": cube.astype(">f4"),
        "big_endian_complex": (cube + 2j).astype(">c8").T,
        "empty": np.zeros((0, 3), "f4"),
        "rank_0": np.array(2.5),
        "long": rng.standard_normal((40, 50)),
        "long_fortran": rng.standard_normal((40, 50)).T,
        "bfloat16": cube.astype(ml_dtypes.bfloat16),
        "float8": cube.astype(ml_dtypes.float8_e4m3fn),
    }
    others = {
        "text": np.array(["a"]),
        "objects": np.array([None, 1]),
        "records": np.zeros(2, "i1,i1"),
        "dates": np.array(["2020"], "M8"),
    }
    warning, classes = check(save(arrays | others, path, form, protocol), arrays)
    assert [name for name in others if f'"{name}", ' not in warning] == []
    assert classes == []


# Other writers.


class Python2Pickler(pickle._Pickler):
    """Writes `str` as bytes, and an `OrderedDict` as a list of pairs."""

    dispatch = pickle._Pickler.dispatch.copy()

    def save_as_bytes(self, text):
        data = text.encode()
        if not self.bin:
            self.write(pickle.STRING + repr(data)[1:].encode() + b"\n")
        elif len(data) < 256:
            self.write(pickle.SHORT_BINSTRING + bytes([len(data)]) + data)
        else:
            self.write(pickle.BINSTRING + len(data).to_bytes(4, "little") + data)
        self.memoize(text)

    dispatch[str] = save_as_bytes

    def reducer_override(self, value):
        if type(value) is not collections.OrderedDict:
            return NotImplemented
        return type(value), ([list(pair) for pair in value.items()],)


@pytest.mark.parametrize("protocol", range(3))
def test_python_2(check, path, protocol):
    names = ["plain", "größe", 'it\'s "x"\\\n\t', "long" * 100]
    tensors = collections.OrderedDict((name, torch.randn(2, 3).T) for name in names)
    python2 = types.SimpleNamespace(
        __name__="pickle",
        Pickler=Python2Pickler,
        dump=lambda value, file, protocol: Python2Pickler(file, protocol).dump(value),
    )
    save(tensors, path, "legacy", protocol, pickle_module=python2)
    if protocol != 0:  # torch cannot read its own protocol 0.
        assert summaries(torch.load(path, weights_only=False)) == summaries(tensors)
    assert check(path, tensors) == ("", [])


def test_the_first_versions_of_torch(check, path):
    data = torch.randn(3, 4)[1:].T
    fields = (data._typed_storage(), 4, tuple(data.shape), data.stride())
    old = {
        "set": Pickled(torch.FloatTensor, (), fields),
        "rebuilt": Pickled(torch._utils._rebuild_tensor, fields),
        "parameter": Pickled(nn.Parameter, (), (data, None, None, True, False)),
        "wrapped": Pickled(nn.Parameter, (data, True)),
    }
    save(old, path, "legacy")
    assert check(path, torch.load(path, weights_only=False)) == ("", [])


@FORMS
def test_other_devices(check, path, monkeypatch, form):
    data = torch.randn(2, 3)
    xla = (torch._utils._rebuild_device_tensor_from_cpu_tensor, (data, data.dtype, "xla:0", False))
    tagged = (torch._tensor._rebuild_from_type_v2, (xla[0], torch.Tensor, xla[1], {"tag": 1}))
    monkeypatch.setattr(torch.serialization, "location_tag", lambda storage: "cuda:0")
    save({"cuda": data, "xla": Pickled(*xla), "tagged": Pickled(*tagged)}, path, form)
    assert b"cuda:0" in path.read_bytes()
    check(path, {"cuda": data, "xla": data, "tagged": data})


def test_archive_that_another_tool_deflated(check, load_and_save, path, tmp_path):
    base = torch.randn(500, 400)
    tensors = random_tensors(1) | {"late": base[300:], "transposed": base.T, "early": base[:9]}
    tensors["numpy"] = np.arange(3000.0).reshape(30, 100).T
    deflated = rezip(save(tensors, path, protocol=4), tmp_path / "deflated", zipfile.ZIP_DEFLATED)
    check(deflated, tensors)
    load_and_save(deflated, tmp_path / "loaded.pt", "map")
    assert summaries(torch.load(tmp_path / "loaded.pt")) == summaries(tensors)


def test_archive_from_a_big_endian_machine(check, path, tmp_path):
    dtypes = [torch.uint8, torch.bfloat16, torch.int32, torch.float64, torch.complex64]
    tensors = random_tensors(2, dtypes)

    def swap(name, data):
        if not name.startswith("data/"):
            return b"big" if name == "byteorder" else data
        width = dtypes[int(name.removeprefix("data/"))].to_real().itemsize
        return np.frombuffer(data, f"u{width}").byteswap().tobytes()

    big = rezip(save(tensors, path), tmp_path / "big", change=swap)
    assert summaries(torch.load(big)) == summaries(tensors)
    check(big, tensors)


def test_torchscript(check, path):
    model = trained()[0].eval()
    for script in (torch.jit.script(model), torch.jit.trace(model, torch.randn(1, 3, 2, 2))):
        script.save(path)
        check(path, torch.jit.load(path).state_dict())


def test_frozen_torchscript_has_its_weights_as_constants(check, path):
    model = nn.Sequential(nn.Linear(3, 4), nn.ReLU(), nn.Linear(4, 2)).eval()
    torch.jit.freeze(torch.jit.script(model)).save(path)
    constants = torch.jit.load(path).code_with_constants[1].const_mapping
    assert len(constants) == 4
    check(path, {f"CONSTANTS.{name[1:]}": tensor for name, tensor in constants.items()})


# Containers and objects.


class Tagged(torch.Tensor):
    pass


class Holder:
    def __init__(self, **attributes):
        vars(self).update(attributes)


class Slotted:
    __slots__ = ("weight",)


class AttributeDict(dict):
    def __init__(self, **entries):
        super().__init__(entries)
        vars(self).update(entries)


class Stack(list):
    pass


class Stage(enum.Enum):
    TRAIN = "train"


Pair = collections.namedtuple("Pair", "first second")


@FORMS
@PROTOCOLS
def test_containers_and_unknown_objects(check, path, form, protocol):
    a, b, c = torch.randn(3, 2).unbind()
    holder = Holder(weight=a, inner=Holder(bias=b), note="text")
    holder.inner.parent = holder
    value = {
        "list": [a, None, (b, {"deep": c})],
        "keys": {7: a, -(2**40): b, (1, "x"): c, True: a, None: b, 0.5: c, Stage.TRAIN: a},
        "numpy_keys": {np.int64(-300): a, np.uint8(200): b, np.str_("größe"): c},
        "holder": holder,
        "arguments": argparse.Namespace(rate=0.1, mean=c),
        "attribute_dict": AttributeDict(only=a),
        "stack": Stack([a, b]),
        "default": collections.defaultdict(list, x=[c]),
        "queue": collections.deque([a], maxlen=3),
        'größe \\"\n\U0001f600': b,
    }
    expected = {"list.0": a, "list.2.0": b, "list.2.1.deep": c}
    expected |= prefixed(
        "keys", {7: a, -(2**40): b, "1.x": c, True: a, None: b, 0.5: c, "train": a}
    )
    expected |= prefixed("numpy_keys", value["numpy_keys"])
    expected |= {"holder.weight": a, "holder.inner.bias": b, "arguments.mean": c}
    expected |= {"attribute_dict.only": a, "stack.0": a, "stack.1": b, "default.x.0": c}
    expected |= {"queue.0": a, 'größe \\"\n\U0001f600': b}
    if protocol >= 2:
        value |= {"slotted": Slotted(), "pair": Pair(a, b)}
        value["slotted"].weight = c
        expected |= {"slotted.weight": c, "pair.0": a, "pair.1": b}
    _, classes = check(save(value, path, form, protocol), expected)
    assert {"argparse.Namespace", f"{__name__}.Holder", f"{__name__}.Stack"} <= set(classes)


@FORMS
def test_parameters_subclasses_and_their_attributes(check, path, form):
    data, scale = torch.randn(3, 2).T, torch.randn(1)
    value = {
        "parameter": nn.Parameter(data),
        "buffer": nn.Buffer(data),
        "subclass": data.as_subclass(Tagged),
        "scaled": data.detach(),
        "scaled_parameter": nn.Parameter(data),
    }
    value["scaled"].scale = value["scaled_parameter"].scale = scale
    expected = dict.fromkeys(value, data) | {"scaled.scale": scale, "scaled_parameter.scale": scale}
    assert check(save(value, path, form), expected) == ("", [f"{__name__}.Tagged"])


class Packed(torch.Tensor):
    """Has no storage of its own, as the tensors of torchao and of torch.distributed."""

    @classmethod
    def __torch_dispatch__(cls, *arguments):
        raise NotImplementedError


def test_wrapper_subclass_gives_its_parts(check, path):
    parts = {"codes": noise(torch.int8, 2, 3), "scale": torch.randn(2)}
    packed = torch.Tensor._make_wrapper_subclass(Packed, (2, 3))
    vars(packed).update(parts)
    _, classes = check(save({"w": packed}, path), prefixed("w", parts))
    assert classes == [f"{__name__}.Packed"]


@FORMS
def test_a_bare_tensor_or_storage(check, path, form):
    data = torch.randn(6)
    check(save(data.view(2, 3), path, form), {"arr_0": data.view(2, 3)})
    check(save({"raw": data._typed_storage()}, path, form), {"raw": data})
    assert check(save({}, path, form), {}) == ("", [])


@FORMS
@pytest.mark.parametrize("protocol", [1, 2, 5])
def test_pickled_module_has_the_names_of_its_state_dict(check, path, form, protocol):
    model, _ = trained()
    warning, classes = check(save(model, path, form, protocol), model.state_dict())
    assert {f"{__name__}.Net", "torch.nn.modules.conv.Conv2d"} <= set(classes)
    assert warning == ""


@FORMS
def test_training_checkpoint_and_root(cli, check, path, tmp_path, form):
    model, optimizer = trained()
    value = {
        "epoch": 3,
        "state_dict": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "args": argparse.Namespace(rate=0.1, device=torch.device("cpu"), dtype=torch.float16),
        "losses": [0.5, 0.25],
    }
    expected = prefixed("state_dict", model.state_dict())
    for index, state in optimizer.state_dict()["state"].items():
        expected |= prefixed(f"optimizer.state.{index}", state)
    warning, classes = check(save(value, path, form), expected)
    assert classes == ["argparse.Namespace"]
    for name in ("epoch", "args", "losses", "optimizer.param_groups"):
        assert f'"{name}"' in warning

    cli("convert", path, tmp_path / "model.safetensors", "--root", "state_dict")
    assert summaries(load_file(tmp_path / "model.safetensors")) == summaries(model.state_dict())


def test_a_part_that_knows_its_parent_is_found_under_both(check, path):
    model = nn.Sequential(nn.Sequential(nn.Linear(2, 2)), nn.Linear(2, 2))
    part = model[0][0]
    vars(part)["parent"] = model
    expected = prefixed("model", model.state_dict()) | prefixed("part", part.state_dict())
    expected |= prefixed("part.parent.1", model[1].state_dict())
    check(save({"part": part, "model": model}, path), expected)


def test_pickled_optimizer_is_keyed_by_its_parameters(check, path):
    model, optimizer = trained()
    expected = prefixed("param_groups.0.params", dict(enumerate(model.parameters())))
    for position, (parameter, state) in enumerate(optimizer.state.items()):
        expected |= prefixed(f"state.#{position}", state | {"key": parameter})
    check(save(optimizer, path), expected)


@pytest.mark.parametrize("form", ["zip", "legacy", "plain"])
def test_nothing_is_executed(check, path, tmp_path, form):
    made, weight = tmp_path / "made", torch.randn(2)
    save({"weight": weight, "call": Pickled(os.mkdir, (str(made),))}, path, form)
    assert check(path, {"weight": weight})[1] == ["posix.mkdir"]
    assert not made.exists()


# What is skipped or refused.


@FORMS
def test_tensors_that_are_no_plain_arrays_are_skipped_by_name(check, path, form):
    dense = torch.randn(4, 4)
    others = {
        "coo": (dense.to_sparse(), "a sparse tensor"),
        "csr": (dense.to_sparse_csr(), "a sparse tensor"),
        "parameter": (nn.Parameter(dense.to_sparse()), "a sparse tensor"),
        "quantised": (torch.quantize_per_tensor(dense, 0.1, 0, torch.qint8), "a tensor quantised"),
        "meta": (dense.to("meta"), "a meta tensor"),
        "nested": (torch.nested.nested_tensor([dense[0], dense[1, :2]]), "a nested tensor"),
        "fp4": (noise(FP4, 2, 3).T, "an FP4 tensor"),
        "negated": (torch._neg_view(torch.arange(3)), "a lazily negated"),
    }
    # The tensors are named first, however many plain values there are.
    value = {f"setting{index}": index for index in range(50)}
    value |= {name: tensor for name, (tensor, _) in others.items()} | {"dense": dense}
    warning, _ = check(save(value, path, form), {"dense": dense})
    assert [name for name, (_, what) in others.items() if f'"{name}", {what}' not in warning] == []


@pytest.mark.parametrize(
    ("value", "message"),
    [
        (argparse.Namespace(rate=1), 'an object of "argparse.Namespace"'),
        ({"epoch": 1, "best": 0.5}, 'a dict with the keys "epoch", "best"'),
        (collections.OrderedDict(epoch=1), 'a dict with the keys "epoch"'),
        ([1, 2], "a list"),
        ({"w": torch.empty(2, device="meta")}, '"w", a meta tensor'),
        ({"a.b": torch.ones(1), "a": {"b": torch.ones(1)}}, '"a.b"'),
    ],
    ids=["object", "dict", "ordered dict", "list", "meta", "one name twice"],
)
def test_refusals_say_what_was_found(cli, path, value, message):
    error = cli("inspect", save(value, path), status=1).stderr
    assert path.name in error and message in error


@FORMS
def test_truncated_file(cli, path, form):
    content = save({"w": torch.randn(1000)}, path, form).read_bytes()
    path.write_bytes(content[:3000])
    error = cli("inspect", path, status=1).stderr
    assert "truncated" in error and "3,000" in error


@pytest.mark.parametrize(("data", "message"), [(None, "is missing"), (bytes(39), "40 bytes")])
def test_missing_or_short_storage(cli, path, tmp_path, data, message):
    save({"w": torch.randn(10)}, path)
    damaged = tmp_path / "damaged"
    rezip(path, damaged, change=lambda name, old: data if name == "data/0" else old)
    assert message in cli("inspect", damaged, status=1).stderr


def test_verify_finds_a_flipped_bit(cli, path):
    weight = torch.randn(100)
    content = bytearray(save({"w": weight}, path).read_bytes())
    cli("verify", path)
    content[content.index(weight.numpy().tobytes()) + 8] ^= 1
    path.write_bytes(content)
    result = cli("verify", path, status=1)
    assert "CRC" in result.stdout + result.stderr


# Writing.


@pytest.mark.parametrize("seed", range(3))
def test_torch_reads_what_we_write(cli, check, path, tmp_path, seed):
    tensors = random_tensors(seed) | {"": torch.randn(2), 'größe \\"\n': torch.randn(())}
    ours = tmp_path / "ours.pt"
    cli("convert", save(tensors, path), ours)
    for mmap in (False, True):
        with warnings.catch_warnings(action="error"):
            loaded = torch.load(ours, weights_only=True, mmap=mmap)
        assert list(summaries(loaded).items()) == list(summaries(tensors).items())
        assert all(t.is_contiguous() and t.data_ptr() % 64 == 0 for t in loaded.values())
    with zipfile.ZipFile(ours) as archive:
        assert archive.testzip() is None
    assert check(ours, tensors) == ("", [])
    cli("convert", ours, tmp_path / "again.pt")
    assert (tmp_path / "again.pt").read_bytes() == ours.read_bytes()


def test_sizes_past_32_bits_are_written(cli, path, tmp_path):
    cli("convert", save({"w": torch.empty(0, 2**31, 3)}, path), tmp_path / "ours.pt")
    assert torch.load(tmp_path / "ours.pt", weights_only=True)["w"].shape == (0, 2**31, 3)


def test_what_torch_cannot_hold(cli, tmp_path):
    source, ours = tmp_path / "source.safetensors", tmp_path / "ours.pt"
    save_file({"w": torch.ones(2)}, source, {"author": "someone"})
    assert "author" in cli("convert", source, ours).stderr
    ours.unlink()
    for dtype, shape in [("F6_E2M3", [4]), ("F4", [2, 3])]:
        header = json.dumps({"w": {"dtype": dtype, "shape": shape, "data_offsets": [0, 3]}})
        source.write_bytes(len(header).to_bytes(8, "little") + header.encode() + bytes(3))
        assert dtype in cli("convert", source, ours, status=1).stderr
        assert list(tmp_path.iterdir()) == [source]


# Model folders.


@pytest.mark.parametrize("shards", [1, 3])
def test_folder_converts_to_one_that_transformers_loads(cli, check, tmp_path, shards):
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"vocab_size": 50, "hidden_size": 16, "intermediate_size": 24, "num_hidden_layers": 2}
    config = LlamaConfig(**sizes, num_attention_heads=2, tie_word_embeddings=True)
    model = LlamaForCausalLM(config).eval()
    weights = model.state_dict()
    source, converted = tmp_path / "source", tmp_path / "converted"
    config.save_pretrained(source)
    save(argparse.Namespace(rate=1), source / "training_args.bin")
    if shards == 1:
        save(weights, source / "pytorch_model.bin")
    else:
        files = [f"pytorch_model-{n + 1:05}-of-{shards:05}.bin" for n in range(shards)]
        weight_map = {name: files[i % shards] for i, name in enumerate(weights)}
        for file, form in zip(files, ["zip", "legacy", "zip"], strict=True):
            save({k: v for k, v in weights.items() if weight_map[k] == file}, source / file, form)
        index = {"metadata": {"total_size": 0}, "weight_map": weight_map}
        (source / "pytorch_model.bin.index.json").write_text(json.dumps(index))
    check(source, weights)

    cli("convert", source, converted)
    assert sorted(file.name for file in converted.iterdir()) == ["config.json", "model.safetensors"]
    tokens = torch.tensor([[3, 14, 15, 9, 26]])
    with torch.inference_mode():
        loaded = LlamaForCausalLM.from_pretrained(converted)
        assert torch.equal(loaded(tokens).logits, model(tokens).logits)


def test_torch_reads_the_shards_that_we_write(cli, path, tmp_path):
    tensors = {f"w{index}": torch.randn(100) for index in range(5)}
    folder = tmp_path / "sharded"
    folder.mkdir()
    cli("convert", save(tensors, path), folder / "pytorch_model.bin", "--max-shard-size", "900")
    weight_map = json.loads((folder / "pytorch_model.bin.index.json").read_text())["weight_map"]
    assert len(set(weight_map.values())) == 3
    loaded = {name: torch.load(folder / file)[name] for name, file in weight_map.items()}
    assert summaries(loaded) == summaries(tensors)


def test_a_distcp_of_one_tensor_without_its_metadata_warns(cli, tmp_path):
    dcp.save({"a": torch.ones(2)}, checkpoint_id=tmp_path, no_dist=True)
    (tmp_path / ".metadata").unlink()
    assert "may be only a part" in cli("inspect", tmp_path / "__0_0.distcp").stderr


def test_a_million_tensors_open(cli, tmp_path):
    values = torch.arange(1_000_000, dtype=torch.int32)
    torch.save({f"w{i}": each for i, each in enumerate(values.split(1))}, tmp_path / "many.pt")
    assert "987654" in cli("print", tmp_path / "many.pt", "w987654").stdout.splitlines()[-1]
