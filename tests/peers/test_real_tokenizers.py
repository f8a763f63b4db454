"""The tokenizers of published models give the same ids in a folder and in GGUF."""

import json
import re
import shutil
import subprocess
from pathlib import Path

import pytest
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from tokenizers import Tokenizer

from llama_cpp_support import LLAMA_CPP, TEXTS, ask, edit_json, needs_llama_cpp
from tokenizer_support import (
    TEXTS_WITHOUT_MARKS,
    assert_round_trip,
    convert,
    read_json,
    save_narrow_llama,
)

pytestmark = needs_llama_cpp

# llama.cpp's name for a vocabulary -> a type of model that has it, and its algorithm.
VOCABULARIES = {
    "qwen2": ("qwen2", "gpt2"),
    "qwen35": ("qwen3_next", "gpt2"),
    "gemma-4": ("gemma4", "gemma4"),
    "llama-bpe": ("llama", "gpt2"),
    "phi-3": ("phi3", "llama"),
    "gpt-2": ("gpt2", "gpt2"),
    "llama-spm": ("mistral", "llama"),
    "bert-bge": ("bert", "bert"),
    "deepseek-llm": ("deepseek_v2", "gpt2"),
}
SEPARATOR = "\n__ggml_vocab_test__\n"
# The vocabulary of Qwen3.5 is in a file that calls its model a Qwen2.
WARNED = {"qwen35": ["load it with PreTrainedTokenizerFast"]}


def sample_file(name):
    path = LLAMA_CPP.with_name("llama-converter") / f"models/ggml-vocab-{name}"
    if not path.exists():
        missing("llama.cpp's vocabularies are absent; `scripts/setup peers` unpacks them")
    return path


def llama_tokenize(file, text):
    command = [LLAMA_CPP / "bin/llama-tokenize", "-m", file, "--ids", "--stdin", "--no-escape"]
    result = subprocess.run(command, input=text.encode(), capture_output=True, check=True)
    return json.loads(result.stdout)


@pytest.mark.parametrize("name", VOCABULARIES)
def test_a_vocabulary_goes_to_a_folder_and_back(cli, tmp_path, name):
    model_type, algorithm = VOCABULARIES[name]
    source = sample_file(f"{name}.gguf")
    samples = sample_file(f"{name}.gguf.inp").read_bytes().decode()
    lines = sample_file(f"{name}.gguf.out").read_text().splitlines()
    texts = samples.removesuffix(SEPARATOR).split(SEPARATOR)
    expected = [[int(word) for word in line.split()] for line in lines]

    folder = convert(cli, source, tmp_path / "folder", *WARNED.get(name, []))
    (folder / "config.json").write_text(json.dumps({"model_type": model_type}))
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    assert tokenizer(texts, add_special_tokens=False).input_ids == expected
    added = list(tokenizer.added_tokens_decoder.values())[:30]
    chat = "".join(f"Some text {token} \n  more{token}" for token in added) + "end"
    chat_ids = tokenizer(chat).input_ids
    assert chat_ids == llama_tokenize(source, chat)

    save_narrow_llama(folder, len(tokenizer) + 3)
    back = convert(cli, folder, tmp_path / "back.gguf")
    answer = ask(back, [*texts, chat])
    assert answer.tokens == [*tokenizer(texts).input_ids, chat_ids]
    assert answer.templates.get("default") == tokenizer.chat_template
    assert re.search(rf"tokenizer.ggml.model\W+{algorithm}\b", cli("inspect", back).stdout)
    if algorithm != "bert":
        stops = read_json(folder / "generation_config.json")["eos_token_id"]
        assert (stops if isinstance(stops, list) else [stops]) == answer.stops


FILES = [
    "tokenizer*.json",
    "*_tokens*.json",
    "chat_template.json",
    "vocab.*",
    "merges.txt",
    "*.model",
]
GPT2 = "openai-community/gpt2"
MINILM = "sentence-transformers/all-MiniLM-L6-v2"
XLM_ROBERTA = "FacebookAI/xlm-roberta-base"
MODELS = [
    GPT2,
    "EleutherAI/pythia-70m",
    MINILM,
    "sentence-transformers/paraphrase-multilingual-MiniLM-L12-v2",
    XLM_ROBERTA,
    "cross-encoder/ms-marco-MiniLM-L6-v2",
    "HuggingFaceTB/SmolVLM-256M-Instruct",
    "ibm-granite/granite-3.1-1b-a400m-instruct",
]


def beside_narrow_llama(repository, folder):
    """Copies the tokenizer's files, and gives its own reading of `tokenizer.json`."""
    try:
        snapshot = Path(snapshot_download(repository, allow_patterns=FILES))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"cannot download {repository} from the Hub: {error}")
    tokenizer = Tokenizer.from_file(str(snapshot / "tokenizer.json"))
    tokenizer.no_padding()
    tokenizer.no_truncation()
    save_narrow_llama(folder, tokenizer.get_vocab_size() + 3)
    for pattern in FILES:
        for file in snapshot.glob(pattern):
            shutil.copyfile(file, folder / file.name)
    return tokenizer


def texts_and_ids(tokenizer):
    is_word_piece = type(tokenizer.model).__name__ == "WordPiece"
    added = list(tokenizer.get_added_tokens_decoder().values())[:8]
    texts = [
        *(TEXTS_WITHOUT_MARKS if is_word_piece else TEXTS),
        "  two spaces,   three and  1 number",
        *(f"A {token} b{token}c" for token in added),
    ]
    return texts, [each.ids for each in tokenizer.encode_batch(texts)]


@pytest.mark.parametrize("repository", MODELS)
def test_a_tokenizer_goes_to_gguf_and_back(cli, tmp_path, repository):
    original = beside_narrow_llama(repository, tmp_path / "model")
    trip = assert_round_trip(cli, tmp_path / "model", *texts_and_ids(original))
    pair = original.encode("A question?", "Its answer.")
    back = trip.tokenizer("A question?", "Its answer.")
    assert back.input_ids == pair.ids
    if "MiniLM-L6" in repository:
        assert back.token_type_ids == pair.type_ids
    if "MiniLM" in repository or repository == XLM_ROBERTA:
        roles = [trip.tokenizer.cls_token_id, trip.tokenizer.sep_token_id]
        assert roles == original.encode("").ids
        assert trip.tokenizer.mask_token in ("[MASK]", "<mask>")
        assert trip.tokenizer.pad_token in ("[PAD]", "<pad>")


@pytest.mark.parametrize("repository", [GPT2, MINILM, XLM_ROBERTA])
def test_the_older_files_alone(cli, tmp_path, repository):
    folder = tmp_path / "model"
    texts, expected = texts_and_ids(beside_narrow_llama(repository, folder))
    (folder / "tokenizer.json").unlink()
    if repository == GPT2:
        edit_json(
            folder / "tokenizer_config.json", lambda c: c.update(tokenizer_class="GPT2Tokenizer")
        )
    assert ask(convert(cli, folder, tmp_path / "model.gguf"), texts).tokens == expected
