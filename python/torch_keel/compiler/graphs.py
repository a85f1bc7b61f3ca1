"""Questions about FX graphs."""

from typing import Any

import torch
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_leaves

SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)


class Unsuitable(Exception):
    """Running a graph's trace would not be what eager does. The message follows "since"."""


def is_under_a_transform() -> bool:
    in_forward_mode = torch.autograd.forward_ad._current_level >= 0
    return in_forward_mode or torch._C._are_functorch_transforms_active()


def same_sizes(first: Any, second: Any) -> bool:
    return len(first) == len(second) and statically_known_true(sym_eq(first, second))


def inputs_of(module: GraphModule) -> list[Node]:
    return list(module.graph.find_nodes(op="placeholder"))


def results_of(module: GraphModule) -> list[Any]:
    return tree_leaves(module.graph.output_node().args[0])


def calls_of(module: GraphModule, target: Any) -> list[Node]:
    return list(module.graph.find_nodes(op="call_function", target=target))


def name_of(node: Node) -> str:
    """Of the function or method that it calls."""
    name = str(node.target) if node.op == "call_method" else getattr(node.target, "__name__", "")
    return name.removeprefix("__").removesuffix("__")


def value_of(node: Any) -> Any:
    """What Dynamo or AOTAutograd found that a node gives. A graph's result may be a constant."""
    if not isinstance(node, Node):
        return node
    return node.meta.get("val", node.meta.get("example_value"))
