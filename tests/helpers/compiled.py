"""Compares a compiled function with itself in eager mode."""

import copy

import torch
from torch import nn
from torch.utils._pytree import tree_leaves


def randn(*shape, **options):
    return torch.randn(*shape, device="keel", **options)


def leaf(*shape):
    return randn(*shape, requires_grad=True)


def call(module, *inputs):
    return module(*inputs)


def replays():
    return torch.keel.stats()["replays"]


def assert_same(got, want, tolerance=0):
    for actual, expected in zip(tree_leaves(got), tree_leaves(want), strict=True):
        torch.testing.assert_close(actual, expected, rtol=tolerance, atol=tolerance)


def outcome(function, *arguments):
    """The results, the gradients and the arguments afterwards, from copies and a fixed seed."""
    arguments = copy.deepcopy(arguments)
    state = [
        list(each.state_dict(keep_vars=True).values()) if isinstance(each, nn.Module) else each
        for each in arguments
    ]
    torch.manual_seed(1)
    results = function(*arguments)
    loss = tree_leaves(results)[0]
    if loss.requires_grad:
        loss.backward(torch.randn_like(loss.detach().contiguous()))
    tensors = [each for each in tree_leaves(state) if isinstance(each, torch.Tensor)]
    return results, tensors, [t.grad for t in tensors], torch.keel.get_rng_state()


def check(function, *arguments, tolerance=0, **options):
    """The first call is interpreted, and the last replayed."""
    compiled = torch.compile(function, **options)
    first, *later = (outcome(compiled, *arguments) for _ in range(4))
    assert_same(first, outcome(function, *arguments), tolerance)
    assert_same(later, [first] * 3)
    return compiled


def kept_by(function, *arguments):
    """The bytes that it saves for the backward pass."""
    before = torch.keel.memory_allocated()
    result = function(*arguments)
    return torch.keel.memory_allocated() - before - result.nbytes


def peak_of(function, *arguments):
    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_allocated()
    function(*arguments)
    return torch.keel.max_memory_allocated() - before


def calls_in(function, *arguments):
    """The profiler's events for a forward and a backward pass."""
    activities = [torch.profiler.ProfilerActivity.CPU]
    with torch.profiler.profile(activities=activities, record_shapes=True) as profile:
        outcome(function, *arguments)
    return profile.events()


def count_calls(name, function, *arguments):
    return sum(event.name == name for event in calls_in(function, *arguments))
