"""Runs llama.cpp's converter on many folders: llama_cpp_converter.py CONVERTER FLAGS FOLDER...

Each gets a `theirs.gguf` beside it, or a `theirs.txt` with the cause of a failure. It is a program
because the converter brings a gguf package of its own. The converter does not know the tests'
tokenizer, so it is told what kind that is.
"""

import importlib
import sys
import traceback
from pathlib import Path

sys.path[:0] = [sys.argv[1], f"{sys.argv[1]}/gguf-py"]

conversion = importlib.import_module("conversion")
gguf = importlib.import_module("gguf")
convert_hf_to_gguf = importlib.import_module("convert_hf_to_gguf")

conversion.TextModel.get_vocab_base_pre = lambda *_: "qwen2"
flags = sys.argv[2].split()
for folder in map(Path, sys.argv[3:]):
    output = folder.with_name("theirs.gguf")
    sys.argv[1:] = [str(folder), "--outfile", str(output), "--outtype", "f32", *flags]
    try:
        (name,) = conversion.ModelBase.load_hparams(folder, False)["architectures"]
        kind = conversion.get_model_class(name)
        kind.set_vocab = conversion.TextModel._set_vocab_gpt2
        if name.startswith(("Qwen3Next", "Qwen3_5")):
            sys.argv.append("--no-mtp")
        if gguf.MODEL_TENSOR.FFN_GATE_UP_EXP not in gguf.MODEL_TENSORS[kind.model_arch]:
            sys.argv[:] = [each for each in sys.argv if each != "--fuse-gate-up-exps"]
        convert_hf_to_gguf.main()
    except (Exception, SystemExit):
        output.with_suffix(".txt").write_text(traceback.format_exc())
