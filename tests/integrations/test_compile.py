"""The libraries' models, compiled, follow eager mode."""

import logging

import pytest
import torch
import transformers
from compiled import assert_same, replays
from peft import LoraConfig, get_peft_model
from torch_keel.compiler import attention, chunked_loss, products

SIZES = {
    "vocab_size": 67,
    "hidden_size": 64,
    "intermediate_size": 64,
    "num_attention_heads": 4,
    "num_hidden_layers": 1,
}


@pytest.fixture(autouse=True)
def every_rewrite(monkeypatch, caplog):
    torch._dynamo.reset()
    monkeypatch.setattr(attention, "_FEWEST_SCORES", 1)
    monkeypatch.setattr(products, "_FEWEST_ROWS", 1)
    monkeypatch.setattr(chunked_loss, "chunk_rows", lambda *sizes: 8)
    monkeypatch.setattr("torch_keel.compiler.heads.chunk_rows", lambda *sizes: 8)
    caplog.set_level(logging.INFO, "torch_keel.compiler")


def llama():
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(num_key_value_heads=2, **SIZES))


def gpt2():
    config = transformers.GPT2Config(resid_pdrop=0, embd_pdrop=0, attn_pdrop=0, **SIZES)
    return transformers.GPT2LMHeadModel(config)


def bert():
    config = transformers.BertConfig(attention_probs_dropout_prob=0, **SIZES)
    config._attn_implementation = "eager"
    return transformers.BertForMaskedLM(config)


def outcome(model, loss_of, lengths):
    """Gradients accumulate over the batches, and then the model is evaluated."""
    torch.manual_seed(1)
    model.train().zero_grad()
    losses = []
    for length in lengths:
        ids = torch.randint(67, (3, length)).to("keel")
        mask = (torch.arange(length) < torch.randint(4, length, (3, 1))).long().to("keel")
        losses.append(loss_of(ids, mask))
        losses[-1].backward()
    model.eval()
    with torch.no_grad():
        losses.append(loss_of(ids, mask))
    return losses, [each.grad for each in model.parameters()]


@pytest.mark.parametrize(
    "build, lengths, rewrites",
    [
        (
            llama,
            [8, 11, 11, 11],
            ["run as one", "chunks", "shared", "causal", "rotary", "RMS"],
        ),
        (gpt2, [9] * 3, ["run in chunks", "causal mask"]),
        (bert, [9] * 3, ["run as one", "run in chunks", "the fused kernel"]),
    ],
    ids=["llama", "gpt2", "bert"],
)
def test_a_language_model(build, lengths, rewrites, caplog):
    model, before = build().to("keel"), replays()

    def loss(ids, mask):
        return model(input_ids=ids, attention_mask=mask, labels=ids).loss

    assert_same(outcome(model, torch.compile(loss), lengths), outcome(model, loss, lengths), 2e-5)
    assert [each for each in rewrites if each not in caplog.text] == []
    assert "eagerly" not in caplog.text and replays() >= before + 2


def test_qlora_with_a_graph_for_each_checkpointed_layer(tmp_path, caplog):
    llama().save_pretrained(tmp_path)
    nf4 = transformers.BitsAndBytesConfig(
        load_in_4bit=True, bnb_4bit_quant_type="nf4", bnb_4bit_use_double_quant=True
    )
    base = transformers.AutoModelForCausalLM.from_pretrained(
        tmp_path, quantization_config=nf4, device_map="keel"
    )
    base.gradient_checkpointing_enable({"use_reentrant": False})
    adapters = LoraConfig(r=4, target_modules="all-linear", init_lora_weights=False)
    model = get_peft_model(base, adapters)

    def loss(ids, mask):
        return model(input_ids=ids, labels=ids, use_cache=False).loss

    want, before = outcome(model, loss, [8] * 4), replays()
    base.model.layers[0].compile(fullgraph=True)
    # Transformers sets a context variable inside its checkpoints.
    with torch._dynamo.config.patch(skip_fwd_side_effects_in_bwd_under_checkpoint=True):
        assert_same(outcome(model, loss, [8] * 4), want, 2e-5)
    assert "eagerly" not in caplog.text and replays() >= before + 3
