from functools import partial
from math import inf, nan

import pytest
import torch
import torch.nn.functional as F
from oracle import check, gapped

ACTIVATIONS = {
    "relu": F.relu,
    "relu6": F.relu6,
    "threshold": partial(F.threshold, threshold=0.5, value=-2),
    "leaky_relu": partial(F.leaky_relu, negative_slope=0.2),
    "hardtanh": partial(F.hardtanh, min_val=-0.5, max_val=2),
    "hardsigmoid": F.hardsigmoid,
    "hardswish": F.hardswish,
    "hardshrink": F.hardshrink,
    "softshrink": F.softshrink,
    "elu": partial(F.elu, alpha=0.7),
    "elu_in_place": lambda x: F.elu_(x * 1),
    "selu": F.selu,
    "celu": partial(F.celu, alpha=2.0),
    "gelu": F.gelu,
    "gelu_tanh": partial(F.gelu, approximate="tanh"),
    "silu": F.silu,
    "mish": F.mish,
    "softplus": partial(F.softplus, beta=2, threshold=10),
    "logsigmoid": F.logsigmoid,
    "sigmoid": torch.sigmoid,
    "tanh": torch.tanh,
}
SIZES = torch.tensor([0, 0.5, 2, 3, 6, 9, 11, 46, 90, 750, 3e4])


def inputs(dtype=torch.float32):
    return torch.cat([SIZES, -SIZES, 3 * torch.randn(490)]).to(dtype).requires_grad_()


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_forward_and_backward(name):
    check(ACTIVATIONS[name], inputs(), tolerance=(2e-6, 3e-6))


@pytest.mark.parametrize("name", ACTIVATIONS)
def test_nan_survives(name):
    check(ACTIVATIONS[name], torch.tensor([nan, 1.0] * 16))


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
@pytest.mark.parametrize("name", ["relu", "silu", "gelu_tanh"])
def test_half_types(name, dtype):
    check(ACTIVATIONS[name], inputs(dtype))


@pytest.mark.parametrize("eps", [None, 0.1])
def test_logit(eps):
    x = torch.tensor([-0.5, 0, 0.05, 0.3, 0.5, 0.95, 1, 2, inf])
    check(torch.logit, x.requires_grad_(), eps)


@pytest.mark.parametrize("dim", [0, -1])
def test_glu(dim):
    check(F.glu, gapped(torch.randn(4, 3, 6)).requires_grad_(), dim)


def test_prelu():
    check(F.prelu, torch.randn(2, 3, 5).requires_grad_(), torch.rand(3).requires_grad_())


def test_integers():
    check(
        lambda x: [F.relu(x), F.hardtanh(x, -2.5, 3.5), F.threshold(x, 1, 9)], torch.arange(-5, 5)
    )


def test_bad_arguments():
    x = torch.ones(3, device="keel")
    with pytest.raises(RuntimeError, match="none or tanh"):
        F.gelu(x, approximate="fast")
    with pytest.raises(RuntimeError, match="lambda must be"):
        F.softshrink(x, -1)
    with pytest.raises(RuntimeError, match="must be even"):
        F.glu(x)
    with pytest.raises(NotImplementedError, match="not implemented for 'Long'"):
        F.silu(x.long())
