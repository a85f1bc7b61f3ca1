import pytest
import torch
from oracle import INTEGERS, REALS, check, gapped

CASTABLE = (*REALS, *INTEGERS, torch.bool, torch.float64, torch.complex64, torch.complex128)
STORED = (*CASTABLE, torch.uint16, torch.uint32, torch.uint64, torch.float8_e4m3fn)
ROUTES = [("cpu", "keel"), ("keel", "cpu"), ("keel", "keel")]

pytestmark = pytest.mark.filterwarnings("ignore:Casting complex values")


def values(dtype, *shape):
    x = torch.rand(shape, dtype=torch.complex128 if dtype.is_complex else torch.float64) * 100
    return x > 50 if dtype == torch.bool else x.to(dtype)


def bits(tensor):
    return tensor.cpu().resolve_conj().resolve_neg().contiguous().view(torch.uint8).tolist()


@pytest.mark.parametrize("dtype", STORED)
def test_every_type_survives_a_round_trip(dtype):
    x = values(dtype, 5, 7)
    on_device = x.to("keel")
    assert bits(on_device.t().contiguous()) == bits(x.t())
    assert on_device[3, 4].item() == x[3, 4].item()


def test_a_copy_keeps_nan_payloads_and_denormals():
    x = torch.tensor([0x7FC12345, 0x7F800001, 1, -(2**31)], dtype=torch.int32).view(torch.float32)
    assert bits(gapped(x).to("keel").clone()) == bits(x)


@pytest.mark.parametrize("dtype", CASTABLE)
def test_casts_to_and_from_float32(dtype):
    x, y = values(torch.float32, 37), values(dtype, 37)
    assert bits(x.to("keel").to(dtype)) == bits(x.to(dtype))
    assert bits(y.to("keel").float()) == bits(y.float())
    assert bits(x.to("keel", dtype)) == bits(x.to(dtype))
    assert bits(y.to("keel", torch.float32)) == bits(y.float())
    assert bits(y.to("keel").to("cpu", torch.float32)) == bits(y.float())


@pytest.mark.fallback
@pytest.mark.filterwarnings("ignore:keel", "ignore:ComplexHalf")
def test_rare_casts_take_the_fallback():
    x, target = torch.tensor([0, 2j, 3]).to(torch.chalf), torch.bool
    before = torch.keel.stats()["cpu_fallbacks"]
    assert bits(x.to("keel").to(target)) == bits(x.to(target))
    assert torch.keel.stats()["cpu_fallbacks"] == before + 1


@pytest.mark.modes
@pytest.mark.parametrize(("source", "target"), ROUTES)
@pytest.mark.parametrize("dtype", [torch.float32, torch.uint8])
def test_gaps_are_left_alone(source, target, dtype):
    x, canvas = values(dtype, 6, 9), values(dtype, 8, 12)
    got = canvas.to(target, copy=True)
    for into, data in ((canvas, x), (got, x.to(source))):
        into[1:7, 1::4].copy_(data[:, ::3])
        into[:, 2:4].t().copy_(data[2, 1:])
        into[7, 5:].copy_(data[5, 8])
    assert torch.equal(got.cpu(), canvas)


@pytest.mark.parametrize(("source", "target"), ROUTES)
@pytest.mark.parametrize("dtype", [torch.complex64, torch.complex128])
def test_conjugate_and_negative_views(source, target, dtype):
    x = values(dtype, 9)
    for view in (torch.conj, torch._neg_view, lambda t: t.conj().imag):
        want = view(x)
        plain = torch.empty(9, dtype=want.dtype, device=target)
        assert bits(plain.copy_(view(x.to(source)))) == bits(want)
        flipped = view(torch.empty(9, dtype=dtype, device=target))
        assert bits(flipped.copy_(want.resolve_conj().resolve_neg().to(source))) == bits(want)


@pytest.mark.parametrize("dtype", [torch.half, torch.int32])
def test_resolving_a_negative_view(dtype):
    check(lambda x: torch._neg_view(x).resolve_neg(), values(dtype, 9))


def test_more_dimensions_than_a_kernel_takes():
    x = values(torch.float32, 2, 3, *[1] * 16, 2, 2)
    check(lambda t: t.permute(*reversed(range(t.dim()))).contiguous(), x)
    check(lambda t: t.fill_(3), x)


def test_the_source_may_be_overwritten_at_once():
    staging = torch.empty(20_000)
    uploads = [staging.fill_(i).to("keel", non_blocking=True) for i in range(8)]
    staging.fill_(-1)
    assert [upload.cpu().unique().tolist() for upload in uploads] == [[i] for i in range(8)]


def test_copies_within_one_storage():
    def shuffle(x):
        x.copy_(x.view(40))
        x[:10].copy_(x[25:35])
        x[10:30:2].copy_(x[11:31:2])

    check(shuffle, torch.arange(40.0))


def test_bad_copies_raise_as_on_the_cpu():
    x = torch.zeros(8, device="keel")
    with pytest.raises(RuntimeError, match="refer to a single memory location"):
        x[1:].copy_(x[:-1])
    with pytest.raises(RuntimeError, match="more than one element of the written-to tensor"):
        x[:1].expand(8).copy_(torch.ones(8))
    with pytest.raises(RuntimeError, match="must match the size"):
        x.copy_(torch.ones(3))
    with pytest.raises(RuntimeError, match="doesn't match the broadcast shape"):
        x.copy_(torch.ones(2, 8))
    assert x.tolist() == [0] * 8


def test_empty_tensors():
    assert torch.empty(0, 3).to("keel").half().cpu().shape == (0, 3)


def test_a_download_may_go_on_without_its_caller():
    x = torch.arange(6.0, device="keel").view(2, 3)
    pinned = torch.zeros(3, 2, dtype=torch.float16, pin_memory=True)
    pinned.copy_(x.t(), non_blocking=True)
    host = (x * 2).to("cpu", non_blocking=True)
    x.zero_()
    back = host.to("keel", non_blocking=True)
    (x + 1).to("cpu", non_blocking=True)  # its target is gone before it arrives
    torch.keel.synchronize()
    assert pinned.tolist() == [[0, 3], [1, 4], [2, 5]]
    assert host.tolist() == back.tolist() == [[0, 2, 4], [6, 8, 10]]
