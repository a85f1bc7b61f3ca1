"""Takes the casts, copies and views that serve nothing out of a trace."""

from collections.abc import Iterator
from typing import Any

import torch
from torch.fx import GraphModule, Node

from torch_keel.compiler.composites import GROUP_STATISTICS
from torch_keel.compiler.graphs import (
    base_of,
    calls_of,
    is_returned,
    is_view,
    is_widening,
    replace_node,
    same_sizes,
    value_of,
)
from torch_keel.compiler.layouts import is_exposed

aten = torch.ops.aten

_SPLITS = (aten.split_with_sizes.default, aten.split.Tensor)
_REPEATED = (
    *(aten._to_copy.default, aten.where.self, aten.neg.default),
    *(aten.scalar_tensor.default, aten.arange.default),
)
_ANY_ORDER = (aten.transpose.int, aten.permute.default, aten.native_group_norm_backward.default)


def _idle_view_source(node: Node) -> Node | None:
    """Autograd detaches what it saves, and transposes a linear layer's weight back and forth.
    Without those, a small model has a third fewer calls, and fewer tensors to save."""
    if node.target in (aten.detach.default, aten.alias.default):
        return None if any(user.op == "output" for user in node.users) else node.all_input_nodes[0]
    if node.target is aten.t.default and (source := node.all_input_nodes[0]).target is node.target:
        return source.all_input_nodes[0]
    return None


def _round_trip_source(node: Node) -> Node | None:
    """Adapters widen their input to their weights' dtype, and autocast narrows it again."""
    if node.target is not aten._to_copy.default or "memory_format" in node.kwargs:
        return None
    if not is_widening(wide := node.all_input_nodes[0]):
        return None
    first, last = value_of(wide.args[0]), value_of(node)
    returns = first.dtype is last.dtype and first.device == last.device
    return wide.all_input_nodes[0] if returns else None


def _idle_clone_source(node: Node) -> Node | None:
    """Kernels read a part of a merged product where it lies, and take any order of dimensions."""
    if node.target is not aten.clone.default:
        return None
    source = node.all_input_nodes[0]
    if is_view(source) and source.all_input_nodes[0].target in _SPLITS:
        return source
    # The copy of a part may be there to let the whole go.
    is_whole = same_sizes(*([value_of(one).numel()] for one in (source, base_of(source))))
    is_plain = node.kwargs.get("memory_format") in (None, torch.preserve_format)
    is_moot = is_plain or all(user.target in _ANY_ORDER for user in node.users)
    return source if is_whole and is_moot else None


def _idle_join_source(node: Node) -> Node | None:
    """Even in training, Transformers appends the keys and values to an empty cache."""
    if node.target is not aten.cat.default:
        return None
    listed: Any = node.args[0]
    parts = [part for part in listed if not same_sizes([value_of(part).numel()], [0])]
    is_alone = len(parts) == 1 and value_of(parts[0]).dtype is value_of(node).dtype
    return parts[0] if is_alone else None


def _repeats(module: GraphModule) -> Iterator[tuple[Node, Node]]:
    """Autocast casts an operand for each product that takes it, attention turns a mask into numbers
    for each layer, and each would save its own."""
    first: dict[object, Node] = {}
    for node in list(module.graph.nodes):
        is_shared = node.target in _REPEATED and not is_exposed(node)
        if (is_shared or is_view(node)) and not is_returned(node):
            # A backward pass may cast again on purpose.
            region = node.meta.get("partitioner_tag"), node.meta.get("ac_graph_id")
            arguments = repr((node.args, node.kwargs))  # in which 1 is not 1.0, nor 0.0 -0.0
            same = first.setdefault((node.target, arguments, region), node)
            if same is not node:
                yield node, same


def drop_copies(module: GraphModule) -> None:
    for node in list(module.graph.nodes):
        if source := _idle_view_source(node):
            replace_node(node, source)
            continue
        source = _round_trip_source(node) or _idle_clone_source(node) or _idle_join_source(node)
        # Results must not come to share memory, and an input may change.
        if source and not (
            is_exposed(node) or is_returned(node) or base_of(source).op != "call_function"
        ):
            replace_node(node, source)
    for node, same in _repeats(module):
        replace_node(node, same)
    for norm in calls_of(module, GROUP_STATISTICS):  # its kernel widens what it loads
        if is_widening(wide := norm.all_input_nodes[0]):
            norm.update_arg(0, wide.args[0])
    for cast in calls_of(module, aten._to_copy.default):
        if not cast.users:
            module.graph.erase_node(cast)
