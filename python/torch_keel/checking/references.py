"""What the operators that PyTorch cannot run on the CPU should give."""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from torch_keel.checking.calls import Call


def _for_each_query_head(shared: Tensor, query: Tensor) -> Tensor:
    if min(shared.dim(), query.dim()) < 3 or shared.size(-3) >= query.size(-3):
        return shared
    return shared.repeat_interleave(query.size(-3) // shared.size(-3), -3)


def _gathered(gradient: Tensor, like: Tensor) -> Tensor:
    """Undo grouping and broadcasting."""
    if like.dim() >= 3 and gradient.size(-3) != like.size(-3):
        gradient = gradient.unflatten(-3, (like.size(-3), -1)).sum(-3)
    return gradient.sum_to_size(like.shape)


def _scale(query: Tensor, scale: float | None) -> float:
    return 1 / math.sqrt(query.size(-1)) if scale is None else scale


def _weights(
    query: Tensor,
    key: Tensor,
    attn_bias: Tensor | None,
    is_causal: bool,
    scale: float | None,
    **_: Any,
) -> Tensor:
    scores = query @ _for_each_query_head(key, query).mT * _scale(query, scale)
    if attn_bias is not None:
        scores = scores + attn_bias
    if is_causal:
        above = torch.ones(scores.shape[-2:], dtype=torch.bool, device="cpu").triu(1)
        scores = scores.masked_fill(above, -math.inf)
    return scores.softmax(-1).masked_fill(scores.isneginf().all(-1, keepdim=True), 0)


def _attention(query: Tensor, value: Tensor, **rest: Any) -> Tensor:
    return _weights(query, **rest) @ _for_each_query_head(value, query)


def _attention_backward(
    grad_out: Tensor, query: Tensor, key: Tensor, value: Tensor, out: Tensor, **rest: Any
) -> tuple[Tensor | None, ...]:
    weights = _weights(query, key, **rest)
    slopes = grad_out @ _for_each_query_head(value, query).mT
    slopes = weights * (slopes - (grad_out * out).sum(-1, keepdim=True))
    scaled = slopes * _scale(query, rest["scale"])
    return (
        _gathered(scaled @ _for_each_query_head(key, query), query),
        _gathered(scaled.mT @ query, key),
        _gathered(weights.mT @ grad_out, value),
        None if rest["attn_bias"] is None else _gathered(slopes, rest["attn_bias"]),
    )


def _biased(gates: Tensor, bias: Tensor | None, count: int) -> tuple[Tensor, ...]:
    return (gates if bias is None else gates + bias).tensor_split(count, 1)


def _lstm(input_gates: Tensor, hidden_gates: Tensor, cx: Tensor, **rest: Any) -> tuple[Tensor, ...]:
    x = _biased(input_gates, rest["input_bias"], 4)
    h = _biased(hidden_gates, rest["hidden_bias"], 4)
    admit, retain, emit = ((x[i] + h[i]).sigmoid() for i in (0, 1, 3))
    candidate = (x[2] + h[2]).tanh()
    cell = retain * cx + admit * candidate
    return emit * cell.tanh(), cell, torch.cat([admit, retain, candidate, emit], 1)


def _lstm_backward(cx: Tensor, cy: Tensor, workspace: Tensor, **rest: Any) -> tuple[Tensor, ...]:
    admit, retain, candidate, emit = workspace.tensor_split(4, 1)
    to_hidden, to_cell = (
        torch.zeros_like(cx) if rest[name] is None else rest[name]
        for name in ("grad_hy", "grad_cy")
    )
    to_cell = to_cell + to_hidden * emit * (1 - cy.tanh() ** 2)
    parts = [
        to_cell * candidate * admit * (1 - admit),
        to_cell * cx * retain * (1 - retain),
        to_cell * admit * (1 - candidate**2),
        to_hidden * cy.tanh() * emit * (1 - emit),
    ]
    return torch.cat(parts, 1), to_cell * retain, torch.cat(parts, 1).sum(0)


def _gru(input_gates: Tensor, hidden_gates: Tensor, hx: Tensor, **rest: Any) -> tuple[Tensor, ...]:
    x = _biased(input_gates, rest["input_bias"], 3)
    h = _biased(hidden_gates, rest["hidden_bias"], 3)
    reset, retain = ((x[i] + h[i]).sigmoid() for i in (0, 1))
    candidate = (x[2] + reset * h[2]).tanh()
    return candidate.lerp(hx, retain), torch.cat([reset, retain, candidate, hx, h[2]], 1)


def _gru_backward(grad_hy: Tensor, workspace: Tensor, **_: Any) -> tuple[Tensor, ...]:
    reset, retain, candidate, hidden, recalled = workspace.tensor_split(5, 1)
    to_candidate = grad_hy * (1 - retain) * (1 - candidate**2)
    to_reset = to_candidate * recalled * reset * (1 - reset)
    to_retain = grad_hy * (hidden - candidate) * retain * (1 - retain)
    to_input = torch.cat([to_reset, to_retain, to_candidate], 1)
    to_hidden = torch.cat([to_reset, to_retain, to_candidate * reset], 1)
    return to_input, to_hidden, grad_hy * retain, to_input.sum(0), to_hidden.sum(0)


def _rms_norm_backward(
    grad_out: Tensor, normalized_shape: list[int], rstd: Tensor, weight: Tensor | None, **rest: Any
) -> tuple[Tensor, Tensor]:
    dims = list(range(-len(normalized_shape), 0))
    rstd = rstd.reshape(*grad_out.shape[: dims[0]], *(1 for _ in dims))
    normalised = rest["input"] * rstd
    slope = grad_out if weight is None else grad_out * weight
    to_input = (slope - normalised * (slope * normalised).mean(dims, keepdim=True)) * rstd
    return to_input, (grad_out * normalised).sum_to_size(normalized_shape)


_REFERENCES: dict[str, Callable[..., Any]] = {
    "_scaled_dot_product_fused_attention_overrideable": _attention,
    "_scaled_dot_product_fused_attention_overrideable_backward": _attention_backward,
    "_thnn_fused_lstm_cell": _lstm,
    "_thnn_fused_lstm_cell_backward_impl": _lstm_backward,
    "_thnn_fused_gru_cell": _gru,
    "_thnn_fused_gru_cell_backward": _gru_backward,
    "_fused_rms_norm_backward": _rms_norm_backward,
}


def run_on_cpu(call: Call) -> Any:
    """The result of a call whose arguments are on the CPU."""
    named = call.named()
    if named.get("half_to_float"):
        return call.operator(named["self"].double(), named["dim"], False)
    if reference := _REFERENCES.get(call.name):
        return reference(**named)
    return call.run()
