"""Serves the flash operators, which `varlen_attn` and the attention of jagged tensors call."""

from types import ModuleType
from typing import Any

import torch
from torch import Tensor

from torch_keel._C import draws_cpu_stream
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, permanent

UNBOUNDED = -1
_library = torch.library.Library("aten", "IMPL", "PrivateUse1")


def window_of(is_causal: bool, left: int | None, right: int | None) -> tuple[int, int]:
    left, right = (UNBOUNDED if side is None else side for side in (left, right))
    return left, 0 if is_causal else right


def _forward(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    cum_seq_q: Tensor | None,
    cum_seq_k: Tensor | None,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    return_debug_mask: bool,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
    seqused_k: Tensor | None = None,
    alibi_slopes: Tensor | None = None,
    block_table: Tensor | None = None,
    num_splits: int | None = None,
) -> tuple[Tensor, ...]:
    if block_table is not None:
        cum_seq_k = torch.arange(len(block_table) + 1, device=key.device)
        cum_seq_k *= block_table.size(1) * key.size(1)
        key, value = (pages[block_table].flatten(0, 2) for pages in (key, value))
    if cum_seq_q is None or cum_seq_k is None or alibi_slopes is not None or return_debug_mask:
        raise NotImplementedError(
            "keel: _flash_attention_forward needs offsets, and has no ALiBi slopes or debug mask. "
            "Use scaled_dot_product_attention or flex_attention."
        )
    window = window_of(is_causal, window_size_left, window_size_right)
    # The dropout keys take the place of the generator's state.
    results = torch.ops.keel._packed_attention(
        query, key, value, cum_seq_q, cum_seq_k, max_k, dropout_p, scale, *window, 0.0, seqused_k
    )
    return *results, query.new_empty((), dtype=torch.uint64), query.new_empty(0)


def _forward_into(out: Tensor, *args: Any, **kwargs: Any) -> Tensor:
    output, logsumexp, *_ = _forward(*args, **kwargs)
    out.copy_(output)
    return logsumexp


def _backward(
    grad_out: Tensor,
    query: Tensor,
    key: Tensor,
    value: Tensor,
    out: Tensor,
    logsumexp: Tensor,
    cum_seq_q: Tensor,
    cum_seq_k: Tensor,
    max_q: int,
    max_k: int,
    dropout_p: float,
    is_causal: bool,
    rng_state: Tensor,
    unused: Tensor,
    *,
    scale: float | None = None,
    window_size_left: int | None = None,
    window_size_right: int | None = None,
) -> Any:
    window = window_of(is_causal, window_size_left, window_size_right)
    inputs = query, key, value, cum_seq_q, cum_seq_k, max_k, dropout_p, scale, *window, 0.0
    return torch.ops.keel._packed_attention_backward(grad_out, out, logsumexp, rng_state, *inputs)


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.save_for_backward(*output, *inputs[:5])
    ctx.options = inputs[5:-1]


def _differentiate(ctx: Any, upstream: Tensor, *_: Tensor) -> tuple[Tensor | None, ...]:
    backward = torch.ops.keel._packed_attention_backward
    return *backward(upstream, *ctx.saved_tensors, *ctx.options), *[None] * 9


def _fuse_jagged(sdpa: ModuleType) -> None:
    @permanent.around(sdpa, "can_use_flash_attention")
    def _(original: Function, params: Any, debug: bool = False) -> Any:
        query = params.query
        if query.device.type != "keel":
            return original(params, debug)
        # PyTorch's preparation mistakes the offsets of a tensor with holes.
        return (
            query.dtype in (torch.float32, torch.float16, torch.bfloat16)
            and (sdpa.flash_sdp_enabled() or sdpa.mem_efficient_sdp_enabled())
            and not (params.dropout > 0 and draws_cpu_stream())
            and all(
                x.dim() == 4 and x.lengths() is None and x.size(1) == query.size(1)
                for x in (query, params.key, params.value)
            )
        )


def install() -> None:
    _library.impl("_flash_attention_forward", _forward)
    _library.impl("_flash_attention_backward", _backward)
    if hasattr(torch.ops.aten, "_flash_attention_forward_no_dropout_inplace"):
        _library.impl("_flash_attention_forward_no_dropout_inplace", _forward_into)
    torch.library.register_autograd("keel::_packed_attention", _differentiate, setup_context=_save)
    when_imported("torch.nested._internal.sdpa", _fuse_jagged)
