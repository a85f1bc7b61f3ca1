"""Finds attention that is written out by hand in one of Dynamo's graphs, and puts the fused kernel
in its place, which keeps no scores."""

import inspect
import logging
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule, Node

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import name_of, same_sizes, value_of

log = logging.getLogger("torch_keel.compiler")

# Fewer scores for each head than this take about as much memory as its queries and keys do.
_FEWEST_SCORES = 64 * 64
LARGEST_HEAD = 256  # as in ops/attention/attention.h
FUSED_DTYPES = (torch.float32, torch.float16, torch.bfloat16)
_DROPOUT = inspect.signature(F.dropout)


@dataclass
class _Weighing:
    """The way from the first product to the second: scales, a mask, softmax and dropout."""

    dtype: torch.dtype
    scale: float = 1.0
    bias: Any = None
    hidden: Any = None  # true where a score is left out
    has_softmax: bool = False
    dropout: float = 0.0

    def follow(self, step: Node) -> bool:
        name, (source, *rest) = name_of(step), step.args
        before, after = value_of(source), value_of(step)
        if after.dtype not in (self.dtype, torch.float32) or not same_sizes(
            after.shape, before.shape
        ):
            return False
        if name in patterns.CASTS:
            return True
        if self.has_softmax:
            return step.target is F.dropout and self._drop(step)
        if name == "softmax":
            self.has_softmax = True
            return (rest or [step.kwargs.get("dim")])[0] in (-1, 3)
        if (factor := patterns.factor_of(step)) is not None:
            self.scale *= factor
            return factor > 0 and self.bias is None
        if step.kwargs or not rest or not patterns.is_plain(rest[0]) or self.bias or self.hidden:
            return False
        if name == "add":
            self.bias = rest[0]
            return bool(value_of(self.bias).dtype == self.dtype)
        self.hidden = rest[0]
        return name == "masked_fill" and rest[1:] == [-math.inf]

    def _drop(self, step: Node) -> bool:
        call = _DROPOUT.bind(*step.args, **step.kwargs)
        call.apply_defaults()
        share, is_training = call.arguments["p"], call.arguments["training"]
        if self.dropout or not isinstance(share, int | float) or not isinstance(is_training, bool):
            return False
        self.dropout = float(share * is_training)
        return True


def _is_product(node: Node) -> bool:
    return (
        name_of(node) == "matmul"
        and len(node.args) == 2
        and all(patterns.is_plain(one) and value_of(one).dim() == 4 for one in node.args)
        and same_sizes(*(value_of(one).shape[:2] for one in node.args))
    )


def _replace(module: GraphModule, last: Node) -> bool:
    steps = patterns.steps_to(last.args[0], _is_product)
    if not steps or not (idle := patterns.left_idle([*steps, last])):
        return False
    operands: list[Any] = [*steps[0].args, last.args[1]]
    scores, weighing = value_of(steps[0]), _Weighing(value_of(last).dtype)
    if scores.dtype != weighing.dtype or weighing.dtype not in FUSED_DTYPES:
        return False
    if not all(map(weighing.follow, steps[1:])) or not weighing.has_softmax:
        return False
    widest = max(patterns.size_now(value_of(one).size(3)) for one in operands[::2])
    count = math.prod(map(patterns.size_now, scores.shape[2:]))
    reuses_scores = any(one in steps for one in (operands[2], weighing.bias))
    if widest > LARGEST_HEAD or count < _FEWEST_SCORES or reuses_scores:
        return False

    graph = module.graph
    with graph.inserting_before(last):
        query, key, value = (graph.call_method("to", (one, weighing.dtype)) for one in operands)
        key = graph.call_method("transpose", (key, 2, 3))
        mask = weighing.bias
        if weighing.hidden:
            mask = graph.call_method("logical_not", (weighing.hidden,))
        options: dict[str, Any] = {"dropout_p": weighing.dropout, "scale": weighing.scale}
        fused = graph.call_function(
            F.scaled_dot_product_attention, (query, key, value, mask), options
        )
        # The code that follows may view the result, and a product's is contiguous.
        patterns.replace(idle, graph.call_method("contiguous", (fused,)))
    return True


def fuse_attention(module: GraphModule) -> None:
    if sum(_replace(module, node) for node in [*filter(_is_product, module.graph.nodes)]):
        log.info("attention that is written out runs as the fused kernel")
        module.recompile()
