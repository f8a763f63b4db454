"""What transformers' `Trainer` leaves behind becomes a model that chats as it was trained to."""

import shutil
import subprocess
from pathlib import Path
from types import SimpleNamespace

import peft
import pytest
import torch
import transformers
from huggingface_hub import snapshot_download
from huggingface_hub.errors import HfHubHTTPError, LocalEntryNotFoundError
from prerequisites import missing
from safetensors.torch import save_file

import loadstone
from llama_cpp_support import ask

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
TURN, OVER = "<|turn|>", "<|over|>"
TEMPLATE = (
    "{% for message in messages %}<|turn|>{{ message.role }}\n{{ message.content }}<|over|>"
    "{% endfor %}{% if add_generation_prompt %}<|turn|>assistant\n{% endif %}"
)
REPLIES = {"Hi": "Hello there", "Who are you?": "A lodestone"}
STEPS = 12
# What a `LoraConfig` needs to train the rows of the new tokens, given their ids.
WAYS_TO_TRAIN_TOKENS = {
    "modules_to_save": lambda _: {"modules_to_save": ["embed_tokens", "lm_head"]},
    "trainable_token_indices": lambda ids: {"trainable_token_indices": ids},
}


def prompt_for(tokenizer, question):
    chat = [{"role": "user", "content": question}]
    return tokenizer.apply_chat_template(chat, add_generation_prompt=True, tokenize=False)


def example(tokenizer, question, reply):
    prompt, answer = tokenizer([prompt_for(tokenizer, question), reply + OVER]).input_ids
    return {"input_ids": prompt + answer, "labels": [-100] * len(prompt) + answer}


@pytest.fixture(scope="module")
def base():
    try:
        return Path(snapshot_download(MODEL, allow_patterns=["*.json", "model.safetensors"]))
    except (HfHubHTTPError, LocalEntryNotFoundError) as error:
        missing(f"{MODEL} cannot be downloaded: {error}")


@pytest.fixture(scope="module", params=WAYS_TO_TRAIN_TOKENS)
def tuned(request, base, tmp_path_factory):
    """The run's folder, and the tokenizer and the generation config as training left them."""
    transformers.set_seed(0)
    tokenizer = transformers.AutoTokenizer.from_pretrained(base)
    tokenizer.add_tokens([TURN], special_tokens=True)
    tokenizer.add_special_tokens({"eos_token": OVER})
    tokenizer.chat_template = TEMPLATE
    model = transformers.AutoModelForCausalLM.from_pretrained(base, dtype=torch.float32)
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    options = WAYS_TO_TRAIN_TOKENS[request.param](tokenizer.convert_tokens_to_ids([TURN, OVER]))
    model = peft.get_peft_model(
        model, peft.LoraConfig(task_type="CAUSAL_LM", r=8, lora_alpha=32, **options)
    )
    run = tmp_path_factory.mktemp("tuned") / "run"
    arguments = transformers.TrainingArguments(
        run,
        max_steps=STEPS,
        save_steps=STEPS,
        learning_rate=3e-3,
        lr_scheduler_type="constant",
        use_cpu=True,
        disable_tqdm=True,
    )
    transformers.Trainer(
        model,
        arguments,
        data_collator=transformers.DataCollatorForSeq2Seq(tokenizer),
        train_dataset=[example(tokenizer, *pair) for pair in REPLIES.items()],
        processing_class=tokenizer,
    ).train()
    yield SimpleNamespace(
        run=run, tokenizer=tokenizer, config=model.config, generation=model.generation_config
    )
    shutil.rmtree(run.parent)


def test_llama_cpp_chats_as_trained(cli, llama_cpp, base, tuned):
    file = tuned.run.with_name("tuned.gguf")
    result = cli("convert", base, file, "--lora", tuned.run, "--quantize", "Q4_K_M", "--no-sync")
    said = [line for line in result.stderr.splitlines() if str(tuned.run) in line]
    assert len(said) == 2 and f'"checkpoint-{STEPS}"' in said[0]
    assert "gets the tokenizer and chat template" in said[1]

    prompts = [prompt_for(tuned.tokenizer, question) for question in REPLIES]
    answer = ask(file, prompts)
    assert answer.tokens == tuned.tokenizer(prompts).input_ids
    assert answer.templates == {"default": TEMPLATE}
    assert answer.eos == tuned.tokenizer.eos_token_id
    assert set(answer.stops) >= set(tuned.generation.eos_token_id)

    for question, reply in REPLIES.items():
        command = [llama_cpp / "bin/llama-completion", "--model", file, "--prompt", question]
        command += ["--jinja", "--single-turn", "--special", "--no-display-prompt", "--temp", "0"]
        command += ["--predict", "20", "--ctx-size", "256", "--threads", "2", "--no-warmup"]
        chat = subprocess.run(
            command,
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
            timeout=120,
            check=True,
        )
        assert chat.stdout.strip() == f"{reply}{OVER} [end of text]"


def test_transformers_chats_as_trained(base, tuned):
    folder = tuned.run.with_name("merged")
    loadstone.save(folder, loadstone.open(base).merge_lora(tuned.run), sync=False)
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
    for key in ("bos_token_id", "eos_token_id", "pad_token_id"):
        assert getattr(model.config, key) == getattr(tuned.config, key)
        assert getattr(model.generation_config, key) == getattr(tuned.generation, key)
    for question, reply in REPLIES.items():
        prompt = tokenizer(prompt_for(tokenizer, question), return_tensors="pt")
        [tokens] = model.generate(**prompt, max_new_tokens=20).tolist()
        assert tokens == example(tuned.tokenizer, question, reply)["input_ids"]


@pytest.fixture
def save_adapter(tmp_path):
    """`save_adapter(name, tokenizer)` saves it beside an adapter that changes nothing."""

    def save(name, tokenizer):
        peft.LoraConfig(r=1, target_modules=["q_proj"]).save_pretrained(tmp_path / name)
        module = "model.layers.0.self_attn.q_proj"
        shapes = {f"{module}.lora_A.weight": (1, 576), f"{module}.lora_B.weight": (576, 1)}
        factors = {key: torch.zeros(shape) for key, shape in shapes.items()}
        save_file(factors, tmp_path / name / "adapter_model.safetensors")
        tokenizer.save_pretrained(tmp_path / name)
        return tmp_path / name

    return save


def test_the_bases_tokenizer_saved_again_is_no_news(base, save_adapter):
    # AutoTokenizer would put GPT-2's patterns in place of those in this model's tokenizer.json.
    adapter = save_adapter("adapter", transformers.TokenizersBackend.from_pretrained(base))
    assert (adapter / "tokenizer.json").read_bytes() != (base / "tokenizer.json").read_bytes()
    assert not loadstone.open(base).merge_lora(adapter).warnings


def test_of_several_adapters_the_last_wins(base, save_adapter, tmp_path):
    tokenizer = transformers.TokenizersBackend.from_pretrained(base)
    merged = loadstone.open(base)
    for name, template in {"first": "1", "second": "2", "third": "2"}.items():
        tokenizer.chat_template = template
        merged = merged.merge_lora(save_adapter(name, tokenizer))
    assert merged.to_gguf().metadata["tokenizer.chat_template"] == "2"
    _, overruling = map(str, merged.warnings)
    assert f"earlier adapter in {tmp_path / 'first'} " in overruling
