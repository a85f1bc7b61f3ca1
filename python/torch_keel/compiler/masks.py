"""Finds attention whose mask is causal, so that the kernels skip the half that it hides.

Eagerly, Transformers looks at its mask and passes `is_causal` instead. Being traced, it cannot
look, and builds the mask from ranges.
"""

import functools
import logging
import math
import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate
from torch.utils._python_dispatch import _disable_current_modes

from torch_keel.compiler.composites import ATTENTIONS
from torch_keel.compiler.graphs import calls_of, is_built_in, same_sizes, value_of

log = logging.getLogger("torch_keel.compiler")

aten = torch.ops.aten

_BACKWARD = aten._scaled_dot_product_fused_attention_overrideable_backward.default
_LARGEST_CONSTANT = 2**27  # elements that the CPU computes while compiling
_CONJUNCTIONS = (aten.bitwise_and.Tensor, aten.logical_and.default)


def _ancestry(node: Node) -> list[Node] | None:
    """All that it is computed from, in order, if that is the same at every call."""
    found, pending = {node}, [node]
    while pending:
        each: Any = pending.pop()
        value = value_of(each)
        is_fixed = isinstance(value, Tensor) and all(isinstance(n, int) for n in value.shape)
        if not (is_fixed and is_built_in(each.target)) or value.numel() > _LARGEST_CONSTANT:
            return None
        if torch.Tag.nondeterministic_seeded in each.target.tags:
            return None
        pending += (source for source in each.all_input_nodes if source not in found)
        found.update(each.all_input_nodes)
    return sorted(found)


def _constant(node: Node) -> Tensor | None:
    if (nodes := _ancestry(node)) is None:
        return None
    values: dict[Node, Tensor] = {}

    def on_the_cpu(leaf: Any) -> Any:
        if isinstance(leaf, torch.device):
            return torch.device("cpu")
        return values[leaf] if isinstance(leaf, Node) else leaf

    with _disable_current_modes():
        for each in nodes:
            arguments, options = map_aggregate((each.args, each.kwargs), on_the_cpu)
            values[each] = each.target(*arguments, **options)  # type: ignore[operator]
    return values[node]


def _is_just_causal(bias: Node) -> bool:
    if (values := _constant(bias)) is None:
        return False
    with _disable_current_modes():
        shown = torch.ones(values.shape[-2:], dtype=torch.bool).tril()
        return bool(torch.where(shown, values == 0, values <= torch.finfo(values.dtype).min).all())


def _counted_axis(node: Any) -> int | None:
    """The dimension, from the end, along which its values are 0, 1, 2 and so on."""
    if not isinstance(node, Node) or node.op != "call_function":
        return None
    if node.target is aten.arange.default:
        return None if value_of(node).is_floating_point() else -1
    source, *rest = node.args or [None]
    if (axis := _counted_axis(source)) is None:
        return None
    before, after = value_of(source), value_of(node)
    if node.target is aten.unsqueeze.default:
        return axis - (rest[0] % after.dim() >= after.dim() + axis)  # type: ignore[no-any-return]
    if node.target is aten.index.Tensor:
        indices: Any = rest[0]
        is_full = len(indices) == before.dim() and None not in indices
        return _counted_axis(indices[axis]) if is_full and _spans(indices[axis], node) else None
    adds_nothing = node.target is aten.add.Tensor and rest == [0]
    keeps = adds_nothing or node.target in (aten.slice.Tensor, aten.expand.default)
    return axis if keeps and same_sizes([before.size(axis)], [after.size(axis)]) else None


def _spans(counter: Node, result: Node) -> bool:
    """Whether it is not broadcast along the dimension that it counts."""
    axis = _counted_axis(counter)
    return axis is not None and same_sizes(*([value_of(n).size(axis)] for n in (counter, result)))


def _conditions(shown: Node) -> Iterator[Node]:
    """Each must hold wherever the mask does."""
    if shown.target in _CONJUNCTIONS or shown.target is aten.expand.default:
        for source in shown.all_input_nodes:
            if isinstance(value_of(source), Tensor):
                yield from _conditions(source)
    else:
        yield shown


def _hides_the_future(bias: Node) -> bool:
    """It may hide more, such as padding, and its sizes may vary."""
    if bias.target is not aten.where.self:
        return False
    shown, _, hidden = bias.args
    if hidden.target is not aten.scalar_tensor.default or hidden.args[0] != -math.inf:  # type: ignore[union-attr]
        return False
    for condition in _conditions(shown):  # type: ignore[arg-type]
        if condition.target in (aten.le.Tensor, aten.ge.Tensor):
            keys, queries = condition.args[:: 1 if condition.target is aten.le.Tensor else -1]
            if (_counted_axis(keys), _counted_axis(queries)) == (-1, -2) and _spans(keys, bias):  # type: ignore[arg-type]
                return True
    return False


def _backwards_of(attention: Node) -> set[Node]:
    results = (user for user in attention.users if user.target is operator.getitem)
    return {
        user
        for one in results
        if one.args[1] == 1
        for user in one.users
        if user.target is _BACKWARD
    }


def _make_causal(attention: Node, keeps_bias: bool) -> None:
    query, key, value, bias, dropout, *_ = *attention.args, 0.0
    attention.args = query, key, value, bias if keeps_bias else None, dropout, True
    for backward in _backwards_of(attention):
        backward.update_arg(13, True)
        if not keeps_bias:
            backward.update_arg(4, None)
            backward.update_arg(8, None)  # the residual, which only a bias needs


def find_causal_masks(module: GraphModule) -> None:
    is_just_causal, found = functools.cache(_is_just_causal), False
    for attention in (node for twin in ATTENTIONS for node in calls_of(module, twin)):
        query, key, _, bias, *_ = *attention.args, None
        if not isinstance(bias, Node):
            continue
        scores = value_of(query).size(2), value_of(key).size(2)
        if not same_sizes(value_of(bias).shape[-2:], scores):
            continue
        if is_just_causal(bias) or _hides_the_future(bias):
            _make_causal(attention, keeps_bias=not is_just_causal(bias))
            found = True
    if found:
        log.info("attention skips what its causal mask hides")
        module.graph.eliminate_dead_code()
