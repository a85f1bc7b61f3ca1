"""Fusion changes no NaN, infinity, signed zero or denormal."""

import programs
import pytest
import torch
from fusing import dispatches_of, fuse_at_first_sight  # noqa: F401
from oracle import assert_matches

# Each gives what a compiler could work out: a constant, or a value whose bits it partly knows.
SOURCES = {
    "false": lambda x, n: n.isnan(),
    "true": lambda x, n: n == n,
    "zero": lambda x, n: n - n,
    "bfloat16": lambda x, n: x.bfloat16(),
    "half": lambda x, n: x.half(),
    "magnitude": lambda x, n: x.abs(),
    "copy": lambda x, n: x.bfloat16().clone(),
}
USES = (
    lambda t, x: x / t,
    lambda t, x: t / x,
    lambda t, x: t * x,
    lambda t, x: t + x,
    lambda t, x: t == 0,
    lambda t, x: t > 0,
    lambda t, x: t.logical_not(),
    lambda t, x: torch.maximum(x, t),
)


def operands():
    return torch.tensor(programs.SPECIAL_VALUES), torch.arange(len(programs.SPECIAL_VALUES))


@pytest.mark.parametrize("source", SOURCES)
def test_a_chain_gives_the_bits_of_its_parts(source):
    x, n = (tensor.to("keel") for tensor in operands())

    def chain(wait):
        t = wait(SOURCES[source](x, n))
        return [wait(use(t, x)) for use in USES]

    def finished(tensor):
        torch.keel.synchronize()
        return tensor

    count, fused = dispatches_of(lambda: chain(lambda tensor: tensor))
    assert count <= 2
    programs.assert_same([t.cpu() for t in fused], [t.cpu() for t in chain(finished)], [source])


def test_a_zero_that_the_compiler_can_see_divides_as_any_other():
    def quotients(total, labels):
        return total / labels.isnan(), (labels != labels) / (total - total.floor())

    total, labels = torch.arange(1.0, 9.0), torch.arange(8)
    assert_matches(quotients(total.to("keel"), labels.to("keel")), quotients(total, labels))


@pytest.mark.modes
def test_a_value_does_not_cancel_itself():
    def cancelled(x):
        y = x * 2
        return y - y, y / y, y + -y

    x, _ = operands()
    x = x[x.abs().ge(1e-30) | x.eq(0)]
    assert_matches(cancelled(x.to("keel")), cancelled(x))


def test_a_denormal_is_true():
    def truths(x):
        half = x.bfloat16()
        return half.logical_not(), x.logical_and(half), x.logical_or(x), half.logical_xor(x * 0)

    x = torch.tensor([1e-39, -1e-39, 0.0, -0.0])
    assert_matches(truths(x.to("keel")), truths(x))
