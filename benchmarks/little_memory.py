"""Measures the jobs of docs/guide/finetuning.md, with random weights of the real shapes.

It needs transformers, peft and bitsandbytes. Set the limit with KEEL_MEMORY_LIMIT.
"""

import argparse
import json
import statistics
import time
from collections.abc import Callable
from functools import partial
from typing import Any

import bitsandbytes as bnb
import peft
import torch
import transformers
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint
from torch_keel import api

Step = Callable[[], Any]

LLAMA_3_8B = transformers.LlamaConfig(
    vocab_size=128256,
    hidden_size=4096,
    intermediate_size=14336,
    num_hidden_layers=32,
    num_attention_heads=32,
    num_key_value_heads=8,
    max_position_embeddings=8192,
)
GEMMA_2B = transformers.GemmaConfig(
    vocab_size=256000,
    hidden_size=2048,
    intermediate_size=16384,
    num_hidden_layers=18,
    num_attention_heads=8,
    num_key_value_heads=1,
    head_dim=256,
)


def random_weights(shape: torch.Size) -> Tensor:
    weights = torch.empty(shape, dtype=torch.bfloat16, device="keel")
    return weights.normal_(std=0.02) if len(shape) > 1 else weights.fill_(1)


def in_nf4(linear: nn.Linear) -> Any:
    sizes = linear.in_features, linear.out_features
    layer = bnb.nn.Linear4bit(*sizes, False, torch.bfloat16, quant_type="nf4", device="meta")
    weights = random_weights(linear.weight.shape)
    layer.weight = bnb.nn.Params4bit(weights, quant_type="nf4", module=layer).to("keel")
    return layer


def build(config: Any, options: argparse.Namespace) -> Any:
    """What from_pretrained gives, with double quantization if the weights are NF4."""
    config.num_hidden_layers = options.layers or config.num_hidden_layers
    with torch.device("meta"):
        model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
    if options.weights == "nf4":
        model.is_loaded_in_4bit = True
        for name, module in list(model.named_modules()):
            if isinstance(module, nn.Linear) and module is not model.lm_head:
                model.set_submodule(name, in_nf4(module))
    missing = (old for old in model.parameters() if old.is_meta)
    made = {id(old): nn.Parameter(random_weights(old.shape)) for old in missing}
    for module in model.modules():
        for name, old in list(module.named_parameters(recurse=False)):
            setattr(module, name, made.get(id(old), old))
        if hasattr(module, "embed_scale"):
            module.embed_scale = torch.tensor(module.scalar_embed_scale, device="keel")
    model.model.rotary_emb = type(model.model.rotary_emb)(config).to("keel")
    return model


def random_tokens(config: Any, count: int) -> Tensor:
    return torch.randint(config.vocab_size, (1, count), device="keel")


def lora(options: argparse.Namespace) -> Step:
    base = build(LLAMA_3_8B, options)
    base.enable_input_require_grads()
    adapters = peft.LoraConfig(r=16, target_modules="all-linear", task_type="CAUSAL_LM")
    model = peft.get_peft_model(base, adapters).train()
    optimizer = bnb.optim.PagedAdamW8bit([p for p in model.parameters() if p.requires_grad], 1e-4)
    tokens = random_tokens(LLAMA_3_8B, options.tokens or 3072)

    compiled = partial(torch.compile, fullgraph=True, disable=options.eager)

    @compiled
    def head(hidden: Tensor, labels: Tensor) -> Any:
        return base.loss_function(base.lm_head(hidden), labels, LLAMA_3_8B.vocab_size)

    for layer in base.model.layers:  # as in examples/qlora.py
        layer.forward = partial(checkpoint, compiled(layer.forward), use_reentrant=False)

    def step() -> Tensor:
        with torch.autocast("keel", torch.bfloat16):
            loss: Tensor = head(base.model(tokens, use_cache=False).last_hidden_state, tokens)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        return loss.detach()

    return step


def decode(options: argparse.Namespace) -> Step:
    model = build(LLAMA_3_8B, options).eval()
    cache = transformers.DynamicCache(config=model.config)
    tokens = random_tokens(LLAMA_3_8B, options.tokens or 128)

    @torch.no_grad()
    def step() -> Any:
        nonlocal tokens
        scores = model(input_ids=tokens, past_key_values=cache, logits_to_keep=1).logits
        tokens = scores.argmax(-1)
        return tokens

    return step


def full(options: argparse.Namespace) -> Step:
    model = build(GEMMA_2B, options).train()
    model.gradient_checkpointing_enable({"use_reentrant": False})
    optimizers = {p: bnb.optim.PagedAdamW8bit([p], 1e-4) for p in model.parameters()}

    def update(parameter: Tensor) -> None:
        optimizers[parameter].step()
        optimizers[parameter].zero_grad()

    for parameter in optimizers:
        parameter.register_post_accumulate_grad_hook(update)
    tokens = random_tokens(GEMMA_2B, options.tokens or 512)

    def step() -> Tensor:
        loss: Tensor = model(input_ids=tokens, labels=tokens, use_cache=False).loss
        loss.backward()
        return loss.detach()

    return step


JOBS = {"lora": lora, "decode": decode, "full": full}


def measure(step: Step, warm_up: int, steps: int) -> dict[str, object]:
    results, by_clock, on_gpu = [], [], []
    for _ in range(warm_up + steps):
        started, busy = time.perf_counter(), api.stats()["gpu_busy_ms"]
        results.append(round(step().item(), 3))
        api.synchronize()
        by_clock.append(1000 * (time.perf_counter() - started))
        on_gpu.append(api.stats()["gpu_busy_ms"] - busy)
    counters = api.stats()
    return {
        "first_step_s": round(by_clock[0] / 1000, 1),
        "step_ms": round(statistics.median(by_clock[warm_up:]), 2),
        "gpu_ms": round(statistics.median(on_gpu[warm_up:]), 2),
        "peak_gib": round(api.max_memory_allocated() / 2**30, 2),
        "peak_reserved_gib": round(api.max_memory_reserved() / 2**30, 2),
        **{
            name: counters[name] for name in ("spills", "compactions", "cpu_fallbacks", "snapshots")
        },
        "first_and_last_result": [results[0], results[-1]],
    }


def parse(arguments: list[str] | None = None) -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("job", choices=JOBS, help="Llama 3 8B with LoRA or decoding, or every weight of Gemma 2B")
    add("--weights", choices=("nf4", "bf16"), default="bf16", help="of Llama's linear layers")
    add("--tokens", type=int, help="default: 3,072, a prompt of 128, and 512")
    add("--layers", type=int, help="fewer than the model has")
    add("--eager", action="store_true", help="do not compile the job with LoRA")
    add("--warm-up", type=int, default=6)
    add("--steps", type=int, default=6)
    return parser.parse_args(arguments)


def main() -> None:
    options = parse()
    torch.manual_seed(0)
    figures = measure(JOBS[options.job](options), options.warm_up, options.steps)
    print(json.dumps({"device": api.get_device_name(), **vars(options), **figures}))


if __name__ == "__main__":
    main()
