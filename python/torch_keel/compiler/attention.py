"""Finds attention that is written out by hand in one of Dynamo's graphs, and puts the fused kernel
in its place, which keeps no scores."""

import inspect
import logging
import math
from dataclasses import dataclass
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node

from torch_keel import _C
from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import calls_of, name_of, same_sizes, size_now, value_of

log = logging.getLogger("torch_keel.compiler")

# Fewer scores for each head than this take about as much memory as its queries and keys do.
_FEWEST_SCORES = 64 * 64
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
    widest = max(size_now(value_of(one).size(3)) for one in operands[::2])
    count = math.prod(map(size_now, scores.shape[2:]))
    reuses_scores = any(one in steps for one in (operands[2], weighing.bias))
    if widest > _C.max_attention_head or count < _FEWEST_SCORES or reuses_scores:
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


def _in_four_dimensions(
    query: Tensor, key: Tensor, value: Tensor, attn_mask: Any = None, *rest: Any, **options: Any
) -> Tensor:
    """Eagerly the kernel takes any leading dimensions, but a trace would spell those cases out."""
    rank = max(one.dim() for one in (query, key, value))
    operands = [one[(None,) * (3 - one.dim())] for one in (query, key, value)]
    own = 3 if options.get("enable_gqa") else 2  # the dimensions that do not broadcast
    shared = torch.broadcast_shapes(*(one.shape[:-own] for one in operands))
    operands = [one.expand(*shared, *one.shape[-own:]) for one in operands]
    batch = operands[0].shape[:-3]

    def flat(tensor: Tensor) -> Tensor:
        return tensor.expand(*batch, *tensor.shape[-3:]).reshape(
            math.prod(batch), *tensor.shape[-3:]
        )

    if attn_mask is not None and attn_mask.dim() > 3:
        attn_mask = flat(attn_mask)
    query, key, value = map(flat, operands)
    result = F.scaled_dot_product_attention(query, key, value, attn_mask, *rest, **options)
    return result.reshape((*batch, *result.shape[1:])[-rank:])


def _has_other_dimensions(call: Node) -> bool:
    named = (call.kwargs[name] for name in ("query", "key", "value") if name in call.kwargs)
    operands = [*call.args[:3], *named]
    if not all(map(patterns.is_plain, operands)):
        return False
    shapes = [value_of(one).shape for one in operands]
    lead = 1 if call.kwargs.get("enable_gqa") else 2
    return not all(len(one) == 4 and same_sizes(one[:lead], shapes[0][:lead]) for one in shapes)


def _unrepeated(operand: Any, call: Node) -> Node | None:
    """What is expanded to give each query head a copy of its own, as [batch, heads, 1, ...]."""
    if not patterns.is_plain(operand) or name_of(operand) != "reshape":
        return None
    expansion = operand.args[0]
    if name_of(expansion) != "expand" or value_of(expansion).dim() != 5:
        return None
    source: Node = expansion.args[0]
    batch, heads, copies, *rest = value_of(expansion).shape
    is_repeat = same_sizes(value_of(source).shape, (batch, heads, 1, *rest)) and same_sizes(
        value_of(operand).shape, (batch, heads * copies, *rest)
    )
    return source if is_repeat and patterns.only_reads_between([operand, call]) else None


def _share_heads(call: Node) -> bool:
    """Transformers copies the keys and values, or a whole cache of them, whenever it has a mask."""
    sources: list[Any] = [_unrepeated(operand, call) for operand in call.args[1:3]]
    if len(sources) < 2 or None in sources:
        return False
    if not same_sizes(*(value_of(source).shape[:2] for source in sources)):
        return False
    if not same_sizes(*(value_of(operand).shape[:2] for operand in call.args[:2])):
        return False
    with call.graph.inserting_before(call):
        for position, source in enumerate(sources, 1):
            shared = call.graph.call_method("squeeze", (source, 2))
            shared.meta["example_value"] = value_of(source).squeeze(2)
            call.update_arg(position, shared)
    call.update_kwarg("enable_gqa", True)
    return True


def fuse_attention(module: GraphModule) -> None:
    for call in calls_of(module, F.scaled_dot_product_attention):
        if _has_other_dimensions(call):
            with module.graph.inserting_before(call):
                flattened = module.graph.call_function(_in_four_dimensions, call.args, call.kwargs)
            patterns.replace([call], flattened)
        elif _share_heads(call):
            log.info("attention reads shared keys and values where they lie")
    if sum(_replace(module, node) for node in [*filter(_is_product, module.graph.nodes)]):
        log.info("attention that is written out runs as the fused kernel")
