"""Compares Keel with PyTorch on the CPU."""

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

REALS = (torch.float32, torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
TOLERANCES = {  # (rtol, atol)
    torch.float32: (1e-4, 1e-5),
    torch.float16: (2e-3, 1e-3),
    torch.bfloat16: (1.6e-2, 1e-2),
}


def copy_to(tensor, device):
    """Copy a tensor with its storage, so that its strides, gaps and offset survive."""
    storage = torch.empty(0, dtype=tensor.dtype).set_(tensor.untyped_storage())
    moved = storage.to(device, copy=True)
    moved = moved.as_strided(tensor.shape, tensor.stride(), tensor.storage_offset())
    return moved.requires_grad_(tensor.requires_grad)


def gapped(tensor):
    """The same values, at an odd offset and with a gap after each element."""
    wide = torch.zeros(2 * tensor.numel() + 1, dtype=tensor.dtype)
    view = wide[1::2].view(tensor.shape)
    return view.copy_(tensor.detach()).requires_grad_(tensor.requires_grad)


def assert_matches(got, want, tolerance=None):
    """`got`, on Keel, has the structure, dtypes and values of `want`. NaN equals NaN."""
    for actual, expected in zip(tree_leaves(got), tree_leaves(want), strict=True):
        if not isinstance(expected, torch.Tensor):
            assert actual == expected
            continue
        assert actual.device.type == "keel"
        rtol, atol = 0, 0
        if expected.is_floating_point() or expected.is_complex():
            rtol, atol = tolerance or TOLERANCES.get(expected.dtype.to_real(), (0, 0))
        torch.testing.assert_close(
            actual.detach().cpu(), expected.detach(), rtol=rtol, atol=atol, equal_nan=True
        )


def assert_as_close_as_eager(outcome, compiled, function, tensors, **precision):
    """`compiled` is as close to float64 as `function` is. `outcome` runs one and lists results."""
    exact = outcome(function, tensors, "cpu", torch.float64)
    got, eager = (outcome(one, tensors, **precision) for one in (compiled, function))
    for actual, usual, want in zip(got, eager, exact, strict=True):
        assert actual.dtype == usual.dtype
        rounding = 4 * torch.finfo(torch.float32).eps * want.norm()
        assert (actual - want).norm() <= 1.25 * (usual - want).norm() + rounding


def _evaluate(function, device, args, kwargs):
    args, kwargs = tree_map_only(torch.Tensor, lambda t: copy_to(t, device), (args, kwargs))
    tensors = [t for t in tree_leaves((args, kwargs)) if isinstance(t, torch.Tensor)]
    leaves = [t for t in tensors if t.requires_grad]
    result = function(*args, **kwargs)
    outputs = [t for t in tree_leaves(result) if isinstance(t, torch.Tensor) and t.requires_grad]
    gradients = ()
    if leaves and outputs:
        rng = torch.Generator().manual_seed(1)
        kinds = [torch.complex64 if t.is_complex() else torch.float32 for t in outputs]
        upstream = [
            torch.randn(t.shape, generator=rng, dtype=kind).to(t.dtype).to(device)
            for t, kind in zip(outputs, kinds, strict=True)
        ]
        gradients = torch.autograd.grad(outputs, leaves, upstream, allow_unused=True)
    return result, tensors, gradients


def check(function, *args, tolerance=None, **kwargs):
    """Call `function` on both devices with copies of the CPU arguments, and compare its result,
    the arguments afterwards, and the gradients of those that require them."""
    want = _evaluate(function, "cpu", args, kwargs)
    assert_matches(_evaluate(function, "keel", args, kwargs), want, tolerance)
