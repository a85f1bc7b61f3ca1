"""torchtune's own recipe and its own Gemma 2B configuration, with a smaller model and data set."""

import json
import random

import pytest
import sentencepiece
import torch
from safetensors.torch import load_file
from transformers import GemmaConfig, GemmaForCausalLM

WORDS = ("anchor", "boat", "cabin", "deck", "ferry", "gull", "hull", "mast", "rope", "sail")
# Gemma's shape: tied embeddings, one key head, and heads that are wider than their share.
MODEL = {
    "vocab_size": 64,
    "num_layers": 2,
    "num_heads": 4,
    "num_kv_heads": 1,
    "head_dim": 128,  # NF4 takes weights in multiples of 16,384
    "embed_dim": 128,
    "intermediate_dim": 256,
    "max_seq_len": 512,
}


def write_data(folder):
    generator = random.Random(0)
    phrases = [generator.sample(WORDS, generator.randint(2, 8)) for _ in range(16)]
    samples = [{"instruction": " ".join(p), "output": " ".join(sorted(p))} for p in phrases]
    (folder / "data.json").write_text(json.dumps(samples))
    sentencepiece.SentencePieceTrainer.train(
        sentence_iterator=(sample["instruction"] for sample in samples),
        model_prefix=str(folder / "tokenizer"),
        model_type="bpe",
        vocab_size=MODEL["vocab_size"],
        minloglevel=2,
    )


def write_model(folder):
    config = GemmaConfig(
        vocab_size=MODEL["vocab_size"],
        num_hidden_layers=MODEL["num_layers"],
        num_attention_heads=MODEL["num_heads"],
        num_key_value_heads=MODEL["num_kv_heads"],
        head_dim=MODEL["head_dim"],
        hidden_size=MODEL["embed_dim"],
        intermediate_size=MODEL["intermediate_dim"],
    )
    torch.manual_seed(0)
    GemmaForCausalLM(config).bfloat16().save_pretrained(folder)


def read_log(folder):
    """Each line is like `Step 1 | loss:4.2 lr:0.003`."""
    (log,) = (folder / "output" / "logs").glob("log_*.txt")
    steps = [line.split("|")[1].split() for line in log.read_text().splitlines()]
    steps = [dict(field.split(":") for field in step) for step in steps]
    return {name: [float(step[name]) for step in steps] for name in steps[0]}


@pytest.fixture(scope="module")
def tune(launch, tmp_path_factory):
    inputs = tmp_path_factory.mktemp("gemma")
    write_data(inputs)
    write_model(inputs)
    settings = {f"model.{name}": value for name, value in MODEL.items()} | {
        "model._component_": "torchtune.models.gemma.gemma",
        "tokenizer.path": inputs / "tokenizer.model",
        "checkpointer.checkpoint_dir": inputs,
        "checkpointer.checkpoint_files": "[model.safetensors]",
        "dataset._component_": "torchtune.datasets.instruct_dataset",
        "dataset.source": "json",
        "dataset.data_files": inputs / "data.json",
        "dataset.column_map.input": "instruction",
        "dataset.column_map.output": "output",
        "output_dir": "output",
        "optimizer.lr": 3e-3,
        "clip_grad_norm": 1.0,
        "seed": 0,
        "dtype": "bf16",
        "enable_activation_checkpointing": True,
        "log_peak_memory_stats": True,
    }

    def tune(route, recipe="full_finetune_single_device", config="gemma/2B_full", **overrides):
        pairs = (f"{name}={value}" for name, value in (settings | overrides).items())
        return launch(route, "-m", "torchtune._cli.tune", "run", recipe, "--config", config, *pairs)

    return tune


@pytest.fixture(scope="module")
def on_the_cpu(tune):
    return read_log(tune("cpu", device="cpu"))


@pytest.mark.parametrize(
    ("route", "overrides"),
    [
        ("keel run", {"compile": True}),
        ("keel run", {"enable_activation_offloading": True}),
        ("import", {"device": "keel"}),
    ],
    ids=["keel run", "offloading", "import"],
)
def test_the_full_finetune_recipe_follows_the_cpu(tune, on_the_cpu, route, overrides, monkeypatch):
    monkeypatch.setenv("TORCH_LOGS", "graph_code")
    folder = tune(route, **overrides)
    traced = (folder / "stderr.txt").read_text()
    for call in ("scaled_dot_product_attention(", "cross_entropy("):
        assert (call in traced) == ("compile" in overrides)

    got = read_log(folder)
    assert got["loss"] == pytest.approx(on_the_cpu["loss"], rel=0.01)
    assert got["grad_norm"] == pytest.approx(on_the_cpu["grad_norm"], rel=0.05)
    assert len(got["loss"]) == 8 and got["loss"][-1] < 0.9 * got["loss"][0]

    # At its peak the device holds the weights, their gradients and AdamW's two moments.
    (file,) = (folder / "output" / "epoch_0").glob("*.safetensors")
    weights = sum(tensor.nbytes for tensor in load_file(file).values()) / 2**30
    assert min(got["peak_memory_alloc"]) >= 4 * weights
    assert got["peak_memory_active"] == got["peak_memory_alloc"]
    assert min(got["peak_memory_reserved"]) > 0


LOW_MEMORY = {
    "8-bit AdamW in the backward pass": {
        "optimizer._component_": "bitsandbytes.optim.PagedAdamW8bit",
        "~optimizer.fused": None,
        "optimizer_in_bwd": True,
        "clip_grad_norm": "null",
    },
    "QLoRA": {
        "recipe": "lora_finetune_single_device",
        "config": "gemma/2B_qlora_single_device",
        "model._component_": "torchtune.models.gemma.lora_gemma",
        "model.quantize_base": True,
        "gradient_accumulation_steps": 1,
        "lr_scheduler.num_warmup_steps": 0,
    },
}


@pytest.mark.parametrize("name", LOW_MEMORY)
def test_a_recipe_for_little_memory_follows_the_cpu(tune, name):
    want = read_log(tune("cpu", device="cpu", **LOW_MEMORY[name]))
    got = read_log(tune("keel run", compile=name == "QLoRA", **LOW_MEMORY[name]))
    assert got["loss"] == pytest.approx(want["loss"], rel=0.02)
    assert got["loss"][-1] < 0.95 * got["loss"][0]
