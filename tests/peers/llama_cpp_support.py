"""Small models with tokenizers of every kind, and ways to ask llama.cpp about them."""

import functools
import io
import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from pydoc_data.topics import topics
from types import SimpleNamespace

import gguf
import numpy as np
import pytest
import sentencepiece
import torch
import transformers
from tokenizers import Regex, Tokenizer, decoders, models, pre_tokenizers, trainers
from transformers.convert_slow_tokenizer import TikTokenConverter
from transformers.models.qwen2.tokenization_qwen2 import PRETOKENIZE_REGEX
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN3_5_WORDS

from random_models import random_model, written_config

LLAMA_CPP = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "loadstone/llama"
needs_llama_cpp = pytest.mark.usefixtures("llama_cpp")

TEXTS = [
    "A lodestone is a naturally magnetised piece of the mineral magnetite.",
    "It's 1234567 o'clock, THEY'LL say; we'd 3.14159 or 1,000,000 (or 2024-01-02)!",
    "def f(x):\n\treturn x ** 2  # two spaces\r\n\n\n        indented\n",
    "trailing spaces     ",
    "Größe, naïve café, ελληνικά, русский язык, العربية, हिन्दी",
    "日本語のテキストと中文\uff0c한국어 \uff11\uff12\uff13",
    "🧲🧭 👩‍👩‍👧 ½ ∑ https://example.org/a_b?c=d&e=%20",
    topics["objects"][:1500],
    "x",
    "",
]
CORPUS = [*topics["types"].split("\n\n"), *TEXTS * 20]
SIZES = {
    "vocab_size": 640,  # More than any tokenizer here has.
    "hidden_size": 32,
    "intermediate_size": 64,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 1024,
}
LLAMA = {"model_type": "llama", **SIZES}
QWEN2 = {"model_type": "qwen2", **SIZES}
QWEN3 = {"model_type": "qwen3", **SIZES, "head_dim": 16}
QWEN3_MOE = {
    **QWEN3,
    "model_type": "qwen3_moe",
    "num_experts": 11,  # So that the order of the names is not that of the numbers.
    "num_experts_per_tok": 3,
    "moe_intermediate_size": 32,
    "norm_topk_prob": True,
}
GEMMA = {
    "model_type": "gemma3_text",
    **SIZES,
    "num_hidden_layers": 7,
    "head_dim": 16,
    "query_pre_attn_scalar": 16,
    "sliding_window": 4,
}


def ask(model, texts=(), tokens=(), embeds=False, adapter=""):
    """What llama.cpp makes of a file: see llama_cpp_runner.py."""
    runner = Path(__file__).with_name("llama_cpp_runner.py")
    request = {"texts": texts, "tokens": tokens, "embeds": embeds, "adapter": str(adapter)}
    with tempfile.NamedTemporaryFile() as logits:
        result = subprocess.run(
            [sys.executable, "-S", runner, LLAMA_CPP / "lib/libllama.so", model, logits.name],
            input=json.dumps(request).encode(),
            capture_output=True,
            timeout=300,
            check=False,
        )
        assert result.returncode == 0, result.stderr.decode(errors="replace")[-2000:]
        values = torch.from_numpy(np.fromfile(logits.name, np.float32))
    if embeds:
        return SimpleNamespace(**json.loads(result.stdout), embeddings=values)
    return SimpleNamespace(**json.loads(result.stdout), logits=values.view(len(tokens) or 1, -1))


def llama_quantize(source, destination, kind):
    command = [LLAMA_CPP / "bin/llama-quantize", source, destination, kind, "2"]
    subprocess.run(command, capture_output=True, timeout=300, check=True)


def metadata_of(cli, path):
    return json.loads(cli("inspect", "--json", path).stdout)["metadata"]


def dtypes_of(cli, path):
    tensors = json.loads(cli("inspect", "--json", path).stdout)["tensors"]
    return {tensor["name"]: tensor["dtype"] for tensor in tensors}


def arrays_of(path):
    """Each tensor's values, as the gguf package decodes them."""
    return {t.name: gguf.dequantize(t.data, t.tensor_type) for t in gguf.GGUFReader(path).tensors}


def edit_json(path, change):
    content = json.loads(path.read_text()) if path.exists() else {}
    change(content)
    path.write_text(json.dumps(content))


