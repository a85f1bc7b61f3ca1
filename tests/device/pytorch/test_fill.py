import pytest
import torch
from oracle import INTEGERS, REALS, check, copy_to, gapped

TYPES = (*REALS, *INTEGERS, torch.bool, torch.float64, torch.complex64, torch.complex128)


@pytest.mark.parametrize("dtype", [*TYPES, torch.uint16, torch.uint64, torch.float8_e4m3fn])
def test_fill_and_zero_leave_gaps_alone(dtype):
    want = torch.ones(12).to(dtype)
    got = want.to("keel")
    for x in (want, got):
        x[1::3].fill_(2.7 - 0.1j if dtype.is_complex else 2.7)
        x[::3].zero_()
    assert torch.equal(got.cpu().view(torch.uint8), want.view(torch.uint8))


@pytest.mark.parametrize(
    ("dtype", "value"),
    [
        (torch.int64, 2**62 + 1),
        (torch.uint8, -1),
        (torch.float64, 1e300),
        (torch.float64, 0.1),
        (torch.float32, -0.0),
        (torch.float16, float("-inf")),
        (torch.bfloat16, float("nan")),
    ],
)
def test_exact_values(dtype, value):
    got = torch.full((3,), value, dtype=dtype, device="keel").tolist()
    assert repr(got) == repr(torch.full((3,), value, dtype=dtype).tolist())


@pytest.mark.parametrize(
    ("dtype", "value"),
    [(torch.int8, 300), (torch.half, 1e6), (torch.float32, 1e300), (torch.int32, float("nan"))],
)
def test_overflow_raises(dtype, value):
    for device in ("cpu", "keel"):
        with pytest.raises(RuntimeError, match="without overflow"):
            torch.empty(3, dtype=dtype, device=device).fill_(value)


def test_one_half_may_overflow():
    check(lambda x: x.fill_(1e6), torch.zeros((), dtype=torch.half))


@pytest.mark.modes
def test_fill_from_a_tensor():
    check(lambda x, value: x.fill_(value), gapped(torch.zeros(5)), torch.tensor(3))
    check(lambda x: x.fill_(x[2]), torch.arange(5.0))
    check(lambda x: x.fill_(torch.tensor(4.0)), torch.arange(5.0))
    with pytest.raises(RuntimeError, match="0-dimension"):
        torch.empty(2, device="keel").fill_(torch.ones(1, device="keel"))


def test_an_expanded_tensor_can_be_filled():
    x = copy_to(torch.zeros(3).expand(4, 3), "keel")
    assert x.fill_(2).tolist() == [[2] * 3] * 4
