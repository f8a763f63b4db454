"""Small tokenizers of every kind go to GGUF, back to a folder, and to GGUF again."""

import base64
import json

import gguf
import pytest
import transformers
from tokenizers import AddedToken, Tokenizer, models, normalizers, pre_tokenizers, processors
from transformers.convert_slow_tokenizer import bytes_to_unicode
from transformers.models.qwen3_5.tokenization_qwen3_5 import PRETOKENIZE_REGEX as QWEN35_WORDS

from llama_cpp_support import (
    LLAMA3_WORDS,
    TEXTS,
    ask,
    byte_level,
    edit_json,
    metadata_of,
    needs_llama_cpp,
    save_byte_level,
    save_gemma_tokenizer,
    save_pieces,
    split,
    trained_merges,
)
from tokenizer_support import (
    TEXTS_WITHOUT_MARKS,
    assert_round_trip,
    convert,
    read_json,
    save_narrow_llama,
)

pytestmark = needs_llama_cpp

# The patterns as the models' own files have them.
GPT4O_WORDS = (
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]*[\p{Ll}\p{Lm}\p{Lo}\p{M}]+"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
    r"[^\r\n\p{L}\p{N}]?[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]+[\p{Ll}\p{Lm}\p{Lo}\p{M}]*"
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)?|"
    r"\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n/]*|\s*[\r\n]+|\s+(?!\S)|\s+"
)
TEKKEN_WORDS = GPT4O_WORDS.replace("(?i:'s|'t|'re|'ve|'m|'ll|'d)?", "").replace("{1,3}", "")
KIMI_WORDS = r"[\p{Han}]+|" + GPT4O_WORDS.replace(r"\p{M}]", r"\p{M}&&[^\p{Han}]]").replace("/", "")
DEEPSEEK3_WORDS = [
    r"\p{N}{1,3}",
    "[一-龥\u3040-ゟ\u30a0-ヿ]+",
    "[!\"#$%&'()*+,\\-./:;<=>?@\\[\\\\\\]^_`{|}~][A-Za-z]+|[^\r\n\\p{L}\\p{P}\\p{S}]?[\\p{L}\\p{M}]+"
    "| ?[\\p{P}\\p{S}]+[\r\n]*|\\s*[\r\n]+|\\s+(?!\\S)|\\s+",
]
# llama.cpp's name -> the patterns, and `ignore_merges`.
SPLITTERS = {
    "qwen35": ([QWEN35_WORDS], False),
    "gpt-4o": ([GPT4O_WORDS], False),
    "tekken": ([TEKKEN_WORDS], True),
    "kimi-k2": ([KIMI_WORDS], False),
    "deepseek-v3": (DEEPSEEK3_WORDS, False),
    "llama-bpe": ([LLAMA3_WORDS], True),
}


@pytest.fixture
def folder(tmp_path):
    return save_narrow_llama(tmp_path / "model", 640)


def save(folder, tokenizer, **config):
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def ids_of(tokenizer, texts):
    return [each.ids for each in tokenizer.encode_batch(texts)]


def bpe_with(patterns, ignores_merges=False):
    tokenizer = Tokenizer.from_str(trained_merges())
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*map(split, patterns), byte_level(False)])
    tokenizer.model.ignore_merges = ignores_merges
    tokenizer.add_special_tokens(["<|endoftext|>"])
    return tokenizer


@pytest.mark.parametrize("name", SPLITTERS)
def test_patterns(cli, folder, name):
    tokenizer = bpe_with(*SPLITTERS[name])
    save(folder, tokenizer)
    texts = TEXTS_WITHOUT_MARKS if name in ("gpt-4o", "tekken", "kimi-k2") else TEXTS
    trip = assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))
    assert metadata_of(cli, trip.file)["tokenizer.ggml.pre"] == name
    assert trip.answer.eos == tokenizer.token_to_id("<|endoftext|>")
    assert trip.tokenizer.batch_decode(trip.answer.tokens) == texts


@pytest.mark.parametrize("has_unmerged_token", [False, True])
def test_ignore_merges_warns_only_where_it_matters(cli, folder, has_unmerged_token):
    tokenizer = Tokenizer(
        models.BPE({"a": 0, "b": 1, "ab": 2, "aba": 3}, [("a", "b"), ("ab", "a")])
    )
    tokenizer.pre_tokenizer = bpe_with([GPT4O_WORDS]).pre_tokenizer
    tokenizer.model.ignore_merges = True
    save(folder, tokenizer, eos_token="b")
    if has_unmerged_token:
        edit_json(folder / "tokenizer.json", lambda t: t["model"]["merges"].pop())
    warned = ['other tokens: "aba"'] if has_unmerged_token else []
    answer = ask(convert(cli, folder, folder.with_suffix(".gguf"), *warned), ["a"])
    assert answer.tokens == [[0]]


