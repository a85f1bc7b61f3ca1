"""Checks for a process that has two devices."""

import copy
import io
import threading

import pytest
import torch
from torch import nn
from torch.testing import assert_close
from torch_keel import dropin, testing

FIRST, SECOND = torch.device("keel:0"), torch.device("keel:1")


def copies():
    host = torch.arange(6.0).view(2, 3)
    moved = (host.to(FIRST) + 1).t().to(SECOND, torch.float16, non_blocking=True)
    assert moved.device == SECOND and torch.equal(moved.cpu(), (host + 1).t().half())
    target = torch.zeros(2, 3, 4, device=FIRST)
    target[..., ::2].copy_(moved * 2)
    assert torch.equal(target[1, :, ::2].cpu(), (host + 1).t() * 2)
    for mixed in (lambda: target[0, :, :2] + moved, lambda: target[0].t() @ moved.float()):
        with pytest.raises(RuntimeError, match="same device"):
            mixed()
    torch.save(moved, file := io.BytesIO())
    for map_location, device in ((None, SECOND), ({"keel:1": "keel:0"}, FIRST)):
        file.seek(0)
        assert torch.load(file, map_location).device == device
    assert copy.deepcopy(moved).device == SECOND


def guards():
    x = torch.ones(4, device=SECOND)
    results = [x + 1, x.sum(), x.sort()[1], x.nonzero(), torch.cat([x, x]), x[x > 0], x.cumsum(0)]
    results += [x.new_ones(2), x.clone().resize_(99), torch.rand_like(x), x @ x, x.unique()]
    assert {each.device for each in results} == {SECOND} and torch.keel.current_device() == 0
    with torch.keel.device(1):
        assert torch.ones(1, device="keel").device == torch.ones(1).keel().device == SECOND
        assert torch.keel.current_stream().device == SECOND
        seen = []
        thread = threading.Thread(target=lambda: seen.append(torch.keel.current_device()))
        thread.start()
        thread.join()
    assert seen == [0] and torch.keel.current_device() == 0
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.ones(1, device=f"keel:{torch.keel.device_count()}")


def generators():
    torch.manual_seed(3)
    first = torch.rand(4, device=FIRST).tolist()
    states = torch.keel.get_rng_state_all()
    assert torch.rand(4, device=SECOND).tolist() == first != torch.rand(4, device=FIRST).tolist()
    torch.keel.set_rng_state_all(states)
    assert torch.rand(4, device=SECOND).tolist() == first
    own = torch.Generator(SECOND).manual_seed(3)
    assert own.device == SECOND and torch.rand(4, device=SECOND, generator=own).tolist() == first


def memory_events_and_resets():
    before = [torch.keel.memory_allocated(index) for index in (0, 1)]
    x = torch.ones(1 << 16, device=SECOND)
    after = [torch.keel.memory_allocated(index) for index in (0, 1)]
    assert after == [before[0], before[1] + x.nbytes]
    event = torch.keel.current_stream(1).record_event()
    torch.keel.current_stream(0).wait_event(event)
    assert event.query()
    with torch.keel.device(1), pytest.warns(UserWarning):
        testing.lose_device()
        assert x.sum().item() == 1 << 16
    assert [torch.keel.stats(index)["recoveries"] for index in (0, 1)] == [0, 1]


def gradients(model, loss):
    model.zero_grad()
    loss().square().mean().backward()
    return [parameter.grad.to("cpu", copy=True) for parameter in model.parameters()]


def a_model_across_both():
    model, x = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 1)), torch.randn(5, 4)
    expected = gradients(model, lambda: model(x))
    front, back = model[:2].to(FIRST), model[2:].to(SECOND)
    assert_close(gradients(model, lambda: back(front(x.to(FIRST)).to(SECOND))), expected)
    dropin.enable()
    assert x.cuda(1).device == x.to("cuda:1").device == torch.device("cuda:1") == SECOND
    parallel = nn.DataParallel(model.cuda(), [0, 1])
    assert_close(gradients(model, lambda: parallel(x)), expected)
    assert_close(gradients(model, lambda: parallel(x.cuda().requires_grad_())), expected)


if __name__ == "__main__":
    for check in (copies, guards, generators, memory_events_and_resets, a_model_across_both):
        check()
    print("done")
