"""Every family goes to llama.cpp and back, and all that its tables give it works."""

import json
import shutil
from types import SimpleNamespace

import pytest

from family_models import (
    CLASSIFIER,
    MODELS,
    PROMPT,
    assert_within,
    load_back,
    results_of,
    save_random,
)
from llama_cpp_support import ask, needs_llama_cpp

pytestmark = needs_llama_cpp


@pytest.fixture(scope="module", params=MODELS)
def saved(request, cli, tmp_path_factory):
    """A model's folder, its file for llama.cpp, and what transformers computes with it."""
    model, root = MODELS[request.param], tmp_path_factory.mktemp("family")
    folder, file = root / "model", root / "model.gguf"
    loaded = save_random(folder, model)
    said = cli("convert", folder, file, "--no-sync").stderr
    expected = results_of(loaded, folder)
    yield SimpleNamespace(
        model=model, loaded=loaded, folder=folder, file=file, said=said, expected=expected
    )
    shutil.rmtree(root)


def test_each_family_has_a_model(cli):
    listed = {each["name"] for each in json.loads(cli("architectures", "--json").stdout)}
    assert listed - {model.family for model in MODELS.values()} == {"qwen3_reranker"}


def test_llama_cpp_computes_what_transformers_does(saved):
    assert saved.model.warns in saved.said
    assert saved.said.count("warning") == bool(saved.model.warns), saved.said
    if saved.model.gives_logits:
        assert_within(ask(saved.file, tokens=PROMPT).logits, saved.expected, 0.01)
        return
    takes_softmax = saved.model.auto_class is CLASSIFIER and saved.model.family == "qwen3"
    expected = saved.expected.softmax(0) if takes_softmax else saved.expected
    assert_within(ask(saved.file, tokens=PROMPT, embeds=True).embeddings, expected, 0.01)


def test_the_way_back_gives_the_same_model(cli, saved, tmp_path):
    assert cli("convert", saved.file, tmp_path, "--no-sync").stderr == ""
    assert_within(results_of(load_back(tmp_path, saved.model), tmp_path), saved.expected, 0.001)
