"""A model gets the tokenizer that was saved with its adapter, or the one that --tokenizer names."""

import json
import shutil

import numpy as np
import pytest
from safetensors.numpy import save_file

from model_files import gguf_text, names_in, random_floats, write_gguf

PRINTING = [chr(byte) for byte in range(256) if chr(byte).isprintable() and byte != 32]
BYTES = PRINTING + [chr(256 + index) for index in range(256 - len(PRINTING))]
OLD = ["<first>", "<done>"]
NEW = [*OLD, "<turn>", "<over>"]
FIRST, DONE, TURN, OVER = range(257, 261)
ROWS, WIDTH = 259, 8


def tokenizer(added=OLD, **changes):
    """A byte-level BPE of 257 tokens, and then the added ones."""
    vocab = {text: number for number, text in enumerate([*BYTES, "ab"])}
    return {
        "added_tokens": [
            {"id": FIRST + i, "content": text, "special": True} for i, text in enumerate(added)
        ],
        "pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": False, "use_regex": True},
        "model": {"type": "BPE", "vocab": vocab, "merges": [["a", "b"]]},
        **changes,
    }


NAMED = {"bos_token": "<first>", "eos_token": "<done>"}
BASE_FILES = {
    "tokenizer.json": tokenizer(),
    "tokenizer_config.json": {**NAMED, "chat_template": "old"},
    "special_tokens_map.json": NAMED,
    "vocab.json": {},
    "merges.txt": "",
    "generation_config.json": {"eos_token_id": DONE, "top_k": 5},
}
TRAINED = {
    "tokenizer.json": tokenizer(NEW),
    "tokenizer_config.json": {**NAMED, "eos_token": "<over>", "pad_token": "<turn>"},
    "chat_template.jinja": "new",
}


def write(folder, files):
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(content if isinstance(content, str) else json.dumps(content))
    return folder


def read(path):
    return json.loads(path.read_text())


def ids_in(path):
    return [read(path).get(f"{role}_token_id") for role in ("bos", "eos", "pad")]


@pytest.fixture
def base(tmp_path):
    config = {"model_type": "llama", "hidden_size": WIDTH, "intermediate_size": WIDTH}
    config |= {"vocab_size": ROWS, "num_hidden_layers": 1, "num_attention_heads": 1}
    config |= {"bos_token_id": FIRST, "eos_token_id": DONE}
    folder = write(tmp_path / "base", {"config.json": config, **BASE_FILES})
    shapes = {f"model.layers.0.self_attn.{each}_proj": (WIDTH, WIDTH) for each in "qkvo"}
    shapes |= {f"model.layers.0.mlp.{each}_proj": (WIDTH, WIDTH) for each in ("gate", "up", "down")}
    shapes |= {f"model.layers.0.{each}_layernorm": (WIDTH,) for each in ("input", "post_attention")}
    shapes |= {
        "model.norm": (WIDTH,),
        "model.embed_tokens": (ROWS, WIDTH),
        "lm_head": (ROWS, WIDTH),
    }
    weights = {f"{name}.weight": random_floats(*shape) for name, shape in shapes.items()}
    save_file(weights, folder / "model.safetensors")
    return folder


@pytest.fixture
def base_gguf(cli, base, tmp_path):
    cli("convert", base, tmp_path / "base.gguf", "--no-sync")
    return tmp_path / "base.gguf"


@pytest.fixture
def adapter(tmp_path):
    """`adapter(files)` saves one with those beside it. With `rows`, it resizes the vocabulary."""

    def save(files, rows=None, name="adapter"):
        folder = write(tmp_path / name, {"adapter_config.json": {"r": 1, "lora_alpha": 1}, **files})
        module = "model.layers.0.mlp.up_proj"
        shapes = {f"{module}.lora_A": (1, WIDTH), f"{module}.lora_B": (WIDTH, 1)}
        if rows:
            shapes |= dict.fromkeys(["model.embed_tokens", "lm_head"], (rows, WIDTH))
        weights = {f"{name}.weight": random_floats(*shape) for name, shape in shapes.items()}
        save_file(weights, folder / "adapter_model.safetensors")
        return folder

    return save


