"""Real models give transformers' tokens and results in llama.cpp, and again after the way back."""

import json
import os
import shutil
import socket
import subprocess
import time
import urllib.request

import pytest
import torch
import transformers

from family_models import BODY, CLASSIFIER, TEXT, assert_within, results_of
from llama_cpp_support import LLAMA_CPP, TEXTS, ask

GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
REAL = {
    "openai-community/gpt2": TEXT,
    "EleutherAI/pythia-70m": TEXT,
    MINILM: BODY,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2": BODY,
    "cross-encoder/ms-marco-MiniLM-L6-v2": CLASSIFIER,
    "FacebookAI/xlm-roberta-base": BODY,
    GRANITE: TEXT,
}
SENTENCES = [*TEXTS[:2], "Größe, naïve café, ελληνικά, русский язык"]


@pytest.fixture
def scratch(tmp_path):
    yield tmp_path
    shutil.rmtree(tmp_path)


@pytest.mark.parametrize("name", REAL)
def test_a_real_model_means_the_same_in_every_form(cli, download, scratch, name):
    folder, file, back = download(name), scratch / "model.gguf", scratch / "back"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    tokens = tokenizer(SENTENCES[0]).input_ids
    expected = results_of(REAL[name].from_pretrained(folder, dtype=torch.float32), folder, tokens)

    assert "will not load" not in cli("convert", folder, file, "--dtype=F32", "--no-sync").stderr
    answer = ask(file, SENTENCES, tokens, embeds=REAL[name] is not TEXT)
    assert answer.tokens == tokenizer(SENTENCES).input_ids
    found = answer.logits if REAL[name] is TEXT else answer.embeddings
    found = (found / found.norm() if name == MINILM else found).view(expected.shape)
    # llama.cpp approximates GELU, which shows in the few very large values of a real encoder.
    assert (found - expected).square().mean().sqrt() < 0.002 * (
        expected.std() if found.numel() > 1 else expected.abs()
    )

    cli("convert", file, back, "--no-sync")
    assert transformers.AutoTokenizer.from_pretrained(back)(SENTENCES).input_ids == answer.tokens
    assert_within(results_of(REAL[name].from_pretrained(back), back, tokens), expected, 0.001)


@pytest.fixture
def ollama(scratch):
    """`ollama(*arguments)` runs its program, and `ollama.post(path, ...)` asks its server."""
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = f"127.0.0.1:{free.getsockname()[1]}"
    program = LLAMA_CPP.with_name("ollama") / "bin/ollama"
    settings = {**os.environ, "OLLAMA_HOST": address, "OLLAMA_NO_CLOUD": "1", "HOME": str(scratch)}
    direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))

    def run(*arguments, check=True):
        return subprocess.run(
            [program, *arguments], env=settings, capture_output=True, check=check, timeout=300
        )

    def post(path, **request):
        with direct.open(
            f"http://{address}/api/{path}", json.dumps(request).encode(), 300
        ) as reply:
            return json.load(reply)

    run.post = post
    with subprocess.Popen([program, "serve"], env=settings, stderr=subprocess.DEVNULL) as server:
        while server.poll() is None and run("list", check=False).returncode != 0:
            time.sleep(0.2)
        yield run
        server.terminate()


def test_ollama_runs_what_convert_writes(cli, download, ollama, scratch):
    for alias, name, flags in [("chat", GRANITE, ["--quantize=Q4_K_M"]), ("embed", MINILM, [])]:
        cli("convert", download(name), scratch / f"{alias}.gguf", "--no-sync", *flags)
        (scratch / "Modelfile").write_text(f"FROM ./{alias}.gguf\n")
        ollama("create", alias, "--file", scratch / "Modelfile")

    messages = [{"role": "user", "content": "What is the capital of France? Answer in one word."}]
    prompt = transformers.AutoTokenizer.from_pretrained(download(GRANITE)).apply_chat_template(
        messages, tokenize=False, add_generation_prompt=True
    )
    options = {"temperature": 0, "num_predict": 60, "num_ctx": 512}
    reply = ollama.post(
        "generate", model="chat", prompt=prompt, raw=True, stream=False, options=options
    )
    assert "Paris" in reply["response"] and reply["done_reason"] == "stop"

    folder = download(MINILM)
    tokens = transformers.AutoTokenizer.from_pretrained(folder)(SENTENCES[0]).input_ids
    found = ollama.post("embed", model="embed", input=SENTENCES[0])["embeddings"]
    assert_within(
        torch.tensor(found), results_of(BODY.from_pretrained(folder), folder, tokens), 0.01
    )
