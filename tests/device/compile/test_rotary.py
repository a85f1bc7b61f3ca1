"""A rotary embedding is one kernel in each pass."""

import pytest
import torch
from compiled import check, count_calls, leaf, randn

FUSED = "rotary embeddings run"


def rotated(x, cos, sin, cut=4):
    return x * cos + torch.cat((-x[..., cut:], x[..., :cut]), dim=-1) * sin


def two_layers(x, cos, sin):
    x = rotated(x.transpose(1, 2), cos, sin).mul_(2)
    return rotated(x, cos, sin).transpose(1, 2).view(-1)


def operands():
    return leaf(2, 5, 3, 8), randn(1, 5, 8), randn(1, 5, 8)


def test_the_result_and_gradient(caplog, routes):
    compiled = check(two_layers, *operands(), tolerance=1e-5)
    assert FUSED in caplog.text and routes() == ["traced"]
    assert count_calls("aten::cat", compiled, *operands()) == 0
    assert count_calls("aten::neg", compiled, *operands()) <= 2


def overwritten(x, cos, sin):
    x = x.detach().clone()
    straight = x * cos
    x.mul_(2)
    return straight + torch.cat((-x[..., 4:], x[..., :4]), -1) * sin


OTHERS = {
    "uneven parts": lambda x, cos, sin: rotated(x, cos, sin, cut=3),
    "learnt angles": lambda x, cos, sin: rotated(x, cos, x.sin()),
    "one angle": lambda x, cos, sin: rotated(x, cos[..., :1], sin),
    "a broadcast input": lambda x, cos, sin: rotated(x[:, :, :1], cos, sin),
    "the input changes": overwritten,
}


@pytest.mark.parametrize("name", OTHERS)
def test_others_are_left_alone(name, caplog):
    check(OTHERS[name], leaf(2, 3, 5, 8), *operands()[1:], tolerance=1e-5)
    assert FUSED not in caplog.text
