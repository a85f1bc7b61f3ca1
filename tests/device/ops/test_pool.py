import pytest
import torch
import torch.nn.functional as F
from oracle import INTEGERS, REALS, check, copy_to, gapped

NAN, INF = float("nan"), float("inf")


def images(*shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).requires_grad_()


def layouts(x):
    last = {4: torch.channels_last, 5: torch.channels_last_3d}.get(x.dim(), torch.contiguous_format)
    return x, gapped(x), x.detach().contiguous(memory_format=last).requires_grad_()


@pytest.mark.modes
@pytest.mark.parametrize(
    "options",
    [
        {"kernel_size": 2},
        {"kernel_size": 3, "stride": 2, "padding": 1},
        {"kernel_size": 3, "stride": 1, "ceil_mode": True},
        {"kernel_size": 2, "stride": 3, "padding": 1, "ceil_mode": True},
        {"kernel_size": 1, "stride": 2},
        {"kernel_size": (4, 2), "stride": (1, 3), "padding": (2, 1), "dilation": (2, 3)},
    ],
    ids=str,
)
@pytest.mark.parametrize("shape", [(2, 5, 12, 16), (3, 9, 7), (0, 2, 8, 8)], ids=str)
def test_max_pool2d(shape, options):
    for x in layouts(images(*shape)):
        check(F.max_pool2d, x, return_indices=True, **options)


def test_max_pool_in_one_and_three_dimensions():
    check(F.max_pool1d, images(2, 3, 21), 3, 2, 1, 2, return_indices=True)
    for x in (*layouts(images(2, 3, 5, 6, 7)), images(3, 1, 6, 7)):
        check(F.max_pool3d, x, (2, 3, 2), (1, 2, 3), 1, (1, 1, 2), True, return_indices=True)


@pytest.mark.parametrize("size", [2, 3, 4])
def test_max_pool_picks_ties_and_nan_as_the_cpu_does(size):
    x = torch.tensor([NAN, -INF, -INF, -INF, 0.0, 1.0, INF])[torch.randint(7, (2, 3, 9, 9))]
    x[0, 0] = -INF
    check(F.max_pool2d, x.requires_grad_(), size, 2, 1, return_indices=True)


@pytest.mark.parametrize("dtype", INTEGERS, ids=str)
def test_max_pool_of_integers(dtype):
    limits = torch.iinfo(dtype)
    x = torch.tensor([limits.min, limits.min, limits.min + 1, limits.max], dtype=dtype)
    check(F.max_pool2d, x[torch.randint(4, (2, 6, 6))], 2, return_indices=True)


@pytest.mark.parametrize("dtype", REALS[1:], ids=str)
def test_half_types(dtype):
    x = images(2, 3, 8, 8, dtype=dtype)
    check(F.max_pool2d, x, 2)
    check(F.avg_pool2d, x, 2)


@pytest.mark.parametrize(
    "options",
    [
        pytest.param({"kernel_size": 3, "stride": 2, "padding": 1}, marks=pytest.mark.modes),
        {"kernel_size": 3, "stride": 2, "padding": 1, "count_include_pad": False},
        {"kernel_size": 4, "stride": 3, "padding": 1, "ceil_mode": True},
        {"kernel_size": 2, "stride": 3, "divisor_override": -3},
    ],
    ids=str,
)
def test_average_pool(options):
    for x in layouts(images(2, 5, 9, 11)):
        check(F.avg_pool2d, x, **options)
    check(F.avg_pool3d, images(2, 5, 6, 7), **options)
    check(F.avg_pool2d, torch.randint(-(2**40), 2**40, (2, 9, 11)), **options)


@pytest.mark.parametrize("size", [(3, 4), (11, 1), (7, 20), (0, 2)], ids=str)
def test_adaptive_pools(size):
    for x in layouts(images(2, 5, 7, 9)):
        x = x if all(size) else x.detach()
        check(F.adaptive_avg_pool2d, x, size)
        check(F.adaptive_max_pool2d, x, size, return_indices=True)
    if all(size):
        check(F.adaptive_avg_pool3d, images(2, 5, 7, 9), (2, *size))
        check(F.adaptive_max_pool3d, images(2, 5, 7, 9), (2, *size), return_indices=True)


def test_adaptive_windows_whose_bounds_pass_32_bits():
    check(F.adaptive_avg_pool1d, images(1, 100_003), 70_001)


