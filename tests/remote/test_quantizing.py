"""Quantising a model on a server, with an importance matrix that is on one too."""

import struct

import numpy as np

import loadstone


def test_the_result_is_the_local_one_and_the_sample_is_cheap(server, hub, tmp_path):
    random = np.random.default_rng(0)
    model, imatrix = tmp_path / "model.gguf", tmp_path / "imatrix.dat"
    weights = {"token_embd.weight": random.standard_normal((8192, 512), "f4")}
    loadstone.save(model, weights, metadata={"general.architecture": "llama"})
    entry = struct.pack("<ii17sii", 1, 17, b"token_embd.weight", 1, 512)
    imatrix.write_bytes(entry + random.random(512, "f4").tobytes())
    server.put("/model.gguf", model.read_bytes())
    server.put("/imatrix.dat", imatrix.read_bytes())
    hub.commit("me/model", {"imatrix.dat": imatrix.read_bytes()})

    def converted(source, matrix):
        out = tmp_path / "out.gguf"
        result = loadstone.convert(source, out, quantize="Q4_K", imatrix=matrix, force=True)
        return out.read_bytes(), result.quantization

    expected = converted(model, imatrix)
    assert converted(model, "hf://me/model/imatrix.dat") == expected
    assert converted(f"{server.url}/model.gguf", f"{server.url}/imatrix.dat?secret=1") == expected
    assert server.sent < 1.1 * model.stat().st_size
