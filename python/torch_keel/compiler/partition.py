"""Chooses what the forward pass saves and what the backward pass computes again.

PyTorch's min-cut partitioner does that, under `activation_memory_budget`. Recomputed pointwise work
fuses on the tape, and has the bits that it had the first time.
"""

from collections import defaultdict
from collections.abc import Iterator
from contextvars import ContextVar
from operator import getitem
from typing import Any

import torch
from torch import Tensor
from torch._functorch import config
from torch._functorch.partitioners import min_cut_rematerialization_partition, must_recompute
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.utils.checkpoint import CheckpointPolicy

from torch_keel.compiler.composites import UPDATING_NORM
from torch_keel.compiler.graphs import (
    aliases_of,
    base_of,
    calls_of,
    is_widening,
    readers_of,
    results_of,
    size_now,
    value_of,
)
from torch_keel.compiler.layouts import is_exposed

aten = torch.ops.aten

# At zero the partitioner recomputes everything, whatever it is told to save.
_LEAST_BUDGET = 1e-3

is_partitioning = ContextVar("is_partitioning", default=False)


def _unrepeatable(joint: GraphModule) -> Iterator[Node]:
    """Draws, custom operators, which may draw too, and whatever reads what the graph writes.
    A checkpoint repeats the first two all the same, its draws from the same state."""
    for node in joint.graph.nodes:
        if isinstance(target := node.target, OpOverload) and not must_recompute(node):
            is_custom = target.namespace not in ("aten", "prims")
            if is_custom or torch.Tag.nondeterministic_seeded in target.tags:
                yield node
    # An input is cloned since it will change: by the program, or by AOTAutograd after the graph.
    for clone in calls_of(joint, aten.clone.default):
        is_of_input = base_of(clone.all_input_nodes[0]).op == "placeholder"
        if is_of_input and not clone.kwargs and not must_recompute(clone):
            yield clone
    for store in calls_of(joint, aten.copy_.default):
        for reader in readers_of(store.all_input_nodes[0]):
            # What batch norm computes in training does not depend on the statistics.
            if reader.target is not UPDATING_NORM or not must_recompute(reader):
                yield reader


def _wasteful(joint: GraphModule) -> Iterator[Node]:
    """The joined weights of merged products, which are a second copy of much of the model, and
    autocast's wide copy of a norm's input."""
    for join in calls_of(joint, aten.cat.default):
        if all(part.op == "placeholder" for part in join.all_input_nodes):
            yield from aliases_of(join)
    for kind in (aten.native_group_norm_backward, aten.native_layer_norm_backward):
        for backward in calls_of(joint, kind.default):
            if is_widening(source := backward.all_input_nodes[1]):
                yield from aliases_of(source)


def _save_parts_alone(forward: GraphModule) -> None:
    """The partitioner counts a saved view as its own size, but the view keeps all of its base, as
    attention's value keeps the query and the key that one product made with it."""
    results = [one for one in results_of(forward) if isinstance(value_of(one), Tensor)]
    parts: dict[Node, list[Node]] = defaultdict(list)
    for result in dict.fromkeys(results):
        parts[base_of(result)].append(result)
    for base, views in parts.items():
        if base.op != "call_function" or is_exposed(base):
            continue
        whole, *sizes = (size_now(value_of(one).numel()) for one in (base, *views))
        if not 0 < 2 * sum(sizes) <= whole:
            continue
        for view in views:
            with forward.graph.inserting_after(view):
                copy = forward.graph.call_function(aten.clone.default, (view,))
            with value_of(view).fake_mode:
                copy.meta["val"] = value_of(view).clone()
            forward.graph.output_node().replace_input_with(view, copy)
    forward.recompile()


def partition(joint: GraphModule, *rest: Any, **options: Any) -> tuple[GraphModule, GraphModule]:
    """The forward and the backward graph."""
    for node in _wasteful(joint):
        node.meta.setdefault("recompute", CheckpointPolicy.PREFER_RECOMPUTE)
    once = set()
    for node in _unrepeatable(joint):
        once.add(node.name)
        for each in (node, *(user for user in node.users if user.target is getitem)):
            each.meta["recompute"] = CheckpointPolicy.MUST_SAVE
    budget = config.activation_memory_budget or _LEAST_BUDGET
    # Merging equal calls would also merge draws, of which it knows only a few kinds.
    settings = config.patch(
        cse=False, activation_memory_budget=budget, graphsafe_rng_functionalization=False
    )
    token = is_partitioning.set(True)
    try:
        with settings:
            graphs = min_cut_rematerialization_partition(joint, *rest, **options)
    finally:
        is_partitioning.reset(token)
    calls = ({n.name for n in one.graph.nodes if n.op == "call_function"} for one in graphs)
    if repeated := once.intersection(*calls):
        raise RuntimeError(f"the backward pass would repeat {min(repeated)}")
    _save_parts_alone(graphs[0])
    return graphs
