import pytest
import torch
from oracle import REALS, assert_matches, check, gapped


def check_factory(factory, *args, tolerance=(2e-7, 0), **kwargs):
    assert_matches(factory(*args, **kwargs, device="keel"), factory(*args, **kwargs), tolerance)


@pytest.mark.modes
@pytest.mark.parametrize("dtype", [torch.int64, torch.int32, torch.uint8, *REALS])
def test_arange(dtype):
    for args in [(0,), (250,), (3, 100, 7), (90, 2, -3)]:
        check_factory(torch.arange, *args, dtype=dtype, tolerance=(0, 0))


def test_arange_does_not_round_its_step():
    want = torch.arange(-1000, 1000, 0.1, dtype=torch.float64).float()
    assert_matches(torch.arange(-1000, 1000, 0.1, device="keel"), want, (1.2e-7, 1e-10))


def test_large_integers_stay_exact():
    check_factory(torch.arange, 2**60 + 1, 2**60 + 900, 3)
    check_factory(torch.arange, 2**62, -(2**61), -(2**55) - 1)
    got = torch.linspace(2**60, 2**60 + 10, 6, dtype=torch.int64, device="keel")
    assert got.tolist() == [2**60 + 2 * i for i in range(6)]


@pytest.mark.gpu
def test_arange_past_2_to_the_31():
    x = torch.arange(2**31 + 5, dtype=torch.uint8, device="keel")
    assert x[[3, 2**30 + 1, -1]].tolist() == [3, 1, 4]


@pytest.mark.filterwarnings("ignore:torch.range is deprecated")
def test_range():
    check_factory(torch.range, 1, 4, 0.5)
    check_factory(torch.range, 10, 0, -3, dtype=torch.int64)


@pytest.mark.parametrize("steps", [0, 1, 2, 7, 1000])
def test_linspace(steps):
    check_factory(torch.linspace, -2.5, 7, steps, tolerance=(1e-6, 1e-6))
    check_factory(torch.linspace, 40, -13, steps, dtype=torch.int32)
    if steps > 1:
        ends = torch.linspace(0.1, 0, steps, device="keel").cpu()[[0, -1]]
        assert torch.equal(ends, torch.tensor([0.1, 0]))


def test_logspace():
    assert torch.logspace(0, 6, 7, device="keel").tolist() == [10**i for i in range(7)]
    check_factory(torch.logspace, -30, 45, 61, tolerance=(1e-6, 0))
    check_factory(torch.logspace, 0, 3, 7, base=-2.0)


@pytest.mark.parametrize("dtype", [torch.float32, torch.bool, torch.float64])
def test_eye(dtype):
    for shape in [(0,), (3,), (2, 5), (4, 1)]:
        check_factory(torch.eye, *shape, dtype=dtype)


@pytest.mark.modes
def test_strided_out():
    out = gapped(torch.zeros(2, 3)).t()
    check(lambda out: torch.arange(6, out=out), out)
    check(lambda out: torch.linspace(0, 1, 6, out=out), out)
    check(lambda out: torch.eye(3, 2, out=out), out)


def test_bad_arguments():
    for args in [(0, 5, 0), (5, 0, 1), (0, float("inf"))]:
        with pytest.raises(RuntimeError):
            torch.arange(*args, device="keel")
    with pytest.raises(ValueError, match="step must be nonzero"):
        torch.arange(0, 5, 0.5, dtype=torch.int64, device="keel")
    with pytest.raises(RuntimeError, match="non-negative"):
        torch.linspace(0, 1, -1, device="keel")
    with pytest.raises(RuntimeError, match="greater or equal to 0"):
        torch.eye(-1, device="keel")
