"""Turns a traced graph into the steps of the interpreter in aten/compile/interpreter.cpp."""

import logging
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch import Tensor
from torch._higher_order_ops.auto_functionalize import auto_functionalized_v2
from torch._ops import OpOverload
from torch.fx import GraphModule, Node
from torch.fx.node import map_aggregate, map_arg
from torch.utils._pytree import tree_flatten, tree_leaves, tree_map, tree_unflatten

from torch_keel._C import Interpreter, Slot
from torch_keel.compiler import layouts
from torch_keel.compiler.composites import ORIGINALS
from torch_keel.compiler.graphs import (
    SYMBOLS,
    aliases_of,
    base_of,
    inputs_of,
    is_built_in,
    name_of,
    results_of,
    value_of,
)
from torch_keel.compiler.overwriting import VIEWS_WRITTEN, in_place_form, plan_writes
from torch_keel.compiler.python_steps import slots_in, taking_slots

log = logging.getLogger("torch_keel.compiler")

aten = torch.ops.aten

_NUMBERS = (*SYMBOLS, int, float)
# A kernel may lay its result out otherwise than the trace assumed, so that a view needs a copy.
_REPLACEMENTS: dict[Any, Any] = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    **ORIGINALS,
}


@dataclass
class _Step:
    target: Callable[..., Any]
    arguments: Sequence[Any]  # constants and slots, and lists of them
    options: dict[str, Any]
    results: list[Slot]
    is_native: bool = True


def _is_native(node: Node) -> bool:
    """Whether C++ can make the call."""
    target = node.target
    if not isinstance(target, OpOverload) or not torch._C._dispatch_has_kernel(target.name()):
        return False
    values = map(value_of, node.all_input_nodes)
    takes_plain = all(value is None or isinstance(value, (Tensor, *_NUMBERS)) for value in values)
    holds_object = any(
        one.op == "get_attr" and value_of(one) is None for one in node.all_input_nodes
    )
    return takes_plain and not holds_object and ("val" in node.meta or not target._schema.returns)


def _only_feeds_the_tape(node: Node, trusts_custom: bool) -> bool:
    """Whether a replay does all that the call does. The recorder notices whatever waits."""
    target, value = node.target, value_of(node)
    if not isinstance(target, OpOverload):
        is_custom = target is auto_functionalized_v2 and trusts_custom
        return is_custom or target is operator.getitem or isinstance(value, _NUMBERS)
    if not is_built_in(target):
        return trusts_custom and "c10d" not in target.namespace
    if torch.Tag.nondeterministic_seeded in target.tags:
        return bool(tree_leaves(value)[0].device.type == "keel")
    if layouts.takes_strides(node):  # its offset counts from the storage's start
        return base_of(node.all_input_nodes[0]).op != "placeholder"
    return not target._schema.is_mutable or target is aten.copy_.default


