"""Fused work gives the bits that unfused work gives."""

import programs
import pytest
import torch
from torch_keel import _C

FEATURES = ("rounding", "rounding", "pointwise", "in_place", "views", "casts", "frees")


@pytest.fixture(autouse=True)
def fuse_at_first_sight():
    _C.set_tuned("fusion.at_once", 1)
    yield
    _C.set_tuned("fusion.at_once", None)


def dispatches_of(action):
    before = torch.keel.stats()["dispatches"]
    result = action()
    return torch.keel.stats()["dispatches"] - before, result


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.modes), 1, 2, 3])
def test_random_programs(seed):
    """A wait after every statement leaves nothing to fuse across."""
    program = programs.generate(seed, features=FEATURES, dtypes=("float32", "bfloat16", "float16"))
    unfused = programs.run(program, "keel", after_step=lambda _: torch.keel.synchronize())
    programs.assert_same(programs.run(program, "keel"), unfused, program)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float16])
def test_a_chain_with_broadcasts_and_casts_is_one_kernel(dtype):
    x = torch.randn(6, 32, 64).to("keel", dtype)
    gain, shift = torch.randn(64).to("keel"), torch.randn(6, 32, 1).to("keel")
    steps = [
        lambda t: t.float() * gain,
        lambda t: t + shift,
        lambda t: t.to(dtype).mul_(0.3),
        lambda t: t.view(-1, 16).tanh() / 3,
    ]

    def chain(between):
        t = x
        for step in steps:
            t = step(t)
            between()
        return t

    count, fused = dispatches_of(lambda: chain(lambda: None))
    assert count == 1
    assert torch.equal(fused.cpu(), chain(torch.keel.synchronize).cpu())


@pytest.mark.modes
def test_a_step_of_adam_over_many_tensors_is_one_dispatch():
    weights = [torch.randn(5 + i, 7).to("keel").requires_grad_() for i in range(12)]
    for weight in weights:
        weight.grad = torch.ones_like(weight)
    optimizer = torch.optim.AdamW(weights)
    optimizer.step()
    assert dispatches_of(optimizer.step)[0] == 1


def test_a_copy_keeps_the_bits_of_a_nan():
    bits = torch.tensor([0x7F81, -1, 0x7C01], dtype=torch.int16)
    for dtype in (torch.bfloat16, torch.float16):
        copied = bits.to("keel").view(dtype).clone().clone()
        assert torch.equal(copied.view(torch.int16).cpu(), bits)


@pytest.mark.parametrize("shape", [(128, 96), (3, 100, 36), (131, 70), (5, 49, 64)])
def test_large_transposes_are_tiled(shape):
    x = torch.randn(shape)
    got = (x.to("keel").mT.contiguous() + 1).cpu()
    assert torch.equal(got, x.mT + 1)