def save_tiktoken(folder, tokenizer):
    byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
    ranks = tokenizer.get_vocab(with_added_tokens=False)
    lines = [
        f"{base64.b64encode(bytes(map(byte_of.get, text))).decode()} {rank}\n"
        for text, rank in sorted(ranks.items(), key=lambda item: item[1])
    ]
    (folder / "tiktoken.model").write_text("".join(lines))
    config = {
        "tokenizer_class": "TikTokenTokenizer",
        "eos_token": "<|endoftext|>",
        "added_tokens_decoder": {len(ranks): {"content": "<|endoftext|>", "special": True}},
    }
    (folder / "tokenizer_config.json").write_text(json.dumps(config))


def test_kimis_tiktoken_model(cli, folder):
    tokenizer = bpe_with([KIMI_WORDS])  # Its ids are in the order of its merges, as ranks are.
    save_tiktoken(folder, tokenizer)
    texts = [*TEXTS_WITHOUT_MARKS, "a<|endoftext|>b"]
    assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))


@pytest.mark.parametrize("line_end", ["\n", "\r\n", " \r"])
def test_qwens_vocab_json_and_merges_txt(cli, folder, line_end):
    bpe_with([LLAMA3_WORDS]).model.save(str(folder))
    tokenizer = transformers.Qwen2Tokenizer.from_pretrained(folder)
    tokenizer.save_pretrained(folder)
    (folder / "tokenizer.json").unlink()
    (folder / "added_tokens.json").write_text(json.dumps(tokenizer.get_added_vocab()))
    merges = folder / "merges.txt"
    merges.write_bytes(merges.read_text().replace("\n", line_end).encode("utf-8-sig"))
    answer = ask(convert(cli, folder, folder.with_suffix(".gguf")), TEXTS)
    assert (answer.tokens, answer.eos) == (tokenizer(TEXTS).input_ids, tokenizer.eos_token_id)


@pytest.mark.parametrize("prefix", [True, False])
def test_sentencepiece(cli, folder, prefix):
    pieces = save_pieces(folder, add_dummy_prefix=prefix)
    texts = [*TEXTS, " a leading space", *(f"a{' ' * length}b" for length in range(1, 20))]
    trip = assert_round_trip(cli, folder, texts, pieces.encode(texts, add_bos=True))
    assert trip.tokenizer.batch_decode(trip.answer.tokens, skip_special_tokens=True) == texts


@pytest.mark.parametrize("algorithm", ["llama", "gemma4"])
def test_gemmas_tokenizer(cli, folder, algorithm):
    save_gemma_tokenizer(folder)
    (folder / "tokenizer.model").unlink()
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    if algorithm == "gemma4":
        tokenizer.add_special_tokens(["<|turn>", "<|channel>"])
        tokenizer.save(str(folder / "tokenizer.json"))
    texts = [*TEXTS, "<|turn><|channel>a<start_of_turn>", *(" " * n for n in range(1, 12))]
    trip = assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))
    assert metadata_of(cli, trip.file)["tokenizer.ggml.model"] == algorithm
    assert "<|channel>" in trip.answer.texts[len(TEXTS)]


def test_merges_that_no_scores_stand_for_are_kept_as_merges(cli, folder):
    save_gemma_tokenizer(folder)
    (folder / "tokenizer.model").unlink()
    edit_json(folder / "tokenizer.json", lambda content: content["model"]["merges"].pop())
    tokenizer = Tokenizer.from_file(str(folder / "tokenizer.json"))
    assert_round_trip(cli, folder, TEXTS, ids_of(tokenizer, TEXTS))


def word_piece(lowercase=True):
    pieces = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "a", "A", "load", "##ing", "##s", "#"]
    tokenizer = Tokenizer(models.WordPiece({piece: id_ for id_, piece in enumerate(pieces)}))
    tokenizer.add_special_tokens(pieces[:5])
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=lowercase)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    return tokenizer


def test_a_word_piece_with_added_words(cli, folder):
    tokenizer = word_piece()
    tokenizer.add_tokens(["lodestone", "s"])
    save(folder, tokenizer)
    texts = ["A loading lodestone ## [MASK] loaded", "a s", ""]
    assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))


def test_a_cased_word_piece_warns_and_keeps_its_case_for_the_way_back(cli, folder):
    tokenizer = word_piece(lowercase=False)
    save(folder, tokenizer)
    file = convert(cli, folder, folder.with_suffix(".gguf"), "llama.cpp lowers the case")
    back = transformers.AutoTokenizer.from_pretrained(convert(cli, file, folder.with_name("back")))
    assert back("A a").input_ids == tokenizer.encode("A a").ids


