"""The matrix products in the reference models' linear layers, and the 4096-cubed one."""

from collections.abc import Iterator
from typing import NamedTuple

import torch

DTYPES = {"fp32": torch.float32, "bf16": torch.bfloat16}

# For each model: its dtype, the rows of a batch, and each layer's inputs and outputs.
_LAYERS = {
    "square_fp32": ("fp32", 4096, [(4096, 4096)]),
    "quickstart": ("fp32", 64, [(784, 512), (512, 512), (512, 10)]),
    "llama15m": ("fp32", 32768, [(288, 288), (288, 768), (768, 288), (288, 32000)]),
    "maskrcnn": ("fp32", 1024, [(12544, 1024), (1024, 1024)]),
    "square_bf16": ("bf16", 4096, [(4096, 4096)]),
    "llama110m": ("bf16", 16384, [(768, 768), (768, 2048), (2048, 768), (768, 32000)]),
    "gemma2b": (
        "bf16",
        512,
        [(2048, 2048), (2048, 256), (2048, 16384), (16384, 2048), (2048, 256000)],
    ),
}


class Product(NamedTuple):
    """[m, k] times [k, n]. In `layout`, t marks a factor that is stored transposed."""

    dtype: str
    layout: str
    m: int
    n: int
    k: int

    def factors(self, device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
        def make(rows: int, columns: int, order: str) -> torch.Tensor:
            shape = (columns, rows) if order == "t" else (rows, columns)
            values = torch.randn(shape, dtype=DTYPES[self.dtype], device=device)
            return values.T if order == "t" else values

        return make(self.m, self.k, self.layout[0]), make(self.k, self.n, self.layout[1])

    def shrunk(self) -> "Product":
        return self._replace(m=min(self.m, 96), n=min(self.n, 96), k=min(self.k, 96))


def _products() -> Iterator[Product]:
    """Each layer's forward pass, input gradient and weight gradient."""
    for dtype, rows, layers in _LAYERS.values():
        for inputs, outputs in layers:
            yield Product(dtype, "nt", rows, outputs, inputs)
            yield Product(dtype, "nn", rows, inputs, outputs)
            yield Product(dtype, "tn", outputs, inputs, rows)


PRODUCTS = {"mm_{}_{}_{}x{}x{}".format(*product): product for product in _products()}
