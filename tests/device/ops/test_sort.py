"""Sorting, and what is built on it."""

import pytest
import torch
from oracle import INTEGERS, REALS, assert_matches, check, gapped


def extremes(dtype, *shape):
    """Many ties among the values that a sort is most likely to misplace."""
    if dtype.is_floating_point:
        alphabet = [torch.nan, -torch.nan, torch.inf, -torch.inf, 0.0, -0.0, 1.5, -2.0, 1e-40]
    elif dtype == torch.bool:
        alphabet = [False, True]
    else:
        limits = torch.iinfo(dtype)
        alphabet = [limits.min, limits.min + 1, limits.max - 1, limits.max, 0, 1]
    return torch.tensor(alphabet, dtype=dtype)[torch.randint(len(alphabet), shape)]


def distinct(*shape):
    return torch.randperm(torch.Size(shape).numel()).view(shape).float()


@pytest.mark.parametrize("descending", [False, True])
@pytest.mark.parametrize("dtype", [*REALS, *INTEGERS, torch.bool, torch.float64], ids=str)
def test_sort_is_stable(dtype, descending):
    check(torch.sort, extremes(dtype, 3, 70), stable=True, descending=descending)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
@pytest.mark.parametrize("length", [0, 1, 2, 513, 2049, 9000])
def test_sort_of_any_length(length, dtype):
    check(torch.sort, extremes(dtype, length, 2), stable=True, dim=0)


def test_sort_keeps_the_sign_of_zero():
    x = torch.tensor([0.0, -0.0, -1.0, 0.0, -0.0])
    assert_matches(x.to("keel").sort().values.view(torch.int32), x.sort().values.view(torch.int32))


def test_sort_on_any_strides():
    x = distinct(3, 2, 4, 2, 3, 2).permute(5, 3, 1, 4, 2, 0)
    check(torch.sort, x.requires_grad_(), dim=4)
    check(torch.sort, torch.tensor(2.0))
    indices = gapped(torch.zeros(4, 9, dtype=torch.int64))
    check(lambda x, i: torch.sort(x, out=(x, i)), gapped(distinct(4, 9)), indices)


@pytest.mark.parametrize("largest", [False, True])
@pytest.mark.parametrize(("length", "k"), [(9, 0), (9, 4), (9000, 1), (9000, 300), (9000, 2500)])
def test_topk(length, k, largest):
    check(torch.topk, distinct(2, length).requires_grad_(), k, largest=largest)


@pytest.mark.parametrize("keepdim", [False, True])
def test_order_statistics(keepdim):
    x = distinct(4, 10, 3)
    x[0, 3], x[1, :, 0], x[2, 5:8, 1] = torch.nan, torch.nan, torch.nan
    check(lambda x: (x.median(1, keepdim), x.median(), x.nanmedian()), x)
    check(lambda x: x.nanmedian(1, keepdim).values, x)
    check(lambda x: x.kthvalue(3, 1, keepdim), distinct(4, 10, 3).requires_grad_())
    check(lambda x: (x.median(0, keepdim), x.mode(0, keepdim)), torch.randint(4, (12, 5)))
    check(lambda x: (x.median(0, keepdim), x.mode(0, keepdim), x.kthvalue(1)), torch.tensor(3.0))


@pytest.mark.parametrize("unique", [torch.unique, torch.unique_consecutive])
def test_unique(unique):
    both = {"return_inverse": True, "return_counts": True}
    for x in (torch.randint(9, (5, 20)) + 2**53, torch.empty(0, 2), torch.tensor(1.5)):
        check(unique, x, **both)
    check(unique, torch.tensor([2.0, 2.0, torch.nan, torch.nan, 1.0]))
    for dim in (0, 1):
        check(unique, torch.randint(2, (30, 5)).float(), dim=dim, **both)


@pytest.mark.parametrize("right", [False, True])
def test_searchsorted(right):
    sequence, values = torch.randint(9, (3, 11)).float(), torch.randint(-1, 10, (3, 7))
    ordered, sorter = sequence.sort()
    check(torch.searchsorted, ordered, values, right=right, out_int32=True)
    check(torch.searchsorted, sequence, values.float(), right=right, sorter=sorter)
    check(torch.searchsorted, ordered[0].long(), 4.5, right=right)
    check(torch.bucketize, extremes(torch.float32, 4, 6), ordered[0], right=right)
    check(torch.bucketize, values, values[0, :0], right=right)


@pytest.mark.parametrize("invert", [False, True])
def test_isin(invert):
    elements = extremes(torch.float32, 5, 6)
    for tested in ([torch.nan, 1.5, torch.nan, torch.nan, 0.0], [torch.inf, torch.nan], [-2], []):
        check(torch.isin, elements, torch.tensor(tested), invert=invert)
    check(torch.isin, elements, 1.5, invert=invert)
    check(torch.isin, 1.5, elements, invert=invert)


def test_histograms():
    x, weights, bins = torch.randn(300), torch.rand(300), torch.randint(20, (300,))
    check(lambda b, w: (b.bincount(minlength=25), b.bincount(w), b.bincount(b)), bins, weights)
    check(lambda x: (x.histc(7), x.histc(5, -1, 1), x[:1].histc(3)), x)
    check(torch.histogram, x, 6, weight=weights, density=True)
    check(torch.histogram, x, torch.tensor([-1.0, 0.0, 0.1, 2.0]))
    check(torch.histogramdd, x.view(100, 3), [2, 3, 4], density=True)


@pytest.mark.gpu
@pytest.mark.parametrize("dtype", [torch.float32, torch.int64], ids=str)
def test_long_sorts(dtype):
    x = torch.randint(-(2**20), 2**20, (3_000_001,)).to(dtype)
    check(torch.sort, x, stable=True, descending=True)
    check(torch.topk, distinct(4, 200_000).to(dtype), 2000)
    check(torch.unique, x, return_inverse=True, return_counts=True)
