"""Finds rotary embeddings, `x * cos + cat((-x2, x1), -1) * sin`, in one of Dynamo's graphs.

The tape cannot fuse across the concatenation. Choosing between the halves is pointwise work, so
each pass becomes one kernel.
"""

import logging
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import name_of, same_sizes, value_of

log = logging.getLogger("torch_keel.compiler")


def _halved(tensor: Tensor) -> Tensor:
    return torch.unflatten(tensor, -1, (2, -1))


def _joined(first: Tensor, second: Tensor) -> Tensor:
    """Their first and their second half."""
    return torch.where(torch.arange(2, device=first.device).bool()[:, None], second, first)


def _swapped(halves: Tensor) -> Tensor:
    return _joined(halves[..., 1:, :], halves[..., :1, :])


def _turned(x: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
    return torch.addcmul(_swapped(_halved(x)) * signed_sin, _halved(x), cos).flatten(-2)


class _Turn(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, x: Tensor, cos: Tensor, signed_sin: Tensor) -> Tensor:
        ctx.save_for_backward(cos, signed_sin)
        return _turned(x, cos, signed_sin).detach()  # a function's view could not be overwritten

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> Any:
        cos, signed_sin = ctx.saved_tensors
        return _turned(gradients[0], cos, _swapped(signed_sin)), None, None


def _rotate(x: Tensor, cos: Tensor, sin: Tensor) -> Any:
    # Every layer computes the same signed sines, of which copies.py keeps the first.
    return _Turn.apply(x, _halved(cos), _joined(-_halved(sin), _halved(sin)))  # type: ignore[no-untyped-call]


def _operands(node: Any, name: str, count: int) -> Any:
    """Those of a call that takes only so many tensors, or as many Nones."""
    is_it = patterns.is_plain(node) and name_of(node) == name and not node.kwargs
    fits = is_it and len(node.args) == count and all(map(patterns.is_plain, node.args))
    return node.args if fits else [None] * count


def _is_part(node: Any, x: Node, part: slice) -> bool:
    return bool(node and name_of(node) == "getitem" and node.args == (x, (..., part)))


def _replace(total: Node) -> bool:
    straight, crossed = _operands(total, "add", 2)
    (x, cos), (joined, sin) = (_operands(term, "mul", 2) for term in (straight, crossed))
    if not x or not joined or joined.target is not torch.cat or not joined.args:
        return False
    parts, axis = joined.args[0], [*joined.args[1:], *joined.kwargs.values()]
    value = value_of(x)
    if len(parts) != 2 or axis != [-1] or not isinstance(width := value.size(-1), int):
        return False
    negated, first = parts
    (second,) = _operands(negated, "neg", 1)
    half = width // 2
    if not _is_part(first, x, slice(half)) or not _is_part(second, x, slice(half, None)):
        return False
    steps = sorted([straight, first, second, negated, joined, crossed, total])
    tables = [value_of(cos), value_of(sin)]
    if (
        not (width > 0 and width % 2 == 0 and value.is_floating_point())
        or not same_sizes([value.stride(-1), *value.shape], [1, *value_of(total).shape])
        or not all(same_sizes(one.shape[-1:], [width]) for one in tables)
        or any(one.requires_grad or one.dtype != value_of(total).dtype for one in tables)
        or cos in steps
        or sin in steps
        or not (idle := patterns.left_idle(steps))
    ):
        return False
    with total.graph.inserting_before(total):
        patterns.replace(idle, total.graph.call_function(_rotate, (x, cos, sin)))
    return True


def fuse_rotary(module: GraphModule) -> None:
    if sum(map(_replace, [node for node in module.graph.nodes if name_of(node) == "add"])):
        log.info("rotary embeddings run as one kernel")
