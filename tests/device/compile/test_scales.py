"""A number that scales the large result of a small linear layer scales its weight instead."""

import pytest
import torch
import torch.nn.functional as F
from compiled import check, leaf
from oracle import assert_as_close_as_eager

MOVED = "moves to its weight"


def adapted(x, weight, down, up):
    return F.linear(x, weight) + F.linear(F.linear(x, down), up) * 0.75


def mirrored(x, weight, down, up):
    return (3 * F.linear(F.linear(x, down), up)).relu_() + F.linear(x, weight)


def divided(x, weight, down, up):
    return F.linear(x, weight) - F.linear(F.linear(x, down), up) / 3


def operands():
    torch.manual_seed(0)
    return leaf(2, 40, 24), leaf(32, 24), leaf(4, 24), leaf(32, 4)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", [adapted, mirrored, divided])
def test_the_results_and_gradients(function, dynamic, caplog, routes):
    check(function, *operands(), tolerance=1e-4, dynamic=dynamic)
    assert MOVED in caplog.text and routes() == ["traced"]


def outcome(function, tensors, device="keel", dtype=torch.float32, autocast=None):
    tensors = [one.detach().to(device, dtype).requires_grad_() for one in tensors]
    with torch.autocast(device, autocast, enabled=autocast is not None):
        result = function(*tensors)
    return [one.cpu() for one in (result, *torch.autograd.grad(result, tensors, result / 8))]


@pytest.mark.parametrize("precision", [{"autocast": torch.bfloat16}, {"dtype": torch.bfloat16}])
def test_bfloat16(precision, caplog):
    tensors = [one.cpu() for one in operands()]
    assert_as_close_as_eager(outcome, torch.compile(adapted), adapted, tensors, **precision)
    assert MOVED in caplog.text


def used_again(x, weight, down, up):
    term = F.linear(F.linear(x, down), up)
    return term * 2 + term


def scaled_without_gradient(x, weight, down, up):
    term = F.linear(F.linear(x, down), up)
    with torch.no_grad():
        term = term * 2
    return F.linear(x, weight) + term


OTHERS = {
    "the scaled result takes no gradient": scaled_without_gradient,
    "the scale is huge": lambda x, weight, down, up: F.linear(x[..., :4], up) * 1e30,
    "the result is used again": used_again,
    "the weight is large": lambda x, weight, down, up: F.linear(x, weight) * 2,
    "it has a bias": lambda x, weight, down, up: F.linear(x[..., :4], up, weight[:, 0]) * 2,
    "it divides": lambda x, weight, down, up: 2 / F.linear(x[..., :4], up),
    "it rounds": lambda x, weight, down, up: F.linear(x[..., :4], up).div(2, rounding_mode="floor"),
    "it is in fp16": lambda x, weight, down, up: F.linear(x[..., :4].half(), up.half()) * 2,
}


@pytest.mark.parametrize("name", OTHERS)
def test_others_are_left_alone(name, caplog):
    check(OTHERS[name], *operands())
    assert MOVED not in caplog.text
