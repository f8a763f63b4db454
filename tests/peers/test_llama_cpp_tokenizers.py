"""llama.cpp gives a converted model's text the tokens that its own tokenizer does."""

import json
import shutil

import pytest
import sentencepiece
import transformers
from tokenizers import Tokenizer, normalizers

from llama_cpp_support import (
    LLAMA,
    SPLITTERS,
    TEXTS,
    ask,
    edit_json,
    metadata_of,
    needs_llama_cpp,
    save_byte_level,
    save_gemma_tokenizer,
    save_model,
    save_pieces,
)

pytestmark = needs_llama_cpp

SPACED = [" a leading space", "   three", " "]


@pytest.fixture(scope="module")
def weights(tmp_path_factory):
    path = tmp_path_factory.mktemp("weights")
    save_model(path, LLAMA)
    return path


@pytest.fixture
def folder(weights, tmp_path):
    return shutil.copytree(weights, tmp_path / "model")


@pytest.fixture
def converted(cli, folder):
    """`converted(texts, warning)` converts the folder, and gives llama.cpp's answer."""

    def run(texts=(), warning=""):
        file = folder.with_suffix(".gguf")
        said = cli("convert", folder, file, "--force", "--no-sync").stderr
        assert warning in said if warning else "warning" not in said
        return ask(file, texts)

    return run


@pytest.mark.parametrize("splitter", SPLITTERS)
def test_byte_level(cli, converted, folder, splitter):
    tokenizer = save_byte_level(folder, splitter, add_bos_token=splitter == "llama-bpe")
    texts = [*TEXTS, *SPACED, "<|first|>one <think> two<|done|>\n"]
    answer = converted(texts)
    assert answer.tokens == tokenizer(texts).input_ids
    assert answer.texts[:-1] == texts[:-1]
    assert (answer.bos, answer.eos) == (tokenizer.bos_token_id, tokenizer.eos_token_id)
    assert metadata_of(cli, folder.with_suffix(".gguf"))["tokenizer.ggml.pre"] == splitter


def test_merges_in_the_older_spelling_and_a_token_at_each_end(converted, folder):
    tokenizer = save_byte_level(folder, add_bos_token=True, add_eos_token=True)

    def join(content):
        content["model"]["merges"] = [" ".join(pair) for pair in content["model"]["merges"]]

    edit_json(folder / "tokenizer.json", join)
    answer = converted(TEXTS)
    assert answer.tokens == tokenizer(TEXTS).input_ids
    assert answer.tokens[-1] == [tokenizer.bos_token_id, tokenizer.eos_token_id]


@pytest.mark.parametrize("prefix", [True, False])
def test_a_sentencepiece_model_alone(converted, folder, prefix):
    pieces = save_pieces(folder, add_dummy_prefix=prefix)
    (folder / "added_tokens.json").write_text('{"<extra>": 610}')
    answer = converted([*TEXTS, *SPACED, "<extra>"])
    assert answer.tokens == [*pieces.encode([*TEXTS, *SPACED], add_bos=True), [1, 610]]


def test_a_sentencepiece_model_with_its_config(converted, folder):
    pieces = save_pieces(folder, control_symbols=("<spare>",))
    added = {"3": {"content": "<turn>", "special": True}}
    config = {"add_bos_token": False, "add_eos_token": True, "added_tokens_decoder": added}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    answer = converted([*TEXTS, "<turn>"])
    assert answer.tokens == [*pieces.encode(TEXTS, add_eos=True), [3, 2]]


@pytest.mark.parametrize("older", [False, True], ids=["metaspace", "normalizer"])
def test_llamas_tokenizer_json_alone(converted, folder, older):
    pieces = save_pieces(folder)
    tokenizer = transformers.LlamaTokenizer.from_pretrained(folder, add_bos_token=True)
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.model").unlink()
    backend = Tokenizer.from_file(str(folder / "tokenizer.json"))
    texts = TEXTS
    if older:
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        backend.normalizer, backend.pre_tokenizer = normalizers.Sequence(steps), None
        backend.save(str(folder / "tokenizer.json"))
        texts = [*TEXTS, *SPACED, "one</s>two"]
    answer = converted(texts)
    assert answer.tokens == [each.ids for each in backend.encode_batch(texts)]
    assert answer.tokens[: len(TEXTS)] == pieces.encode(TEXTS, add_bos=True)


RUNS = [f"a{' ' * length}b" for length in range(1, 20)]


@pytest.mark.parametrize("order", ["by_id", "longest_first"])
def test_gemmas_tokenizer(converted, folder, order):
    save_gemma_tokenizer(folder)

    def longest_first(content):
        """As in Google's files, where the symbols have one score."""
        merges = content["model"]["merges"]
        merges[:7] = sorted(merges[:7], key=lambda pair: [-len(half) for half in pair])

    if order == "longest_first":
        edit_json(folder / "tokenizer.json", longest_first)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    texts = [*TEXTS, *SPACED, *RUNS, "<start_of_turn>user\n<b>Hi<end_of_turn>\n"]
    assert tokenizer.tokenize("<start_of_turn>\n\n<b>  ") == [
        "<start_of_turn>",
        "\n\n",
        "<b>",
        "▁▁",
    ]
    answer = converted(texts)
    assert answer.tokens == tokenizer(texts).input_ids
    assert answer.texts[:-1] == texts[:-1]
    assert (answer.bos, answer.eos, answer.pad) == (2, 1, 0)


