"""Carries a tokenizer to GGUF and back, beside the narrowest model that llama.cpp loads."""

import json
from types import SimpleNamespace

import numpy as np
import transformers
from safetensors.numpy import save_file

from llama_cpp_support import TEXTS, ask

WIDTH = 8
# llama.cpp's WordPiece strips the accent only from a letter that is composed with it, and its
# patterns for GPT-4o, Tekken and Kimi K2 take no combining mark for a letter.
TEXTS_WITHOUT_MARKS = [text.replace("हिन्दी", "").replace("한국어", "") for text in TEXTS]


def save_narrow_llama(folder, vocab_size, **settings):
    config = {
        "model_type": "llama",
        "vocab_size": vocab_size,
        "hidden_size": WIDTH,
        "intermediate_size": WIDTH,
        "num_hidden_layers": 1,
        "num_attention_heads": 1,
        "tie_word_embeddings": True,
        **settings,
    }
    matrices = [f"self_attn.{part}_proj" for part in "qkvo"]
    matrices += [f"mlp.{part}_proj" for part in ("gate", "up", "down")]
    norms = ["norm", "layers.0.input_layernorm", "layers.0.post_attention_layernorm"]
    shapes = {
        "embed_tokens": (vocab_size, WIDTH),
        **{f"layers.0.{name}": (WIDTH, WIDTH) for name in matrices},
        **dict.fromkeys(norms, WIDTH),
    }
    folder.mkdir(exist_ok=True)
    weights = {f"model.{name}.weight": np.ones(shape, "f2") for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    (folder / "config.json").write_text(json.dumps(config))
    return folder


def read_json(path):
    return json.loads(path.read_text())


def convert(cli, source, destination, *warned):
    """The warnings must hold each text of `warned`. If none is given, there must be no warning."""
    said = cli("convert", source, destination, "--no-sync", "--force").stderr
    assert [text for text in warned if text not in said] == [], said
    assert warned or "warning" not in said, said
    return destination


def assert_round_trip(cli, folder, texts, expected, *warned):
    """Checks the ids in llama.cpp, in the folder made from its file, and in llama.cpp again."""
    file = convert(cli, folder, folder.with_name("there.gguf"), *warned)
    answer = ask(file, texts)
    assert answer.tokens == expected
    back = convert(cli, file, folder.with_name("back"))
    tokenizer = transformers.AutoTokenizer.from_pretrained(back)
    assert tokenizer(texts).input_ids == expected
    again = ask(convert(cli, back, folder.with_name("again.gguf")), texts)
    assert (again.tokens, again.stops) == (expected, answer.stops)
    assert again.templates == answer.templates
    return SimpleNamespace(file=file, answer=answer, back=back, tokenizer=tokenizer)
