"""Turns a traced graph into the steps of the interpreter in aten/compile/interpreter.cpp."""

import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import torch
from torch._ops import OpOverload
from torch._prims_common import is_contiguous_or_false
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves, tree_map

from torch_keel._C import Interpreter, Slot
from torch_keel.compiler.composites import STAND_INS
from torch_keel.compiler.graphs import SYMBOLS, Unsuitable, results_of

aten = torch.ops.aten

_NUMBERS = (*SYMBOLS, int, float)
# A kernel may lay its result out otherwise than the trace assumed, so that a view needs a copy.
_REPLACEMENTS: dict[Any, Any] = {
    aten.view.default: aten.reshape.default,
    aten._unsafe_view.default: aten.reshape.default,
    **{twin: original for original, twin in STAND_INS.items()},
}


@dataclass
class _Step:
    target: Callable[..., Any]
    arguments: Sequence[Any]  # constants and slots, and lists of them
    options: dict[str, Any]
    results: list[Slot]


def _slots_in(value: Any) -> list[Slot]:
    return [leaf for leaf in tree_leaves(value) if isinstance(leaf, Slot)]


def _add_up(*terms: int) -> int:
    return sum(terms)


class _Assembler:
    """Gives every tensor and number a slot, which resolves tuples and lists ahead of time."""

    def __init__(self, module: GraphModule, visible: int) -> None:
        self.module = module
        self.visible = results_of(module)[:visible]
        self.places: dict[Node, Any] = {}
        self.steps: list[_Step] = []
        self.slots = 0
        self.inputs = 0

    def new_slot(self, value: Any) -> Slot:
        if value is not None and not isinstance(value, (torch.Tensor, *_NUMBERS)):
            raise Unsuitable(f"it handles a {type(value).__name__}")
        self.slots += 1
        return Slot(self.slots - 1)

    def laid_out_as_traced(self, node: Node) -> Any:
        """The trace has dropped each contiguous() that it took to do nothing."""
        value, place = node.meta.get("val"), self.places[node]
        made = node.op == "call_function" and isinstance(value, torch.Tensor)
        if not made or value.dim() < 2 or not is_contiguous_or_false(value):  # type: ignore[union-attr,arg-type]
            return place
        self.steps.append(_Step(aten.contiguous.default, [place], {}, [self.new_slot(value)]))
        return self.steps[-1].results[0]

    def add_call(self, node: Node) -> Any:
        target: Any = _REPLACEMENTS.get(node.target, node.target)
        is_operator = isinstance(target, OpOverload)
        custom = is_operator and target.namespace not in ("aten", "prims")
        find = self.laid_out_as_traced if custom else self.places.__getitem__
        arguments, options = map_arg(node.args, find), dict(map_arg(node.kwargs, find))
        if target is operator.getitem:
            return arguments[0][arguments[1]]  # type: ignore[index]
        if target is torch.sym_sum:  # the size of a concatenation
            target, arguments = _add_up, tuple(tree_leaves(arguments))
        value = node.meta.get("val")
        if not is_operator and (options or not isinstance(value, _NUMBERS)):
            raise Unsuitable(f"it uses {target.__name__}")
        returns = not is_operator or target._schema.returns
        place = tree_map(self.new_slot, value) if returns else None
        self.steps.append(_Step(target, arguments, options, _slots_in(place)))
        return place

    def add(self, node: Node) -> None:
        if node.op == "placeholder":
            self.inputs += 1
            self.places[node] = self.new_slot(node.meta.get("val"))
        elif node.op == "get_attr":
            constant = operator.attrgetter(str(node.target))(self.module)
            if not isinstance(constant, torch.Tensor) or isinstance(constant, FakeTensor):
                raise Unsuitable(f"it holds a {type(constant).__name__}")
            self.places[node] = constant
        elif node.op == "call_function":
            self.places[node] = self.add_call(node)

    def results(self) -> list[Any]:
        saved = results_of(self.module)[len(self.visible) :]
        return [*map_arg(self.visible, self.laid_out_as_traced), *map_arg(saved, self.places.get)]


def _last_uses(steps: list[_Step], results: list[Any]) -> list[list[Slot]]:
    """For each step, the slots that nothing needs afterwards."""
    needed = set(_slots_in(results))
    spent = []
    for step in reversed(steps):
        touched = _slots_in([step.arguments, step.options, step.results])
        spent.append([slot for slot in dict.fromkeys(touched) if slot not in needed])
        needed.update(touched)
    return spent[::-1]


def assemble(module: GraphModule, *, visible: int = 0, backward: bool = False) -> Interpreter:
    """The user sees the first `visible` results. Raises Unsuitable."""
    assembler = _Assembler(module, visible)
    for node in module.graph.nodes:
        assembler.add(node)
    results = assembler.results()
    interpreter = Interpreter(
        assembler.inputs, assembler.slots, results, tracks_versions=not backward
    )
    for step, spent in zip(assembler.steps, _last_uses(assembler.steps, results), strict=True):
        if isinstance(step.target, OpOverload):
            name, overload = step.target._schema.name, step.target._schema.overload_name
            interpreter.add_operator(
                name, overload, step.arguments, step.options, step.results, spent
            )
        else:
            interpreter.add_function(step.target, step.arguments, step.results, spent)
    return interpreter
