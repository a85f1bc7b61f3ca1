"""Cumulative operators."""

import pytest
import torch
from oracle import INTEGERS, assert_matches, check, gapped


@pytest.mark.modes
@pytest.mark.parametrize("shape", [(), (0, 3), (5, 7), (3, 5000), (700, 33)], ids=str)
def test_cumsum_along_each_dimension(shape):
    x = torch.randint(-9, 10, shape).float()
    for dim in range(max(len(shape), 1)):
        check(torch.cumsum, x, dim)
        check(torch.Tensor.cumsum_, gapped(x), dim)


@pytest.mark.parametrize("rows", [300, 4224, 17_000])
def test_totals_that_need_a_tree(rows):
    check(torch.cumsum, torch.randint(-9, 10, (rows, 17)).float(), 0)


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool], ids=str)
def test_integers_widen(dtype):
    check(torch.cumsum, torch.randint(-(2**40), 2**40, (2, 300)).to(dtype), 1)


def test_input_is_converted_first():
    check(torch.cumsum, 50 * torch.rand(40), 0, dtype=torch.int8)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16], ids=str)
def test_halves_accumulate_in_fp32(dtype):
    sums = torch.ones(5000, dtype=dtype, device="keel").cumsum(0)
    assert_matches(sums, torch.arange(1.0, 5001).to(dtype), tolerance=(0, 0))


def test_cumprod():
    x = torch.randn(4, 9)
    x[1, 3] = 0
    check(torch.cumprod, x.requires_grad_(), 1)
    check(torch.cumprod, torch.randint(-3, 4, (2, 50)) | 1, 1)


def test_cumprod_does_not_overflow_in_parts():
    x = torch.tensor([[0, 1, 1, 1, 1e30, 1e30, 1, 2], [1e-30, 1, 1, 1, 1e30, 1e30, 1e30, -1]])
    check(torch.cumprod, x, 1)


@pytest.mark.parametrize("scan", [torch.cummax, torch.cummin])
def test_running_extremes(scan):
    x = torch.randint(400, (3, 5000)).float()
    x[0, 4500], x[0, 4700], x[1, :9], x[2, :9] = torch.nan, torch.nan, torch.inf, -torch.inf
    check(scan, x, 1)
    check(scan, torch.randn(6, 4, requires_grad=True), 0)
    check(scan, torch.randint(2**62, 2**62 + 9, (70,)), 0)


def test_logcumsumexp():
    check(torch.logcumsumexp, torch.randn(3, 40, requires_grad=True), 1)
    x = 100 * torch.randn(3, 30)
    x[0, :5], x[1, 7:9], x[2, 11] = -torch.inf, torch.inf, torch.nan
    check(torch.logcumsumexp, x, 1)


def test_logcumsumexp_keeps_small_terms_beside_a_large_one():
    x = torch.cat([torch.tensor([10_000.0]), torch.full((300,), 9990.0)])
    check(torch.logcumsumexp, x, 0, tolerance=(0, 1e-3))  # one ULP


@pytest.mark.gpu
@pytest.mark.parametrize("shape", [(20_000_003,), (3000, 3001)], ids=str)
def test_long_scans(shape):
    x = torch.randint(-9, 10, shape, dtype=torch.int32)
    for dim in range(len(shape)):
        check(torch.cumsum, x, dim)
    check(torch.nonzero, x > 7)
