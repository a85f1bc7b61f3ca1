"""A linear layer and its cross entropy as one operator, which takes the rows a chunk at a time.

The gradients are computed along with the loss, so no product is repeated and no chunk is kept.
"""

from typing import Any

import torch
from torch import Tensor

keel = torch.ops.keel

# Enough to fill a large GPU.
CHUNK_ELEMENTS = 2**25
_TILE_ROWS = 128
_SUM = 2  # as aten numbers its reductions


def chunk_rows(classes: int, width: int, trains_weight: bool) -> int:
    """Each chunk adds to the whole of the weight's gradient, which should be the smaller part."""
    return max(CHUNK_ELEMENTS // classes, 2 * width * trains_weight, 1)


def _even_chunk(rows: int, most: int) -> int:
    even = -(-rows // -(-rows // most))
    return even if even < _TILE_ROWS else -(-even // _TILE_ROWS) * _TILE_ROWS


def _loss_of(
    logits: Tensor,
    target: Tensor,
    ignore_index: int,
    scales: list[float],
    score_dtype: torch.dtype,
    share: Tensor | None,
) -> tuple[Tensor, Tensor | None]:
    """The summed loss and, given each row's share of the whole, the logits' gradient."""
    dtype, factor = logits.dtype, scales[0]
    scores = logits.float() * factor if factor != 1 else logits
    del logits
    capped = scores.float().tanh() if len(scales) > 1 else None
    if capped is not None:
        scores, factor = capped * scales[1], factor * scales[1]
    options = (_SUM, ignore_index)
    loss, scores, shifts, total = keel._cross_entropy(
        scores.to(score_dtype), target, None, *options, torch.float32
    )
    if share is None:
        return loss, None
    gradient = keel._cross_entropy_backward(share, scores, shifts, target, None, total, *options)
    if capped is not None:
        gradient = torch.ops.aten.tanh_backward(gradient.float(), capped)
    return loss, (gradient.float() * factor if factor != 1 else gradient).to(dtype)


@torch.library.custom_op("keel::_linear_cross_entropy", mutates_args=())
def linear_cross_entropy(
    rows: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    target: Tensor,
    ignore_index: int,
    takes_mean: bool,
    scales: list[float],
    product_dtype: torch.dtype,
    score_dtype: torch.dtype,
    trains: list[bool],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss, and its gradients for those of the first three that `trains` marks, all in fp32.

    The scores are `scales[0] * logits` or, with two scales, `scales[1] * tanh(scales[0] * logits)`.
    """
    loss, to_rows, to_weight, to_bias = (
        one.zero_() for one in _results(rows, weight, bias, trains=trains)
    )
    count = (target != ignore_index).sum().float() if takes_mean else torch.ones_like(loss)
    share = count.clamp(min=1).reciprocal() if any(trains) else None
    step = _even_chunk(max(len(rows), 1), chunk_rows(len(weight), weight.size(1), trains[1]))
    with torch.autocast("keel", enabled=False):
        weight = weight.to(product_dtype)
        bias = None if bias is None else bias.to(product_dtype)
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            chunk = rows[part].to(product_dtype)
            term, gradient = _loss_of(
                torch.nn.functional.linear(chunk, weight, bias),
                *(target[part], ignore_index, scales, score_dtype, share),
            )
            loss += term
            if gradient is None:
                continue
            if trains[0]:
                torch.mm(gradient, weight, torch.float32, out=to_rows[part])
            if trains[1]:
                torch.addmm(to_weight, gradient.T, chunk, torch.float32, out=to_weight)
            if trains[2]:
                to_bias += gradient.sum(0, dtype=torch.float32)
            del gradient
    return loss / count, to_rows, to_weight, to_bias


def _results(*operands: Any, trains: list[bool]) -> list[Tensor]:
    shapes = (
        one.shape if is_trained else 0 for one, is_trained in zip(operands, trains, strict=True)
    )
    return [operands[0].new_empty(shape, dtype=torch.float32) for shape in ((), *shapes)]


@linear_cross_entropy.register_fake
def _(*arguments: Any) -> tuple[Tensor, ...]:
    return tuple(_results(*arguments[:3], trains=arguments[-1]))


def _save(ctx: Any, inputs: tuple[Any, ...], output: tuple[Tensor, ...]) -> None:
    ctx.mark_non_differentiable(*output[1:])
    ctx.set_materialize_grads(False)
    ctx.save_for_backward(*output[1:])
    ctx.trains, ctx.others = inputs[-1], len(inputs) - 3


def _backward(ctx: Any, to_loss: Tensor | None, *unused: None) -> tuple[Tensor | None, ...]:
    if torch.is_grad_enabled():
        raise RuntimeError(
            "torch.compile does not support double backward. Leave this function uncompiled: "
            "Keel fuses it all the same."
        )
    pairs = zip(ctx.saved_tensors, ctx.trains, strict=True)
    gradients = (one * to_loss if trains and to_loss is not None else None for one, trains in pairs)
    return *gradients, *[None] * ctx.others


linear_cross_entropy.register_autograd(_backward, setup_context=_save)
