"""A linear layer and its cross entropy as one operator, which takes the rows a chunk at a time.

The gradients are computed along with the loss, so no product is repeated and no chunk is kept.
"""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

# Enough to fill a large GPU.
CHUNK_ELEMENTS = 2**25
_TILE_ROWS = 128
_ALIGNED_CLASSES = 8  # kernels load and store rows of a multiple of this in vectors


def chunk_rows(classes: int, width: int, trains_weight: bool) -> int:
    """Each chunk adds to the whole of the weight's gradient, which should be the smaller part."""
    return max(CHUNK_ELEMENTS // classes, 2 * width * trains_weight, 1)


def _even_chunk(rows: int, most: int) -> int:
    even = -(-rows // -(-rows // most))
    return even if even < _TILE_ROWS else -(-even // _TILE_ROWS) * _TILE_ROWS


def _padded(tensor: Tensor, rows: int, dtype: torch.dtype) -> Tensor:
    if rows == len(tensor):
        return tensor.to(dtype)
    padded = tensor.new_empty((rows, *tensor.shape[1:]), dtype=dtype)
    padded[: len(tensor)], padded[len(tensor) :] = tensor, 0
    return padded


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
    trains: list[bool],
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """The loss, and its gradients for those of the first three that `trains` marks, all in fp32.

    The scores are `scales[0] * logits` or, with two scales, `scales[1] * tanh(scales[0] * logits)`.
    """
    classes = columns = len(weight)
    if weight.dtype != product_dtype:  # autocast copies the weights anyway
        columns += -classes % _ALIGNED_CLASSES
    weight = _padded(weight, columns, product_dtype)
    bias = None if bias is None else _padded(bias, columns, product_dtype)
    to_rows, to_weight, to_bias = _empty_gradients(rows, weight, bias, trains=trains)
    losses = rows.new_empty(len(rows), dtype=torch.float32)
    count = (target != ignore_index).sum().float() if takes_mean else losses.new_ones(())
    share = count.clamp(min=1).reciprocal() if any(trains) else None
    step = _even_chunk(max(len(rows), 1), chunk_rows(classes, weight.size(1), trains[1]))
    to_bias.zero_()
    if len(rows) == 0:
        to_weight.zero_()
    with torch.autocast("keel", enabled=False):
        for start in range(0, len(rows), step):
            part = slice(start, start + step)
            chunk = rows[part].to(product_dtype)
            logits = F.linear(chunk, weight, bias)
            torch.ops.keel._cross_entropy_in_place(
                logits, losses[part], target[part], share, classes, ignore_index, *scales
            )
            if trains[0]:
                torch.mm(logits, weight, torch.float32, out=to_rows[part])
            if trains[1]:
                beta = min(start, 1)
                torch.addmm(to_weight, logits.T, chunk, torch.float32, beta=beta, out=to_weight)
            if trains[2]:
                to_bias += logits.sum(0, dtype=torch.float32)
            del logits
    return losses.sum() / count, to_rows, to_weight[:classes], to_bias[:classes]


def _empty_gradients(*operands: Any, trains: list[bool]) -> list[Tensor]:
    shapes = (
        one.shape if is_trained else 0 for one, is_trained in zip(operands, trains, strict=True)
    )
    return [operands[0].new_empty(shape, dtype=torch.float32) for shape in shapes]


@linear_cross_entropy.register_fake
def _(*arguments: Any) -> tuple[Tensor, ...]:
    loss = arguments[0].new_empty((), dtype=torch.float32)
    return loss, *_empty_gradients(*arguments[:3], trains=arguments[-1])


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
