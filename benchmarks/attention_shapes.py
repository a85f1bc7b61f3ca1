"""Times scaled_dot_product_attention, forward and backward, on the shapes of a few models.

    python benchmarks/attention_shapes.py keel [NAME ...]
    python benchmarks/attention_shapes.py cuda [NAME ...]

Each device needs its own process, since importing torch_keel displaces CUDA.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import Tensor


@dataclass(frozen=True)
class Shape:
    batch: int
    heads: int
    key_heads: int
    length: int
    head_size: int
    dtype: torch.dtype
    causal: bool = True
    dropout: float = 0.0
    padded: bool = False

    def flops(self) -> float:
        """Of the forward pass. The backward pass counts as 2.5 times that."""
        scores = self.batch * self.heads * self.length**2 / (2 if self.causal else 1)
        return 4 * scores * self.head_size


SHAPES = {
    "llama15m": Shape(128, 6, 6, 256, 48, torch.float32),
    "llama110m": Shape(16, 12, 12, 1024, 64, torch.bfloat16),
    "gemma2b": Shape(1, 8, 1, 512, 256, torch.bfloat16),
    "llama8b": Shape(1, 32, 8, 4096, 128, torch.bfloat16),
    "gpt2": Shape(8, 12, 12, 1024, 64, torch.float32, dropout=0.1),
    "bert": Shape(32, 12, 12, 512, 64, torch.float16, causal=False, dropout=0.1, padded=True),
}


def make_passes(shape: Shape, device: str) -> tuple[Callable[[], Tensor], Callable[[], object]]:
    """The forward pass alone, and both passes. Operands are transposed projections."""

    def projection(heads: int) -> Tensor:
        sizes = (shape.batch, shape.length, heads, shape.head_size)
        return torch.randn(sizes).to(shape.dtype).to(device).transpose(1, 2)

    operands = [projection(n).requires_grad_() for n in (shape.heads, *2 * [shape.key_heads])]
    upstream = projection(shape.heads)
    mask = None
    if shape.padded:
        lengths = torch.randint(shape.length // 2, shape.length, (shape.batch, 1, 1, 1))
        mask = (torch.arange(shape.length) < lengths).to(device)

    def forward() -> Tensor:
        query, key, value = operands
        grouped = shape.heads != shape.key_heads
        return F.scaled_dot_product_attention(
            query, key, value, mask, shape.dropout, shape.causal, enable_gqa=grouped
        )

    return forward, lambda: torch.autograd.grad(forward(), operands, upstream)


def seconds(step: Callable[[], object], repeats: int = 20) -> float:
    """The median of three timed batches, after one that warms up."""
    times = []
    for _ in range(4):
        start = time.perf_counter()
        for _ in range(repeats):
            step()
        torch.accelerator.synchronize()
        times.append((time.perf_counter() - start) / repeats)
    return statistics.median(times[1:])


def report(name: str, device: str) -> None:
    shape = SHAPES[name]
    forward, both = (seconds(step) for step in make_passes(shape, device))
    print(
        f"{device} {name:10} forward {forward * 1e3:6.3f} ms, both passes {both * 1e3:6.3f} ms, "
        f"{3.5 * shape.flops() / both / 1e12:5.1f} TFLOP/s",
        flush=True,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("device", choices=["keel", "cuda", "mps"])
    parser.add_argument("names", nargs="*", default=list(SHAPES), metavar="NAME")
    options = parser.parse_args()
    if options.device == "keel":
        import torch_keel  # noqa: F401
    for name in options.names:
        report(name, options.device)


if __name__ == "__main__":
    main()
