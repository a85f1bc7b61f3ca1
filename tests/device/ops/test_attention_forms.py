"""Attention that is differentiated twice, or takes nested tensors."""

import pytest
import torch
import torch.nn.functional as F
from oracle import check
from torch.nn.attention import SDPBackend, sdpa_kernel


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


def test_multi_head_attention_gives_the_weights_of_a_nested_tensor():
    layer = torch.nn.MultiheadAttention(8, 2, batch_first=True).eval()

    @torch.no_grad()
    def attend(short, long):
        tokens = torch.nested.nested_tensor([short, long])
        result, weights = layer.to(short.device)(tokens, tokens, tokens)
        return *result.unbind(), weights

    check(attend, torch.randn(2, 8), torch.randn(5, 8))
