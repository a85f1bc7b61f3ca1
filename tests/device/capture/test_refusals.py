"""What cannot be replayed runs eagerly and says why; what guards cannot see, the audit finds."""

import copy
import ctypes
import io
import itertools
import linecache
import os
import queue
import random
import re
import signal
import threading
import time

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from replaying import batch, compare, network, rand, train, training_step
from torch import nn
from torch_keel.capturing import captured, natives


def calls(function, count=6):
    return [function(rand(4)) for _ in range(count)]


def replays():
    return torch.keel.stats()["replays"]


def test_a_branch_on_item():
    def branch(x):
        return x * 2 if x.sum().item() > 0 else x - 1

    explanation = compare(lambda wrap: calls(wrap(branch), 12), eager_because="values on the host")
    assert f"test_refusals.py:{branch.__code__.co_firstlineno + 1}" in explanation


def reseeded(x):
    torch.manual_seed(1)
    return x + torch.randn_like(x)


def with_an_event(x):
    torch.keel.Event().record()
    return x + 1


def on_a_thread(x):
    thread = threading.Thread(target=x.add_, args=(1,))
    thread.start()
    thread.join()
    return x


@pytest.mark.parametrize(
    "function, reason",
    [
        (lambda x: x[x > 0], "values on the host"),
        (lambda x: (x + 1).cpu(), "values on the host"),
        (lambda x: x + torch.randn(4).to("keel"), "random numbers on the host"),
        (lambda x: x + 1 if torch.rand(()) < 0.9 else x, "random numbers on the host"),
        (lambda x: x + 1 if random.random() < 0.9 else x, "Python's random numbers"),
        (lambda x: x + (np.random.rand() > 2), "random numbers on the host"),
        (lambda x: x + (time.time() < 0), "reads the clock"),
        (lambda x: print("step") or x + 1, "prints"),
        (lambda x: torch.keel.synchronize() or x + 1, "waits for the device"),
        (lambda x: x + (torch.keel.memory_allocated() < 0), "the device's state"),
        (lambda x: (x + 1, torch.ones(2)), "not a plain Keel tensor"),
        (lambda x: x.unsqueeze_(0), "changes args[0]"),
        (lambda x: x + (not os.listdir(os.sep)), "looks at a file"),
        (lambda x: x + len(os.urandom(1)), "calls os.urandom(), which guards cannot see into"),
        (lambda x: x + len(io.StringIO().getvalue()), "uses a file"),
        (lambda x: x + queue.SimpleQueue().qsize(), "uses a queue"),
        (lambda x: x + threading.Lock().locked(), "looks at a lock"),
        (reseeded, "seeds a generator"),
        (with_an_event, "records an event"),
        (on_a_thread, "starts a thread"),
    ],
)
def test_what_a_replay_would_leave_out(function, reason):
    compare(lambda wrap: calls(wrap(function)), eager_because=reason)


