import gc

import pytest
import torch

MIB = 2**20


@pytest.fixture(autouse=True)
def default_limit():
    gc.collect()
    yield
    torch.keel.set_memory_limit(None)


def test_figures_follow_tensors():
    before = torch.keel.memory_allocated()
    torch.keel.reset_peak_memory_stats()
    x = torch.ones(MIB, device="keel")
    assert x[5].item() == 1
    assert torch.keel.memory_allocated() == before + 4 * MIB
    assert torch.accelerator.memory_allocated() == before + 4 * MIB
    assert torch.keel.memory_stats()["allocated_bytes.all.current"] == before + 4 * MIB
    assert torch.keel.max_memory_reserved() >= torch.keel.memory_reserved() >= 4 * MIB
    del x
    assert torch.keel.memory_allocated() == before
    assert torch.keel.max_memory_allocated() == before + 4 * MIB
    torch.keel.reset_peak_memory_stats()
    assert torch.keel.max_memory_allocated() == before


def test_empty_cache_returns_memory():
    torch.keel.empty_cache()
    before = torch.keel.memory_reserved()
    assert torch.ones(before // 4 + MIB, device="keel")[0].item() == 1
    assert torch.keel.memory_reserved() > before
    torch.keel.empty_cache()
    assert torch.keel.memory_reserved() <= before


@pytest.mark.parametrize("elements", [2**40, 2**60])
def test_too_large_an_allocation_raises_and_work_goes_on(elements):
    with pytest.raises(torch.OutOfMemoryError, match="keel"):
        torch.empty(elements, device="keel")
    assert torch.ones(2, device="keel").tolist() == [1, 1]


def test_the_limit_is_enforced_at_the_line_that_asks():
    torch.keel.empty_cache()
    limit = torch.keel.memory_reserved() + 64 * MIB
    torch.keel.set_memory_limit(f"{limit // MIB} MiB")
    free, total = torch.keel.mem_get_info()
    assert 0 < free <= limit < total
    with pytest.raises(torch.OutOfMemoryError):
        torch.empty(free + MIB, dtype=torch.uint8, device="keel")
    assert torch.ones(MIB, device="keel")[-1].item() == 1


def test_the_limit_as_a_fraction():
    torch.keel.set_per_process_memory_fraction(0.25)
    assert torch.keel.get_per_process_memory_fraction() == pytest.approx(0.25)
    with pytest.raises(ValueError, match="fraction"):
        torch.keel.set_per_process_memory_fraction(1.5)


def test_the_limit_as_a_float():
    torch.keel.set_memory_limit(1.5 * 2**28)
    assert torch.keel.get_memory_limit() == 3 * 2**27


@pytest.mark.parametrize(
    ("limit", "error"),
    [("plenty", ValueError), (-1, ValueError), (0.5, TypeError), (float("inf"), TypeError)],
)
def test_bad_limits_are_refused(limit, error):
    with pytest.raises(error, match="size"):
        torch.keel.set_memory_limit(limit)


def test_the_summary_names_the_device_and_its_caches():
    summary = torch.keel.memory_summary()
    assert torch.keel.get_device_name() in summary
    assert (
        len(summary.splitlines())
        > len(torch.keel.memory_summary(abbreviated=True).splitlines()) + 2
    )


def test_pinned_memory():
    x = torch.arange(6.0)
    pinned = x.pin_memory()
    assert pinned[2:].is_pinned()
    assert not x.is_pinned()
    # Where CUDA works, PyTorch's factories pin through it, whatever the accelerator is.
    assert torch.empty(3, pin_memory=True).is_pinned() or torch.cuda.is_available()
    back = pinned.to("keel", non_blocking=True).to("cpu", non_blocking=True)
    torch.keel.synchronize()
    assert torch.equal(back, x)


def test_asking_what_is_allocated_submits_nothing():
    x = torch.ones(4, device="keel")
    before = torch.keel.stats()["submits"]
    for _ in range(5):
        x += 1
        assert torch.keel.max_memory_allocated() >= torch.keel.memory_allocated() > 0
        assert torch.keel.mem_get_info()[0] > 0
    assert torch.keel.stats()["submits"] == before + 1


def test_a_tied_weight_has_two_gradients_at_once_not_three():
    weight = torch.ones(2**14, 2**10, device="keel", requires_grad=True)
    tokens = torch.tensor([1], device="keel")

    def loss(scale):
        return torch.nn.functional.linear(scale * weight[tokens], weight).sum()

    before = torch.keel.memory_allocated()
    torch.keel.reset_peak_memory_stats()
    torch.nn.functional.linear(torch.embedding(weight, tokens), weight).sum().backward()
    assert torch.keel.max_memory_allocated() - before < 2.5 * weight.nbytes
    assert weight.grad[:3, 0].tolist() == [1, 1 + 2**14, 1]
    assert torch.func.grad(loss)(torch.ones((), device="keel")).item() == 2**24
