"""A trace copies a whole tensor to write a part of it, and stores its inputs' new values last.
This finds where it can write in place, as the program did."""

import operator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._ops import OpOverload
from torch.fx import GraphModule, Node

from torch_keel.compiler.graphs import (
    aliases_of,
    calls_of,
    is_built_in,
    is_returned,
    is_view,
    readers_of,
    value_of,
)

aten = torch.ops.aten

# Each writes its second argument to a view of its first.
VIEWS_WRITTEN: dict[Any, OpOverload] = {
    aten.slice_scatter.default: aten.slice.Tensor,
    aten.select_scatter.default: aten.select.int,
    aten.diagonal_scatter.default: aten.diagonal.default,
}
_INDEXED = (
    *("index_put", "index_copy", "index_add", "index_fill", "index_reduce", "masked_scatter"),
    *("scatter", "scatter_add", "scatter_reduce"),
)


def in_place_form(target: Any) -> OpOverload | None:
    if not isinstance(target, OpOverload) or target.namespace != "aten":
        return None
    name = target.overloadpacket.__name__
    forms = getattr(aten, f"{name}_") if name in _INDEXED else None
    return getattr(forms, target._overloadname, None)


@dataclass(frozen=True)
class _Write:
    call: Node
    old: Node
    new: Node | None  # None if nothing takes it


@dataclass
class Plan:
    overwritten: set[tuple[Node, Node]] = field(default_factory=set)  # a call, and its argument
    needless_stores: set[Node] = field(default_factory=set)


def _writes(node: Node) -> list[_Write]:
    if node.target in VIEWS_WRITTEN or in_place_form(node.target):
        return [_Write(node, node.all_input_nodes[0], node)]
    if node.target is not auto_functionalized_v2:
        return []
    # A custom operator that writes to its arguments returns their bases last.
    bases: Any = node.kwargs["_all_bases"]
    results = {user.args[1]: user for user in node.users}
    numbered = enumerate(bases, len(value_of(node)) - len(bases))
    return [_Write(node, base, results.get(i)) for i, base in numbered if base is not None]


def _is_made_here(node: Node) -> bool:
    if node.target is operator.getitem:
        node = node.all_input_nodes[0]
    is_plain = is_built_in(node.target) and node.target is not aten._efficientzerotensor.default
    return is_plain or node.target is auto_functionalized_v2


def _is_last_use(write: _Write, store: Node | None) -> bool:
    arguments: list[Node] = []
    torch.fx.node.map_arg((write.call.args, write.call.kwargs), arguments.append)
    aliases = set(aliases_of(write.old))
    is_apart = sum(argument in aliases for argument in arguments) == 1
    return is_apart and max(readers_of(write.old) - {store}) is write.call


def _store_early(store: Node) -> None:
    """The tape can then compute the value straight into its place."""
    target, value = store.all_input_nodes[0], store.all_input_nodes[-1]
    last = max({value, *readers_of(target)} - {store})
    while last.next.op == "placeholder" or last.next.target is operator.getitem:
        last = last.next
    if last < store and last.next is not store:
        last.append(store)


def plan_writes(module: GraphModule) -> Plan:
    """It may move the stores, but leaves the graph functional."""
    writes = [write for node in module.graph.nodes for write in _writes(node)]
    by_result = {write.new: write for write in writes}
    plan = Plan()
    for write in writes:
        if _is_made_here(write.old) and not is_view(write.old) and _is_last_use(write, None):
            plan.overwritten.add((write.call, write.old))
    for store in calls_of(module, aten.copy_.default):
        target, value = store.args[:2]
        chain: list[_Write] = []
        while value is not target and isinstance(value, Node) and value in by_result:
            chain.append(by_result[value])
            value = chain[-1].old
        if not chain or value is not target:
            _store_early(store)
        elif _is_last_use(chain[-1], store) and not any(
            write.new and is_returned(write.new) for write in chain
        ):
            plan.overwritten.add((chain[-1].call, chain[-1].old))
            if all((write.call, write.old) in plan.overwritten for write in chain):
                plan.needless_stores.add(store)
    return plan