def test_robertas_post_processor(cli, folder):
    tokenizer = bpe_with([LLAMA3_WORDS])
    tokenizer.add_special_tokens(["<s>", "</s>", "<mask>"])
    first, last = [(text, tokenizer.token_to_id(text)) for text in ("<s>", "</s>")]
    tokenizer.post_processor = processors.RobertaProcessing(last, first)
    save(folder, tokenizer)
    trip = assert_round_trip(cli, folder, TEXTS, ids_of(tokenizer, TEXTS))
    assert trip.tokenizer("a", "b").input_ids == tokenizer.encode("a", "b").ids
    assert trip.tokenizer.mask_token == "<mask>"


def test_modern_berts_mask_takes_the_space_before_it(cli, folder):
    tokenizer = bpe_with([LLAMA3_WORDS])
    tokenizer.add_special_tokens(["[CLS]", "[SEP]", AddedToken("[MASK]", lstrip=True)])
    ends = [(text, tokenizer.token_to_id(text)) for text in ("[CLS]", "[SEP]")]
    tokenizer.post_processor = processors.TemplateProcessing("[CLS] $A [SEP]", None, ends)
    save(folder, tokenizer, cls_token="[CLS]", sep_token="[SEP]", mask_token="[MASK]")
    texts = ["It points   [MASK] always"]
    trip = assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))
    assert metadata_of(cli, trip.file)["general.name"] == "model (modern-bert)"
    assert trip.tokenizer.mask_token_id == tokenizer.token_to_id("[MASK]")


@pytest.mark.parametrize(
    ("folder_name", "strips", "model_name"),
    [("tuned", True, "tuned (phi3)"), ("Phi-3-mini", True, "Phi-3-mini"), ("Phi-3", False, None)],
)
def test_the_name_tells_llama_cpp_of_phi3s_stripping(
    cli, tmp_path, folder_name, strips, model_name
):
    tokenizer = bpe_with([LLAMA3_WORDS])
    turns = [AddedToken(text, rstrip=strips) for text in ("</s>", "<|user|>")]
    tokenizer.add_special_tokens(["<unk>", "<s>", *turns])
    folder = save_narrow_llama(tmp_path / folder_name, 640)
    save(folder, tokenizer)
    texts = ["<s> <|user|>\n Hi</s> <|endoftext|> a"]
    trip = assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts))
    assert metadata_of(cli, trip.file).get("general.name") == model_name


def test_other_stripping_is_a_warning(cli, folder):
    tokenizer = bpe_with([LLAMA3_WORDS])
    tokenizer.add_special_tokens([AddedToken("<|im_sep|>", lstrip=True, rstrip=True)])
    save(folder, tokenizer)
    texts = ["user<|im_sep|>Hi"]
    assert_round_trip(cli, folder, texts, ids_of(tokenizer, texts), "lstrip", '"<|im_sep|>"')


def test_two_tokens_before_a_text_are_left_to_the_prompt(cli, folder):
    tokenizer = bpe_with([LLAMA3_WORDS])
    tokenizer.add_special_tokens(["[gMASK]", "<sop>"])
    first = [(text, tokenizer.token_to_id(text)) for text in ("[gMASK]", "<sop>")]
    tokenizer.post_processor = processors.TemplateProcessing("[gMASK] <sop> $A", None, first)
    save(folder, tokenizer)
    expected = ids_of(tokenizer, ["Hi"])
    assert_round_trip(cli, folder, ["[gMASK]<sop>Hi"], expected, 'bring these: "[gMASK]", "<sop>"')


def test_a_tokenizer_with_no_eos_is_a_warning(cli, folder):
    tokenizer = Tokenizer.from_str(trained_merges())
    tokenizer.pre_tokenizer = byte_level(True)
    save(folder, tokenizer)
    file = convert(cli, folder, folder.with_suffix(".gguf"), "no config names an eos_token")
    assert ask(file, TEXTS).tokens == ids_of(tokenizer, TEXTS)


@pytest.mark.parametrize("adds_bos", [True, False])
def test_add_bos_token_in_the_config_wins(cli, folder, adds_bos):
    wanted = save_byte_level(folder, add_bos_token=adds_bos)
    save_byte_level(folder, add_bos_token=not adds_bos)
    edit_json(folder / "tokenizer_config.json", lambda c: c.update(add_bos_token=adds_bos))
    assert_round_trip(cli, folder, TEXTS, wanted(TEXTS).input_ids, "disagrees", "add_bos_token")


