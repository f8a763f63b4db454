"""Asks llama.cpp's library about a model: llama_cpp_runner.py LIBRARY MODEL LOGITS < REQUEST

The request is JSON with `texts` to tokenize and `tokens` to run, perhaps with an `adapter`.
The answer is printed as JSON, and the logits of every position go to a file, or with `embeds` what
the model's pooling gives. It is a program because llama.cpp aborts on bad models, and brings an
OpenMP of its own. The structs are those of the build that `scripts/setup` pins.
"""

import json
import sys
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_float,
    c_int8,
    c_int32,
    c_size_t,
    c_void_p,
    create_string_buffer,
    string_at,
)
from pathlib import Path

UNPOOLED, RANK = 0, 4


class ModelParameters(Structure):
    _fields_ = (("unread", c_void_p * 32),)


class ContextParameters(Structure):
    _fields_ = (
        ("context", c_int32),
        ("batch", c_int32),
        ("micro_batch", c_int32),
        ("sequences", c_int32 * 2),
        ("threads", c_int32 * 2),
        ("kinds", c_int32 * 4),
        ("flash_attention", c_int32),
        ("rope", c_int32 * 8),
        ("callback", c_void_p * 2),
        ("cache_types", c_int32 * 2),
        ("unread", c_void_p * 32),
    )


class Batch(Structure):
    _fields_ = (
        ("count", c_int32),
        ("tokens", POINTER(c_int32)),
        ("unset", c_void_p * 4),
        ("wants_logits", POINTER(c_int8)),
    )


class Handle(c_void_p):
    """A subclass, so that ctypes does not turn it into an int."""


def call(name, result, *arguments):
    function = getattr(library, f"llama_{name}")
    function.restype = result
    return function(*arguments)


def tokenize(vocabulary, text):
    data = text.encode()
    tokens = (c_int32 * (3 * len(data) + 8))()
    count = call("tokenize", c_int32, vocabulary, data, len(data), tokens, len(tokens), True, True)
    return tokens[:count]


def spell(vocabulary, tokens):
    data = b""
    piece = create_string_buffer(1024)
    for token in tokens:
        size = call("token_to_piece", c_int32, vocabulary, token, piece, len(piece), 0, False)
        data += piece.raw[:size]
    return data.decode(errors="replace")


def outputs(model, size, tokens, embeds, adapter):
    parameters = call("context_default_params", ContextParameters)
    parameters.context = parameters.batch = parameters.micro_batch = max(256, len(tokens))
    parameters.threads[:] = (2, 2)
    parameters.flash_attention = 0
    parameters.cache_types[:] = (0, 0)  # F32
    context = call("init_from_model", Handle, model, parameters)
    assert context
    if adapter:
        loaded = call("adapter_lora_init", Handle, model, adapter.encode())
        assert loaded
        call("set_adapters_lora", c_int32, context, byref(loaded), c_size_t(1), byref(c_float(1)))
    call("set_embeddings", None, context, embeds)
    count = len(tokens)
    batch = Batch(count, (c_int32 * count)(*tokens), wants_logits=(c_int8 * count)(*[1] * count))
    assert call("decode", c_int32, context, batch) == 0
    if not embeds:
        return string_at(call("get_logits", POINTER(c_char), context), 4 * count * size)
    pooling = call("pooling_type", c_int32, context)
    size = call("model_n_cls_out" if pooling == RANK else "model_n_embd_out", c_int32, model)
    if pooling == UNPOOLED:
        return string_at(call("get_embeddings", POINTER(c_char), context), 4 * count * size)
    return string_at(call("get_embeddings_seq", POINTER(c_char), context, 0), 4 * size)


def answer(path, logits_path, request):
    call("backend_init", None)
    parameters = call("model_default_params", ModelParameters)
    model = call("model_load_from_file", Handle, path.encode(), parameters)
    assert model
    vocabulary = call("model_get_vocab", Handle, model)
    size = call("vocab_n_tokens", c_int32, vocabulary)
    if request["tokens"]:
        values = outputs(model, size, request["tokens"], request["embeds"], request["adapter"])
        Path(logits_path).write_bytes(values)
    tokens = [tokenize(vocabulary, text) for text in request["texts"]]
    templates = {
        name: call("model_chat_template", c_char_p, model, name and name.encode())
        for name in (None, "tool_use")
    }
    return {
        "tokens": tokens,
        "texts": [spell(vocabulary, each) for each in tokens],
        "stops": [i for i in range(size) if call("vocab_is_eog", c_bool, vocabulary, i)],
        "templates": {name or "default": text.decode() for name, text in templates.items() if text},
        **{role: call(f"vocab_{role}", c_int32, vocabulary) for role in ("bos", "eos", "pad")},
    }


if __name__ == "__main__":
    library = CDLL(sys.argv[1])
    print(json.dumps(answer(*sys.argv[2:], json.load(sys.stdin))))
