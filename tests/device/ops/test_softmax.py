"""Softmax, its logarithm, and their gradients."""

import pytest
import torch
from oracle import assert_matches, check, gapped

NAN, INF = float("nan"), float("inf")
BOTH = pytest.mark.parametrize("op", [torch.softmax, torch.log_softmax])
RELATIVE = (1e-4, 1e-6)


@BOTH
@pytest.mark.parametrize(
    ("shape", "dim"),
    [
        pytest.param((70, 10), 1, marks=pytest.mark.modes),
        pytest.param((5, 200), -1, marks=pytest.mark.modes),
        ((3, 1000), 1),
        ((2, 9001), 1),  # too long for registers
        ((3, 21, 5, 4), 1),
        ((), 0),
        ((0, 3), 1),
        ((3, 0), 1),
    ],
)
def test_any_dimension(op, shape, dim):
    check(op, (3 * torch.randn(shape)).requires_grad_(), dim)


@BOTH
def test_strided(op):
    check(op, gapped(torch.randn(4, 9, requires_grad=True)), 1, tolerance=RELATIVE)
    check(op, torch.randn(4, 9).t(), 1, tolerance=RELATIVE)


@BOTH
def test_halves(op):
    check(op, torch.randn(4, 64, dtype=torch.bfloat16, requires_grad=True), 1)


def test_half_to_float():
    x = torch.randn(4, 64, dtype=torch.float16)
    assert_matches(torch._softmax(x.to("keel"), 1, True), x.float().softmax(1), RELATIVE)


@pytest.mark.parametrize("op", [torch.softmax, torch.log_softmax, torch._safe_softmax])
def test_special_values(op):
    x = torch.tensor(
        [[0, -INF, 1], [-INF] * 3, [INF, 0, 1], [0, NAN, 1], [1e30, 1e30, -1e30], [-200, 0, -50]]
    )
    check(op, x, 1)
    check(op, x.t().contiguous(), 0)


@BOTH
@pytest.mark.gpu
@pytest.mark.parametrize("length", [4100, 16_384, 32_000, 32_001, 50_257, 256_000])
def test_vocabularies(op, length):
    x = 3 * torch.randn(5, length)
    gradient = torch.randn(5, length)
    results = []
    for leaf in (x.to("keel").requires_grad_(), x.double().requires_grad_()):
        y = op(leaf, 1)
        results.append((y.float(), torch.autograd.grad(y, leaf, gradient.to(y))[0].float()))
    assert_matches(*results)


def test_integers_are_refused():
    with pytest.raises(RuntimeError, match="not implemented for 'Long'"):
        torch.ones(3, dtype=torch.int64, device="keel").softmax(0)