def test_add_prefix_space_in_the_config_wins(cli, folder):
    save_pieces(folder)
    transformers.LlamaTokenizer.from_pretrained(folder).save_pretrained(folder)
    edit_json(folder / "tokenizer_config.json", lambda c: c.update(add_prefix_space=False))
    expected = transformers.LlamaTokenizer.from_pretrained(folder)(TEXTS).input_ids
    assert_round_trip(cli, folder, TEXTS, expected, "disagrees", "add_prefix_space")


def test_every_stop_and_template_comes_back(cli, folder):
    ends = ["<|im_end|>", "<|one|>", "<|two|>", "<|file_sep|>"]
    templates = {"default": "{{ 'é' }}\n", "tool_use": "{{ tools }}"}
    tokenizer = save_byte_level(folder, extra_special_tokens=ends, chat_template=templates)
    *named, infill = tokenizer.convert_tokens_to_ids(ends)
    stops = sorted([tokenizer.eos_token_id, *named])
    edit_json(folder / "config.json", lambda config: config.update(eos_token_id=stops))
    trip = assert_round_trip(cli, folder, TEXTS, tokenizer(TEXTS).input_ids)
    assert read_json(trip.back / "config.json")["eos_token_id"] == stops
    generation = transformers.GenerationConfig.from_pretrained(trip.back)
    assert generation.eos_token_id == trip.answer.stops == [*stops, infill]
    assert trip.tokenizer.chat_template == templates
    assert trip.tokenizer.eos_token == tokenizer.eos_token


@pytest.mark.parametrize(
    ("key", "said"), [("pre", '"novel", whose patterns'), ("model", '"novel", which is not known')]
)
def test_the_weights_convert_without_a_tokenizer_that_is_not_known(cli, folder, key, said):
    save_byte_level(folder)
    file = folder.with_suffix(".gguf")
    cli("convert", folder, file, "--metadata", f"tokenizer.ggml.{key}=novel")
    back = convert(cli, file, folder.with_name("back"), file.name, said)
    assert {each.name for each in back.iterdir()} == {"config.json", "model.safetensors"}
    cli("diff", folder, back, "--atol", "0")


def write_vocabulary(path, lists):
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    for key, values in lists.items():
        writer.add_array(f"tokenizer.ggml.{key}", values)
    writer.add_string("tokenizer.chat_template.../../up", "{{ x }}")
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.close()
    return path


def test_a_vocabulary_alone_replaces_its_files_and_stays_in_its_folder(cli, tmp_path):
    file = write_vocabulary(tmp_path / "vocab.gguf", {"tokens": ["a", "aa"], "merges": ["a a"]})
    for _ in range(2):
        back = convert(cli, file, tmp_path / "back")
    assert Tokenizer.from_file(str(back / "tokenizer.json")).encode("aaa").ids == [1, 0]
    assert list(tmp_path.rglob("*.jinja")) == [back / "additional_chat_templates/______up.jinja"]


DAMAGED_VOCABULARIES = {
    "does not join two tokens": {"tokens": ["a", "b"], "merges": ["a b"]},
    "has two ids": {"tokens": ["a", "a"], "merges": ["a a"]},
    "is not UTF-8": {"tokens": [b"a", b"\xff"], "merges": ["a a"]},
    "token_type has no value": {"tokens": ["a", "aa"], "merges": ["a a"], "token_type": [1]},
    "merges is missing": {"tokens": ["a"]},
}


@pytest.mark.parametrize("said", DAMAGED_VOCABULARIES)
def test_a_damaged_vocabulary_is_a_warning(cli, tmp_path, said):
    file = write_vocabulary(tmp_path / "vocab.gguf", DAMAGED_VOCABULARIES[said])
    back = convert(cli, file, tmp_path / "back", file.name, said)
    assert not (back / "tokenizer.json").exists()


KIMI = '{"tokenizer_class": "TikTokenTokenizer"}'
DAMAGED_FILES = {
    "merges.txt: line 2": {"vocab.json": '{"a": 0}', "merges.txt": "#version: 0.2\na\n"},
    "it has no merge": {"vocab.json": '{"a": 0}', "merges.txt": ""},
    "no merges.txt": {"vocab.json": '{"a": 0}'},
    "tokenizer_class is": {"vocab.txt": "a", "tokenizer_config.json": KIMI},
    "cls_token": {"vocab.txt": "a\n"},
    "vocab_size is 640": {"vocab.txt": "\n".join(map(str, range(641)))},
    "tiktoken.model: line 2": {"tiktoken.model": "YQ== 0\n?? 1", "tokenizer_config.json": KIMI},
}


@pytest.mark.parametrize("said", DAMAGED_FILES)
def test_a_damaged_file_is_refused(assert_refused, folder, said):
    for name, content in DAMAGED_FILES[said].items():
        (folder / name).write_text(content)
    assert_refused(["convert", folder, folder.with_suffix(".gguf")], said)
