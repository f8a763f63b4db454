"""Stalls that a local model, a view or a config causes, rather than the weights that are loaded."""

import json
import signal
import subprocess
import sys
import textwrap

import ml_dtypes
import numpy as np
import pytest
from safetensors.numpy import save

from samples import MODEL, write_files
from servers import faults

ROWS = 4096
LLAMA = {
    "model_type": "llama",
    "vocab_size": ROWS,
    "hidden_size": 64,
    "intermediate_size": 2,
    "num_hidden_layers": 1,
    "num_attention_heads": 1,
    "tie_word_embeddings": True,
}


@pytest.fixture(autouse=True)
def endless_stalls(setenv):
    setenv(LOADSTONE_HTTP_TIMEOUT=3600)


def assert_ctrl_c_ends(server, *command):
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        try:
            assert server.stalled.wait(20), process.poll() and process.stderr.read()
            process.send_signal(signal.SIGINT)
            assert process.wait(20) == -signal.SIGINT, process.stderr.read()
        finally:
            process.kill()


def python(code):
    return sys.executable, "-c", "import loadstone\n" + textwrap.dedent(code)


@pytest.mark.parametrize("caller", ["program", "python"])
def test_a_local_model_with_a_stalled_adapter(program, server, tmp_path, caller):
    base = write_files(tmp_path, {"base.safetensors": MODEL}) / "base.safetensors"
    shapes = {"layers.0.lora_A.weight": (64, 64), "layers.0.lora_B.weight": (ROWS, 64)}
    factors = save({name: np.ones(shape, np.float32) for name, shape in shapes.items()})
    server.put("/adapter_config.json", b'{"r": 64}')
    url = server.put("/adapter_model.safetensors", factors)
    server.inject(faults.stall_at_once, at=len(factors) - 100_000)
    commands = {
        "program": (program, "convert", base, tmp_path / "out.safetensors", "--lora", url),
        "python": python(f"loadstone.open({str(base)!r}, threads=1).merge_lora({url!r}).load()"),
    }
    assert_ctrl_c_ends(server, *commands[caller])
    assert list(tmp_path.iterdir()) == [base]


@pytest.mark.parametrize(
    "call",
    [
        "to_gguf()",
        "quantize('Q8_0')",
        "dequantize()",
        "cast('F16')",
        "shard(0, 2)",
        "scaling('l.weight')",
        "side_file('config.json')",
        "load(dtype='F16')",
        "stream(dtype='F16')",
    ],
)
def test_a_view_that_waits_for_its_config(server, call):
    weight, scales = np.ones((8, 8), ml_dtypes.float8_e4m3fn), np.ones((2, 2), np.float32)
    server.put("/model.safetensors", save({"l.weight": weight, "l.weight_scale_inv": scales}))
    server.put("/config.json", json.dumps(LLAMA).encode().ljust(400_000))
    server.inject(faults.stall_at_once, at=300_000)
    assert_ctrl_c_ends(server, *python(f"loadstone.open('{server.url}/').{call}"))


@pytest.mark.parametrize("call", ["load_model(url)", "open(url).quantize('mlx-4')"])
def test_a_call_that_compares_a_tied_head(server, call):
    shapes = {"lm_head": (ROWS, 64), "model.embed_tokens": (ROWS, 64), "model.norm": (64,)}
    in_layer = {f"self_attn.{name}_proj": (64, 64) for name in "qkvo"}
    in_layer |= {"mlp.gate_proj": (2, 64), "mlp.up_proj": (2, 64), "mlp.down_proj": (64, 2)}
    in_layer |= dict.fromkeys(["input_layernorm", "post_attention_layernorm"], (64,))
    shapes |= {f"model.layers.0.{name}": shape for name, shape in in_layer.items()}
    server.put(
        "/model.safetensors", save({f"{n}.weight": np.ones(s, "f") for n, s in shapes.items()})
    )
    server.put("/config.json", json.dumps(LLAMA).encode())
    server.inject(faults.stall_at_once, at=500_000)
    assert_ctrl_c_ends(server, *python(f"url = '{server.url}/'; loadstone.{call}"))


def test_a_signals_handler_that_needs_the_stalled_file_gets_an_error(hub):
    hub.commit("owner/model", {"model.safetensors": MODEL, "config.json": b"{}"})
    hub.before = lambda exchange, _: "config.json" in exchange.path and not exchange.stall()
    code = """
        import signal
        checkpoint = loadstone.open("hf://owner/model")
        signal.signal(signal.SIGALRM, lambda *_: checkpoint.side_file("config.json"))
        signal.setitimer(signal.ITIMER_REAL, 0.5)
        checkpoint.side_file("config.json")
    """
    result = subprocess.run(python(code), capture_output=True, text=True, timeout=60, check=False)
    assert "let the signal's handler set a flag" in result.stderr
