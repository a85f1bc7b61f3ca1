"""Runs work with and without fusion."""

import pytest
import torch
from overrides import tuned
from torch.utils._pytree import tree_map
from torch_keel import _C


@pytest.fixture(autouse=True)
def fuse_at_first_sight():
    with tuned(fusion_at_once=1):
        yield


def on_device(shape, dtype=torch.float32):
    return torch.randn(shape).to(dtype).to("keel")


def dispatches_of(action):
    before = torch.keel.stats()["dispatches"]
    result = action()
    return torch.keel.stats()["dispatches"] - before, result


def fused_kernels_of(action):
    """The names of the kernels that ran a chain, by themselves or as its carrier."""
    _C.start_profile()
    try:
        action()
    finally:
        names = [kernel[0] for kernel in _C.stop_profile()]
    return [name for name in names if "+" in name or " after " in name]


def _finished(tensor):
    torch.keel.synchronize()
    return tensor


def compare(work, *tensors):
    """Check that `work(wait, *tensors)` gives the same bits fused, and count its dispatches then.

    `work` passes each intermediate result through `wait`, which in the unfused run synchronises.
    """
    count, fused = dispatches_of(lambda: work(lambda tensor: tensor, *tensors))
    got, want = tree_map(torch.Tensor.cpu, (fused, work(_finished, *tensors)))
    torch.testing.assert_close(got, want, rtol=0, atol=0, equal_nan=True)
    return count