class _Assembler:
    """Gives every tensor and number a slot, which resolves tuples and lists ahead of time."""

    def __init__(self, module: GraphModule, backward: bool) -> None:
        self.module, self.backward = module, backward
        self.plan = plan_writes(module)
        self.steps: list[_Step] = []
        self.slots = 0
        self.places: dict[Node, Any] = {node: self.new_slot() for node in inputs_of(module)}
        self.constants: list[Tensor] = []
        for node in module.graph.find_nodes(op="get_attr", sort=False):
            self.places[node] = self.place_of_constant(node)

    def new_slot(self, *unused: object) -> Slot:
        self.slots += 1
        return Slot(self.slots - 1)

    def place_of_constant(self, node: Node) -> Any:
        constant = operator.attrgetter(str(node.target))(self.module)
        if isinstance(constant, Tensor) and constant.device.type == "keel":
            self.constants.append(constant)
            return self.new_slot()
        # The functions of flex_attention become parts of its kernels.
        is_inlined = any(name_of(user).startswith("flex_attention") for user in node.users)
        return _body(constant) if isinstance(constant, GraphModule) and not is_inlined else constant

    def call(self, target: OpOverload, *arguments: Any, **options: Any) -> Slot:
        self.steps.append(_Step(target, arguments, options, [self.new_slot()]))
        return self.steps[-1].results[0]

    def laid_out_as(self, value: Tensor, place: Any) -> Any:
        order = layouts.nesting_of(value) if value.layout is torch.strided else None
        if order is None or value.dim() < 2:
            return place
        if order == sorted(order):
            return self.call(aten.contiguous.default, place)
        place = self.call(aten.contiguous.default, self.call(aten.permute.default, place, order))
        return self.call(aten.permute.default, place, [*map(order.index, sorted(order))])

    def add_write(self, node: Node, old: Any, new: Any, *rest: Any, **options: Any) -> Any:
        """PyTorch's own forms of these copy all of the storage that `old` is a view of."""
        if node.target is aten.copy.default:
            return self.call(aten.copy_.default, self.call(aten.empty_like.default, old), new)
        if (node, node.args[0]) not in self.plan.overwritten:
            old = self.call(aten.clone.default, old)
        part = self.call(VIEWS_WRITTEN[node.target], old, *rest, **options)
        self.call(aten.copy_.default, part, new)
        return old

    def add_call(self, node: Node) -> Any:
        def place_of(leaf: Any) -> Any:
            if isinstance(leaf, OpOverload):
                return ORIGINALS.get(leaf, leaf)
            return self.places[leaf] if isinstance(leaf, Node) else leaf

        target: Any = _REPLACEMENTS.get(node.target, node.target)
        arguments: Any = map_aggregate(node.args, place_of)
        options = {name: map_aggregate(value, place_of) for name, value in node.kwargs.items()}
        if target is operator.getitem and not isinstance(arguments[0], Slot):
            return arguments[0][arguments[1]]
        if node in self.plan.needless_stores:
            return arguments[0]
        if target in VIEWS_WRITTEN or target is aten.copy.default:
            users = (user for alias in aliases_of(node) for user in alias.users)
            is_in_place = (node, node.args[0]) in self.plan.overwritten
            if is_in_place or not any(map(layouts.takes_strides, users)):
                return self.add_write(node, *arguments, **options)
        elif target is auto_functionalized_v2:
            bases: Any = enumerate(node.kwargs["_all_bases"])  # type: ignore[arg-type]
            copied = (i for i, base in bases if (node, base) not in self.plan.overwritten)
            options["_only_clone_these_bases"] = tuple(copied)
        elif (form := in_place_form(target)) and (node, node.args[0]) in self.plan.overwritten:
            target = form

        if not _is_native(node):
            function, slots = (
                taking_slots(target, arguments, options),
                slots_in((arguments, options)),
            )
            self.steps.append(_Step(function, slots, {}, [self.new_slot()], is_native=False))
            return self.steps[-1].results[0]
        place = tree_map(self.new_slot, node.meta["val"]) if target._schema.returns else None
        self.steps.append(_Step(target, arguments, options, slots_in(place)))
        return place

    def add(self, node: Node) -> None:
        if node.op == "call_function":
            self.places[node] = self.add_call(node)
        # Dynamo has checked the strides of a forward graph's inputs.
        elif node.op != "placeholder" or not self.backward:
            return
        if layouts.is_exposed(node) and node.users:
            self.places[node] = self.laid_out_as(value_of(node), self.places[node])


def _last_uses(steps: list[_Step], results: Any) -> list[list[Slot]]:
    """For each step, the slots that nothing needs afterwards."""
    needed = set(slots_in(results))
    spent = []
    for step in reversed(steps):
        touched = slots_in([step.arguments, step.options, step.results])
        spent.append([slot for slot in dict.fromkeys(touched) if slot not in needed])
        needed.update(touched)
    return spent[::-1]


def _body(module: GraphModule) -> Callable[..., Any]:
    """A branch of torch.cond, or the like."""
    layouts.mark_exposed(module)
    run, (_, shape) = assemble(module), tree_flatten(module.graph.output_node().args[0])
    return lambda *arguments: tree_unflatten(run(*arguments), shape)


def assemble(
    module: GraphModule, *, backward: bool = False, trusts_custom: bool = False
) -> Interpreter:
    """With `trusts_custom`, a graph is replayed even if it has custom operators."""
    assembler = _Assembler(module, backward)
    for node in module.graph.nodes:
        assembler.add(node)
    results = map_arg(results_of(module), assembler.places.__getitem__)
    calls = (node for node in module.graph.nodes if node.op == "call_function")
    obstacle = next((node for node in calls if not _only_feeds_the_tape(node, trusts_custom)), None)
    if obstacle:
        log.info("a trace that calls %s is not replayed", obstacle.target)
    interpreter = Interpreter(
        len(inputs_of(module)),
        assembler.constants,
        assembler.slots,
        results,
        tracks_versions=not backward,
        replays=obstacle is None,
    )
    for step, spent in zip(assembler.steps, _last_uses(assembler.steps, results), strict=True):
        if step.is_native:
            schema = step.target._schema  # type: ignore[attr-defined]
            interpreter.add_operator(
                schema.name, schema.overload_name, step.arguments, step.options, step.results, spent
            )
        else:
            interpreter.add_function(step.target, step.arguments, step.results, spent)
    return interpreter
