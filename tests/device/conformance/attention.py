"""Attention on the CPU, with the one rounding that sets a fused kernel's gradients apart."""

import torch


def with_fused_gradients(query, key, value, attn_mask=None, is_causal=False, **options):
    """A fused backward pass reads the result as it was stored, in half precision, where the math
    backend keeps fp32. PyTorch's own fused kernels do so too, but take only some samples."""
    dtype = query.dtype
    query, key, value = query.float(), key.float(), value.float()
    if options.get("enable_gqa"):
        key, value = (t.repeat_interleave(query.size(-3) // t.size(-3), -3) for t in (key, value))
    scores = query @ key.mT * (options.get("scale") or query.size(-1) ** -0.5)
    if is_causal:
        attn_mask = torch.ones(scores.shape[-2:], dtype=torch.bool).tril()
    if attn_mask is not None:
        hides = attn_mask.dtype == torch.bool
        scores = scores.where(attn_mask, -torch.inf) if hides else scores + attn_mask
    weights = torch._safe_softmax(scores, -1)
    result = weights @ value
    rounding = (result.to(dtype) - result).detach()
    # This is zero, but its gradient for each score is that score's weight.
    zero = (weights.detach() * (scores.nan_to_num() - scores.nan_to_num().detach())).sum(-1, True)
    return (result - rounding * zero).to(dtype)
