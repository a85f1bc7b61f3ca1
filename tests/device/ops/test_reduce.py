"""Sums, extremes, counts, variances, norms and distances."""

import pytest
import torch
import torch_keel
from oracle import INTEGERS, assert_matches, check, gapped

NAN, INF = float("nan"), float("inf")


def small_integers(*shape, dtype=torch.float32):
    """Their sums are exact in any order, so a lost or repeated element always shows."""
    return torch.randint(0, 9, shape).to(dtype)


@pytest.mark.modes
@pytest.mark.parametrize(
    ("shape", "dims"),
    [
        ((7, 13), (1,)),
        ((7, 13), (0,)),
        ((5, 288), (1,)),
        ((300, 24), (0,)),
        ((70_001,), (0,)),  # in parts
        ((9000, 3), (0,)),
        ((3, 40_000), (1,)),
        ((2, 3000), (0,)),
        ((6, 5, 4, 4), (0, 2, 3)),
        ((6, 5, 7), (1,)),
        ((3, 4, 5, 2, 3), (0, 2, 4)),  # more groups of dimensions than a kernel takes
    ],
)
def test_sum_counts_every_element_once(shape, dims):
    check(torch.sum, small_integers(*shape), dims, tolerance=(0, 0))


@pytest.fixture
def gpu_plan():
    """The workgroups and unrolling that a GPU uses."""
    for name, value in (("reduce.workgroup", 256), ("reduce.unroll", 4)):
        torch_keel._C.set_tuned(name, value)
    yield
    for name in ("reduce.workgroup", "reduce.unroll"):
        torch_keel._C.set_tuned(name, None)


@pytest.mark.parametrize("dim", [0, 1])
def test_sum_with_a_gpus_plan(gpu_plan, dim):
    for shape in ((3, 50_000), (5000, 12)):
        check(torch.sum, small_integers(*shape), dim, tolerance=(0, 0))


@pytest.mark.parametrize("dims", [None, (0,), (1,), (2,), (0, 2), (-1, -2)])
def test_sum_of_any_layout(dims):
    x = small_integers(6, 9, 8)
    for view in (gapped(x), x.permute(2, 0, 1), x[1:, 2:7, 1:], x[:, :1].expand(6, 5, 8)):
        check(torch.sum, view, dims)
        check(torch.mean, view, dims, keepdim=True)


def test_more_dimensions_than_a_view_holds():
    x = small_integers(3, 4)
    shape = [3, *[1] * 30, 4]
    assert_matches(x.to("keel").view(shape).sum(0).flatten(), x.sum(0))


def test_alignment_does_not_change_the_bits():
    values = torch.randn(64, 4096)
    aligned = values.to("keel")
    shifted = torch.empty(values.numel() + 1, device="keel")[1:].view_as(values).copy_(aligned)
    for dim in (None, 0, 1):
        assert torch.equal(aligned.sum(dim), shifted.sum(dim))
        assert torch.equal(aligned.var(dim), shifted.var(dim))


def test_long_sums_stay_accurate():
    x = torch.full((1,), 0.1, device="keel").expand(1 << 22)
    assert x.sum().item() == pytest.approx(0.1 * (1 << 22), rel=5e-6)


@pytest.mark.parametrize("dtype", [torch.float16, torch.bfloat16])
def test_halves_accumulate_in_float32(dtype):
    x = (40 + torch.randn(3, 6000)).to(dtype)
    check(torch.mean, x, 1)
    check(torch.sum, x, 1, dtype=torch.float32)


@pytest.mark.parametrize("dtype", [*INTEGERS, torch.bool])
def test_integers(dtype):
    x = (torch.randint(-100, 100, (4, 37)) * 3**25).to(dtype)
    check(torch.sum, x, 1)
    check(torch.max, x, 1)
    check(torch.min, x, 1)


def test_elements_are_converted_before_they_are_added():
    x = torch.tensor([[0.6, 0.6, 200.7], [-0.9, 0.0, 0.0]])
    for dtype in (torch.int64, torch.bool, torch.float16):
        check(torch.sum, x, 1, dtype=dtype)
    check(torch.sum, torch.tensor([100, 100, 100]), dtype=torch.int8)
    check(torch.mean, torch.tensor([1, 2, 4]), dtype=torch.float32)


def test_prod_and_nansum():
    check(torch.prod, 1 + torch.randn(3, 50) / 10, 1)
    check(torch.prod, torch.arange(1, 31))  # wraps
    check(torch.nansum, torch.tensor([[1, NAN, 2], [NAN, NAN, NAN], [INF, 1, NAN]]), 1)
    check(torch.trace, torch.randn(4, 6, requires_grad=True))


def test_hash():
    check(torch.hash_tensor, torch.randn(4, 37), 1)
    check(torch.hash_tensor, torch.randint(-100, 100, (4, 37), dtype=torch.int32), 1)


SPECIAL = torch.tensor(
    [
        [1, NAN, 9, NAN, 0],
        [-INF] * 5,
        [INF, 2, INF, -INF, -INF],
        [3, 7, 7, -2, -2],
        [0, -0.0] * 2 + [0],
    ]
)


@pytest.mark.modes
@pytest.mark.parametrize(
    "op", [torch.max, torch.min, torch.argmax, torch.argmin, torch.amax, torch.amin]
)
def test_extremes_take_the_first_tie_and_keep_nan(op):
    check(op, SPECIAL, 1)
    check(op, SPECIAL, 0, keepdim=True)
    check(op, SPECIAL)
    check(op, small_integers(2, 30_001), 1)


