"""Times work with and without offloading to the host. It is written for CUDA.

[keel run] benchmarks/offloading.py [JOB ...] [--width N] [--tokens N]
"""

import argparse
import contextlib
import statistics
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import torch
from torch import Tensor, nn
from torch.utils.checkpoint import checkpoint

Variants = Iterator[tuple[str, Callable[[], object]]]
LAYERS = 8


class Block(nn.Module):
    """A Llama's feed-forward layer."""

    def __init__(self, width: int) -> None:
        super().__init__()
        options: dict[str, Any] = {"bias": False, "device": "cuda", "dtype": torch.bfloat16}
        self.up = nn.Linear(width, 7 * width, **options)
        self.down = nn.Linear(7 * width // 2, width, **options)

    def forward(self, x: Tensor) -> Any:
        gate, value = self.up(x).chunk(2, -1)
        return x + self.down(nn.functional.silu(gate) * value)


def batch(width: int, tokens: int) -> Tensor:
    return torch.randn(tokens, width, device="cuda", dtype=torch.bfloat16)


def copies(width: int, tokens: int) -> Variants:
    """Each layer's input goes to the host, or comes from it."""
    block, x = Block(width).requires_grad_(False), batch(width, tokens)
    hosts = [torch.zeros_like(x, device="cpu", pin_memory=True) for _ in range(2 * LAYERS)]

    def run(move: Callable[[Tensor], object]) -> None:
        for host in hosts:
            move(host)
            block(x)

    yield "no copies", partial(run, lambda host: None)
    for name, flag in (("blocking", False), ("non_blocking", True)):
        yield f"{name} downloads", partial(run, partial(Tensor.copy_, other=x, non_blocking=flag))
        yield f"{name} uploads", partial(run, partial(x.copy_, non_blocking=flag))


def activations(width: int, tokens: int) -> Variants:
    """Checkpointed frozen layers, as under LoRA, with torchtune's offloading."""
    from torchtune.training import OffloadActivations

    block, x = Block(width).requires_grad_(False), batch(width, tokens).requires_grad_()

    def step(saving: Any) -> None:
        hidden = x
        with saving:
            for _ in range(4 * LAYERS):
                hidden = checkpoint(block, hidden, use_reentrant=False)
        hidden.sum().backward()

    yield "on the device", partial(step, contextlib.nullcontext())
    yield "offloaded", partial(step, OffloadActivations())


def optimizer(width: int, tokens: int) -> Variants:
    """AdamW on the device, and in torchao's CPUOffloadOptimizer."""
    from torchao.optim import CPUOffloadOptimizer

    x = batch(width // 2, 8 * tokens)

    def step(model: nn.Module, optimizer: torch.optim.Optimizer) -> None:
        model(x).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    makers = {
        "on the device": partial(torch.optim.AdamW, fused=True),
        "offloaded": partial(CPUOffloadOptimizer, offload_gradients=True),
    }
    for name, make in makers.items():
        model = nn.Sequential(*[Block(width // 2) for _ in range(LAYERS)])
        yield name, partial(step, model, make(model.parameters(), lr=1e-6))


JOBS = {job.__name__: job for job in (copies, activations, optimizer)}


def measure(step: Callable[[], object], steps: int) -> str:
    times = []
    torch.cuda.reset_peak_memory_stats()
    for _ in range(steps):
        start = time.perf_counter()
        step()
        torch.cuda.synchronize()
        times.append(1e3 * (time.perf_counter() - start))
    peak = torch.cuda.max_memory_allocated() / 2**30
    median, mean = statistics.median(times), statistics.mean(times)
    return f"median {median:.1f} ms, mean {mean:.1f} ms, {peak:.2f} GiB"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("jobs", nargs="*", metavar="JOB", help=f"of {', '.join(JOBS)}")
    parser.add_argument("--width", type=int, default=4096)
    parser.add_argument("--tokens", type=int, default=3072)
    parser.add_argument("--steps", type=int, default=6)
    options = parser.parse_args()
    for job in options.jobs or JOBS:
        for name, step in JOBS[job](options.width, options.tokens):
            measure(step, options.steps)
            print(f"{job}, {name}: {measure(step, options.steps)}", flush=True)
            del step


if __name__ == "__main__":
    main()
