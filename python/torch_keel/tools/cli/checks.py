"""Computations that `keel doctor` runs on a device and on the CPU."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_keel import api, testing
from torch_keel.tools.bench.trajectory import Recorder

# A check takes a device's name, and raises if that device is wrong.
Check = Callable[[str], None]

# As a share of the largest value, since a sum's error does not shrink when its terms cancel.
TOLERANCES = {torch.float32: 5e-5, torch.float16: 8e-3, torch.bfloat16: 6e-2}


@dataclass(frozen=True)
class Operator:
    """A function of random tensors of these shapes, and its gradients."""

    function: Callable[..., Tensor]
    shapes: tuple[tuple[int, ...], ...]
    dtype: torch.dtype = torch.float32

    def _evaluate(self, device: str, dtype: torch.dtype) -> list[Tensor]:
        rng = torch.Generator().manual_seed(0)

        def draw(shape: tuple[int, ...]) -> Tensor:
            return torch.randn(shape, generator=rng).to(self.dtype).to(device, dtype)

        inputs = [draw(shape).requires_grad_() for shape in self.shapes]
        results = [self.function(*inputs)]
        if results[0].requires_grad:
            results += torch.autograd.grad(results[0], inputs, draw(results[0].shape))
        return [result.detach().cpu() for result in results]

    def __call__(self, device: str) -> None:
        first, second = (self._evaluate(device, self.dtype) for _ in range(2))
        for got, again, want in zip(
            first, second, self._evaluate("cpu", torch.float32), strict=True
        ):
            scale = float(want.nan_to_num(0, 0, 0).abs().max()) if want.is_floating_point() else 0
            close = partial(torch.testing.assert_close, rtol=0, equal_nan=True)
            close(got.to(want.dtype), want, atol=TOLERANCES[self.dtype] * scale)
            close(again, got, atol=0, msg="two runs gave different bits")


def _operator(function: Callable[..., Tensor], *shapes: tuple[int, ...]) -> Operator:
    return Operator(function, shapes)


def _in_half_types(name: str, operator: Operator) -> dict[str, Check]:
    return {
        f"{name}, {label}": Operator(operator.function, operator.shapes, dtype)
        for label, dtype in (("float16", torch.float16), ("bfloat16", torch.bfloat16))
    }


def _counting(x: Tensor, count: int, below: int) -> Tensor:
    return torch.arange(count, device=x.device) * 7 % below


def _training(name: str, device: str) -> None:
    got, want = (Recorder(name, where, "tiny").record(3).losses for where in (device, "cpu"))
    torch.testing.assert_close(got, want, rtol=5e-3, atol=0)


def _random_numbers(device: str) -> None:
    generator = torch.Generator(device)
    first, second = (
        torch.randn(2**16, device=device, generator=generator.manual_seed(1)).cpu()
        for _ in range(2)
    )
    torch.testing.assert_close(first, second, rtol=0, atol=0)
    torch.testing.assert_close(
        [first.mean().item(), first.std().item()], [0.0, 1.0], rtol=0, atol=0.02
    )


def recovery(device: str) -> None:
    x = torch.arange(1000, device=device) * 3
    with api.device(device):
        api.synchronize()
        testing.lose_device()
    torch.testing.assert_close(x.cpu(), torch.arange(1000) * 3)


_PRODUCT = _operator(torch.mm, (136, 200), (200, 264))

QUICK: dict[str, Check] = {
    "copies": _operator(lambda x: x.t()[1::2].contiguous(), (67, 64)),
    "pointwise math": _operator(lambda x: (128 * x).sin() + x.exp(), (4099,)),
    "NaN and infinity": _operator(lambda x: (x.detach().relu() / 0).clamp(min=1), (64,)),
    "64-bit integers": _operator(lambda x: (1024 * x).long() * (2**40 + 1), (64,)),
    "reductions": _operator(lambda x: x.sum(0) + x.softmax(1).amax(1), (300, 300)),
    "product": _PRODUCT,
    **_in_half_types("product", _PRODUCT),
    "convolution": _operator(F.conv2d, (2, 8, 18, 18), (16, 8, 3, 3)),
}

_LAYERS = {
    "strided convolution": _operator(
        partial(F.conv2d, stride=2, padding=1), (4, 32, 24, 24), (64, 32, 3, 3)
    ),
    "attention": _operator(
        partial(F.scaled_dot_product_attention, is_causal=True), *[(2, 2, 150, 64)] * 3
    ),
    "layer norm": _operator(lambda x, w: F.layer_norm(x, w.shape, w), (70, 1000), (1000,)),
    "cross entropy": _operator(lambda x: F.cross_entropy(x, _counting(x, 33, 5003)), (33, 5003)),
    "long sum": _operator(torch.sum, (1_000_003,)),
    "activations": _operator(lambda x: F.gelu(x) + F.silu(x) * x.tanh(), (70_001,)),
}

FULL: dict[str, Check] = {
    **QUICK,
    **_LAYERS,
    "large product": _operator(torch.mm, (1024, 512), (512, 768)),
    "skinny product": _operator(torch.mm, (10, 8191), (8191, 33)),
    "transposed convolution": _operator(
        partial(F.conv_transpose2d, stride=2), (2, 16, 9, 9), (16, 8, 4, 4)
    ),
    "depthwise convolution": _operator(
        partial(F.conv2d, groups=16), (2, 16, 20, 20), (16, 1, 3, 3)
    ),
    "batch norm": _operator(lambda x: F.batch_norm(x, None, None, training=True), (8, 16, 15, 15)),
    "pooling": _operator(lambda x: F.avg_pool2d(F.max_pool2d(x, 3, 2), 2), (2, 8, 33, 33)),
    "interpolation": _operator(partial(F.interpolate, size=32, mode="bilinear"), (2, 3, 16, 16)),
    "embedding": _operator(lambda x: F.embedding(_counting(x, 3000, 50), x), (50, 96)),
    "sort": _operator(lambda x: x.sort(stable=True).indices, (3, 20_011)),
    "scan": _operator(lambda x: x.cumsum(1), (3, 20_011)),
    "mask": _operator(lambda x: x[x > 0], (50_001,)),
    "random numbers": _random_numbers,
    "recovery from a reset": recovery,
    **{
        name: check
        for layer, operator in _LAYERS.items()
        for name, check in _in_half_types(layer, operator).items()
    },
    **{
        f"training {name}": partial(_training, name)
        for name in ("quickstart", "autoencoder", "mnist_cnn", "llama15m", "llama110m", "gemma2b")
    },
}
