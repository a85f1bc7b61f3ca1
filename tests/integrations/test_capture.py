"""A Transformers step is replayed, with eager's bits."""

import pytest
import torch
import torch_keel  # noqa: F401
import transformers
from replaying import compare

SIZES = {"vocab_size": 64, "hidden_size": 32, "num_hidden_layers": 1, "num_attention_heads": 2}


@pytest.mark.parametrize("family", ["gpt2", "llama", "bert"])
def test_a_training_step_is_replayed(family):
    config = transformers.AutoConfig.for_model(family, intermediate_size=32, **SIZES)
    kind = "AutoModelForMaskedLM" if family == "bert" else "AutoModelForCausalLM"

    def scenario(wrap):
        model = getattr(transformers, kind).from_config(config).to("keel").train()
        optimizer = torch.optim.AdamW(model.parameters())
        schedule = transformers.get_linear_schedule_with_warmup(optimizer, 2, 10)

        @wrap
        def step(tokens):
            output = model(input_ids=tokens, labels=tokens)
            output.loss.backward()
            torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
            optimizer.step()
            schedule.step()
            optimizer.zero_grad()
            return output.loss.detach(), output.logits.argmax(-1)

        return [step(torch.randint(64, (2, 8)).to("keel")) for _ in range(7)], model.state_dict()

    compare(scenario, replays=3)


def test_generate_with_a_static_cache_replays_its_steps():
    torch.manual_seed(0)
    config = transformers.LlamaConfig(intermediate_size=32, initializer_range=0.3, **SIZES)
    model = transformers.LlamaForCausalLM(config).to("keel").eval()
    prompt, before = torch.randint(3, 64, (1, 4)).to("keel"), torch.keel.stats()["replays"]
    options = {"min_new_tokens": 12, "max_new_tokens": 12, "cache_implementation": "static"}
    for _ in range(2):
        got = model.generate(prompt, **options)
        assert torch.equal(got, model.generate(prompt, disable_compile=True, **options))
        prompt = got[:, -4:].clone()
    assert torch.keel.stats()["replays"] >= before + 16
