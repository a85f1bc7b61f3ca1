"""The two functions of the flash-attn package that Transformers calls, on fused attention."""

import itertools

import torch
import torch.nn.functional as F
from torch import Tensor

_UNBOUNDED = -1


def _visible(queries: int, keys: int, left: int, right: int, device: torch.device) -> Tensor:
    """The last query lines up with the last key, as decoding with a cache needs."""
    mask = torch.ones(queries, keys, dtype=torch.bool, device=device)
    if right != _UNBOUNDED:
        mask = mask.tril(keys - queries + right)
    return mask if left == _UNBOUNDED else mask.triu(keys - queries - left)


def _capped(
    q: Tensor, k: Tensor, v: Tensor, mask: Tensor, dropout_p: float, scale: float, softcap: float
) -> Tensor:
    """The fused kernel cannot squash its scores."""
    k, v = (x.repeat_interleave(q.size(1) // x.size(1), dim=1) for x in (k, v))
    with torch.autocast(q.device.type, enabled=False):
        scores = softcap * torch.tanh(q.float() @ k.float().mT * (scale / softcap))
    weights = scores.masked_fill(~mask, torch.finfo(scores.dtype).min).softmax(-1) * mask
    return F.dropout(weights, dropout_p).to(v.dtype) @ v


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (_UNBOUNDED, _UNBOUNDED),
    softcap: float = 0.0,
) -> Tensor:
    """Tensors are (batch, position, head, feature)."""
    queries, keys = q.size(1), k.size(1)
    left = window_size[0] if window_size[0] < keys - 1 else _UNBOUNDED
    right = 0 if causal else window_size[1]
    right = right if right < queries - 1 else _UNBOUNDED
    scale = q.size(-1) ** -0.5 if softmax_scale is None else softmax_scale
    q, k, v = (x.transpose(1, 2) for x in (q, k, v))
    if softcap:
        mask = _visible(queries, keys, left, right, q.device)
        return _capped(q, k, v, mask, dropout_p, scale, softcap).transpose(1, 2).contiguous()
    is_causal = (left, right, queries) == (_UNBOUNDED, 0, keys)
    needs_mask = not is_causal and (left, right) != (_UNBOUNDED, _UNBOUNDED)
    output = F.scaled_dot_product_attention(
        *(q, k, v),
        attn_mask=_visible(queries, keys, left, right, q.device) if needs_mask else None,
        dropout_p=dropout_p,
        is_causal=is_causal,
        scale=scale,
        enable_gqa=q.size(1) != k.size(1),
    )
    return output.transpose(1, 2).contiguous()


def _batches(x: Tensor, counts: list[int], lengths: list[int]) -> list[Tensor]:
    sizes = [count * length for count, length in zip(counts, lengths, strict=True)]
    parts = x.split([*sizes, x.size(0) - sum(sizes)])
    return [p.unflatten(0, shape) for p, *shape in zip(parts, counts, lengths, strict=False)]


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (_UNBOUNDED, _UNBOUNDED),
    softcap: float = 0.0,
) -> Tensor:
    """Tensors are (position, head, feature), and hold sequences end to end between the offsets.

    Neighbours of one length make a batch, so the cost is that of the sequences and not of the pack.
    """
    lengths = zip(cu_seqlens_q.diff().tolist(), cu_seqlens_k.diff().tolist(), strict=True)
    runs = [(len(list(run)), *length) for length, run in itertools.groupby(lengths)]
    counts, queries, keys = (list(column) for column in zip(*runs, strict=True))
    options = dropout_p, softmax_scale, causal, window_size, softcap
    batches = _batches(q, counts, queries), _batches(k, counts, keys), _batches(v, counts, keys)
    outputs = [
        flash_attn_func(qs, ks, vs, *options) if qs.numel() and ks.numel() else torch.zeros_like(qs)
        for qs, ks, vs in zip(*batches, strict=True)
    ]
    output = torch.cat([batch.flatten(0, 1) for batch in outputs])
    unused = q.size(0) - output.size(0)
    return F.pad(output, (0, 0, 0, 0, 0, unused)) if unused else output
