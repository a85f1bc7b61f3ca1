"""Linear layers that share an input become one product."""

import pytest
import torch
import torch.nn.functional as F
from compiled import check, count_calls, kept_by, leaf
from torch_keel.compiler import products

MERGED = "run as one"


@pytest.fixture(autouse=True)
def few_rows(monkeypatch):
    monkeypatch.setattr(products, "_FEWEST_ROWS", 8)


def gated(x, gate, up, bias):
    first = F.linear(x, gate, bias)
    second = F.linear(x, up, bias * 2)
    third = F.linear(x, up, bias).view(-1).mul_(2)
    return F.silu(first) * second * third.view_as(first)


def operands():
    return leaf(2, 8, 16), leaf(16, 16), leaf(16, 16), leaf(16)


@pytest.mark.parametrize("dynamic", [False, True])
def test_the_results_and_gradients(dynamic, caplog, routes):
    check(gated, *operands(), tolerance=1e-4, dynamic=dynamic)
    assert MERGED in caplog.text and routes() == ["traced"]


def test_three_products_are_one_and_the_joined_weights_are_not_kept():
    def project(x, *weights):
        query, key, value = (F.linear(x, weight) for weight in weights)
        return query + key * 2 + value

    arguments = leaf(8, 16), *(leaf(16, 16) for _ in range(3))
    compiled = check(project, *arguments, tolerance=1e-5)
    assert count_calls("aten::mm", compiled, *arguments) == 3
    assert kept_by(compiled, *arguments) == 0


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_part_that_is_saved_does_not_keep_the_others(dynamic):
    def project(x, *weights):
        query, key, value = (F.linear(x, weight) for weight in weights)
        return query + key + value.sin()

    arguments = leaf(32, 16), *(leaf(16, 16) for _ in range(3))
    compiled = check(project, *arguments, tolerance=1e-5, dynamic=dynamic)
    assert kept_by(compiled, *arguments) == kept_by(project, *arguments) == 32 * 16 * 4


def overwritten(x, gate, up, bias):
    x = x.detach().clone()
    first = F.linear(x, gate.detach())
    x.mul_(2)
    return first + F.linear(x, up)


def other_precision(x, gate, up, bias):
    first = F.linear(x, gate)
    with torch.autocast("keel", torch.bfloat16):
        return first + F.linear(x, up)


OTHERS = {
    "the input changes between them": overwritten,
    "one is under autocast": other_precision,
    "the loss uses only one": lambda x, gate, up, bias: (F.linear(x, gate), F.linear(x, up)),
    "one is detached": lambda x, gate, up, bias: F.linear(x, gate) * F.linear(x, up).detach(),
    "only one has a bias": lambda x, gate, up, bias: F.linear(x, gate) * F.linear(x, up, bias),
}


@pytest.mark.parametrize("name", OTHERS)
def test_others_are_left_apart(name, caplog):
    check(OTHERS[name], *operands())
    assert MERGED not in caplog.text
