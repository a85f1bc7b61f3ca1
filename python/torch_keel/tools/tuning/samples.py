"""The calls that are timed: one or more for each size bucket that the planners tell apart."""

import itertools
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_keel.api.devices import DeviceProperties

Shape = tuple[int, ...]


@dataclass(frozen=True)
class Sample:
    name: str
    dtype: torch.dtype
    shapes: Sequence[Shape]
    compute: Callable[..., Sequence[Tensor]]

    def draw(self, device: torch.device) -> list[Tensor]:
        return [torch.randn(shape, dtype=self.dtype, device=device) for shape in self.shapes]


def _multiply(layout: str, precision: str, a: Tensor, b: Tensor) -> list[Tensor]:
    before = torch.get_float32_matmul_precision()
    torch.set_float32_matmul_precision(precision)
    try:
        return [(a.T if layout[0] == "T" else a) @ (b.T if layout[1] == "T" else b)]
    finally:
        torch.set_float32_matmul_precision(before)


def _with_gradients(function: Callable[..., Tensor], *inputs: Tensor) -> list[Tensor]:
    leaves = [tensor.detach().requires_grad_() for tensor in inputs]
    result = function(*leaves)
    return [result.detach(), *torch.autograd.grad(result, leaves, result.detach())]


def _products(dtype: torch.dtype, precision: str, m: int, n: int, k: int) -> Iterator[Sample]:
    """In the layouts of a linear layer's forward pass and of its two gradients."""
    for layout in ("NT", "NN", "TN"):
        shapes = [(k, m) if layout[0] == "T" else (m, k), (n, k) if layout[1] == "T" else (k, n)]
        name = f"matmul {m}x{n}x{k} {layout}" + (" high" if precision == "high" else "")
        yield Sample(name, dtype, shapes, partial(_multiply, layout, precision))


def _attention(dtype: torch.dtype, batch: int, length: int, head: int) -> Sample:
    attend = partial(F.scaled_dot_product_attention, is_causal=True)
    shapes = [(batch, 8, length, head)] * 3
    return Sample(f"attention {length}x{head}", dtype, shapes, partial(_with_gradients, attend))


def _convolution(dtype: torch.dtype, batch: int, side: int, channels: int) -> Sample:
    convolve = partial(F.conv2d, stride=2, padding=1)
    shapes = [(batch, channels, side, side), (2 * channels, channels, 3, 3)]
    name = f"convolution {side}x{side}x{channels}"
    return Sample(name, dtype, shapes, partial(_with_gradients, convolve))


def samples(device: DeviceProperties) -> Iterator[Sample]:
    """Those that matter most come first. A software driver gets small ones, in the same buckets."""
    small = device.is_software
    sides, depths = ((160, 64, 1088), (128, 2112)) if small else ((2048, 512, 64), (1024, 4096))
    matrix_types = {shape[0] for shape in device.matrix_shapes}
    half = torch.float16 if matrix_types == {"f16"} else torch.bfloat16
    kinds = [(torch.float32, "highest"), (half, "highest")]
    if "bf16" in matrix_types:
        kinds.append((torch.float32, "high"))

    def products(pairs: Sequence[tuple[int, int]]) -> Iterator[Sample]:
        for (m, n), k, kind in itertools.product(pairs, depths, kinds):
            yield from _products(*kind, m, n, k)

    common = list(itertools.product(sides[:2], sides[:2]))
    yield from products(common[:1])
    for dtype in (torch.float32, half):
        for head in (64, 128, 32):
            yield _attention(dtype, *((1, 64) if small else (8, 512)), head)
        for side, channels in ((56, 32), (28, 128), (14, 256)):
            yield _convolution(dtype, 1 if small else 32, side, channels)
    yield from products(common[1:])
    yield from products([p for p in itertools.product(sides, sides) if p not in common])
