"""The kernels that depend on the width of a subgroup. Run this with --like, as `make test` does."""

import pytest
import torch
import torch.nn.functional as F
from oracle import check
from overrides import tiles, tuned

EXACT = (0, 0)


def whole_numbers(*shape, dtype=torch.float16):
    """Sums of their products are exact in fp32, so any order of adding gives the same bits."""
    return torch.randint(-2, 3, shape).to(dtype)


def test_the_subgroups_are_as_wide_as_asked(request):
    device = torch.keel.get_device_properties()
    assert device.has_subgroups
    assert device.subgroup_size == {"rdna3": 64, "xe2": 16}[request.config.getoption("like")]


@pytest.mark.parametrize("dtype", [torch.float32, torch.float16])
@pytest.mark.parametrize("sizes", [(136, 72, 88), (35, 33, 37)], ids=["wide", "narrow"])
def test_product(sizes, dtype):
    m, n, k = sizes
    check(
        torch.mm,
        whole_numbers(m, k, dtype=dtype),
        whole_numbers(k, n, dtype=dtype),
        tolerance=EXACT,
    )


def test_largest_product_tile():
    part = (64, 64) if torch.keel.get_device_properties().subgroup_size == 64 else (16, 32)
    with tiles((128, 128, 32, *part, 1), splits=1):
        check(torch.mm, whole_numbers(72, 136).T, whole_numbers(136, 72).T, tolerance=EXACT)


def test_convolution():
    with tuned(conv_winograd=0):
        images, filters = whole_numbers(2, 16, 9, 9), whole_numbers(24, 16, 3, 3)
        check(lambda x, w: F.conv2d(x, w, padding=1), images, filters, tolerance=EXACT)


def attention_operands(dtype):
    return [torch.randn(1, 2, length, 64).to(dtype) for length in (70, 83, 83)]


def test_attention_on_matrix_cores():
    operands = [each.requires_grad_() for each in attention_operands(torch.float16)]
    check(F.scaled_dot_product_attention, *operands, is_causal=True, tolerance=(1e-2, 1e-2))


def test_plain_attention():
    """Only its forward pass uses subgroups."""
    operands = attention_operands(torch.float32)
    check(F.scaled_dot_product_attention, *operands, is_causal=True, tolerance=(1e-5, 1e-5))


@pytest.mark.parametrize(
    "function",
    [
        lambda x: x.softmax(-1),
        lambda x: F.layer_norm(x, x.shape[1:]),
        lambda x: x.sum(-1),
        lambda x: x.argmax(-1),
        lambda x: x.cumsum(-1),
        lambda x: (x > 0).nonzero(),
    ],
    ids=["softmax", "layer_norm", "sum", "argmax", "cumsum", "nonzero"],
)
def test_rows(function):
    check(function, torch.randn(3, 4000), tolerance=(1e-4, 1e-4))
    check(function, torch.randn(9, 100), tolerance=(1e-4, 1e-4))
