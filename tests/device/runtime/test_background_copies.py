"""`non_blocking` copies. Where there is no queue for them, the same commands run in order."""

import pytest
import torch
from processes import run_python

PRELUDE = """
import torch, torch_keel
from torch_keel import testing
torch_keel._C.set_tuned("device.side_copies", 1)
torch_keel._C.set_tuned("ferry.bytes", 4 * 2**20)

def staging():
    return next(row[1] for row in torch_keel._C.holdings(0) if row[0] == "staging buffers")

def round_trips(sizes):
    '''Each block is overwritten, and its place reused, straight after its copy has been started.'''
    sent = [torch.randint(100, (size,), dtype=torch.uint8) for size in sizes]
    received = []
    for host in sent:
        x = torch.empty(len(host) + 3, dtype=torch.uint8, device="keel")[3:]
        x.copy_(host, non_blocking=True).add_(1)
        received.append(torch.zeros_like(host).pin_memory().copy_(x, non_blocking=True))
        x.zero_()
    torch.keel.current_stream().record_event().synchronize()
    return all(torch.equal(got, host + 1) for got, host in zip(received, sent))
"""


@pytest.mark.modes
def test_copies_keep_their_order_and_their_bytes(tmp_path):
    """Apple's GPUs have no such queue, and the kernels of another must stay out of their cache."""
    source = """
        before = staging()
        print(round_trips([5, 300_001, 2**21, 9 * 2**20 + 7] * 2), staging() > before)
    """
    settings = {"KEEL_EMULATE": "", "KEEL_CACHE_DIR": str(tmp_path)}
    assert run_python(source, prelude=PRELUDE, **settings) == "True True"


def test_copies_survive_a_loss_at_any_point():
    source = """
        import warnings
        warnings.simplefilter("ignore")
        faults = [f"{kind}@{n}" for kind in ("submit", "silent", "wait") for n in (1, 2, 3, 4)]
        for fault in faults:
            testing.inject_faults(fault)
            assert round_trips([2**20] * 3), fault
        print(torch.keel.stats()["recoveries"] == len(faults))
    """
    assert run_python(source, prelude=PRELUDE) == "True"


def test_copies_go_through_staging_if_the_driver_has_no_more_memory():
    source = """
        x = torch.ones(2**20, device="keel")
        before = staging()
        testing.inject_faults("memory@1")
        host = torch.zeros(2**20).pin_memory().copy_(x, non_blocking=True)
        torch.keel.synchronize()
        print(host.min().item(), staging() == before)
    """
    assert run_python(source, prelude=PRELUDE) == "1.0 True"


def test_a_download_keeps_the_memory_of_a_tensor_that_is_resized():
    """Where CUDA works, it is the one that pins for a factory."""
    x = torch.ones(2**20, device="keel")
    resized, kept = (torch.zeros(2**20, pin_memory=True).copy_(x, non_blocking=True) for _ in "ab")
    resized.resize_(2**22)
    next_in_line = torch.zeros(2**20, pin_memory=True)
    torch.keel.synchronize()
    assert kept.min() == 1 and next_in_line.max() == 0


def test_pinned_memory_is_reused_and_counted():
    torch.keel.empty_cache()
    torch.keel.reset_accumulated_host_memory_stats()
    torch.keel.reset_peak_host_memory_stats()
    before = torch.keel.host_memory_stats()
    for size in range(2**20 - 50, 2**20):
        torch.empty(size, dtype=torch.uint8).pin_memory()
    stats = {name: value - before[name] for name, value in torch.keel.host_memory_stats().items()}
    assert (stats["num_host_alloc"], stats["active_requests.allocated"]) == (1, 50)
    assert (stats["active_bytes.current"], stats["active_bytes.peak"]) == (0, 2**20)
    assert stats["allocated_bytes.current"] == 2**20
    assert "unused pinned memory" in torch.keel.memory_summary()
    torch.keel.empty_cache()
    nested = torch.keel.host_memory_stats_as_nested_dict()
    assert nested["allocated_bytes"]["current"] == before["allocated_bytes.current"]


def test_changing_sizes_leave_little_pinned_memory_behind():
    source = """
        for size in range(1, 64):
            torch.empty(size * 2**16, dtype=torch.uint8).pin_memory()
        stats = torch.keel.host_memory_stats()
        print(stats["allocated_bytes.peak"] <= 2 * stats["active_bytes.peak"])
    """
    assert run_python(source) == "True"
