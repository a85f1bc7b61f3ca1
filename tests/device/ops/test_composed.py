import pytest
import torch
from oracle import assert_matches, check, gapped


def test_cross():
    a, b = torch.randn(4, 3, 5, requires_grad=True), torch.randn(1, 3, 5, requires_grad=True)
    check(torch.linalg.cross, gapped(a), b, dim=1)
    check(torch.linalg.cross, torch.randint(2**30, (6, 3)), torch.randint(2**30, (6, 3)))


def reversed_in_memory(tensor):
    dims = tuple(reversed(range(tensor.dim())))
    return torch.zeros(tensor.shape[::-1], device="keel").permute(dims)


def test_narrow_copy_into_a_strided_out():
    x = torch.randn(5, 4, 3)
    out = torch.narrow_copy(x.to("keel"), 1, 1, 2, out=reversed_in_memory(x[:, 1:3]))
    assert_matches(out, x[:, 1:3])


@pytest.mark.fallback
def test_the_fallback_hides_an_outs_strides_from_the_cpu():
    """Some of the CPU's own kernels write outside an `out` like this."""

    def flat_copy(x, *, out):
        out.view(-1).copy_(x.flatten())

    torch.library.define("keel_test::flat_copy", "(Tensor x, *, Tensor(a!) out) -> ()")
    torch.library.impl("keel_test::flat_copy", "cpu", flat_copy)
    matrices = torch.randn(3, 5, 5)
    out = reversed_in_memory(matrices)
    torch.ops.keel_test.flat_copy(matrices.to("keel"), out=out)
    assert_matches(out, matrices)
