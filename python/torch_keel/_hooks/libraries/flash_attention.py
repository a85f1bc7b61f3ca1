"""The two functions of the flash-attn package that Transformers calls, on fused attention."""

import torch
import torch.nn.functional as F
from torch import Tensor

from torch_keel._hooks.pytorch.packed_attention import UNBOUNDED, window_of


def flash_attn_varlen_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    cu_seqlens_q: Tensor,
    cu_seqlens_k: Tensor,
    max_seqlen_q: int | Tensor | None = None,
    max_seqlen_k: int | Tensor | None = None,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (UNBOUNDED, UNBOUNDED),
    softcap: float = 0.0,
) -> Tensor:
    """Tensors are (position, head, feature), and hold sequences end to end between the offsets."""
    if torch.is_autocast_enabled("keel"):
        q, k, v = (x.to(torch.get_autocast_dtype("keel")) for x in (q, k, v))
    left, right = window_of(causal, *window_size)
    # It only estimates the time, which is not worth a wait for the device.
    longest = max_seqlen_k if isinstance(max_seqlen_k, int) else k.size(0)
    options = longest, dropout_p, softmax_scale, left, right, softcap, None
    attend = torch.ops.keel._packed_attention
    output: Tensor = attend(q, k, v, cu_seqlens_q, cu_seqlens_k, *options)[0]
    return output


def flash_attn_func(
    q: Tensor,
    k: Tensor,
    v: Tensor,
    dropout_p: float = 0.0,
    softmax_scale: float | None = None,
    causal: bool = False,
    window_size: tuple[int, int] = (UNBOUNDED, UNBOUNDED),
    softcap: float = 0.0,
) -> Tensor:
    """Tensors are (batch, position, head, feature). The last query lines up with the last key."""
    batch, queries, keys = q.size(0), q.size(1), k.size(1)
    left, right = window_of(causal, *window_size)
    hides_earlier = 0 <= left < keys - 1
    hides_later = 0 <= right < queries - 1
    if softcap or hides_earlier or (hides_later and (right, queries) != (0, keys)):
        starts = torch.arange(batch + 1, dtype=torch.int32, device=q.device)
        packed = q.flatten(0, 1), k.flatten(0, 1), v.flatten(0, 1), starts * queries, starts * keys
        options = queries, keys, dropout_p, softmax_scale, causal, window_size, softcap
        arguments = packed + options
        return flash_attn_varlen_func(*arguments).view(batch, queries, q.size(2), v.size(3))
    output = F.scaled_dot_product_attention(
        q.transpose(1, 2),
        k.transpose(1, 2),
        v.transpose(1, 2),
        dropout_p=dropout_p,
        is_causal=hides_later,
        scale=softmax_scale,
        enable_gqa=q.size(2) != k.size(2),
    )
    return output.transpose(1, 2).contiguous()
