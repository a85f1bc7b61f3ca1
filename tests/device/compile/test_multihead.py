"""nn.MultiheadAttention's self-attention runs without its copies."""

import pytest
import torch
from compiled import check, leaf, randn
from torch import nn

LEAN = "without its copies"


def future():
    return torch.ones(5, 5, dtype=torch.bool, device="keel").triu(1)


def padding():
    return torch.arange(5, device="keel") >= torch.tensor([[5], [3]], device="keel")


CASES = {
    "plain": (True, dict),
    "causal": (False, lambda: {"attn_mask": future(), "is_causal": True}),
    "padded": (True, lambda: {"attn_mask": future(), "key_padding_mask": padding()}),
    "a bias for each head": (False, lambda: {"attn_mask": randn(4, 5, 5)}),
    "with its weights": (True, lambda: {"need_weights": True}),
}


@pytest.mark.parametrize("name", CASES)
def test_the_results_and_gradients(name, caplog, routes):
    def attend(layer, x, options):
        mixed, weights = layer(x, x, x, **{"need_weights": False} | options)
        return mixed.transpose(0, 1).reshape(-1), weights

    batch_first, make_options = CASES[name]
    layer = nn.MultiheadAttention(16, 2, batch_first=batch_first).to("keel")
    x = leaf(2, 5, 16) if batch_first else leaf(5, 2, 16)
    check(attend, layer, x, make_options(), tolerance=1e-5)
    assert (LEAN in caplog.text) == (name != "with its weights") and routes() == ["traced"]
