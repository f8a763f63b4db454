"""Asks llama.cpp's libmtmd for the embeddings of a picture.

    mtmd_runner.py LIBRARY_FOLDER MODEL MMPROJ WIDTH HEIGHT < RGB_BYTES > F32_BYTES

A picture that llama.cpp cuts into tiles gives the embeddings of each in turn. It is a program for
the reasons that llama_cpp_runner.py gives.
"""

import sys
from ctypes import (
    CDLL,
    POINTER,
    Structure,
    byref,
    c_bool,
    c_char,
    c_char_p,
    c_int32,
    c_size_t,
    c_void_p,
    string_at,
)

from llama_cpp_runner import Handle, ModelParameters

IMAGE_CHUNK = 1


class ContextParameters(Structure):
    _fields_ = (
        ("uses_gpu", c_bool),
        ("prints_timings", c_bool),
        ("threads", c_int32),
        ("markers", c_char_p * 2),
        ("flash_attention", c_int32),
        ("warms_up", c_bool),
        ("unread", c_void_p * 32),
    )


class Prompt(Structure):
    _fields_ = (("text", c_char_p), ("adds_special", c_bool), ("parses_special", c_bool))


def call(name, result, *arguments):
    function = getattr(library, name)
    function.restype = result
    return function(*arguments)


def embeddings(model_path, mmproj_path, width, height, pixels):
    call("llama_backend_init", None)
    parameters = call("llama_model_default_params", ModelParameters)
    model = call("llama_model_load_from_file", Handle, model_path.encode(), parameters)
    assert model
    parameters = call("mtmd_context_params_default", ContextParameters)
    parameters.uses_gpu = parameters.warms_up = False
    parameters.threads = 1
    parameters.flash_attention = 0
    context = call("mtmd_init_from_file", Handle, mmproj_path.encode(), model, parameters)
    assert context
    picture = call("mtmd_bitmap_init", Handle, int(width), int(height), pixels)
    chunks = call("mtmd_input_chunks_init", Handle)
    prompt = Prompt(call("mtmd_default_marker", c_char_p), False, True)
    status = call(
        "mtmd_tokenize", c_int32, context, chunks, byref(prompt), byref(picture), c_size_t(1)
    )
    assert status == 0
    token_bytes = 4 * call("llama_model_n_embd_inp", c_int32, model)
    for index in range(call("mtmd_input_chunks_size", c_size_t, chunks)):
        chunk = call("mtmd_input_chunks_get", Handle, chunks, c_size_t(index))
        if call("mtmd_input_chunk_get_type", c_int32, chunk) == IMAGE_CHUNK:
            assert call("mtmd_encode_chunk", c_int32, context, chunk) == 0
            tokens = call("mtmd_input_chunk_get_n_tokens", c_size_t, chunk)
            values = call("mtmd_get_output_embd", POINTER(c_char), context)
            yield string_at(values, tokens * token_bytes)


if __name__ == "__main__":
    library = CDLL(f"{sys.argv[1]}/libmtmd.so")  # It brings libllama's functions with it.
    sys.stdout.buffer.writelines(embeddings(*sys.argv[2:], sys.stdin.buffer.read()))
