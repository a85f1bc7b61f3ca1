import functools
import inspect
import types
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


@pytest.mark.parametrize("backend", ["keel", "eager"])
def test_compiled_code_counts_for_the_function_that_it_came_from(job, backend):
    def double(x):  # compiled
        return x * 2

    compiled, kept = torch.compile(double, backend=backend), []
    for _ in range(STEPS):
        kept.append(compiled(job.step().detach()))
    assert place("compiled") in torch.keel.leak_report()


def test_an_attribute_without_a_graph(job):
    for _ in range(STEPS):
        job.remember()
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == ["job.history"]
    assert place("in an attribute") in report
    assert "autograd" not in report


def test_a_tensor_that_is_extended_by_copies(job):
    seen = torch.empty(0, device="keel")
    for _ in range(STEPS):
        seen = torch.cat([seen, job.step().detach()[None]])  # planted concatenation
    report = torch.keel.leak_report()
    assert [(leak.variable, leak.bytes) for leak in report.leaks] == [("seen", 4 * STEPS)]
    assert place("planted concatenation") in report


def test_the_results_of_a_captured_step(job):
    step, losses = torch.keel.capture(lambda: job.step().detach()), []
    for _ in range(5 * STEPS):
        losses.append(step())  # planted after a replay
    assert "replays" in step.explain()
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == ["losses"]
    assert place("planted after a replay") in report


def test_leaks_that_begin_late(job):
    total, losses = 0, []
    for step in range(4 * STEPS):
        loss = job.step()
        if step >= 3 * STEPS:
            total += loss
            losses.append(loss.detach())
    assert {leak.variable for leak in torch.keel.leak_report().leaks} == {"total", "losses"}


class Meter:
    __slots__ = ("sum",)

    def __init__(self):
        self.sum = 0

    def __call__(self, value):
        self.sum += value  # in a meter


def in_a_closure():
    total = 0

    def add(value):
        nonlocal total
        total += value  # in a closure

    return add


def in_a_class():
    class Totals:
        overall = 0

        @classmethod
        def add(cls, value):
            cls.overall += value  # in a class

    return Totals.add


def in_a_layer():
    class Average(nn.Module):
        def forward(self, value):
            self.mean = (self.mean + value) / 2  # in a buffer

    layer = Average()
    layer.register_buffer("mean", torch.zeros((), device="keel"))
    return nn.Sequential(nn.Sequential(nn.Sequential(layer)))


def in_a_table_of_meters():
    meters = {"loss": Meter()}
    return lambda value: meters["loss"](value)


def behind_c():
    return functools.partial(Meter())


@pytest.mark.parametrize(
    "make, variable, comment",
    [
        (Meter, "add.sum", "in a meter"),
        (in_a_closure, "total", "in a closure"),
        (in_a_class, "add.overall", "in a class"),
        (in_a_layer, "add.0.0.0.mean", "in a buffer"),
        (in_a_table_of_meters, "meters", "in a meter"),
        (behind_c, None, "in a meter"),
    ],
)
def test_a_graph_grows_wherever_it_is_kept(job, make, variable, comment):
    add = make()
    for _ in range(STEPS):
        add(job.step())
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == [variable]
    assert place(comment) in report


def test_an_optimizer_is_not_blamed_for_a_line_that_it_shares(job):
    records, ones = [], functools.partial(torch.ones, device="keel")
    for _ in range(STEPS):
        job.model(ones(1, 8)).sum().backward()
        records.append(types.SimpleNamespace(result=job.optimizer.step(lambda: ones(1))))
    report = torch.keel.leak_report()
    assert [leak.variable for leak in report.leaks] == ["records"]
    assert report.leaks[0].bytes == 4 * STEPS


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


def test_what_is_bounded_or_only_follows_the_batch_is_clean(job):
    filling, latest = deque(maxlen=1000), []
    for epoch in range(4):
        of_the_epoch = []
        for step in range(STEPS):
            batch = torch.ones(1 + epoch * STEPS + step, 8)
            batch = batch.to("keel")
            output = job.model(batch)
            filling.append(output.detach().sum())
            loss = job.step()
            of_the_epoch.append(loss.detach() * 2)
            latest = [*latest[-STEPS:], loss]
    assert torch.keel.leak_report().leaks == []


def test_one_kept_result_and_the_state_from_the_same_line_are_clean(job):
    ones = functools.partial(torch.ones, 1, device="keel")
    for step in range(STEPS):
        job.loss().backward()
        latest = job.optimizer.step(ones)
        if step == STEPS // 2:
            best = latest
    assert torch.keel.leak_report().leaks == []
    del best


def test_objects_that_refuse_to_be_read_do_not_stop_the_search(job):
    def refuse(*arguments):
        raise RuntimeError("it was touched")

    odd = [
        type("Proxy", (), {"__getattribute__": refuse})(),
        type("Lazy", (list,), {"__iter__": refuse})([1]),
        type("Closed", (), {"__dict__": property(refuse)})(),
        nn.UninitializedParameter(),
        torch.ones(2).to_sparse(),
    ]
    _proxy, _lazy, _closed = odd[:3]
    for _ in range(STEPS):
        odd.append(job.step())
    assert [leak.variable for leak in torch.keel.leak_report().leaks] == ["odd"]


def test_nothing_is_tracked_while_it_is_off(job):
    torch.keel.stop_leak_tracking()
    kept = [torch.empty(8, device="keel") for _ in range(STEPS)]
    torch.keel.leak_report()
    assert torch.keel.leak_report().leaks == []
    del kept
