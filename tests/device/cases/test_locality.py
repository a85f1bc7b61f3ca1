"""An output depends on its own terms alone: what is elsewhere, however large, must not reach it."""

from functools import partial

import pytest
import torch
import torch.nn.functional as F
from oracle import check

NO_DATA = -3e30


def with_gradients(function, tensors):
    """The last tensor is the result's gradient."""
    leaves = [tensor.detach().requires_grad_() for tensor in tensors[:-1]]
    result = function(*leaves)
    return [t.detach().cpu() for t in (result, *torch.autograd.grad(result, leaves, tensors[-1]))]


def check_local(function, *shapes, dtype=torch.float32, layout=torch.contiguous_format):
    """Marks one element of the first argument, and then of the result's gradient. Whatever a NaN
    there does not reach in float64 on the CPU must keep its bits, and the rest must be NaN."""
    tensors = [torch.randn(shape).to(dtype) for shape in shapes]
    tensors.append(torch.randn(function(*(t.float() for t in tensors)).shape).to(dtype))

    def on_keel(tensors):
        first, *rest = (tensor.to("keel") for tensor in tensors)
        return with_gradients(function, [first.contiguous(memory_format=layout), *rest])

    def marked(which, value):
        copies = [tensor.clone() for tensor in tensors]
        copies[which][tuple(size // 2 for size in copies[which].shape)] = value
        return copies

    clean = on_keel(tensors)
    for which in (0, -1):
        exact = with_gradients(function, [t.double() for t in marked(which, torch.nan)])
        reached = [result.isnan() for result in exact]
        assert any(mask.any() for mask in reached)
        assert not all(mask.all() for mask in reached)
        for value in (torch.nan, torch.inf, max(NO_DATA, torch.finfo(dtype).min)):
            for got, before, mask in zip(
                on_keel(marked(which, value)), clean, reached, strict=True
            ):
                assert torch.equal(got[~mask], before[~mask]), (which, value)
                assert value is not torch.nan or got[mask].isnan().all(), which


def resize(mode, **options):
    """No sample falls on the end of a filter, where rounding decides which taps it has."""
    return partial(F.interpolate, size=(18, 8), mode=mode, **options)


IMAGES = (2, 6, 11, 13)
OPERATORS = {
    "conv2d": (partial(F.conv2d, padding=1), (2, 64, 12, 12), (64, 64, 3, 3)),
    "depthwise": (partial(F.conv2d, padding=2, groups=6), IMAGES, (6, 1, 5, 5)),
    "transposed": (partial(F.conv_transpose2d, stride=2), IMAGES, (6, 5, 3, 3)),
    "matmul": (torch.matmul, (67, 45), (45, 70)),
    "avg_pool": (partial(F.avg_pool2d, kernel_size=3, stride=2, padding=1), IMAGES),
    "adaptive_avg_pool": (partial(F.adaptive_avg_pool2d, output_size=(4, 5)), IMAGES),
    "bilinear": (resize("bilinear"), IMAGES),
    "bicubic": (resize("bicubic"), IMAGES),
    "antialiased": (resize("bilinear", antialias=True), IMAGES),
    "reflection": (partial(F.pad, pad=(2, 3, 1, 2), mode="reflect"), IMAGES),
    "fold": (partial(F.fold, output_size=(6, 7), kernel_size=3), (2, 18, 20)),
    "softmax": (partial(torch.softmax, dim=1), (9, 37)),
    "log_softmax": (partial(torch.log_softmax, dim=0), (9, 37)),
    "layer_norm": (partial(F.layer_norm, normalized_shape=(37,)), (9, 37)),
    "group_norm": (partial(F.group_norm, num_groups=3), IMAGES),
    "batch_norm": (lambda x: F.batch_norm(x, None, None, training=True), IMAGES),
    "std": (partial(torch.std, dim=0), (300, 37)),
    "cumsum": (partial(torch.cumsum, dim=1), (3, 20_001)),
}


@pytest.mark.parametrize("name", OPERATORS)
def test_an_element_reaches_only_what_depends_on_it(name):
    check_local(*OPERATORS[name])


@pytest.mark.gpu
@pytest.mark.parametrize(
    ("dtype", "layout"),
    [(torch.float32, torch.contiguous_format), (torch.bfloat16, torch.channels_last)],
    ids=str,
)
@pytest.mark.parametrize(
    ("x_shape", "weight_shape", "options"),
    [
        ((16, 64, 56, 56), (64, 64, 3, 3), {"padding": 1}),
        ((8, 64, 28, 28), (64, 64, 5, 5), {"padding": 2}),
        ((4, 3, 96, 96), (64, 3, 7, 7), {"padding": 3, "stride": 2}),
        ((4, 96, 27, 27), (96, 1, 7, 7), {"padding": 3, "groups": 96}),
    ],
)
def test_convolutions_of_real_size(x_shape, weight_shape, options, dtype, layout):
    check_local(partial(F.conv2d, **options), x_shape, weight_shape, dtype=dtype, layout=layout)


SIZES = [(2, 64, 24, 24), pytest.param((16, 64, 56, 56), marks=pytest.mark.gpu)]


@pytest.mark.parametrize("shape", SIZES, ids=str)
def test_a_no_data_marker_spoils_no_valid_output(shape):
    raster, weight = torch.randn(shape), torch.randn(64, 64, 3, 3) / 24
    edge = shape[3] // 2 + 1
    raster[..., edge:] = NO_DATA
    check(lambda x, w: F.conv2d(x, w, padding=1)[..., : edge - 1], raster, weight)


@pytest.mark.parametrize("shape", SIZES, ids=str)
def test_holes_in_a_mask_stay_exact_zeros(shape):
    mask = torch.ones(shape)
    mask[..., 6:19, 7:18] = 0
    check(F.conv2d, mask, torch.ones(64, 64, 3, 3), padding=1, tolerance=(0, 0))


@pytest.mark.parametrize("shape", SIZES, ids=str)
def test_a_masked_filter_is_causal(shape):
    def sees(image, weight):
        result = F.conv2d(image.requires_grad_(), weight, padding=1)[..., 9, 9].sum()
        return torch.autograd.grad(result, image)[0] != 0

    weight = torch.randn(64, 64, 3, 3)
    weight[..., 2, :] = weight[..., 1, 1:] = 0
    check(sees, torch.randn(shape), weight)


@pytest.mark.parametrize("shape", SIZES, ids=str)
def test_one_infinity_stays_infinite(shape):
    image = torch.rand(shape)
    image[0, 5, 10, 10] = torch.inf
    check(F.conv2d, image, 0.1 + torch.rand(64, 64, 3, 3), padding=1)


@pytest.mark.parametrize(
    ("shape", "dim"),
    [((8, 50_000), 1), ((20_000, 17), 0), pytest.param((30_000_001,), 0, marks=pytest.mark.gpu)],
    ids=str,
)
def test_a_running_sum_never_falls_and_is_flat_at_zeros(shape, dim):
    weights = torch.rand(shape) ** 12 * (torch.rand(shape) < 0.7)
    sums = weights.to("keel").cumsum(dim).cpu()
    steps = sums.diff(dim=dim, prepend=torch.zeros_like(sums.narrow(dim, 0, 1)))
    assert (steps >= 0).all()
    assert (steps[weights == 0] == 0).all()
    torch.testing.assert_close(sums, weights.cumsum(dim), rtol=2e-6, atol=1e-37)


def test_other_running_totals_keep_their_direction():
    x = torch.rand(4, 30_000, device="keel")
    assert ((1 - x**40 / 1000).cumprod(1).diff() <= 0).all()
    assert ((30 * x).logcumsumexp(1).diff() >= 0).all()


@pytest.mark.parametrize("scale", [1e-30, 1e-14, 1e18, 5e37])
@pytest.mark.parametrize("dim", [None, 0, 1])
def test_a_spread_leaves_the_range_only_where_the_result_does(scale, dim):
    x = scale * (1 + torch.randn(700, 30)).clamp(-5, 5)
    x[::7] /= 1e4
    check(torch.std_mean, x, dim, tolerance=(1e-5, 1e-6 * scale))
    check(torch.var, x, dim, tolerance=(1e-5, 0))


def test_a_spread_of_elements_far_apart_in_size():
    x = torch.tensor([[1e-30, 1, 3e38, -3e38], [0, 0, 0, 1e-35], [1e-35, 1, torch.inf, 2]])
    check(torch.std, x, 1, tolerance=(1e-6, 0))


@pytest.mark.parametrize("length", [40, 9000])
def test_an_infinity_in_rms_norm_leaves_zeros_beside_it(length):
    x = torch.randn(3, length)
    x[1, 7] = torch.inf
    check(F.rms_norm, x, (length,))
