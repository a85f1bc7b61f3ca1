import copy

import pytest
import torch


def test_torch_manual_seed_reaches_the_device():
    torch.manual_seed(2**63 + 5)
    assert torch.keel.initial_seed() == 2**63 + 5
    torch.keel.seed()
    assert torch.keel.initial_seed() != 2**63 + 5


def test_a_restored_state_repeats_the_draws():
    state = torch.keel.get_rng_state()
    first, second = (torch.rand(9, device="keel").tolist() for _ in range(2))
    torch.keel.set_rng_state(state.to("keel"))
    assert torch.rand(9, device="keel").tolist() == first != second


def test_fork_rng_gives_the_state_back():
    state = torch.keel.get_rng_state()
    with torch.random.fork_rng(device_type="keel"):
        torch.keel.manual_seed(99)
    assert torch.equal(torch.keel.get_rng_state(), state)


def test_a_generator_has_a_state_of_its_own():
    generator = torch.Generator("keel").manual_seed(7)
    generator.set_offset(12)
    clone = copy.deepcopy(generator)
    assert (clone.initial_seed(), clone.get_offset(), clone.device.type) == (7, 12, "keel")
    assert generator.manual_seed(7).get_offset() == 0
    assert torch.keel.initial_seed() == 0


@pytest.mark.parametrize("size", [0, 17, 24, 5056])
def test_a_foreign_state_is_refused(size):
    with pytest.raises(RuntimeError, match="not saved by a Keel generator"):
        torch.keel.set_rng_state(torch.zeros(size, dtype=torch.uint8))
