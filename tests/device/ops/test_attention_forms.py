"""Attention that is differentiated twice, and flex_attention."""

import pytest
import torch
import torch.nn.functional as F
from oracle import check
from torch.nn.attention import SDPBackend, flex_attention, sdpa_kernel


@pytest.mark.parametrize("causal", [False, True])
def test_a_gradient_penalty_through_default_attention(causal):
    def slopes(query, key, value, bias):
        options = {"is_causal": True} if causal else {"attn_mask": bias}
        backends = [SDPBackend.MATH] if query.is_cpu else [SDPBackend.OVERRIDEABLE]
        with sdpa_kernel(backends):
            out = F.scaled_dot_product_attention(query, key, value, enable_gqa=True, **options)
        return torch.autograd.grad(out.square().sum(), (query, key, value), create_graph=True)

    shapes = (2, 4, 5, 8), (2, 2, 5, 8), (2, 2, 5, 8), (5, 5)
    check(slopes, *(torch.randn(s, requires_grad=True) for s in shapes), tolerance=(1e-3, 1e-4))


@pytest.mark.filterwarnings("ignore:flex_attention called without")
def test_flex_attention_with_a_score_function_and_a_block_mask():
    def near(batch, head, row, column):
        return (row - column).abs() < 4

    def tilted(score, batch, head, row, column):
        return score - 0.1 * (row - column).abs()

    def attend(query, key, value):
        if query.is_keel:
            blocks = flex_attention.create_block_mask(near, None, None, 20, 20, "keel")
            return flex_attention.flex_attention(query, key, value, tilted, blocks)
        places = 0, 0, torch.arange(20)[:, None], torch.arange(20)
        bias = tilted(0, *places).masked_fill(~near(*places), -torch.inf)
        return F.scaled_dot_product_attention(query, key, value, bias)

    check(attend, *(torch.randn(1, 2, 20, 16, requires_grad=True) for _ in range(3)))


def test_multi_head_attention_gives_the_weights_of_a_nested_tensor():
    layer = torch.nn.MultiheadAttention(8, 2, batch_first=True).eval()

    @torch.no_grad()
    def attend(short, long):
        tokens = torch.nested.nested_tensor([short, long])
        result, weights = layer.to(short.device)(tokens, tokens, tokens)
        return *result.unbind(), weights

    check(attend, torch.randn(2, 8), torch.randn(5, 8))
