"""Rewrites nn.MultiheadAttention's self-attention in one of Dynamo's graphs.

PyTorch's function puts the sequence first and then copies query, key and value apart, and its
backward pass undoes both. The kernels need none of that.
"""

import inspect
import logging
import math
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import calls_of, size_now, value_of

log = logging.getLogger("torch_keel.compiler")

_SIGNATURE = inspect.signature(F.multi_head_attention_forward)
_UNUSUAL = (
    *("need_weights", "bias_k", "bias_v", "add_zero_attn"),
    *("use_separate_proj_weight", "static_k", "static_v"),
)
_USED = (
    *("query", "num_heads", "in_proj_weight", "in_proj_bias", "out_proj_weight", "out_proj_bias"),
    *("dropout_p", "training", "attn_mask", "key_padding_mask", "is_causal"),
)


def _additive(mask: Tensor, dtype: torch.dtype) -> Tensor:
    if mask.is_floating_point():
        return mask
    return torch.zeros_like(mask, dtype=dtype).masked_fill(mask, -math.inf)


def _self_attention(is_batch_first: bool, **given: Any) -> tuple[Tensor, None]:
    x, heads = given["query"], given["num_heads"]
    mask, padding = given["attn_mask"], given["key_padding_mask"]
    is_causal = given["is_causal"] and padding is None
    if is_causal:
        mask = None
    elif mask is not None:
        mask = _additive(mask.unflatten(0, (-1, heads)) if mask.dim() == 3 else mask, x.dtype)
    if padding is not None:
        padding = _additive(padding, x.dtype)[:, None, None]
        mask = padding if mask is None else mask + padding

    # The products take the rows in the order in which they lie.
    x = x.transpose(0, 1) if is_batch_first else x
    there, back = ((0, 2, 1, 3),) * 2 if is_batch_first else ((1, 2, 0, 3), (2, 0, 1, 3))
    parts = F.linear(x, given["in_proj_weight"], given["in_proj_bias"]).chunk(3, -1)
    query, key, value = (part.unflatten(-1, (heads, -1)).permute(there) for part in parts)
    dropout = given["dropout_p"] if given["training"] else 0.0
    mixed = F.scaled_dot_product_attention(query, key, value, mask, dropout, is_causal)
    x = F.linear(mixed.permute(back).flatten(2), given["out_proj_weight"], given["out_proj_bias"])
    # The code that follows may view the result. copies.py drops this copy.
    return x.transpose(0, 1).contiguous() if is_batch_first else x, None


def _replace(call: Node) -> bool:
    bound = _SIGNATURE.bind(*call.args, **call.kwargs)
    bound.apply_defaults()
    given = bound.arguments
    query = given["query"]
    is_usual = query is given["key"] is given["value"] and not any(map(given.get, _UNUSUAL))
    if not is_usual or not patterns.is_plain(query) or value_of(query).dim() != 3:
        return False
    sequence, batch, _ = map(size_now, value_of(query).stride())
    with call.graph.inserting_before(call):
        used = {name: given[name] for name in _USED}
        lean = call.graph.call_function(_self_attention, (batch > sequence,), used)
    patterns.replace([call], lean)
    return True


def straighten_multihead(module: GraphModule) -> None:
    if sum(map(_replace, calls_of(module, F.multi_head_attention_forward))):
        log.info("multi-head attention runs without its copies")