def test_python_state_that_the_function_changes():
    def scenario(wrap):
        history, counter, holder, total = [], [0], nn.Module(), torch.zeros(())
        holder.last, numbers = rand(4), itertools.count()

        def count(x):
            counter[0] += 1
            return x * (counter[0] // 5)

        def remember(x):
            holder.last = holder.last + x

        def tally(x):
            total.add_(1)

        functions = [history.append, count, remember, tally, lambda x: x * (next(numbers) // 5)]
        results = [calls(wrap(function), 7) for function in functions]
        return results, history, counter, holder.last, total

    explanation = compare(scenario, eager_because="it changes counter[0]")
    for reason in ("changes holder.last", "changes total", "cannot see inside numbers"):
        assert reason in explanation


def test_a_result_that_the_caller_differentiates():
    def scenario(wrap):
        model = network()
        forward = wrap(model)
        for _ in range(6):
            forward(rand(8, 8)).sum().backward()
        return [parameter.grad for parameter in model.parameters()]

    compare(scenario, eager_because="backward() can still be called")


def test_an_argument_with_a_graph():
    def scenario(wrap):
        weight = rand(4).requires_grad_()
        finish = wrap(lambda x: x.square().sum().backward())
        for i in range(6):
            finish(weight + 1 if i < 5 else -weight)
        return weight.grad

    compare(scenario, eager_because="args[0] has an autograd graph")


def test_a_graph_that_grows_in_place():
    def scenario(wrap):
        weight, total = rand(4).requires_grad_(), rand(4)
        add = wrap(lambda: total.add_(weight) is None)
        for _ in range(6):
            add()
        return torch.autograd.grad(total.sum(), weight)

    compare(scenario, eager_because="total has an autograd graph")


def test_a_compiled_function_inside():
    def scenario(wrap):
        double = torch.compile(lambda x: x * 2)
        return calls(wrap(lambda x: double(x) + 1))

    compare(scenario, eager_because="torch.compile")


def test_a_returned_loss_cannot_be_differentiated_twice():
    model = network()

    @torch.keel.capture
    def step(x, y):
        model.zero_grad()
        loss = F.cross_entropy(model(x), y)
        loss.backward()
        return loss

    for loss in train(step, 6):
        with pytest.raises(RuntimeError, match="a second time"):
            loss.backward()
    assert "were replayed.\nCase" in step.explain()


def test_a_replay_counts_as_an_in_place_change():
    weight = rand(4).requires_grad_()
    shrink = torch.keel.capture(torch.no_grad()(lambda: weight.mul_(0.5)))
    for _ in range(4):
        shrink()
    loss, before = weight.square().sum(), replays()
    assert shrink() is weight
    assert replays() == before + 1
    with pytest.raises(RuntimeError, match="modified by an inplace operation"):
        loss.backward()


def test_results_keep_their_structure_and_aliasing():
    def split(x):
        doubled = x * 2
        return {
            "all": doubled,
            "parts": doubled.chunk(2),
            "top": x.max(0),
            "none": (x[:0], None, 3),
        }

    def scenario(wrap):
        results = calls(wrap(split))
        for result in results:
            result["all"].add_(1)
        return results

    compare(scenario, replays=3)


def test_an_exception_leaves_the_function_usable():
    def scenario(wrap):
        @wrap
        def checked(x, fail=False):
            x.add_(1)
            if fail:
                raise ValueError("asked for")
            return x * 2

        x, results = rand(4), []
        for _ in range(6):
            results.append(checked(x))
            with pytest.raises(ValueError, match="asked for"):
                checked(x, True)
        return results

    compare(scenario, replays=3)


@pytest.mark.modes
def test_each_replay_reports_its_own_bad_index():
    table = rand(4, 4)
    look_up = torch.keel.capture(lambda index: table[index])
    good, bad = (torch.tensor([i], device="keel") for i in (1, 9))
    for _ in range(3):
        look_up(good)
    before = replays()
    for _ in range(2):
        with pytest.raises(IndexError):
            look_up(bad).cpu()
    assert replays() == before + 2


def test_nested_captures():
    def scenario(wrap):
        inner = wrap(lambda x: x * 2)
        outer = wrap(lambda x: inner(inner(x)) + 1)
        return calls(inner), calls(outer), calls(inner)

    compare(scenario, replays=12)


def test_another_threads_work_is_not_recorded():
    counter, done = torch.zeros(1, device="keel"), threading.Event()
    additions = []

    def count():
        while not done.wait(0.002):
            additions.append(counter.add_(1) is None)

    def scenario(wrap):
        model = network()
        return train(wrap(training_step(model, torch.optim.Adam(model.parameters()))), 8)

    thread = threading.Thread(target=count)
    thread.start()
    try:
        compare(scenario, replays=5)
    finally:
        done.set()
        thread.join()
    assert counter.item() == len(additions) > 0


def test_checking_tools_see_every_operator():
    double = torch.keel.capture(lambda x: x * 2)
    calls(double)
    before = replays()
    with torch.keel.verify():
        calls(double, 1)
    assert replays() == before
    assert "dispatch mode" in double.explain()


def test_running_out_of_memory():
    grow = torch.keel.capture(lambda x: x.repeat(1 << 18).sum())
    calls(grow)
    x, held = rand(4), torch.keel.memory_allocated()
    torch.keel.set_memory_limit(held + (1 << 20))
    try:
        with pytest.raises(torch.OutOfMemoryError):
            grow(x)
    finally:
        torch.keel.set_memory_limit(None)
    before = replays()
    assert torch.equal(grow(x), grow.__wrapped__(x))
    assert replays() == before + 1


def test_a_replay_needs_no_more_memory_than_eager():
    model = network()
    optimizer = torch.optim.Adam(model.parameters())

    def step(x, y):
        optimizer.zero_grad()
        F.cross_entropy(model(x), y).backward()
        optimizer.step()

    def peak(function):
        train(function, 5)
        torch.keel.reset_peak_memory_stats()
        function(*batch())
        return torch.keel.max_memory_allocated()

    assert peak(torch.keel.capture(step)) <= peak(step)


@pytest.fixture
def hidden_number(monkeypatch):
    """A number behind a pointer, which guards are wrongly told never changes, and its reader."""
    number = ctypes.c_double(2)
    pointer, is_constant = ctypes.pointer(number), natives.is_constant
    monkeypatch.setattr(natives, "is_constant", lambda t: t is type(pointer) or is_constant(t))
    return number, torch.keel.capture(lambda x: x * pointer[0])


def test_two_recordings_must_agree(hidden_number):
    number, scale = hidden_number
    x = rand(4)
    for value in range(8):
        number.value = value
        assert torch.equal(scale(x), x * value)
    assert "two recordings differed" in scale.explain()


@pytest.mark.parametrize("changed_at, suspect, found_at", [(10, 4, 36), (50, 37, 101)])
def test_an_audit_that_finds_a_difference_raises(hidden_number, changed_at, suspect, found_at):
    number, scale = hidden_number
    x = rand(4)
    for call in range(1, found_at):
        number.value = 2 if call < changed_at else 3
        scale(x)
    with pytest.raises(RuntimeError, match=f"audit at step {found_at} .* from step {suspect} on"):
        scale(x)
    number.value = 4
    assert all(torch.equal(scale(x), x * 4) for _ in range(5))
    assert "the audit" in scale.explain()


def test_a_signal_handler_does_not_fail_an_audit():
    shift = torch.keel.capture(lambda x: sum(x for _ in range(50)))
    calls(shift, 35)
    x, before = rand(4), signal.signal(signal.SIGVTALRM, lambda *_: time.time())
    signal.setitimer(signal.ITIMER_VIRTUAL, 1e-4, 1e-4)
    try:
        shift(x)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)
    calls(shift, 3)
    assert "were replayed.\nCase 1" in shift.explain()


def test_recordings_are_bounded_and_shown(monkeypatch):
    shift = torch.keel.capture(lambda x, by: x + by)
    x = rand(4)
    for by in range(3 * captured.MAX_CASES):
        for _ in range(3):
            shift(x, by)
    assert shift.explain().count("Case") == captured.MAX_CASES
    assert re.search(r"captured steps +\d.* 256(\.0+)? MiB", torch.keel.memory_summary())
    monkeypatch.setattr(captured, "MAX_HOST_BYTES", 100)
    compare(lambda wrap: calls(wrap(lambda x: x + 1)), eager_because="recordings already hold")


def test_an_argument_that_always_changes_is_seldom_recorded():
    shift = torch.keel.capture(lambda x, by: x + by)
    x = rand(4)
    assert all(torch.equal(shift(x, by), x + by) for by in range(100))
    assert "args[1] keeps changing" in shift.explain()
    assert shift.explain().count("Case") < captured.MAX_CASES


def test_it_looks_like_the_function():
    def step(x):
        """Doubles."""
        return x * 2

    wrapped = torch.keel.capture(step)
    assert (wrapped.__name__, wrapped.__doc__) == ("step", "Doubles.")
    calls(wrapped)
    assert "0 of 0 calls" in copy.deepcopy(wrapped).explain()
    with pytest.raises(TypeError, match="takes a function"):
        torch.keel.capture(3)


def test_seeding_is_named_however_much_source_is_cached(monkeypatch):
    monkeypatch.setitem(linecache.cache, "<long>", (0, None, ["\n"] * 200_000, "<long>"))
    compare(lambda wrap: calls(wrap(reseeded)), eager_because="seeds a generator")
