"""Gathers and cross entropy run their neighbours' pointwise work, and keep its bits."""

import pytest
import torch
import torch.nn.functional as F
from fusing import compare, fuse_at_first_sight, on_device  # noqa: F401
from overrides import tuned


@pytest.mark.modes
@pytest.mark.parametrize("features", [8, 7])
def test_a_gather_scales_what_it_picks(features):
    def messages(wait, table, index, weights):
        return wait(table.index_select(0, index)) * weights

    index = torch.randint(20, (50,)).to("keel")
    with tuned(gather_least_carried=0):
        assert compare(messages, on_device((20, features)), index, on_device((50, 1))) == 1


@pytest.mark.parametrize("classes", [40, 9001])
def test_cross_entropy_keeps_its_bits_behind_a_cast(classes):
    def step(wait, logits, target):
        loss = wait(F.cross_entropy(wait(logits.float()), target))
        return loss.detach(), torch.autograd.grad(loss, logits)

    logits = on_device((6, classes), torch.bfloat16).requires_grad_()
    compare(step, logits, torch.randint(classes, (6,)).to("keel"))


def test_only_one_fp32_copy_of_cast_logits_gets_memory():
    logits = on_device((64, 65537), torch.bfloat16).requires_grad_()
    target = torch.randint(65537, (64,)).to("keel")
    torch.keel.synchronize()
    torch.keel.empty_cache()
    torch.keel.reset_peak_memory_stats()
    before = torch.keel.memory_reserved()
    F.cross_entropy(logits.float(), target).item()
    assert torch.keel.max_memory_reserved() - before < 3 * logits.nbytes
