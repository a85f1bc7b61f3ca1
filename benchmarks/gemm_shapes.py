"""Times the products of the reference models' linear layers on Keel, beside CUDA.

python benchmarks/gemm_shapes.py [--models llama15m gemma2b] [--baseline cuda]
"""

import argparse
import importlib
import json
import statistics
import subprocess
import sys
from collections.abc import Iterator
from typing import NamedTuple

import torch

# For each model: its dtype, the rows of a batch, and each layer's inputs and outputs.
MODELS = {
    "square_fp32": (torch.float32, 4096, [(4096, 4096)]),
    "square_fp16": (torch.float16, 4096, [(4096, 4096)]),
    "square_bf16": (torch.bfloat16, 4096, [(4096, 4096)]),
    "quickstart": (torch.float32, 64, [(784, 512), (512, 512), (512, 10)]),
    "llama15m": (torch.float32, 32768, [(288, 288), (288, 768), (768, 288), (288, 32000)]),
    "maskrcnn": (torch.float32, 1024, [(12544, 1024), (1024, 1024)]),
    "llama110m": (torch.bfloat16, 16384, [(768, 768), (768, 2048), (2048, 768), (768, 32000)]),
    "gemma2b": (
        torch.bfloat16,
        512,
        [(2048, 2048), (2048, 256), (2048, 16384), (16384, 2048), (2048, 256000)],
    ),
}


class Product(NamedTuple):
    """[m, k] times [k, n]. In `layout`, T marks a factor that is stored transposed."""

    model: str
    layout: str
    m: int
    n: int
    k: int

    def factors(self, device: str) -> tuple[torch.Tensor, torch.Tensor]:
        def make(rows: int, columns: int, order: str) -> torch.Tensor:
            shape = (columns, rows) if order == "T" else (rows, columns)
            values = torch.randn(shape, dtype=MODELS[self.model][0], device=device)
            return values.T if order == "T" else values

        return make(self.m, self.k, self.layout[0]), make(self.k, self.n, self.layout[1])

    @property
    def flops(self) -> int:
        return 2 * self.m * self.n * self.k


def products(models: list[str]) -> Iterator[Product]:
    """Each layer's forward pass, input gradient and weight gradient."""
    for model in models:
        _, rows, layers = MODELS[model]
        for inputs, outputs in layers:
            yield Product(model, "NT", rows, outputs, inputs)
            yield Product(model, "NN", rows, inputs, outputs)
            yield Product(model, "TN", outputs, inputs, rows)


def seconds_for(product: Product, device: str) -> float:
    """The median time of one product in a run of them, the host's share included."""
    a, b = product.factors(device)
    out = a @ b
    repeats = max(1, min(50, int(2e11 / product.flops)))
    times = []
    for _ in range(3):
        start, end = (torch.Event(device, enable_timing=True) for _ in range(2))
        torch.mm(a, b, out=out)
        start.record()
        for _ in range(repeats):
            torch.mm(a, b, out=out)
        end.record()
        end.synchronize()
        times.append(start.elapsed_time(end) / 1e3 / repeats)
    return statistics.median(times)


def measure_apart(device: str, models: list[str]) -> list[float]:
    """Importing Keel replaces the process's accelerator, so each device gets its own."""
    command = [sys.executable, __file__, "--only", device, "--models", *models]
    times: list[float] = json.loads(subprocess.check_output(command))
    return times


def report(models: list[str], baseline: str) -> None:
    rows = zip(
        products(models),
        measure_apart("keel", models),
        measure_apart(baseline, models),
        strict=True,
    )
    ratios: dict[str, list[float]] = {}
    print(f"{'model':12} layout {'m':>6} {'n':>6} {'k':>6} {'µs':>9} TFLOP/s {baseline:>7}  ratio")
    for product, ours, theirs in rows:
        ratios.setdefault(product.model, []).append(theirs / ours)
        print(
            f"{product.model:12} {product.layout:6} {product.m:6} {product.n:6} {product.k:6}"
            f" {ours * 1e6:9.1f} {product.flops / ours / 1e12:7.1f}"
            f" {product.flops / theirs / 1e12:7.1f} {theirs / ours:6.2f}"
        )
    for model, values in ratios.items():
        print(f"{model:12} geometric mean {statistics.geometric_mean(values):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--models", nargs="+", choices=MODELS, default=list(MODELS))
    parser.add_argument("--baseline", default="cuda", help="the device to compare with")
    parser.add_argument("--only", metavar="DEVICE", help="print this device's seconds as JSON")
    options = parser.parse_args()
    if options.only is None:
        report(options.models, options.baseline)
        return
    if options.only == "keel":
        importlib.import_module("torch_keel")
    print(json.dumps([seconds_for(product, options.only) for product in products(options.models)]))


if __name__ == "__main__":
    main()
