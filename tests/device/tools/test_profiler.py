"""torch.profiler and events report the GPU's own times."""

import gzip
import json
import time

import pytest
import torch
from processes import run_python
from torch.autograd import DeviceType
from torch.profiler import ProfilerActivity, profile, record_function
from torch_keel import _C

CPU, KEEL = ProfilerActivity.CPU, ProfilerActivity.PrivateUse1

pytestmark = pytest.mark.filterwarnings("ignore:.*Profiler clears events")


@pytest.fixture
def x():
    x = torch.ones(128, 128, device="keel")
    (x @ x).softmax(1).cpu()
    return x


def kernels_of(profiler):
    return [event for event in profiler.events() if event.device_type == DeviceType.PrivateUse1]


@pytest.mark.modes
@pytest.mark.parametrize("activities", [None, [CPU, KEEL]])
def test_the_table_has_kernels_and_their_operators(x, activities):
    with profile(activities=activities, record_shapes=True) as profiler, record_function("block"):
        kept = (x @ x).softmax(1)
    rows = {row.key: row for row in profiler.key_averages()}
    product, softmax = kernels_of(profiler)[0], kernels_of(profiler)[-1]
    assert "softmax" in softmax.name
    multiplying = sum(kernel.device_time for kernel in kernels_of(profiler)[:-1])
    assert multiplying > 0 and rows["aten::mm"].device_time_total == pytest.approx(multiplying)
    assert rows["aten::_softmax"].self_device_time_total == pytest.approx(softmax.device_time)
    total = sum(kernel.device_time for kernel in kernels_of(profiler))
    assert rows["block"].device_time_total == pytest.approx(total)
    assert rows["block"].self_device_time_total == pytest.approx(0, abs=1e-3)
    table = profiler.key_averages().table(sort_by="self_device_time_total")
    assert "Self KEEL time total" in table
    assert product.name[:20] in table
    assert kept[0, 0].item() == 1 / 128


def test_pointwise_and_backward_work_is_attributed(x):
    x.requires_grad_()
    with profile() as profiler:
        (x.exp() + 1).sum().backward()
    operators = [event for event in profiler.events() if event.device_type == DeviceType.CPU]
    owners = [event.name for event in operators for _ in event.kernels]
    assert len(owners) == len(kernels_of(profiler))
    assert all(name.startswith("aten::") for name in owners)
    assert sum(e.device_time_total for e in operators if e.name == "ExpBackward0") > 0


def test_keel_alone_or_the_cpu_alone(x):
    with profile(activities=[KEEL]) as profiler:
        x.softmax(1).cpu()
    assert len(kernels_of(profiler)) == 1
    assert not any(event.name.startswith("aten::") for event in profiler.events())
    with profile(activities=[CPU]) as profiler:
        x.softmax(1).cpu()
    assert {event.name[:6] for event in profiler.events()} == {"aten::"}


@pytest.mark.parametrize("zipped", [False, True])
def test_a_schedule_writes_a_trace_for_each_cycle(x, tmp_path, zipped):
    schedule = torch.profiler.schedule(wait=1, warmup=1, active=2, repeat=2)
    handler = torch.profiler.tensorboard_trace_handler(str(tmp_path), use_gzip=zipped)
    with profile(schedule=schedule, on_trace_ready=handler) as profiler:
        for _ in range(9):
            x.softmax(1).cpu()
            profiler.step()
    assert len(list(tmp_path.iterdir())) == 2
    for path in tmp_path.iterdir():
        with (gzip.open if zipped else open)(path) as file:
            events = json.load(file)["traceEvents"]
        kernels = [event for event in events if event.get("cat") == "kernel"]
        launches = {e["args"]["correlation"]: e for e in events if e["name"] == "keelLaunchKernel"}
        steps = [event for event in events if event["name"].startswith("ProfilerStep")]
        assert len(kernels) == len(steps) == 2
        for kernel, step in zip(kernels, sorted(steps, key=lambda e: e["ts"]), strict=True):
            launch = launches[kernel["args"]["correlation"]]
            assert step["ts"] < launch["ts"] < step["ts"] + step["dur"]
            # The clocks are matched only as closely as a busy host sees a wait end.
            assert launch["ts"] - 1e5 < kernel["ts"] < step["ts"] + step["dur"] + 1e5
            assert kernel["dur"] > 0


def test_cycles_accumulate_and_collection_can_pause(x):
    schedule = torch.profiler.schedule(wait=0, warmup=1, active=1)
    with profile(schedule=schedule, acc_events=True) as profiler:
        for _ in range(4):
            x.softmax(1).cpu()
            profiler.step()
    assert len(kernels_of(profiler)) == 2
    with profile() as profiler:
        for on in (False, True):
            profiler.toggle_collection_dynamic(on, [KEEL])
            x.softmax(1).cpu()
    assert len(kernels_of(profiler)) == 1


def test_memory_is_attributed(x):
    with profile(profile_memory=True) as profiler:
        kept = x @ x
    (product,) = [row for row in profiler.key_averages() if row.key == "aten::mm"]
    assert product.device_memory_usage == kept.nbytes


def test_the_profile_is_bounded(x):
    _C.set_tuned("profile.kernels", 3)
    try:
        with pytest.warns(UserWarning, match="first 3 kernels"), profile() as profiler:
            for _ in range(5):
                x.softmax(1).cpu()
    finally:
        _C.set_tuned("profile.kernels", None)
    assert len(kernels_of(profiler)) == 3


def test_a_late_error_still_stops_the_profiler(x):
    with pytest.raises(IndexError), profile():
        kept = x[torch.tensor([128], device="keel")]
    with profile() as profiler:
        kept = x.softmax(1)
    assert len(kernels_of(profiler)) == 1
    assert kept.shape == x.shape


def test_cuda_means_keel_under_the_drop_in():
    source = """
        from torch.profiler import ProfilerActivity, profile
        torch_keel.dropin.enable()
        x = torch.ones(8, 8).cuda()
        with profile(activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]) as profiler:
            kept = x.softmax(1)
        print(profiler.key_averages().table(sort_by="cuda_time_total"))
    """
    table = run_python(source)
    assert "Self CUDA time total" in table
    assert "softmax/" in table


def test_events_time_the_device_and_not_the_host(x):
    first, second, third = (torch.keel.Event(enable_timing=True) for _ in range(3))
    _C.start_profile()
    first.record()
    kept = x @ x
    second.record()
    time.sleep(0.5)
    third.record()
    kernels_ms = 1e3 * sum(seconds for *_, seconds in _C.stop_profile())
    assert kernels_ms <= first.elapsed_time(second) < 400 < first.elapsed_time(third)
    assert kept[0, 0].item() == 128
