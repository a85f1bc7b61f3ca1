from concurrent.futures import ThreadPoolExecutor

import pytest
import torch


def test_the_device_is_the_accelerator():
    assert torch.keel.is_available()
    assert torch.accelerator.current_accelerator().type == "keel"
    assert torch.accelerator.device_count() == torch.keel.device_count() > 0
    with torch.keel.device("keel:0"):
        assert torch.keel.current_device() == 0


def test_a_missing_device_is_refused():
    missing = torch.keel.device_count()
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.empty(1, device=f"keel:{missing}")
    with pytest.raises(RuntimeError, match="invalid device ordinal"):
        torch.keel.set_device(missing)
    with pytest.raises(ValueError, match="Expected a keel device"):
        torch.keel.synchronize("cpu")
    assert torch.empty(1, device="keel").device.index == 0


def test_streams_keep_the_recorded_order():
    side, main = torch.keel.Stream(), torch.keel.current_stream()
    assert side != main == torch.keel.default_stream()
    x = torch.ones(100, device="keel")
    side.wait_stream(main)
    with torch.keel.stream(side):
        assert torch.keel.current_stream() == side
        y = x.clone()
        x.record_stream(side)
    main.wait_event(side.record_event(torch.keel.Event()))
    assert torch.keel.current_stream() == main
    assert side.query()
    assert y.tolist() == [1] * 100


@pytest.mark.modes
def test_events_time_the_work_between_them():
    start, end = (torch.keel.Event(enable_timing=True) for _ in range(2))
    assert end.query()
    start.record()
    x = torch.ones(2**20, device="keel")
    end.record()
    end.synchronize()
    assert start.query()
    assert 0 < start.elapsed_time(end) < 60_000
    assert x[-1].item() == 1


def test_stats_count_work():
    before = torch.keel.stats()
    assert torch.ones(4, device="keel").tolist() == [1] * 4
    after = torch.keel.stats()
    assert after["dispatches"] > before["dispatches"]
    assert after["submits"] > before["submits"]
    assert after.keys() >= {"barriers", "kernels_compiled", "recoveries", "replays"}
    assert after["longest_submit_ms"] >= 0


@pytest.mark.modes
def test_threads_record_and_read_at_once():
    def work(seed):
        x = torch.full((257,), float(seed), device="keel", requires_grad=True)
        for _ in range(25):
            (x * x).sum().backward()
            assert x[0].item() == seed
        return x.grad.cpu().unique().tolist()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [[50.0 * seed] for seed in range(4)]
