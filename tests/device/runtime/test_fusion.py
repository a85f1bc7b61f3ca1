"""Fused work gives the bits that unfused work gives."""

import fusion_bits
import programs
import pytest
import torch
from fusing import (  # noqa: F401
    compare,
    dispatches_of,
    fuse_at_first_sight,
    fused_kernels_of,
    on_device,
)
from overrides import tuned
from processes import run_python

FEATURES = ("rounding", "rows", "rows", "pointwise", "in_place", "views", "casts", "frees")
REALS = ("float32", "bfloat16", "float16")


@pytest.mark.parametrize("seed", [pytest.param(0, marks=pytest.mark.modes), 1, 2, 3])
def test_random_programs(seed):
    program = programs.generate(seed, features=FEATURES, dtypes=REALS)
    programs.assert_same(programs.run(program, "keel"), programs.run_stepwise(program), program)
    assert fused_kernels_of(lambda: programs.run(program, "keel"))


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


def test_rotary_halves_are_written_straight_into_their_concatenation():
    def rotate(wait, x, cos, sin):
        low, high = x.transpose(1, 2).chunk(2, dim=-1)
        first = wait(wait(low * cos) - wait(high * sin))
        return torch.cat((first, wait(wait(high * cos) + wait(low * sin))), dim=-1)

    tables = [on_device((64, 16)) for _ in range(2)]
    assert compare(rotate, on_device((4, 64, 6, 32)), *tables) == 1


def test_a_later_cast_moves_up_to_the_chain_that_computed_its_input():
    def project(wait, x, weight):
        hidden = wait(wait(x * 2) + 1)
        return [wait(wait(hidden.half()) @ weight) for _ in range(2)]

    assert compare(project, on_device((8, 8)), on_device((8, 8), torch.half)) == 3


def test_a_plan_serves_other_tensors_slices_and_scalars():
    data = torch.randn(64, 8)
    copies = [data.to("keel"), (2 * data).to("keel")]
    kept = []
    for step in range(12):
        rows = slice(step * 4, step * 4 + 4)
        scaled = copies[step % 2][rows] * step
        total = (scaled + 1).sum(1) - step
        want = (1 + step % 2) * data[rows] * step
        if step % 5 == 4:  # the same operators, but now the temporary must be written
            kept.append((scaled, want))
        del scaled
        torch.testing.assert_close(total.cpu(), (want + 1).sum(1) - step)
    for scaled, want in kept:
        torch.testing.assert_close(scaled.cpu(), want)
    assert "entries in plans" in torch.keel.memory_summary()


def test_windows_end_between_layers():
    """A long run of layers is cut many times, but never between a product and its activation."""
    x, weight = on_device((64, 64)), on_device((64, 64)) / 8

    def layers(activation):
        result = x
        for _ in range(150):
            result = activation(result @ weight)
        return result

    plain = dispatches_of(lambda: layers(lambda t: t))[0]
    assert dispatches_of(lambda: layers(torch.relu))[0] == plain


def test_training_has_the_bits_of_keel_fuse_0_even_if_the_device_is_lost():
    assert fusion_bits.compare(["quickstart", "mnist_cnn", "llama110m"], "tiny", 2)


def test_a_random_program_in_a_process_without_fusion(tmp_path):
    """The fused run also loses the device, which replays its fused kernels."""
    source = f"""
        import programs, warnings
        from torch_keel import _C, testing
        warnings.simplefilter("ignore")
        _C.set_tuned("fusion.at_once", 1)
        program = programs.generate(0, features={FEATURES}, dtypes={REALS})
        def disturb(step):
            if step % 15 == 14:
                testing.lose_device()
        torch.save(programs.run(program, "keel", disturb), {str(tmp_path / "results")!r})
    """
    results = []
    for fuse in "01":
        run_python(source, KEEL_FUSE=fuse)
        results.append(torch.load(tmp_path / "results"))
    programs.assert_same(*results, programs.generate(0, features=FEATURES, dtypes=REALS))


def test_a_rare_chain_earns_no_kernel():
    x = on_device((8,))

    def rare():
        return (x.cos() * x).floor().cpu()

    def other_windows():
        for _ in range(300):
            (torch.zeros(next(sizes), device="keel") + 1).cpu()

    sizes = iter(range(1, 2000))
    with tuned(fusion_at_once=0):
        rare(), other_windows()
        compiled = torch.keel.stats()["kernels_compiled"]
        for _ in range(2):
            rare(), other_windows()
        assert torch.keel.stats()["kernels_compiled"] == compiled