def test_argmax_of_everything_counts_in_logical_order():
    x = small_integers(5, 6, 7)
    for view in (x.transpose(0, 2), x[0].t(), x[:, :1].expand(5, 3, 7)):
        check(torch.argmax, view)


def test_aminmax():
    check(torch.aminmax, torch.randn(5, 7))
    check(torch.aminmax, SPECIAL, dim=1)


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.float32])
def test_counts(dtype):
    x = torch.ones(4, 512).to(dtype)
    x[0] = 0
    x[1, 300] = 0
    for op in (torch.any, torch.all, torch.count_nonzero):
        check(op, x, 1)
        check(op, x)
    check(torch.any, x, ())


def test_equal():
    x = torch.arange(6.0, device="keel")
    assert torch.equal(x, x.clone())
    assert not torch.equal(x, x.view(2, 3))
    assert not torch.equal(x, x.clamp(max=4))
    assert not torch.equal(x / 0, x / 0)
    with pytest.raises(RuntimeError, match="device"):
        torch.equal(x, x.cpu())


@pytest.mark.parametrize("dim", [None, 0, 1])
def test_variance_far_from_zero(dim):
    x = 1000 + torch.randn(900, 44)
    check(torch.var_mean, x, dim, tolerance=(2e-4, 0))
    check(torch.std, x, dim, correction=0, tolerance=(2e-4, 0))


def test_variance_of_equal_values_is_zero():
    assert torch.full((5000,), 1e30, device="keel").var().item() == 0


def test_variance_without_freedom_warns():
    with pytest.warns(UserWarning, match="degrees of freedom"):
        assert torch.ones(1, device="keel").var().isnan().item()


@pytest.mark.parametrize("order", [0, 1, 2, 3.5, -1, INF, -INF])
def test_vector_norms(order):
    x = torch.randn(5, 33)
    x[0, 3] = 0
    check(torch.linalg.vector_norm, x, order, 1)
    check(torch.ops.aten.norm, x, order, [1])


def test_norm_of_one_element_does_not_overflow():
    check(torch.linalg.vector_norm, torch.tensor([[-1e30]]), dim=1)


def test_foreach_reductions():
    tensors = [torch.randn(size) for size in (1, 33, 20_000)]
    check(torch._foreach_norm, [*tensors, torch.ones(0), gapped(torch.randn(3, 5))])
    check(torch._foreach_max, tensors)


def test_logsumexp():
    check(torch.logsumexp, SPECIAL, 1)
    check(torch.logsumexp, (100 * torch.randn(3, 9001)).requires_grad_(), 1)


def test_renorm():
    x = torch.randn(4, 5, 3)
    check(torch.renorm, x, 2, 1, 3.0)
    check(torch.renorm, x.requires_grad_(), 2, 1, 3.0)
    check(torch.Tensor.renorm_, gapped(torch.randn(4, 5)), 2, 0, 2.0)


@pytest.mark.parametrize("order", [0, 1, 2, 0.5, INF])
def test_distances(order):
    x = torch.randn(2, 1, 4, 5, requires_grad=True)
    check(torch.cdist, x, torch.randn(3, 6, 5, requires_grad=True), order)
    repeated = torch.randn(5, 3)[[0, 1, 2, 3, 4, 0]]
    check(torch.pdist, repeated.requires_grad_(), order)


@pytest.mark.parametrize(
    "op", [torch.sum, torch.mean, torch.prod, torch.any, torch.all, torch.logsumexp]
)
def test_empty_and_scalar_inputs(op):
    for x in (torch.ones(0, 3), torch.ones(3, 0), torch.tensor(2.5)):
        check(op, x, 0)


def test_strided_and_resized_outputs():
    x = torch.randn(5, 7)
    check(lambda x, out: torch.sum(x, 1, out=out[:, 2]), x, torch.zeros(5, 4))
    check(lambda x, out: torch.mean(x, 0, out=out), x, torch.zeros(0))
    values, indices = gapped(torch.zeros(5)), gapped(torch.zeros(5, dtype=torch.int64))
    check(lambda x, *out: torch.max(x, 1, out=out), x, values, indices)


@pytest.mark.parametrize(
    ("call", "error"),
    [
        (lambda x: x.sum(2), IndexError),
        (lambda x: x.sum((0, -2)), RuntimeError),
        (lambda x: x[:0].max(), RuntimeError),
        (lambda x: x[:0].argmax(0), IndexError),
        (lambda x: x.long().mean(), RuntimeError),
        (lambda x: x.long().var(), RuntimeError),
        (lambda x: x.bool().argmax(), RuntimeError),
    ],
)
def test_bad_input_raises_as_on_the_cpu(call, error):
    for device in ("cpu", "keel"):
        with pytest.raises(error):
            call(torch.ones(2, 3, device=device))


@pytest.mark.gpu
def test_past_two_to_the_31_elements():
    x = torch.ones((1 << 31) + 12, dtype=torch.uint8, device="keel")
    x[-3] = 5
    assert x.sum().item() == x.numel() + 4
    assert x.argmax().item() == x.numel() - 3
    assert x.view(-1, 4).sum(0).tolist() == [x.numel() // 4 + extra for extra in (0, 4, 0, 0)]
