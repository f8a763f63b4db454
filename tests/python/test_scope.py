import gc
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import loadstone


@pytest.fixture
def root(model):
    with loadstone.open(model) as checkpoint:
        return loadstone.Scope(checkpoint, dtype="float16")


class Layer:
    def __init__(self, scope, width):
        self.q = scope.get("q", (None, width))
        self.qk = np.concatenate([self.q, scope.get("k", self.q.shape)])
        self.bias = scope.get_optional("bias", [width])


def test_looking_marks_nothing(root):
    layer = root / "h" / np.int64(0)
    assert (layer.prefix, layer.names()) == ("h.0", ["k", "q"])
    assert "q" in layer and "h.0.q" not in layer
    assert (layer.info("q").name, layer.info("q").dtype) == ("h.0.q", "F32")
    assert repr(layer) == "<loadstone.Scope 'h.0': 2 tensors, 2 unused>"


def test_dtypes(root, tensors):
    assert_array_equal(root.get("h.0.q", (6, 8)), tensors["h.0.q"].astype(np.float16), strict=True)
    assert_array_equal(root.get_raw("h.0.q"), tensors["h.0.q"], strict=True)
    assert_array_equal(root.get("ids"), tensors["ids"], strict=True)
    assert_array_equal(root.get("ids", dtype=np.int8), tensors["ids"].astype(np.int8), strict=True)


def test_faults_are_the_built_in_types(root):
    with pytest.raises(KeyError, match=r'did you mean "ids"\?'):
        root.get("idz")
    with pytest.raises(ValueError, match=r"\[6, 8\], and \[any, 6\]"):
        root.get("h.0.q", (None, 6))
    with pytest.raises(TypeError, match="a shape is"):
        root.get("ids", 10)
    with pytest.raises(TypeError):
        root / 1.5
    with pytest.raises(ValueError, match="cuda"):
        root.get("ids", device="cuda:7")


def test_unused_tensors(root):
    root.get("ids")
    (root / "h").ignore(lambda info: len(info.shape) == 2)
    assert root.unused() == ["h.1.q", "mask"]
    with pytest.raises(ValueError, match=r'"h\.1\.q", "mask"') as caught:
        root.check_all_used()
    assert caught.value.code == "tensor_unused"
    root.check_all_used(["mask", "h.1.*"])


def test_a_bind_gives_real_values_in_one_pass(model, tensors):
    totals = set()
    root = loadstone.Scope(loadstone.open(model), progress=lambda _, total: totals.add(total))
    assert (root / "h" / 0).plan(Layer, 8) == 2 * 6 * 8 * 4
    assert not totals
    layer = (root / "h" / 0).bind(Layer, width=8)
    assert_array_equal(layer.qk, np.concatenate([tensors["h.0.q"], tensors["h.0.k"]]))
    assert layer.bias is None
    assert totals == {2 * 6 * 8 * 4}


def test_a_bind_reports_everything_at_once(root):
    with pytest.raises(loadstone.Error, match="1 missing, 1 misshapen, 4 unused"):
        root.bind(lambda scope: Layer(scope / "h" / 1, 8))
    with pytest.raises(ZeroDivisionError):
        root.bind(lambda _: 1 / 0)
    with pytest.raises(KeyError, match=r'"ids"\?\n.*may be more') as caught:
        root.bind(lambda scope: scope.get("idz").reshape(7))
    assert "reshape" in str(caught.value.__cause__)
    with pytest.raises(SystemExit):
        root.bind(lambda scope: sys.exit(scope.get("idz").size))


def test_a_cycle_through_progress_is_collected(model):
    class Model:
        def __init__(self):
            self.scope = loadstone.Scope(loadstone.open(model), progress=self.report)
            self.ids = self.scope.get("ids")

        def report(self, done, _total):
            self.done = done

    gc.collect()
    before = loadstone.memory().active
    assert Model().done == 80
    gc.collect()
    assert loadstone.memory().active == before


def test_threads_share_memory_that_goes_with_the_last_array(root, no_collector):
    before = loadstone.memory().active
    with ThreadPoolExecutor(4) as pool:
        layers = list(pool.map(lambda _: Layer(root / "h" / 0, 8), range(8)))
    assert all(np.shares_memory(layer.q, layers[0].q) for layer in layers)
    assert loadstone.memory().active == before + layers[0].q.nbytes
    del layers
    assert loadstone.memory().active == before


def test_side_files(model):
    (model.parent / "config.json").write_text("{}")
    checkpoint = loadstone.open(model.parent)
    assert checkpoint.name == str(model.parent)
    assert (checkpoint.side_file("config.json"), checkpoint.side_file("other")) == (b"{}", None)