@pytest.fixture
def to_folder(cli, tmp_path):
    """`to_folder(source, *flags)` gives the folder and the warnings."""

    def convert(source, *flags):
        result = cli("convert", source, tmp_path / "merged", "--no-sync", *flags)
        return tmp_path / "merged", result.stderr.splitlines()

    return convert


@pytest.fixture
def to_gguf(cli, inspect, tmp_path):
    """`to_gguf(source, *flags)` gives the metadata, by the end of each key, and the warnings."""

    def convert(source, *flags):
        result = cli("convert", source, tmp_path / "merged.gguf", "--no-sync", "--force", *flags)
        metadata = inspect(tmp_path / "merged.gguf")["metadata"]
        keys = {key.rsplit(".")[-1]: value for key, value in metadata.items()}
        return keys, result.stderr.splitlines()

    return convert


@pytest.mark.parametrize("source", ["base", "base_gguf"])
def test_the_adapters_tokenizer_replaces_all_of_the_bases(
    request, adapter, to_folder, base, source
):
    write(base, {"additional_chat_templates/tools.jinja": "old", "chat_template.json": {}})
    merged, [line] = to_folder(request.getfixturevalue(source), "--lora", adapter(TRAINED, 261))
    assert "gets the tokenizer and chat template saved here" in line
    assert names_in(merged) == sorted(
        [*TRAINED, "config.json", "generation_config.json", "model.safetensors"]
    )
    assert read(merged / "tokenizer.json") == TRAINED["tokenizer.json"]
    assert (merged / "chat_template.jinja").read_text() == "new"
    assert ids_in(merged / "config.json") == [FIRST, OVER, TURN]
    assert ids_in(merged / "generation_config.json") == [FIRST, [OVER, DONE], TURN]


@pytest.mark.parametrize("source", ["base", "base_gguf"])
def test_gguf_gets_it_too(request, adapter, to_gguf, source):
    trained = adapter({**TRAINED, "additional_chat_templates/tools.jinja": "more"}, 264)
    keys, [_] = to_gguf(request.getfixturevalue(source), "--lora", trained)
    assert keys["tokens"][FIRST : OVER + 1] == NEW
    assert len(keys["tokens"]) == keys["vocab_size"] == 264
    assert [keys[f"{role}_token_id"] for role in ("eos", "eot", "padding")] == [OVER, DONE, TURN]
    assert (keys["chat_template"], keys["tools"], keys["name"]) == ("new", "more", "base")


def test_the_bases_own_files_saved_in_another_way_change_nothing(base, adapter, to_folder):
    again = {
        "tokenizer.json": json.dumps(tokenizer(), indent=1),
        "tokenizer_config.json": {**NAMED, "padding_side": "right"},
        "chat_template.jinja": "old",
        "generation_config.json": {"top_k": 5, "eos_token_id": DONE, "transformers_version": "5"},
    }
    merged, said = to_folder(base, "--lora", adapter(again))
    assert said == [] and names_in(merged) == names_in(base)
    assert all((merged / name).read_text() == (base / name).read_text() for name in BASE_FILES)


@pytest.mark.parametrize(
    "files", [{"chat_template.jinja": "new"}, {"chat_template.json": {"chat_template": "new"}}]
)
def test_a_template_alone(base, base_gguf, adapter, to_folder, to_gguf, files):
    merged, [line] = to_folder(base, "--lora", adapter(files))
    assert "gets the chat template saved" in line
    assert (merged / "chat_template.jinja").read_text() == "new"
    assert read(merged / "tokenizer_config.json") == NAMED and (merged / "vocab.json").exists()
    before, _ = to_gguf(base_gguf)
    assert to_gguf(base_gguf, "--lora", adapter(files))[0] == {**before, "chat_template": "new"}


