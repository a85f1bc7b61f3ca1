import inspect
from collections import deque

import pytest
import torch
import torch.nn.functional as F
from torch import nn

STEPS = 12


class Job:
    def __init__(self):
        self.model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 4)).to("keel")
        self.optimizer = torch.optim.Adam(self.model.parameters(), fused=True)
        self.history = {"outputs": []}

    def loss(self):
        output = self.model(torch.ones(32, 8, device="keel"))  # activations
        return F.mse_loss(output, torch.ones_like(output))  # the loss

    def step(self):
        loss = self.loss()
        loss.backward()  # gradients
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss

    def remember(self):
        self.history["outputs"].append(self.step().detach())  # in an attribute


@pytest.fixture
def job():
    assert "tracking is on" in torch.keel.leak_report()
    yield Job()
    torch.keel.stop_leak_tracking()


def place(comment):
    """The file and number of the line here that ends with the comment."""
    lines = inspect.getsource(inspect.getmodule(Job)).splitlines()
    (number,) = (n for n, line in enumerate(lines, 1) if line.endswith(f"  # {comment}"))
    return f"test_leak_report.py:{number} "


def test_a_list_of_losses(job):
    losses = []
    for _ in range(STEPS):
        loss = job.step()
        losses.append(loss)  # planted append
    report = torch.keel.leak_report()
    (leak,) = report.leaks
    assert (leak.variable, leak.sites[0].blocks) == ("losses", STEPS)
    assert place("planted append") in report
    assert place("the loss") in report
    assert "autograd graph" in report


def test_a_running_total_keeps_only_graph_nodes(job):
    total = 0
    for _ in range(STEPS):
        total += job.step()  # planted sum
    report = torch.keel.leak_report()
    (leak,) = report.leaks
    assert leak.variable == "total"
    assert leak.graph_nodes > STEPS
    assert not leak.graph_holds_memory
    assert place("planted sum") in report


def test_evaluation_without_no_grad_keeps_activations(job):
    total = 0
    for _ in range(STEPS):
        total = total + job.loss()  # planted evaluation
    report = torch.keel.leak_report()
    (leak,) = report.leaks
    assert leak.graph_holds_memory
    assert leak.bytes >= STEPS * 32 * (8 + 16) * 4
    assert place("planted evaluation") in report
    assert place("activations") in report


def test_an_attribute_without_a_graph(job):
    for _ in range(STEPS):
        job.remember()
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == ["job.history"]
    assert place("in an attribute") in report
    assert "autograd" not in report


def test_memory_that_no_variable_leads_to(job):
    def make_hook():
        kept = []
        return kept.append

    job.model[0].weight.register_hook(make_hook())
    for _ in range(STEPS):
        job.step()
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == [None]
    assert place("gradients") in report


@pytest.mark.parametrize("steps", [1, 4, STEPS])
def test_a_clean_loop(job, steps):
    total, values, recent = 0, [], deque(maxlen=2)
    for _ in range(steps):
        loss = job.step()
        total += loss.detach()
        values.append(loss.item())
        recent.append(loss)
    assert torch.keel.leak_report().leaks == []


def test_nothing_is_tracked_while_it_is_off(job):
    torch.keel.stop_leak_tracking()
    kept = [torch.empty(8, device="keel") for _ in range(STEPS)]
    torch.keel.leak_report()
    assert torch.keel.leak_report().leaks == []
    del kept
