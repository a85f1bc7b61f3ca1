"""attn_implementation="flash_attention_2", against Transformers' eager attention on the CPU."""

import copy

import pytest
import torch
from transformers import AutoModel, BertConfig, Gemma2Config, LlamaConfig, MistralConfig

SIZES = {"vocab_size": 50, "hidden_size": 32, "intermediate_size": 32, "num_hidden_layers": 2}
SIZES |= {"num_attention_heads": 4, "initializer_range": 0.3}
GROUPED = SIZES | {"num_key_value_heads": 2, "head_dim": 8}
CONFIGS = {
    "causal": LlamaConfig(**GROUPED),
    "window": MistralConfig(**GROUPED, sliding_window=3),
    "softcap": Gemma2Config(**GROUPED, sliding_window=4, attn_logit_softcapping=0.5),
    "encoder": BertConfig(**SIZES),
}
LENGTHS = [7, 4, 4, 1]


def models(name):
    eager, flash = (
        AutoModel.from_config(copy.deepcopy(CONFIGS[name]), attn_implementation=kind).eval()
        for kind in ("eager", "flash_attention_2")
    )
    flash.load_state_dict(eager.state_dict())
    assert flash.config._attn_implementation == "flash_attention_2"
    return eager, flash.to("keel")


def states_and_gradient(model, states):
    weights = torch.linspace(-1, 1, states.numel()).view_as(states).to(states.device)
    (gradient,) = torch.autograd.grad((states * weights).sum(), model.get_input_embeddings().weight)
    return states.cpu(), gradient.cpu() / gradient.abs().max().item()


@pytest.mark.parametrize("layout", ["full", "padded", "packed"])
@pytest.mark.parametrize("name", CONFIGS)
def test_states_and_gradients(name, layout):
    eager, flash = models(name)
    ids = torch.randint(2, 50, (len(LENGTHS), max(LENGTHS)))
    positions = torch.arange(max(LENGTHS)).expand_as(ids)
    used = (positions < torch.tensor(LENGTHS)[:, None]) | (layout == "full")
    want = eager(ids, attention_mask=used.long())[0][used]
    if layout == "packed":
        got = flash(ids[used][None].keel(), position_ids=positions[used][None].keel())[0][0]
    else:
        got = flash(ids.keel(), attention_mask=used.long().keel())[0][used.keel()]
    results = states_and_gradient(flash, got), states_and_gradient(eager, want)
    torch.testing.assert_close(*results, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("name", ["causal", "window"])
def test_new_tokens_line_up_with_the_end_of_the_cache(name):
    eager, flash = models(name)
    ids = torch.randint(2, 50, (2, 8))
    cache = flash(ids[:, :5].keel(), use_cache=True).past_key_values
    parts = [flash(part.keel(), past_key_values=cache)[0] for part in ids[:, 5:].split(2, dim=1)]
    torch.testing.assert_close(
        torch.cat(parts, 1).cpu(), eager(ids)[0][:, 5:], rtol=1e-4, atol=1e-4
    )