def save_model(folder, settings):
    """Leaves `settings` as the folder's config."""
    folder.mkdir(exist_ok=True)
    model = random_model(written_config(folder, settings))
    model.save_pretrained(folder)
    (folder / "generation_config.json").unlink()
    (folder / "config.json").write_text(json.dumps(settings))
    return model


def split(pattern):
    return pre_tokenizers.Split(Regex(pattern), "isolated")


def byte_level(use_regex):
    return pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=use_regex)


DIGITS = pre_tokenizers.Digits(individual_digits=True)
LLAMA3_WORDS = TikTokenConverter().pattern
DEEPSEEK_WORDS = [
    "[\r\n]",
    r"\s?\p{L}+",
    r"\s?\p{P}+",
    "[\u4e00-\u9fa5\u0800-\u4e00\uac00-\ud7ff]+",
]
SPLITTERS = {
    "gpt-2": [byte_level(True)],
    "smollm": [DIGITS, byte_level(True)],
    "qwen2": [split(PRETOKENIZE_REGEX), byte_level(False)],
    "qwen35": [split(QWEN3_5_WORDS), byte_level(False)],
    "llama-bpe": [split(LLAMA3_WORDS), byte_level(False)],
    "dbrx": [split(LLAMA3_WORDS), byte_level(False)],
    "deepseek-coder": [*map(split, DEEPSEEK_WORDS), DIGITS, byte_level(False)],
}


@functools.cache
def trained_merges():
    """Learnt with no splitting, so that a text split in the wrong way gets other tokens."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = byte_level(False)
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=600, initial_alphabet=alphabet, show_progress=False)
    words = ["1234567 ", " 2024", "'LL ", "(x", "\r\n\n", "語の", ", 한"]
    tokenizer.train_from_iterator([*CORPUS, *words * 200], trainer)
    return tokenizer.to_str()


def save_byte_level(folder, splitter="qwen2", **options):
    tokenizer = Tokenizer.from_str(trained_merges())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence(SPLITTERS[splitter])
    tokenizer.decoder = decoders.ByteLevel()
    tokenizer.model.ignore_merges = splitter == "llama-bpe"
    wrapped = transformers.TokenizersBackend(
        tokenizer_object=tokenizer, bos_token="<|first|>", eos_token="<|done|>", **options
    )
    wrapped.add_tokens(["<think>"])
    wrapped.save_pretrained(folder)
    return wrapped


@functools.cache
def trained_pieces(**options):
    """The bytes of a `tokenizer.model`, by default as Llama 2's was trained."""
    usual = {
        "model_type": "bpe",
        "byte_fallback": True,
        "normalization_rule_name": "identity",
        "remove_extra_whitespaces": False,
        "allow_whitespace_only_pieces": True,
        "character_coverage": 0.98,
    }
    options = {key: list(v) if isinstance(v, tuple) else v for key, v in options.items()}
    model = io.BytesIO()
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=iter(CORPUS),
        model_writer=model,
        vocab_size=600,
        num_threads=1,
        minloglevel=2,
        **{**usual, **options},
    )
    return model.getvalue()


def save_pieces(folder, **options):
    (folder / "tokenizer.model").write_bytes(trained_pieces(**options))
    return sentencepiece.SentencePieceProcessor(model_proto=trained_pieces(**options))


def save_gemma_tokenizer(folder):
    """Leaves both `tokenizer.model` and `tokenizer.json`, as Gemma 3 has."""
    ids = {"pad_id": 0, "eos_id": 1, "bos_id": 2, "unk_id": 3}
    symbols = (
        "<mask>",
        "<start_of_turn>",
        "<end_of_turn>",
        "\n",
        "\n\n",
        "<b>",
        "▁▁",
        "▁▁▁",
        "▁▁▁▁",
    )
    save_pieces(
        folder,
        **ids,
        bos_piece="<bos>",
        eos_piece="<eos>",
        add_dummy_prefix=False,
        allow_whitespace_only_pieces=False,
        user_defined_symbols=symbols,
    )
    with tempfile.TemporaryDirectory() as alone:
        (Path(alone) / "tokenizer.model").write_bytes((folder / "tokenizer.model").read_bytes())
        tokenizer = transformers.GemmaTokenizer.from_pretrained(
            alone, vocab_file=f"{alone}/tokenizer.model", add_bos_token=True
        )
        tokenizer.save_pretrained(folder)
    return tokenizer
