"""SyncBatchNorm's operators, given the parts of a batch as ranks would, against BatchNorm."""

import pytest
import torch
import torch.nn.functional as F
from torch.testing import assert_close

EPS, MOMENTUM = 1e-5, 0.3


@pytest.mark.parametrize(
    ("dtype", "affine"), [(torch.float32, True), (torch.float32, False), (torch.bfloat16, True)]
)
def test_the_parts_give_the_whole(dtype, affine):
    x = (torch.randn(5, 3, 4, 2) + 3).to(dtype, memory_format=torch.channels_last)
    grad = torch.randn_like(x)
    leaves = [x.float(), torch.randn(3), torch.randn(3)][: 3 if affine else 1]
    weight, bias = [each.keel() for each in leaves[1:]] or [None, None]
    running = [torch.randn(3), torch.rand(3)]
    on_device = [each.keel() for each in running]
    leaves = [each.detach().requires_grad_() for each in leaves]
    expected = F.batch_norm(leaves[0], *running, *leaves[1:], training=True, momentum=MOMENTUM)
    expected_grads = torch.autograd.grad(expected, leaves, grad.float())

    parts, grads = x.keel().split([1, 4]), grad.keel().split([1, 4])
    counts = torch.tensor([8, 32], dtype=torch.int32, device="keel")
    stats = map(torch.stack, zip(*(torch.batch_norm_stats(p, EPS) for p in parts), strict=True))
    stats = torch.batch_norm_gather_stats_with_counts(
        parts[0], *stats, *on_device, MOMENTUM, EPS, counts.float()
    )
    outputs = [torch.batch_norm_elemt(part, weight, bias, *stats, EPS) for part in parts]
    pairs = list(zip(grads, parts, strict=True))
    sums = [torch.batch_norm_backward_reduce(*p, *stats, weight, True, True, True) for p in pairs]
    sums = [first + second for first, second in zip(*sums, strict=True)]
    inputs = [torch.batch_norm_backward_elemt(*p, *stats, weight, *sums[:2], counts) for p in pairs]

    assert_close(torch.cat(outputs).cpu(), expected.to(dtype))
    assert_close(torch.cat(inputs).cpu(), expected_grads[0].to(dtype))
    assert_close([each.cpu() for each in on_device], running)
    if affine:
        assert_close([each.cpu() for each in sums[2:]], list(expected_grads[1:]))
