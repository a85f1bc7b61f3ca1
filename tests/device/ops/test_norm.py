"""Batch, group, layer, RMS and weight norm."""

import pytest
import torch
import torch.nn.functional as F
from oracle import assert_matches, check, gapped

# A parameter's gradient adds up thousands of terms, which nearly cancel.
SUMMED = (1e-4, 2e-4)


def leaf(*shape, dtype=torch.float32):
    return torch.randn(shape, dtype=dtype, requires_grad=True)


def images(shape, channels_last=False, dtype=torch.float32):
    x = (2 * torch.randn(shape) + 1).to(dtype)
    return (x.to(memory_format=torch.channels_last) if channels_last else x).requires_grad_()


def running(channels):
    return torch.randn(channels), torch.rand(channels) + 0.5


@pytest.mark.parametrize("training", [True, False])
@pytest.mark.parametrize(
    ("shape", "channels_last"),
    [
        pytest.param((3, 5, 4, 6), False, marks=pytest.mark.modes),
        pytest.param((3, 5, 4, 6), True, marks=pytest.mark.modes),
        ((2, 3, 41, 39), False),  # in parts
        ((17, 5), False),
        ((2, 3, 2, 3, 2), False),
    ],
)
def test_batch_norm(shape, channels_last, training):
    size = shape[1]
    x = images(shape, channels_last)
    check(F.batch_norm, x, *running(size), leaf(size), leaf(size), training, tolerance=SUMMED)


def test_batch_norm_keeps_the_memory_format():
    x = images((3, 5, 4, 6), channels_last=True).to("keel")
    assert F.batch_norm(x, None, None, training=True).stride() == x.stride()


def test_batch_norm_without_parameters_and_with_strided_statistics():
    check(F.batch_norm, images((3, 5, 7)), None, None, training=True)
    check(F.batch_norm, gapped(images((3, 5, 7))), *map(gapped, running(5)), training=True)
    check(F.instance_norm, images((3, 5, 7)), *running(5), leaf(5), leaf(5))


def test_batch_norm_of_halves_with_float32_parameters():
    x = images((3, 5, 4, 6), dtype=torch.bfloat16)
    check(torch.native_batch_norm, x.detach(), None, None, *running(5), True, 0.1, 1e-5)
    check(F.batch_norm, x, *running(5), leaf(5), leaf(5), True)


def test_batch_norm_of_halves_uses_unrounded_statistics():
    """The CPU rounds them to bfloat16 first, so float32 is the reference."""
    x = (30 + torch.randn(3, 5, 4, 6)).bfloat16()
    want = F.batch_norm(x.float(), None, None, training=True).bfloat16()
    assert_matches(F.batch_norm(x.to("keel"), None, None, training=True), want)


def test_batch_norm_update_stats():
    check(torch.batch_norm_update_stats, torch.randn(3, 5, 7), *running(5), 0.3)


@pytest.mark.parametrize("channels_last", [False, True])
@pytest.mark.parametrize("groups", [1, 3, 6])
def test_group_norm(groups, channels_last):
    x = images((2, 6, 5, 3), channels_last)
    check(F.group_norm, x, groups, leaf(6), leaf(6))
    check(F.group_norm, x, groups)


@pytest.mark.parametrize(
    ("batch", "shape"),
    [
        pytest.param((7, 11), (10,), marks=pytest.mark.modes),
        pytest.param((5,), (8, 36), marks=pytest.mark.modes),
        ((3,), (9001,)),  # too long for registers
        ((), (10,)),
        ((0,), (10,)),
    ],
)
def test_layer_and_rms_norm(batch, shape):
    x = images(batch + shape)
    check(F.layer_norm, x, shape, leaf(*shape), leaf(*shape))
    check(F.layer_norm, x, shape)
    check(F.rms_norm, x, shape, leaf(*shape))


def test_layer_norm_of_halves():
    x = (400 * torch.randn(2, 64)).half()  # the squares overflow
    check(torch.native_layer_norm, x, (64,), None, None, 1e-5)
    check(F.layer_norm, x.requires_grad_(), (64,), leaf(64), leaf(64), tolerance=(2e-3, 1e-3))


@pytest.mark.parametrize(
    "norm",
    [
        lambda x: F.layer_norm(x, (288,)),
        lambda x: F.group_norm(x, 2),
        lambda x: F.batch_norm(x, None, None, training=True),
    ],
)
def test_variance_is_stable_far_from_zero(norm):
    x = 4096 + torch.randn(3, 4, 288)
    # The mean itself is only stored to 2^-11.
    assert_matches(norm(x.to("keel")), norm(x.double()).float(), (0, 2e-3))


def test_rms_norm_of_float64():
    x, weight = leaf(3, 8, dtype=torch.float64), leaf(8, dtype=torch.float64)
    check(F.rms_norm, x, (8,), weight, tolerance=(1e-12, 1e-12))


@pytest.mark.parametrize(("dim", "shape"), [(0, (4, 1, 1)), (2, (1, 1, 3))])
def test_weight_norm(dim, shape):
    check(torch._weight_norm, leaf(4, 5, 3), leaf(*shape), dim)


@pytest.mark.parametrize(
    "call",
    [
        lambda x: F.layer_norm(x, (5,)),
        lambda x: F.layer_norm(x, (4,), x[0, 0].half()),
        lambda x: F.layer_norm(x.long(), (4,)),
        lambda x: F.group_norm(x, 2),
        lambda x: F.batch_norm(x, x[0, 0], x[0, 0]),
    ],
)
def test_bad_input_raises_as_on_the_cpu(call):
    for device in ("cpu", "keel"):
        with pytest.raises(RuntimeError):
            call(torch.ones(2, 3, 4, device=device))
