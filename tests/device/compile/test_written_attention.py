"""Attention that is written out by hand becomes the fused kernel."""

import math

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_as_close_as_eager

FUSED = "runs as the fused kernel"


def operands(length=64):
    torch.manual_seed(0)
    packed = torch.randn(2, length, 3, 2, 16).permute(2, 0, 3, 1, 4)
    return [*packed, torch.randn(2, length, length)]


def outcome(function, tensors, device="keel", dtype=torch.float32, autocast=None):
    tensors = [one.to(device, dtype).requires_grad_() for one in tensors]
    torch.manual_seed(0)
    with torch.autocast(device, autocast, enabled=autocast is not None):
        result = function(*tensors)
    gradients = torch.autograd.grad(result.float().sin().sum(), tensors, allow_unused=True)
    return [one.cpu() for one in (result, *gradients) if one is not None]


def causal(q, k, v, bias):
    scores = (q @ k.transpose(-2, -1)) * (1.0 / math.sqrt(k.size(-1)))
    scores = scores.masked_fill(torch.ones_like(bias).tril() == 0, float("-inf"))
    return (F.dropout(F.softmax(scores, dim=-1), 0.1, training=False) @ v).view(4, -1)


def biased(q, k, v, bias):
    scores = torch.matmul(q, k.mT) / 4 + bias
    return torch.matmul(scores.softmax(-1).to(v.dtype), v)


def padded(q, k, v, bias):
    return torch.softmax((q @ k.mT).masked_fill(bias[0, 0] > 1, -math.inf) / 4, -1) @ v


@pytest.mark.parametrize(
    "function, precision, dynamic",
    [(causal, {"autocast": torch.bfloat16}, False), (biased, {}, True), (padded, {}, False)],
)
def test_it_is_as_close_to_float64_as_eager(function, precision, dynamic, caplog, routes):
    tensors, compiled = operands(), torch.compile(function, fullgraph=True, dynamic=dynamic)
    assert_as_close_as_eager(outcome, compiled, function, tensors, **precision)
    assert FUSED in caplog.text and routes() == ["traced"]


def test_dropout_is_the_fused_kernels_and_no_scores_are_kept():
    def dropped(q, k, v, bias):
        return F.dropout((0.25 * (q @ k.mT)).softmax(3), 0.5) @ v

    def fused(q, k, v, bias):
        return F.scaled_dot_product_attention(q, k, v, dropout_p=0.5)

    compiled, tensors = torch.compile(dropped), operands()
    torch.testing.assert_close(outcome(compiled, tensors), outcome(fused, tensors))
    tensors = [one.to("keel").requires_grad_() for one in tensors]
    before, result = torch.keel.memory_allocated(), compiled(*tensors)
    assert torch.keel.memory_allocated() - before < 3 * result.nbytes


def overwritten(q, k, v, bias):
    keys = k.detach().clone()
    scores = q.detach() @ keys.mT
    keys.zero_()
    return scores.softmax(-1) @ v


OTHERS = {
    "the weights are used again": lambda q, k, v, b: (w := (q @ k.mT).softmax(-1)) @ v + w.amax(),
    "another axis": lambda q, k, v, b: (q @ k.mT).softmax(-2) @ v,
    "a finite fill": lambda q, k, v, b: (q @ k.mT).masked_fill(b > 0, 0.0).softmax(-1) @ v,
    "a scaled bias": lambda q, k, v, b: ((q @ k.mT + b) / 4).softmax(-1) @ v,
    "a scale afterwards": lambda q, k, v, b: ((q @ k.mT).softmax(-1) * 2) @ v,
    "no softmax": lambda q, k, v, b: (q @ k.mT / 4) @ v,
    "the keys are overwritten": overwritten,
}


@pytest.mark.parametrize("name", OTHERS)
def test_other_patterns_are_left_alone(name, caplog):
    got, want = (outcome(one, operands()) for one in (torch.compile(OTHERS[name]), OTHERS[name]))
    torch.testing.assert_close(got, want, rtol=0, atol=0)
    assert FUSED not in caplog.text
