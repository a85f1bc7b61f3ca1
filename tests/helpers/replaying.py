"""Runs a scenario eagerly and captured, and compares the two to the bit."""

import random

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils._pytree import tree_flatten
from torch_keel.capturing import captured


def bits(value):
    if not isinstance(value, torch.Tensor):
        return value
    data = value.detach().cpu().contiguous().view(-1).view(torch.uint8)
    return value.dtype, value.shape, value.stride(), value.requires_grad, data.numpy().tobytes()


def _run(scenario, wrap):
    torch.manual_seed(0)
    random.seed(0)
    leaves, structure = tree_flatten(scenario(wrap))
    assert leaves
    states = torch.get_rng_state(), torch.keel.get_rng_state(), random.random()
    return [bits(leaf) for leaf in (*leaves, *states)], structure


def compare(scenario, *, replays=1, eager_because=None):
    """`scenario(wrap)` returns results. Captured, it replays at least that often; or never, and
    says why."""
    functions = []

    def capture(function):
        functions.append(torch.keel.capture(function))
        return functions[-1]

    want = _run(scenario, lambda function: function)
    before = captured.totals["replays"]
    got = _run(scenario, capture)
    replayed = captured.totals["replays"] - before
    explanation = "\n".join(function.explain() for function in functions)
    assert got[1] == want[1]
    assert [i for i, leaf in enumerate(want[0]) if got[0][i] != leaf] == [], explanation
    if eager_because is None:
        assert replayed >= replays, explanation
    else:
        assert replayed == 0, explanation
        assert eager_because in explanation, explanation
    return explanation


def rand(*shape):
    return torch.randn(shape).to("keel")


def batch(size=8):
    return rand(size, 8), torch.randint(4, (size,)).to("keel")


def network(*middle):
    return nn.Sequential(nn.Linear(8, 16), *middle, nn.ReLU(), nn.Linear(16, 4)).to("keel")


def training_step(model, optimizer, scheduler=None):
    def step(x, y):
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if scheduler is not None:
            scheduler.step()
        return loss.detach()

    return step


def train(step, count):
    return [step(*batch()) for _ in range(count)]
