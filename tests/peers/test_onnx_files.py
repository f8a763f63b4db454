"""Loadstone reads the tensors of models that the onnx package writes."""

import hashlib
import json

import ml_dtypes
import numpy as np
import onnx
import pytest
from onnx import AttributeProto, TensorProto, helper
from onnx.numpy_helper import from_array, to_array

DTYPES = [
    *("?", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"),
    *(ml_dtypes.bfloat16, ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz),
    *(ml_dtypes.float8_e5m2, ml_dtypes.float8_e5m2fnuz, ml_dtypes.float8_e8m0fnu),
]


def graph(initializers=(), nodes=(), **options):
    return helper.make_graph(nodes, "g", [], [], initializers, **options)


def write(path, initializers=(), nodes=(), **options):
    path.write_bytes(helper.make_model(graph(initializers, nodes), **options).SerializeToString())
    return path


def constant(name, **value):
    return helper.make_node("Constant", [], [name], **value)


def external(name, location, **entries):
    """Three F32 values in another file."""
    tensor = TensorProto(name=name, data_type=TensorProto.FLOAT, dims=[3])
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return tensor


@pytest.fixture
def arrays(random_array):
    return {f"{np.dtype(dtype)}.{n}": random_array(dtype) for dtype in DTYPES for n in range(3)}


def test_raw_data_of_every_dtype(assert_holds, load_and_save, arrays, tmp_path):
    arrays = {name: array for name, array in arrays.items() if array.dtype != "c16"}
    model = helper.make_model(graph([from_array(array, name) for name, array in arrays.items()]))
    helper.set_model_props(model, {"author": "é", "blank": ""})
    onnx.save(model, tmp_path / "blob")
    assert assert_holds(tmp_path / "blob", arrays) == {"author": "é", "blank": ""}
    for mode in ("read", "map"):
        load_and_save(tmp_path / "blob", tmp_path / "out.safetensors", mode)
        assert_holds(tmp_path / "out.safetensors", arrays)


@pytest.mark.filterwarnings("ignore:invalid value")
def test_typed_fields_of_every_dtype(assert_holds, arrays, tmp_path):
    tensors = [
        helper.make_tensor(name, helper.np_dtype_to_tensor_dtype(a.dtype), a.shape, a.ravel())
        for name, a in arrays.items()
    ]
    assert not any(tensor.raw_data for tensor in tensors)
    assert_holds(write(tmp_path / "in.onnx", tensors), {t.name: to_array(t) for t in tensors})


def test_values_that_come_in_several_fields(assert_holds, tmp_path):
    def field(number, content):
        return bytes([number << 3 | 2, len(content)]) + content

    # Protobuf joins messages that follow one another.
    def in_two(name, values, **first):
        head = TensorProto(name=name, dims=[3], **first).SerializeToString()
        return field(7, field(5, head + TensorProto(**values).SerializeToString()))

    content = b"\x08\x09"
    content += in_two("f", {"float_data": [3]}, data_type=TensorProto.FLOAT, float_data=[1, 2])
    content += in_two("i", {"int32_data": [-3]}, data_type=TensorProto.INT16, int32_data=[1, -2])
    (tmp_path / "in.onnx").write_bytes(content)
    expected = {t.name: to_array(t) for t in onnx.load(tmp_path / "in.onnx").graph.initializer}
    assert expected["i"].tolist() == [1, -2, -3]
    assert_holds(tmp_path / "in.onnx", expected)


def test_packed_dtypes(assert_holds, assert_refused, cli, tmp_path):
    values = np.array([[0.5, -6, 1], [2, 3, -1.5]], ml_dtypes.float4_e2m1fn)
    raw = from_array(values, "raw")
    typed = helper.make_tensor("typed", TensorProto.FLOAT4E2M1, values.shape, values.ravel())
    path = write(tmp_path / "in.onnx", [raw, typed, from_array(np.ones(3, ml_dtypes.int4), "odd")])
    assert json.loads(cli("inspect", path, "--json").stdout)["tensors"][2]["dtype"] == "INT4"
    assert_refused(["convert", path, tmp_path / "out.safetensors"], '"odd"', "INT4")
    cli("convert", path, tmp_path / "out.safetensors", "--exclude", "odd")
    packed = ("F4", [2, 3], hashlib.sha256(raw.raw_data).hexdigest())
    assert_holds(tmp_path / "out.safetensors", {"raw": packed, "typed": packed})


def test_constants_of_every_kind(assert_holds, tmp_path):
    nodes = [
        constant("tensor", value=from_array(np.eye(2), "unused")),
        constant("float", value_float=0.5),
        constant("floats", value_floats=[1.0, -2.0]),
        constant("int", value_int=-3),
        constant("ints", value_ints=[2**40, -1]),
        constant("zero", value_int=0),
        helper.make_node("ConstantOfShape", ["ints"], ["filled"], value=from_array(np.ones(1))),
        helper.make_node("Custom", [], ["out"], table=from_array(np.arange(4)), axes=[1, 2]),
    ]
    expected = {
        "tensor": np.eye(2),
        "float": np.array(0.5, "f4"),
        "floats": np.array([1, -2], "f4"),
        "int": np.array(-3),
        "ints": np.array([2**40, -1]),
        "zero": np.array(0),
        "out.table": np.arange(4),
    }
    assert_holds(write(tmp_path / "in.onnx", nodes=nodes), expected)


def test_subgraphs_and_functions_keep_their_names_unless_they_clash(assert_holds, tmp_path):
    def tensor(name, value):
        return from_array(np.array([value]), name)

    loop = helper.make_node("Loop", [], ["z"], body=graph([tensor("deep", 1), tensor("w", 2)]))
    branches = {
        "then_branch": graph([tensor("w", 3)], [loop]),
        "else_branch": graph([tensor("w", 4)]),
    }
    # The caller gives this constant its value, so the function holds none.
    argument = constant("argument")
    argument.attribute.add(name="value_int", ref_attr_name="n", type=AttributeProto.INT)
    body = [constant("w", value=tensor("", 5)), argument]
    model = helper.make_model(
        graph([tensor("w", 6)], [helper.make_node("If", ["c"], ["y"], **branches)]),
        functions=[helper.make_function("domain", "f", [], [], body, [], ["n"])],
    )
    model.training_info.add().algorithm.CopyFrom(graph([tensor("step", 7)]))
    onnx.save(model, tmp_path / "in.onnx")
    names = ["deep", "y.then_branch.z.body.w", "y.then_branch.w", "y.else_branch.w", "f.w", "w"]
    expected = {name: np.array([n]) for n, name in enumerate([*names, "step"], 1)}
    assert_holds(tmp_path / "in.onnx", expected)


def test_what_is_no_numeric_tensor_is_named(assert_holds, assert_refused, tmp_path):
    text = helper.make_tensor("words", TensorProto.STRING, [1], [b"a"])
    assert_refused(["inspect", write(tmp_path / "in.onnx", [text])], '"words"', "text")
    sparse = helper.make_sparse_tensor(
        from_array(np.ones(1), "few"), from_array(np.array([2])), [4]
    )
    tensors = [text, from_array(np.eye(2), "a")]
    model = helper.make_model(
        graph(tensors, [constant("label", value_string="b")], sparse_initializer=[sparse])
    )
    onnx.save(model, tmp_path / "in.onnx")
    assert_holds(tmp_path / "in.onnx", {"a": np.eye(2)}, '"words"', '"label"', '"few"', "sparse")


@pytest.mark.parametrize("one_file", [True, False])
def test_external_data(assert_holds, arrays, tmp_path, one_file):
    tensors = [from_array(array, name) for name, array in arrays.items()]
    nodes = [constant("c", value=from_array(np.eye(9), "c"))]
    (tmp_path / "blobs").mkdir()
    onnx.save(
        helper.make_model(graph(tensors, nodes)),
        tmp_path / "blobs/model.onnx",
        save_as_external_data=True,
        all_tensors_to_one_file=one_file,
        location="model.onnx_data",
        size_threshold=0,
        convert_attribute=True,
    )
    # As in the Hub's cache, no file has the others beside it but through its link.
    (tmp_path / "snapshot").mkdir()
    for number, file in enumerate(list((tmp_path / "blobs").iterdir())):
        (tmp_path / "snapshot" / file.name).symlink_to(file.rename(file.with_name(str(number))))
    for path in ("snapshot", "snapshot/model.onnx"):
        assert_holds(tmp_path / path, {**arrays, "c": np.eye(9)})


def test_external_data_with_no_length_in_a_subfolder(assert_holds, tmp_path):
    values = np.arange(8, dtype="f4")
    (tmp_path / "data").mkdir()
    values.tofile(tmp_path / "data/w")
    path = write(
        tmp_path / "in.onnx", [external("a", "./data/w"), external("b", "data/w", offset=16)]
    )
    assert_holds(path, {"a": values[:3], "b": values[4:7]})


def test_external_data_that_is_wrong_or_leaves_the_folder(assert_refused, tmp_path):
    (tmp_path / "model").mkdir()
    for name in ("outside", "model/w"):
        (tmp_path / name).write_bytes(bytes(16))
    for tensor, said in [
        (external("a", "../outside"), ["leaves the folder"]),
        (external("a", "x/../../outside"), ["leaves the folder"]),
        (external("a", tmp_path / "outside"), ["leaves the folder"]),
        (external("a", "absent"), ["absent"]),
        (external("a", "w", offset=8), ["truncated", "20", "16"]),
        (external("a", "w", offset=2**64 - 1), ['"a"', "overflows"]),
        (external("a", "w", offset=-1), ['"a"', "-1"]),
        (external("a", "w", length=16), ['"a"', "12", "16"]),
    ]:
        assert_refused(["inspect", write(tmp_path / "model/in.onnx", [tensor])], *said)


def test_accidents_are_named(assert_refused, tmp_path):
    path = tmp_path / "in.onnx"
    tensor = from_array(np.ones(40), "a")
    path.write_bytes(write(path, [tensor]).read_bytes()[:200])
    assert_refused(["inspect", path], "truncated", "200")
    assert_refused(["inspect", write(path, [tensor, tensor])], '"a"', "twice")
    assert_refused(["convert", write(path, [tensor]), tmp_path / "out.onnx"], "onnx", status=2)
    tensor.dims[0] = 41
    assert_refused(["inspect", write(path, [tensor])], '"a"', "328", "320")
