"""Products of float32 as pairs of bfloat16, which the user must ask for."""

import contextlib
import itertools

import pytest
import torch
from oracle import copy_to
from overrides import tiles
from torch_keel import _C

LAYOUTS = list(itertools.product((False, True), repeat=2))
SETTINGS = {
    "high": lambda: torch.set_float32_matmul_precision("high"),
    "medium": lambda: torch.set_float32_matmul_precision("medium"),
    "allow_tf32": lambda: setattr(torch.backends.cuda.matmul, "allow_tf32", True),
    "fp32_precision": lambda: setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32"),
}


@pytest.fixture(autouse=True)
def restore_precision():
    yield
    torch.set_float32_matmul_precision("highest")


def has_pairs():
    """A software driver runs the same kernel on pairs of float16."""
    device = torch.keel.get_device_properties()
    return ("f16" if device.is_software else "bf16") in {shape[0] for shape in device.matrix_shapes}


def pairs_wherever_allowed():
    shape = None
    if torch.keel.get_device_properties().is_software:  # large tiles are slow to compile
        shape = (16, 16, 16, 8, 8, 1) if has_pairs() else (16, 32, 4, 4, 4, 1)
    return tiles(shape, as_gpu=1, pairs=1, splits=1)


def multiply(a, b):
    """The product, and whether matrix cores computed it."""
    a, b = copy_to(a, "keel"), copy_to(b, "keel")
    _C.start_profile()
    product = a @ b
    paired = any("FRAGMENT_TYPE" in kernel[0] for kernel in _C.stop_profile())
    return product.cpu(), paired


def as_tf32(values):
    """Rounded to the nearest number of 11 significant bits."""
    return ((values.contiguous().view(torch.int32) + 0x1000) & ~0x1FFF).view(torch.float32).double()


def assert_better_than_tf32(got, a, b):
    """TF32 is given exact sums here, which real matrix cores do not have."""
    exact, scale = a.double() @ b.double(), a.double().abs() @ b.double().abs()
    ours, theirs = (((x - exact) / scale).abs() for x in (got.double(), as_tf32(a) @ as_tf32(b)))
    assert ours.max() <= min(theirs.max(), 2**-14)
    assert ours.mean() <= theirs.mean() / 2


@pytest.mark.parametrize("setting", SETTINGS)
def test_each_setting_allows_pairs(setting):
    a, b = torch.randn(24, 40), torch.randn(24, 40).T
    SETTINGS[setting]()
    with pairs_wherever_allowed():
        got, paired = multiply(a, b)
    assert paired == has_pairs()
    assert_better_than_tf32(got, a, b)


def test_the_default_is_true_float32():
    a, identity = torch.randn(512, 512), torch.eye(512)
    with tiles(as_gpu=1, pairs=1):
        got, paired = multiply(a, identity)
    assert not paired
    assert torch.equal(got, a)


@pytest.mark.parametrize(
    ("layout", "sizes"),
    [
        pytest.param(LAYOUTS[1], (36, 20, 100), marks=pytest.mark.modes),
        (LAYOUTS[2], (36, 20, 101)),
        (LAYOUTS[0], (19, 21, 37)),
        *(pytest.param(layout, (700, 300, 520), marks=pytest.mark.gpu) for layout in LAYOUTS),
    ],
)
@pytest.mark.parametrize("draw", [torch.randn, torch.rand])
def test_pairs_are_more_accurate_than_tf32(draw, layout, sizes):
    """With positive values, a bias in rounding would not cancel."""
    m, n, k = sizes
    a = draw(k, m).T if layout[0] else draw(m, k)
    b = draw(n, k).T if layout[1] else draw(k, n)
    SETTINGS["high"]()
    with pairs_wherever_allowed():
        assert_better_than_tf32(multiply(a, b)[0], a, b)


@pytest.mark.parametrize("scales", [(1e37, 1e-3), (1e-30, 1e30), (1e-15, 1e-15), (1e-34, 1e10)])
def test_large_and_tiny_values(scales):
    a, b = torch.randn(24, 40) * scales[0], torch.randn(24, 40).T * scales[1]
    a[0, 0] = a[0, 0] if scales[0] < 1 else torch.finfo(torch.float32).max
    SETTINGS["high"]()
    is_software = torch.keel.get_device_properties().is_software  # its pairs lack the range
    with contextlib.nullcontext() if is_software else pairs_wherever_allowed():
        got = multiply(a, b)[0]
    assert torch.allclose(got[0].double(), a[0].double() @ b.double(), rtol=1e-2)
    assert_better_than_tf32(got[1:], a[1:], b)


def test_infinities_and_nans_go_where_float32_puts_them():
    a, b = torch.randn(24, 40), torch.randn(24, 40).T
    a[1, 3], a[2, 3], a[3, 5], a[4, 6:8] = torch.inf, -torch.inf, torch.nan, torch.inf
    b[3, :4] = torch.tensor([0, 1, -2, -torch.inf])  # whole numbers have no low part
    b[9, 7] = torch.nan
    a.view(torch.int32)[5, 0], a.view(torch.int32)[6, 0] = 0x7F800001, -1  # the outermost NaNs
    SETTINGS["high"]()
    with pairs_wherever_allowed():
        got = multiply(a, b)[0]
    torch.testing.assert_close(got, (a[:, :, None] * b).sum(1), rtol=0, atol=1e-3, equal_nan=True)


@pytest.mark.gpu
def test_a_sum_that_overflows_is_infinite():
    a, b = (torch.rand(24, 40) + 1) * 1e30, (torch.rand(40, 24) + 1) * -1e30
    SETTINGS["high"]()
    with pairs_wherever_allowed():
        assert multiply(a, b)[0].isneginf().all()


@pytest.mark.gpu
def test_pairs_are_used_only_where_they_pay():
    SETTINGS["high"]()
    assert multiply(torch.randn(2048, 2048), torch.randn(2048, 2048))[1] == has_pairs()
    assert not multiply(torch.randn(2048, 2048), torch.randn(2048, 1))[1]
