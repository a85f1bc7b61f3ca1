"""Interpolation, padding, patches, shuffles and grid sampling."""

import pytest
import torch
import torch.nn.functional as F
from oracle import REALS, check, gapped

RANKS = {"nearest": (1, 2, 3), "nearest-exact": (1, 2, 3), "linear": (1,), "bilinear": (2,)}
RANKS |= {"trilinear": (3,), "bicubic": (2,)}


def images(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


@pytest.mark.parametrize(
    ("mode", "rank"), [(mode, rank) for mode, ranks in RANKS.items() for rank in ranks]
)
def test_interpolate(mode, rank):
    x = images(2, 5, *(3, 7, 10)[-rank:])
    for corners in (None,) if mode.startswith("nearest") else (False, True):
        options = {"mode": mode, "align_corners": corners}
        for size in ((5, 13, 4), (3, 7, 10), (1, 1, 1), (6, 14, 41)):
            check(F.interpolate, x, size[-rank:], **options)
        for factor in (0.6, 1.7, 2.0):
            check(F.interpolate, gapped(x), scale_factor=factor, **options)
        check(F.interpolate, images(1, 1, *(1,) * rank), 5, **options)


@pytest.mark.modes
@pytest.mark.parametrize("mode", ["bilinear", "bicubic"])
def test_antialiasing(mode):
    x = images(2, 3, 23, 17)
    for size in ((5, 4), (23, 6), (30, 40), (1, 2)):
        check(F.interpolate, x, size, mode=mode, antialias=True)
    check(F.interpolate, x, scale_factor=0.37, mode=mode, antialias=True, align_corners=True)


@pytest.mark.parametrize("dtype", REALS, ids=str)
def test_interpolate_channels_last(dtype):
    x = images(2, 6, 5, 4, dtype=dtype).detach().contiguous(memory_format=torch.channels_last)
    result = F.interpolate(x.to("keel"), scale_factor=2, mode="bilinear")
    assert result.is_contiguous(memory_format=torch.channels_last)
    check(F.interpolate, x.requires_grad_(dtype == torch.float32), scale_factor=2, mode="bilinear")


def test_nearest_copies_exactly():
    x = torch.tensor([[[-0.0, float("inf"), float("nan"), 1.5]]])
    result = F.interpolate(x.to("keel"), scale_factor=3).cpu()
    assert torch.equal(result.signbit(), x.repeat_interleave(3, -1).signbit())
    check(F.interpolate, x, scale_factor=3, tolerance=(0, 0))
    check(F.interpolate, torch.randint(256, (1, 3, 5, 5), dtype=torch.uint8), (7, 3))


@pytest.mark.modes
@pytest.mark.parametrize("mode", ["reflect", "replicate"])
@pytest.mark.parametrize(
    "padding", [(2, 3), (4, 4), (-1, 2), (3, -2, 0, 3), (1, 0, 3, 3, 2, 1)], ids=str
)
def test_pad(mode, padding):
    x = images(2, 5, *(3, 4, 5)[-len(padding) // 2 :])
    for source in (x, gapped(x), x[0].detach(), torch.randint(2**60, x.shape)):
        check(F.pad, source, padding, mode)


def test_padding_too_wide_to_reflect_raises():
    with pytest.raises(RuntimeError, match="Padding size should be less"):
        F.pad(torch.ones(1, 2, 3, device="keel"), (3, 0), "reflect")


@pytest.mark.modes
@pytest.mark.parametrize("options", [(2, 1, 0, 2), ((3, 2), (2, 3), (1, 4), (1, 2))], ids=str)
def test_unfold_and_fold(options):
    for x in (images(2, 3, 7, 8), gapped(images(5, 7, 8))):
        check(F.unfold, x, *options)
        check(F.fold, F.unfold(x, *options).detach().requires_grad_(), (7, 8), *options)


def test_shuffles():
    x = images(2, 8, 4, 6)
    check(F.pixel_shuffle, x, 2)
    check(F.pixel_unshuffle, x, 2)
    for source in (x, x.detach().mT, x.detach().contiguous(memory_format=torch.channels_last)):
        check(F.channel_shuffle, source, 4)


@pytest.mark.parametrize(
    ("mode", "rank"),
    [
        pytest.param("bilinear", 2, marks=pytest.mark.modes),
        ("nearest", 2),
        ("bicubic", 2),
        ("bilinear", 3),
        ("nearest", 3),
    ],
)
@pytest.mark.parametrize("border", ["zeros", "border", "reflection"])
def test_grid_sample(mode, rank, border):
    for size in ((3, 6, 7), (2, 1, 4)):
        x = images(2, 5, *size[-rank:])
        grid = (1.5 * torch.randn(2, *(2, 5, 4)[-rank:], rank)).requires_grad_()
        for corners in (False, True):
            options = {"mode": mode, "padding_mode": border, "align_corners": corners}
            check(F.grid_sample, x, grid, tolerance=(1e-4, 1e-4), **options)
        check(F.grid_sample, gapped(x), gapped(grid).detach(), **options)


def test_grid_sample_far_outside_reads_nothing():
    grid = torch.tensor([[[[1e30, 0.0], [0.0, -1e30], [3e9, 3e9]]]], device="keel")
    sampled = F.grid_sample(torch.ones(1, 2, 4, 4, device="keel"), grid, align_corners=False)
    assert sampled.cpu().eq(0).all()
