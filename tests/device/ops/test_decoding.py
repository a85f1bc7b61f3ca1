"""Attention for a few queries, whose keys are shared out."""

import pytest
import torch
import torch.nn.functional as F
from oracle import check, copy_to, gapped
from overrides import tuned


def operands(queries, keys, size, dtype=torch.float32, value=None):
    shapes = [(2, 4, queries, size), (2, 2, keys, size), (2, 2, keys, value or size)]
    return [torch.randn(shape).to(dtype) for shape in shapes]


def attend(*tensors, **options):
    return F.scaled_dot_product_attention(*tensors, enable_gqa=True, **options)


@pytest.mark.modes
@pytest.mark.parametrize("splits", [1, 3])
@pytest.mark.parametrize(
    ("dtype", "queries", "keys", "size", "value"),
    [
        (torch.bfloat16, 1, 301, 64, 64),
        (torch.float32, 3, 70, 22, 9),
        (torch.float16, 2, 9, 256, 4),
    ],
)
def test_splits_of_the_keys(dtype, queries, keys, size, value, splits):
    with tuned(attention_key_splits=splits):
        check(attend, *operands(queries, keys, size, dtype, value))


@pytest.mark.parametrize("splits", [1, 3])
def test_masks_and_gradients(splits):
    """One query sees nothing, one sees nothing of a split, and one has a huge negative mask."""
    tensors = [tensor.requires_grad_() for tensor in operands(4, 30, 16)]
    mask = torch.randn(4, 30)
    mask[0], mask[1, :20] = -torch.inf, -torch.inf
    with tuned(attention_key_splits=splits):
        check(attend, *tensors, attn_mask=mask)
        check(attend, *tensors, is_causal=True, scale=0.3)
        mask[2] = torch.finfo(torch.float32).min
        check(attend, *(tensor.detach() for tensor in tensors), attn_mask=mask)


def test_a_nan_spreads_only_to_its_heads():
    query, key, value = operands(1, 40, 16)
    key[0, 0, 39, 3], value[1, 1, 39, 5] = torch.nan, torch.inf
    check(attend, query, key, value)


def test_the_layout_changes_no_bit():
    tensors = operands(1, 40, 16)
    dense = attend(*(tensor.to("keel") for tensor in tensors))
    assert torch.equal(dense, attend(*(copy_to(gapped(tensor), "keel") for tensor in tensors)))