@pytest.mark.parametrize("json_file", ["removed", "incomplete"])
def test_gemmas_sentencepiece_model(converted, folder, json_file):
    save_gemma_tokenizer(folder)
    if json_file == "removed":
        (folder / "tokenizer.json").unlink()
    else:
        edit_json(folder / "tokenizer.json", lambda content: content["model"]["merges"].pop())
    pieces = sentencepiece.SentencePieceProcessor(str(folder / "tokenizer.model"))
    texts = [*TEXTS, *SPACED, *RUNS]
    answer = converted(texts, "tokens of tokenizer.model" if json_file == "incomplete" else "")
    assert answer.tokens == pieces.encode(texts, add_bos=True)
    assert answer.texts == texts


def test_every_end_of_a_reply_stops_llama_cpp(converted, folder):
    ends = ["<|im_end|>", "<|one|>", "<|two|>", "<|three|>"]
    tokenizer = save_byte_level(folder, extra_special_tokens=ends)
    ids = tokenizer.convert_tokens_to_ids(ends)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": ids}))
    answer = converted(warning='may not stop at "<|three|>"')
    assert set(answer.stops) == {tokenizer.eos_token_id, *ids[:3]}


def test_an_added_token_with_no_row_is_left_out(converted, folder):
    save_byte_level(folder)
    added = {"added_tokens_decoder": {"640": {"content": "<image>", "special": True}}}
    edit_json(folder / "tokenizer_config.json", lambda config: config.update(added))
    assert len(converted(["<image>"], warning='left out: "<image>"').tokens[0]) > 1


@pytest.mark.parametrize("place", ["files", "config", "processor"])
def test_chat_templates(converted, folder, place):
    templates = {"default": "{{ 'é' }}\n", "tool_use": "{{ tools }}"}
    if place == "files":
        save_byte_level(folder, chat_template=templates)
        assert (folder / "additional_chat_templates").exists()
    elif place == "config":
        save_byte_level(folder)
        entries = [{"name": name, "template": text} for name, text in templates.items()]
        edit_json(folder / "tokenizer_config.json", lambda c: c.update(chat_template=entries))
    else:
        save_byte_level(folder)
        del templates["tool_use"]
        edit_json(folder / "chat_template.json", lambda c: c.update(chat_template="{{ 'é' }}\n"))
    assert converted().templates == templates


def first_step(content):
    return content["pre_tokenizer"]["pretokenizers"][0]


TWICE = [{"Sequence": {"id": "A", "type_id": 0}}] * 2
CHANGES = {
    "Lowercase": lambda t: t.update(normalizer={"type": "Lowercase"}),
    "patterns are none": lambda t: first_step(t).update(pattern={"Regex": r"\w+"}),
    "pretokenizers[0]": lambda t: first_step(t).update(behavior="MergedWithNext"),
    "add_prefix_space": lambda t: t["pre_tokenizer"]["pretokenizers"][1].pop("add_prefix_space"),
    "model.type": lambda t: t["model"].update(type="WordLevel"),
    "model.dropout": lambda t: t["model"].update(dropout=0.1),
    "end_of_word_suffix": lambda t: t["model"].update(end_of_word_suffix="</w>"),
    "post_processor.single": lambda t: t["post_processor"].update(single=TWICE),
    "vocab_size is 640": lambda t: t["model"]["vocab"].update(beyond=640),
    "both have the id 5": lambda t: t["model"]["vocab"].update(again=5),
    "two ids": lambda t: t["added_tokens"].append({"id": 630, "content": "a"}),
    "model.merges[0]": lambda t: t["model"]["merges"].insert(0, ["a"]),
}


@pytest.mark.parametrize("said", CHANGES)
def test_a_tokenizer_json_is_refused(assert_refused, folder, said):
    save_byte_level(folder)
    edit_json(folder / "tokenizer.json", CHANGES[said])
    assert_refused(["convert", folder, folder.with_suffix(".gguf")], "tokenizer.json", said)


def test_merges_that_no_scores_stand_for_are_refused(assert_refused, folder):
    save_pieces(folder)
    transformers.LlamaTokenizer.from_pretrained(folder).save_pretrained(folder)
    save_pieces(folder, add_dummy_prefix=False)  # Other pieces, whose scores are of no use.
    edit_json(folder / "tokenizer.json", lambda content: content["model"]["merges"].pop())
    assert_refused(["convert", folder, folder.with_suffix(".gguf")], "model.merges does not join")


@pytest.mark.parametrize(
    ("options", "said"),
    [
        ({"model_type": "unigram"}, "model_type"),
        ({"byte_fallback": False}, "byte_fallback"),
        ({"normalization_rule_name": "nmt_nfkc"}, "precompiled_charsmap"),
        ({"remove_extra_whitespaces": True}, "remove_extra_whitespaces"),
    ],
)
def test_a_sentencepiece_model_is_refused(assert_refused, folder, options, said):
    save_pieces(folder, **options)
    assert_refused(["convert", folder, folder.with_suffix(".gguf")], "tokenizer.model", said)


def test_no_tokenizer_is_an_error_that_gives_the_way_round(assert_refused, cli, folder):
    arguments = ["convert", folder, folder.with_suffix(".gguf")]
    assert_refused(arguments, "tokenizer.json", "--plain")
    cli(*arguments, "--plain")
