"""Compares attention and its gradients with a float64 reference."""

import pytest
import torch

# Errors are relative to the largest element. The halves round weights and results once each.
ERRORS = {torch.float32: 1e-5, torch.float16: 2e-3, torch.bfloat16: 1.6e-2}
# One type for each inner product. A software driver has the same one for both.
PRODUCTS = [torch.float32, pytest.param(torch.float16, marks=pytest.mark.gpu)]


def with_gradients(function, tensors, upstream):
    result = function(*tensors)
    leaves = [t for t in tensors if t.requires_grad]
    gradients = torch.autograd.grad(result, leaves, upstream.to(result.dtype).to(result.device))
    return [result.detach(), *gradients]


def assert_near(got, want, dtype):
    for actual, expected in zip(got, want, strict=True):
        assert actual.shape == expected.shape
        bound = ERRORS[dtype] * max(expected.abs().max().item(), 1.0)
        torch.testing.assert_close(actual.cpu().double(), expected, rtol=0, atol=bound)


def widened(tensor):
    wide = tensor.detach().double() if tensor.is_floating_point() else tensor
    return wide.requires_grad_(tensor.requires_grad)
