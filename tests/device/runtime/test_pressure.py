"""Training under a limit, and on a driver that refuses memory."""

import pytest
import torch
from processes import run_python

TRAIN = """
    import hashlib
    torch.manual_seed(0)
    model = torch.nn.Sequential(*(torch.nn.Linear(256, 256) for _ in range(8))).to("keel")
    optimizer = torch.optim.Adam(model.parameters())
    for _ in range(3):
        model(torch.randn(16, 256).to("keel")).square().mean().backward()
        optimizer.step()
        optimizer.zero_grad()
    bits = b"".join(weight.detach().cpu().numpy().tobytes() for weight in model.parameters())
    print(hashlib.sha256(bits).hexdigest(), torch.keel.max_memory_allocated(),
          torch.keel.max_memory_reserved(), torch.keel.stats()["spills"])
"""


def test_spill_trains_to_the_same_bits_in_a_third_of_the_memory():
    bits, needed, _, spills = run_python(TRAIN).split()
    assert spills == "0"
    limit = int(needed) // 3
    spilled = run_python(TRAIN, KEEL_SPILL="1", KEEL_MEMORY_LIMIT=str(limit)).split()
    assert spilled[0] == bits
    assert int(spilled[2]) <= limit
    assert int(spilled[3]) > 0


def test_halving_the_batch_after_an_error_works():
    torch.keel.set_memory_limit(torch.keel.memory_allocated() + 5 * 2**20)
    try:
        weight = torch.ones(256, 256, device="keel", requires_grad=True)
        batch = 16384
        while True:
            try:
                (torch.ones(batch, 256, device="keel") @ weight).relu().sum().backward()
                break
            except torch.OutOfMemoryError:
                weight.grad, batch = None, batch // 2
    finally:
        torch.keel.set_memory_limit(None)
    assert 256 <= batch < 4096
    assert (weight.grad.cpu() == batch).all()


@pytest.mark.parametrize("lasting", ["", "+"])
def test_each_driver_allocation_may_fail(lasting):
    """In turn, from the first buffer of the device to the last slab."""
    source = f"""
        from torch_keel import testing

        def attempt(action):
            try:
                return action()
            except torch.OutOfMemoryError:
                errors.append(1)
                testing.inject_faults("")
                return action()

        errors, count = [], 3 * 2**20
        for call in range(1, 20):
            torch.keel.empty_cache()
            kept = torch.arange(5.0).to("keel")
            torch.keel.synchronize()
            testing.inject_faults(f"memory@{{call}}{lasting}")
            parts = []
            for value in range(3):
                parts.append(attempt(lambda: torch.full((count,), float(value), device="keel")))
                attempt(torch.keel.synchronize)
            if call > 4 and not "{lasting}":
                testing.lose_device()  # the new device's own buffers are allocations too
            assert kept.tolist() == [0, 1, 2, 3, 4]
            assert [attempt(lambda: part[-1].item()) for part in parts] == [0, 1, 2]
            testing.inject_faults("")
            del parts
        print(len(errors) > 0)
    """
    assert run_python(source) == str(bool(lasting))


def test_a_refusal_while_the_device_opens_is_the_same_error():
    source = """
        try:
            torch.ones(1, device="keel")
        except torch.OutOfMemoryError as error:
            print("vkAllocateMemory" in str(error))
    """
    assert run_python(source, KEEL_FAULT="memory@2") == "True"


@pytest.mark.parametrize(
    ("scenario", "steps"), [("steady", 1500), ("unsynchronised", 1500), ("changing", 300)]
)
def test_a_short_soak_stays_flat(scenario, steps):
    """Step times are left to the benchmark: a shared machine decides them here."""
    source = f"""
        import soak
        samples = soak.soak(soak.SCENARIOS[{scenario!r}][0]("keel", "tiny"), {steps}, "keel")
        warm, last = samples[5], samples[-1]
        assert (last.allocated, last.reserved) == (warm.allocated, warm.reserved), samples
        assert last.resident <= 1.02 * warm.resident, samples
        assert last.kernels - warm.kernels <= warm.kernels // 20, samples
        print("flat")
    """
    assert run_python(source) == "flat"


def test_a_slab_that_is_a_little_too_small_is_exchanged():
    source = """
        def touched(mib):
            tensor = torch.empty(mib * 2**20, dtype=torch.uint8, device="keel")
            tensor[:1] = mib
            torch.keel.synchronize()
            return tensor

        kept = [touched(240)]
        touched(236)
        kept += [touched(2) for _ in range(30)]  # these settle in its slab
        kept.append(touched(250))
        assert [tensor[0].item() for tensor in kept] == [240, *[2] * 30, 250]
        print(torch.keel.max_memory_allocated() >> 20, torch.keel.max_memory_reserved() >> 20)
    """
    live, reserved = map(int, run_python(source).split())
    assert reserved <= 1.1 * live + 64
