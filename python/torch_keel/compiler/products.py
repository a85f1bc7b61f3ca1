"""Finds, in one of Dynamo's graphs, linear layers that take the same input, such as query, key and
value, and makes one product of them. Their input's gradient is then one product too, not a sum."""

import logging
import math
import operator
from collections import defaultdict
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.utils._pytree import tree_leaves

from torch_keel.compiler import patterns
from torch_keel.compiler.graphs import name_of, results_of, size_now, value_of

log = logging.getLogger("torch_keel.compiler")

# With fewer rows, copying the weights side by side takes more time than it saves.
_FEWEST_ROWS = 1024


def _merged(source: Tensor, weights: list[Tensor], biases: list[Any], dtype: torch.dtype) -> Any:
    weight = torch.cat([one.to(dtype) for one in weights])
    bias = None if biases[0] is None else torch.cat([one.to(dtype) for one in biases])
    parts = F.linear(source, weight, bias).split([one.size(0) for one in weights], -1)
    # The code that follows may view or overwrite them. copies.py drops these clones.
    return tuple(part.clone(memory_format=torch.contiguous_format) for part in parts)


def _needs_gradient(node: Node) -> bool:
    """What another rewrite has added has no value to look at."""
    values = tree_leaves(value_of(node))
    return any(one is None or getattr(one, "requires_grad", False) for one in values)


def _results_reached(module: GraphModule) -> dict[Node, int]:
    """For each node, a bit for each result that passes a gradient back to it."""
    reached: dict[Node, int] = defaultdict(int)
    for position, result in enumerate(results_of(module)):
        if isinstance(result, Node):
            reached[result] |= 1 << position
    for node in reversed(module.graph.nodes):
        if reached[node] and _needs_gradient(node):
            for source in node.all_input_nodes:
                reached[source] |= reached[node]
        else:
            reached[node] = 0
    return reached


def _uncast(node: Any) -> tuple[Any, ...]:
    """Adapters cast the same input, each for itself."""
    if name_of(node) in patterns.CASTS and patterns.is_plain(node.args[0]):
        return *_uncast(node.args[0]), value_of(node).dtype, value_of(node).device
    return (node,)


def _groups(module: GraphModule) -> list[list[Node]]:
    """A weight whose layer no loss uses must get no gradient, so it cannot join one that does."""
    reached = _results_reached(module)
    groups: dict[object, list[Node]] = defaultdict(list)
    stretch = 0  # within one, nothing is written and no mode changes
    for node in module.graph.nodes:
        stretch += not patterns.only_reads(node)
        if node.target is not F.linear or not (operands := patterns.linear_operands(node)):
            continue
        source, *parameters = operands
        rows = math.prod(map(size_now, value_of(source).shape[:-1]))
        if rows < _FEWEST_ROWS or any(one and one.op != "placeholder" for one in parameters):
            continue
        if reached[node] or not _needs_gradient(node):
            kinds = [
                one and (value_of(one).dtype, value_of(one).requires_grad) for one in parameters
            ]
            groups[stretch, reached[node], _uncast(source), tuple(kinds)].append(node)
    return [group for group in groups.values() if len(group) > 1]


def merge_products(module: GraphModule) -> None:
    graph, groups = module.graph, _groups(module)
    for group in groups:
        sources, weights, biases = zip(
            *filter(None, map(patterns.linear_operands, group)), strict=True
        )
        with graph.inserting_before(group[0]):
            dtype = value_of(group[0]).dtype
            merged = graph.call_function(_merged, (sources[0], [*weights], [*biases], dtype))
            parts = [graph.call_function(operator.getitem, (merged, i)) for i in range(len(group))]
        for linear, part in zip(group, parts, strict=True):
            patterns.replace([linear], part)
    if groups:
        log.info("linear layers that share an input run as one")
