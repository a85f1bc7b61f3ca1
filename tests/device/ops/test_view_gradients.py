"""The gradients of select and slice."""

import pytest
import torch
from fusing import dispatches_of, fuse_at_first_sight, on_device  # noqa: F401

PARTS = {
    "first": lambda x: x[0],
    "from the end": lambda x: x[:, -2],
    "innermost": lambda x: x[..., 5],
    "one element": lambda x: x[1, 2, 3],
    "half": lambda x: x[..., 4:],
    "third": lambda x: x[:, -4:-2],
    "all": lambda x: x[:, :99],
    "uneven": lambda x: x[..., 1:5],
    "stepped": lambda x: x[..., ::2],
    "nothing": lambda x: x[:, 3:3],
}


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64], ids=str)
@pytest.mark.parametrize("part", PARTS.values(), ids=PARTS)
def test_the_gradient_lies_among_zeros(part, dtype):
    x = torch.randn(3, 6, 8).to(dtype)
    upstream = part(x).clone()
    upstream.view(-1)[:2] = torch.tensor([torch.nan, -torch.inf])[: upstream.numel()]
    gradients = []
    for device in ("keel", "cpu"):
        leaf = x.to(device, copy=True).requires_grad_()
        turned = upstream.to(device).transpose(0, -1).contiguous().transpose(0, -1)
        gradients.append(torch.autograd.grad(part(leaf), leaf, turned)[0].cpu())
    torch.testing.assert_close(*gradients, rtol=0, atol=0, equal_nan=True)


def test_a_bad_index_raises():
    with pytest.raises(IndexError, match="out of range"):
        torch.ops.aten.select_backward(on_device((4,)), (3, 4), 0, 3)


def test_the_zeros_of_several_parts_never_reach_memory():
    x, upstream = on_device((3, 64, 64)).requires_grad_(), on_device((64, 64))
    count, (gradient,) = dispatches_of(
        lambda: torch.autograd.grad([x[0], x[1], x[2]], x, [upstream] * 3)
    )
    assert count == 1 + 3  # and the numbers of the parts
    assert torch.equal(gradient, upstream.expand_as(x))
