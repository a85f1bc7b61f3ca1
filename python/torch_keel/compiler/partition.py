"""Chooses what the forward pass saves and what the backward pass computes again.

PyTorch's min-cut partitioner does that, under `activation_memory_budget`. Recomputed pointwise work
fuses on the tape, and has the bits that it had the first time.
"""

import operator
from collections.abc import Iterator
from typing import Any

import torch
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from torch_keel.compiler.graphs import Unsuitable, calls_of

aten = torch.ops.aten

# At zero the partitioner recomputes everything, whatever it is told to save.
_LEAST_BUDGET = 1e-3


def _drop_idle_views(joint: GraphModule) -> None:
    """Autograd detaches what it saves, and transposes a linear layer's weight back and forth.
    Without those, a small model has a third fewer calls, and fewer tensors to save."""
    output = joint.graph.output_node()
    for node in list(joint.graph.nodes):
        if node.target in (aten.detach.default, aten.alias.default) and output not in node.users:
            same = node.args[0]
        elif node.target is aten.t.default and node.args[0].target is aten.t.default:
            same = node.args[0].args[0]
        else:
            continue
        node.replace_all_uses_with(same)
        joint.graph.erase_node(node)


def _is_view(node: Node) -> bool:
    return node.target is aten._unsafe_view.default or getattr(node.target, "is_view", False)


def _readers(node: Node) -> Iterator[Node]:
    for user in node.users:
        is_alias = _is_view(user) or (user.target is operator.getitem and _is_view(node))
        yield from _readers(user) if is_alias else [user]


def _share_casts(joint: GraphModule) -> None:
    """Autocast casts an activation for each product that takes it, and each would save its own."""
    output = joint.graph.output_node()
    first: dict[object, Node] = {}
    for node in list(joint.graph.nodes):
        if node.target is not aten._to_copy.default and not _is_view(node):
            continue
        # tracing.py looks at the casts of weights, and results must not come to share memory.
        if node.all_input_nodes[0].op == "placeholder" or output in _readers(node):
            continue
        if (same := first.setdefault((node.target, node.args, node.kwargs), node)) is not node:
            node.replace_all_uses_with(same)
            joint.graph.erase_node(node)


def _unrepeatable(joint: GraphModule) -> Iterator[Node]:
    """Draws, custom operators, which may draw too, and whatever reads what the graph writes."""
    for node in joint.graph.nodes:
        if isinstance(target := node.target, OpOverload) and (
            target.namespace not in ("aten", "prims")
            or torch.Tag.nondeterministic_seeded in target.tags
        ):
            yield node
    for store in calls_of(joint, aten.copy_.default):
        yield from _readers(store.all_input_nodes[0])


def partition(joint: GraphModule, *rest: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """The forward and the backward graph. Raises Unsuitable."""
    _drop_idle_views(joint)
    _share_casts(joint)
    once = set()
    for node in _unrepeatable(joint):
        node.meta["recompute"] = CheckpointPolicy.MUST_SAVE
        once.add(node.name)
    budget = config.activation_memory_budget
    # Merging equal calls would also merge draws, of which it knows only a few kinds.
    with config.patch(cse=False, activation_memory_budget=budget or _LEAST_BUDGET):
        graphs = min_cut_rematerialization_partition(joint, *rest, **options)
    calls = ({n.name for n in one.graph.nodes if n.op == "call_function"} for one in graphs)
    if repeated := once.intersection(*calls):
        raise Unsuitable(f"its backward pass would repeat {min(repeated)}")
    return graphs