def test_a_generation_config_alone(base, base_gguf, adapter, to_folder, to_gguf):
    config = {"eos_token_id": [DONE, 7], "top_k": 1}
    trained = adapter({"generation_config.json": config})
    merged, [line] = to_folder(base, "--lora", trained)
    assert "gets the generation config saved" in line and names_in(merged) == names_in(base)
    assert read(merged / "generation_config.json") == config
    for source in (base, base_gguf):
        keys, _ = to_gguf(source, "--lora", trained)
        assert (keys["eos_token_id"], keys["eot_token_id"], keys["chat_template"]) == (
            DONE,
            7,
            "old",
        )


def test_a_tokenizer_with_no_template_keeps_the_bases(base, base_gguf, adapter, to_folder, to_gguf):
    trained = adapter({name: TRAINED[name] for name in TRAINED if name.endswith(".json")}, 261)
    merged, [line] = to_folder(base, "--lora", trained)
    assert "gets the tokenizer saved" in line
    assert (merged / "chat_template.jinja").read_text() == "old"
    assert to_gguf(base_gguf, "--lora", trained)[0]["chat_template"] == "old"


def test_added_tokens_with_no_config_keep_the_bases_config(base, adapter, to_folder):
    merged, _ = to_folder(base, "--lora", adapter({"tokenizer.json": tokenizer(NEW)}, 261))
    assert read(merged / "tokenizer_config.json") == BASE_FILES["tokenizer_config.json"]
    assert not (merged / "vocab.json").exists()


def test_a_config_with_no_tokens_keeps_the_bases_tokens(base, adapter, to_folder):
    (base / "generation_config.json").unlink()
    trained = adapter({"tokenizer_config.json": {"eos_token": "<first>"}})
    merged, _ = to_folder(base, "--lora", trained)
    assert read(merged / "tokenizer.json") == tokenizer()
    assert not (merged / "special_tokens_map.json").exists()
    assert read(merged / "config.json")["eos_token_id"] == [FIRST, DONE]


def test_a_stop_token_that_has_moved_is_followed(base, adapter, to_folder):
    trained = adapter({**TRAINED, "tokenizer.json": tokenizer(NEW[::-1])}, 261)
    merged, _ = to_folder(base, "--lora", trained)
    assert ids_in(merged / "generation_config.json") == [260, [257, 259], 258]


def test_an_end_token_with_no_row_is_refused(cli, base, adapter, tmp_path):
    said = cli("convert", base, tmp_path / "merged", "--lora", adapter(TRAINED), status=1).stderr
    assert "adapter/tokenizer.json: it has 261 tokens" in said
    assert "259 rows" in said and '"<over>"' in said


def test_a_padding_token_with_no_row_is_named_and_not_configured(base, adapter, to_folder):
    files = {
        "tokenizer.json": tokenizer([*OLD, "<pad>"]),
        "tokenizer_config.json": {**NAMED, "pad_token": "<pad>"},
    }
    merged, said = to_folder(base, "--lora", adapter(files))
    assert 'none for "<pad>"' in said[0] and ids_in(merged / "config.json") == [FIRST, DONE, None]


def test_resizing_with_no_tokenizer_warns(base, adapter, to_folder):
    _, [line] = to_folder(base, "--lora", adapter({}, 261))
    assert "resizes the vocabulary to 261" in line and "--tokenizer" in line


def test_a_runs_tokenizer_serves_a_checkpoint_that_has_none(base, adapter, to_gguf, tmp_path):
    adapter({}, 261, "run/checkpoint-1")
    keys, _ = to_gguf(base, "--lora", write(tmp_path / "run", TRAINED))
    assert keys["eos_token_id"] == OVER


def test_a_processors_settings_win_in_either_layout(base, adapter, to_folder, tmp_path):
    write(base, {"processor_config.json": {"image_processor": {"size": 1}, "length": 4}})
    merged, [line] = to_folder(base, "--lora", adapter({"preprocessor_config.json": {"size": 2}}))
    assert "processor config" in line and read(merged / "processor_config.json") == {"length": 4}
    assert read(merged / "preprocessor_config.json") == {"size": 2}

    nested = {"processor_config.json": {"image_processor": {"size": 3}}}
    merged, _ = to_folder(
        merged.rename(tmp_path / "older"), "--lora", adapter(nested, name="other")
    )
    assert read(merged / "processor_config.json") == nested["processor_config.json"]
    assert not (merged / "preprocessor_config.json").exists()


