"""The reference workloads at size "tiny". benchmarks/follow_cuda.py does the same at "full"."""

import math

import pytest
import torch
from oracle import check
from torch_keel.bench.workloads import WORKLOADS, _rotate
from torch_keel.tools.bench.trajectory import Recorder, gradient_deviations, loss_deviations

STEPS = 20


@pytest.mark.parametrize("name", [name for name in WORKLOADS if name != "maskrcnn"])
def test_training_follows_the_cpu_and_repeats(name):
    keel = Recorder(name, "keel", "tiny")
    run = keel.record(STEPS)
    reference = Recorder(name, "cpu", "tiny").reference(STEPS, torch.float64)
    deviations = gradient_deviations(run, reference) + loss_deviations(run, reference)
    assert [deviation for deviation in deviations if not deviation.is_rounding] == []
    assert keel.record(3).repeats(run)


def test_mask_rcnn_starts_as_on_the_cpu_and_learns():
    """Rounding changes which boxes survive, so later losses cannot be compared."""
    keel = Recorder("maskrcnn", "keel", "tiny")
    run = keel.record(3, fixed_batch=True)
    want = Recorder("maskrcnn", "cpu", "tiny").record(1)
    assert run.losses[0] == pytest.approx(want.losses[0], rel=1e-3)
    assert run.losses[-1] < run.losses[0]
    assert keel.record(1).repeats(run)


def test_dropout_on_the_device_repeats():
    with_dropout = Recorder("llama15m", "keel", "tiny", device_rng=True)
    run = with_dropout.record(3)
    assert all(map(math.isfinite, run.losses))
    assert with_dropout.record(3).repeats(run)
    assert not Recorder("llama15m", "keel", "tiny").record(1).repeats(run)


@pytest.mark.modes
def test_a_short_run_learns():
    losses = Recorder("quickstart", "keel", "tiny", lr=0.1).record(3, fixed_batch=True).losses
    assert losses[2] < losses[1] < losses[0]


def test_rotary_embedding_at_position_8192():
    def embed(x, frequencies):
        angles = torch.outer(torch.arange(8185, 8193, device=x.device), frequencies)
        return _rotate(x, angles.cos(), angles.sin())

    frequencies = 10_000 ** -(torch.arange(0, 256, 2) / 256)
    check(embed, torch.randn(1, 2, 8, 256, requires_grad=True), frequencies, tolerance=(0, 2e-6))


def test_the_comparison_notices_a_small_fault():
    """A learning rate that is 1% off, and one gradient that is 0.1% off."""
    reference = Recorder("autoencoder", "cpu", "tiny").reference(5, torch.float64)
    faulty = Recorder("autoencoder", "cpu", "tiny", lr=1.01e-3).record(5)
    faulty.gradients["0.bias"] *= 1.001
    assert not loss_deviations(faulty, reference)[-1].is_rounding
    wrong = [d.what for d in gradient_deviations(faulty, reference) if not d.is_rounding]
    assert wrong == ["gradient of 0.bias"]