@pytest.mark.parametrize("rank", [2, 3])
def test_fractional_max_pool(rank):
    pool = getattr(F, f"fractional_max_pool{rank}d")
    x, samples = images(2, 3, *(8, 11, 13)[-rank:]), torch.rand(2, 3, rank)
    check(pool, x, (2, 3, 2)[-rank:], (3, 5, 9)[-rank:], None, True, samples)


@pytest.mark.parametrize("rank", [1, 2, 3])
def test_max_unpool(rank):
    def pool_and_unpool(x):
        pooled = getattr(F, f"max_pool{rank}d")(x, 2, return_indices=True)
        return getattr(F, f"max_unpool{rank}d")(*pooled, 2)

    check(pool_and_unpool, images(2, 3, *(4, 6, 8)[-rank:]))


@pytest.mark.parametrize(
    "pool",
    [
        lambda x: F.max_pool2d(x, 2),
        lambda x: F.avg_pool2d(x, 2),
        lambda x: F.adaptive_avg_pool2d(x, 3),
        lambda x: F.max_pool3d(x[:, :, None], 1),
    ],
)
def test_results_keep_the_memory_format(pool):
    for x in layouts(images(2, 5, 8, 8)):
        assert pool(copy_to(x, "keel")).stride() == pool(x).stride()


def test_out_is_written_through_its_strides():
    def into_slices(x, values, indices):
        out, where = values[:, 1::2, :3], indices.transpose(1, 2)
        torch.ops.aten.max_pool2d_with_indices.out(x, [2], out=out, indices=where)

    x, values = torch.randn(2, 6, 6), torch.zeros(2, 6, 5)
    check(into_slices, x, values, torch.zeros(2, 3, 3, dtype=torch.int64))


def test_bad_arguments_raise():
    x = torch.ones(1, 2, 4, 4, device="keel")
    indices = torch.zeros(1, 2, 2, 2, dtype=torch.int64, device="keel")
    backward = torch.ops.aten.max_pool2d_with_indices_backward
    for call in (
        lambda: F.max_pool2d(x, 5),
        lambda: F.max_pool3d(x, 2, padding=2),
        lambda: F.max_pool3d(x, 2, stride=-1),
        lambda: F.avg_pool2d(x.int(), 2),
        lambda: F.adaptive_avg_pool2d(x[..., :0], 2),
        lambda: backward(x[..., :2, :2], x, [2], [2], [0], [1], False, indices.int()),
        lambda: torch.ops.aten._adaptive_avg_pool2d_backward(x[:, :1], x),
    ):
        with pytest.raises(RuntimeError):
            call()
    with pytest.raises(IndexError):
        F.max_unpool2d(x[..., :2, :2], indices + 16, 2).cpu()


@pytest.mark.parametrize("index", [99, -3, 2**32, 15], ids=["past", "before", "wide", "elsewhere"])
def test_a_bad_index_in_the_backward_pass_raises(index):
    aten = torch.ops.aten
    image, gradient = torch.ones(1, 1, 4, 4, device="keel"), torch.ones(1, 1, 2, 2, device="keel")
    indices = torch.tensor([[[[index, 2], [8, 10]]]], device="keel")
    calls = [
        lambda: aten.max_pool2d_with_indices_backward(gradient, image, 2, 2, 0, 1, False, indices),
        lambda: aten.adaptive_max_pool2d_backward(gradient, image, indices),
        lambda: aten.max_pool3d_with_indices_backward(
            gradient[..., None], image[..., None], (2, 2, 1), (2, 2, 1), 0, 1, False,
            indices[..., None],
        ),
    ]  # fmt: skip
    if index != 15:  # these have no windows
        calls.append(lambda: F.max_unpool2d(gradient, indices, 2))
        calls.append(lambda: aten.fractional_max_pool2d_backward(gradient, image, 2, 2, indices))
    for call in calls:
        with pytest.raises(IndexError, match=str(index)):
            call().cpu()


def test_a_window_that_meets_only_padding_gives_no_gradient():
    x = torch.ones(1, 1, 2, 2, device="keel", requires_grad=True)
    F.max_pool2d(x, 2, 1, 1, dilation=3).sum().backward()
    assert x.grad.tolist() == [[[[0, 0], [0, 0]]]]