def test_a_tokenizer_that_llama_cpp_cannot_run(cli, base, base_gguf, adapter, to_folder, to_gguf):
    odd = tokenizer(normalizer={"type": "Lowercase"})
    trained = adapter({"tokenizer.json": odd, "tokenizer_config.json": {"eos_token": "<first>"}})
    merged, _ = to_folder(base, "--lora", trained)
    assert (
        read(merged / "tokenizer.json") == odd
        and read(merged / "config.json")["eos_token_id"] == FIRST
    )
    said = cli("convert", base, merged / "x.gguf", "--lora", trained, status=1).stderr
    assert "adapter/tokenizer.json" in said
    keys, said = to_gguf(base_gguf, "--lora", trained)
    assert "keeps its tokenizer" in said[-1]
    assert (keys["eos_token_id"], keys["eot_token_id"]) == (FIRST, DONE)


def test_the_flag_wins_over_an_adapters_damaged_tokenizer(cli, base, adapter, to_gguf, tmp_path):
    trained = adapter({"tokenizer.json": "{", "chat_template.jinja": "unread"}, 261)
    said = cli("convert", base, tmp_path / "merged", "--lora", trained, status=1).stderr
    assert "adapter/tokenizer.json" in said
    keys, said = to_gguf(base, "--lora", trained, "--tokenizer", write(tmp_path / "own", TRAINED))
    assert (keys["eos_token_id"], keys["chat_template"], said) == (OVER, "new", [])


@pytest.mark.parametrize("own", [{}, {"tokenizer.json": "{", "tokenizer_config.json": "["}])
def test_the_flag_takes_weights_with_no_tokenizer_to_gguf(cli, base, to_gguf, tmp_path, own):
    expected, _ = to_gguf(base)
    shutil.copytree(base, tmp_path / "own")
    for name in BASE_FILES:
        (base / name).unlink()
    assert "--tokenizer" in cli("convert", base, tmp_path / "x.gguf", status=1).stderr
    assert to_gguf(write(base, own), "--tokenizer", tmp_path / "own") == (expected, [])


def test_the_flag_changes_a_gguf_of_any_architecture(base, to_gguf, tmp_path):
    tensors = {"token_embd.weight": (0, [ROWS, 1], np.ones(ROWS, np.float32).tobytes())}
    source = write_gguf(tmp_path / "x.gguf", tensors, {"general.architecture": (8, gguf_text("x"))})
    keys, said = to_gguf(source, "--tokenizer", base)
    assert (keys["tokens"][FIRST:], keys["eos_token_id"], keys["chat_template"]) == (
        OLD,
        DONE,
        "old",
    )
    assert keys["architecture"] == "x" and said == []


def test_saving_in_place_names_the_stale_files(cli, base, tmp_path):
    own = write(tmp_path / "own", {"tokenizer.json": tokenizer(), "tokenizer_config.json": NAMED})
    said = cli("convert", base, base, "--tokenizer", own, "--force", "--no-sync").stderr
    assert 'delete them: "merges.txt", "special_tokens_map.json", "vocab.json"' in said
    assert (base / "chat_template.jinja").read_text() == "old"


@pytest.mark.parametrize(
    ("destination", "folder", "flags", "status", "said"),
    [
        ("merged", "absent", [], 1, "no such folder"),
        ("merged", "base/tokenizer.json", [], 1, "give the folder"),
        ("merged", ".", [], 1, "neither tokenizer.json nor"),
        ("merged.safetensors", "base", [], 2, "a model folder or a .gguf file"),
        ("merged.gguf", "base", ["--plain"], 2, "plain tensors"),
    ],
)
def test_what_the_flag_refuses(cli, base, tmp_path, destination, folder, flags, status, said):
    arguments = [base, tmp_path / destination, "--tokenizer", tmp_path / folder, *flags]
    assert said in cli("convert", *arguments, status=status).stderr
    assert names_in(tmp_path) == ["base"]
