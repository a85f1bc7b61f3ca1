"""A trace writes in place where the program did, and nowhere else."""

import pytest
import torch
from compiled import assert_same, check, leaf, peak_of, randn


def cached(cache, x, at):
    cache.index_copy_(0, at, x)
    cache[-1] = x[0]
    return cache.sum(0)


def test_a_cache_is_not_copied(routes):
    cache, x, at = randn(1024, 16), randn(2, 16), torch.tensor([3, 5], device="keel")
    compiled = check(cached, cache, x, at)
    assert peak_of(compiled, cache, x, at) < cache.nbytes / 4
    assert routes() == ["traced"]


def old_value_is_returned(table, x):
    old = table.clone()
    table[0] = x
    return old, table * 1


def old_value_is_read_later(table, x):
    made = table.exp()
    changed = made.index_fill(0, torch.tensor([1], device=x.device), 0)
    return changed + made * x


def old_value_is_saved(table, x):
    made = (table * x).exp()
    return torch.slice_scatter(made, x[None], 0, 0, 1)


def rolled(table, x):
    table[1:] = table[:-1].clone()
    table[0] = x
    return x + 1


def swapped(table, x):
    first = table[0].clone()
    table[0] = x
    x.copy_(first)
    return x + 1


def argument_is_left_alone(table, x):
    return table.index_add(0, torch.tensor([1], device=x.device), x[None])


def written_twice(table, x):
    table[0] = x
    between = table.clone()
    table[1] = x
    return between


@pytest.mark.parametrize(
    "function",
    [
        *(old_value_is_returned, old_value_is_read_later, rolled, swapped),
        *(argument_is_left_alone, written_twice),
    ],
)
def test_what_is_still_needed_is_not_overwritten(function, routes):
    check(function, randn(3, 4), randn(4))
    assert routes() == ["traced"]


def test_an_argument_that_needs_a_gradient_can_be_overwritten(routes):
    def gradients(function):
        hidden = x.exp().clone()
        result = function(hidden, scale)
        return hidden, torch.autograd.grad((result * hidden).sum(), (x, scale))

    def scaled(hidden, scale):
        return hidden.mul_(scale).clamp_(max=1).sin()

    x, scale, compiled = leaf(8), leaf(8), torch.compile(scaled)
    for _ in range(4):
        assert_same(gradients(compiled), gradients(scaled), 1e-6)
    assert routes() == ["traced"]


def test_what_the_backward_pass_needs_is_not_overwritten():
    check(old_value_is_saved, leaf(3, 4), leaf(4))
