"""Attention skips what a causal mask hides, and reads shared keys and values where they lie."""

import pytest
import torch
import torch.nn.functional as F
from compiled import check, count_calls, leaf, randn

CAUSAL = "skips what its causal mask hides"


def with_mask(make):
    def attend(x, padding):
        rows = torch.arange(x.size(2), device=x.device)
        mask = make(rows[None, None, :, None], rows[None, None, None, :], padding[:, None, None])
        return F.scaled_dot_product_attention(x, x.sin(), x.cos(), mask)

    return attend


MASKS = {
    "causal": (lambda query, key, shown: key <= query, True),
    "padded": (lambda query, key, shown: (query >= key) & shown, True),
    "a window": (lambda query, key, shown: (key <= query) & (key > query - 3), True),
    "a prefix": (lambda query, key, shown: (key <= query) | shown, False),
    "one ahead": (lambda query, key, shown: key <= query + 1, False),
    "the future": (lambda query, key, shown: key >= query, False),
}


@pytest.mark.parametrize("name, dynamic", [*((name, False) for name in MASKS), ("padded", True)])
def test_a_mask_is_causal_only_if_it_hides_the_future(name, dynamic, caplog, routes):
    make, is_causal = MASKS[name]
    check(with_mask(make), leaf(2, 3, 9, 8), randn(2, 9) > -0.5, tolerance=1e-5, dynamic=dynamic)
    assert (CAUSAL in caplog.text) == is_causal and routes() == ["traced"]


def test_keys_and_values_are_not_copied_for_each_head(caplog):
    def attend(query, key, value, mask):
        key, value = (x[:, :, None].expand(2, 2, 3, 5, 8).reshape(2, 6, 5, 8) for x in (key, value))
        return F.scaled_dot_product_attention(query, key, value, mask)

    arguments = leaf(2, 6, 4, 8), leaf(2, 2, 5, 8), leaf(2, 2, 5, 8), randn(4, 5)
    compiled = check(attend, *arguments, tolerance=1e-5)
    assert "shared keys and values" in caplog.text
    assert count_calls("aten::clone", compiled, *arguments) < count_calls(
        "aten::clone", attend, *arguments
    )
