"""Questions about FX graphs."""

import operator
from collections.abc import Iterator, Sequence
from typing import Any

import torch
from torch._ops import OpOverload
from torch.fx import Graph, GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true, sym_eq
from torch.utils._pytree import tree_leaves

aten = torch.ops.aten

SYMBOLS = (torch.SymInt, torch.SymFloat, torch.SymBool)
_UNDECLARED_VIEWS = (
    aten._unsafe_view.default,
    aten.unsafe_split.Tensor,
    aten.unsafe_split_with_sizes.default,
)


def same_sizes(first: Any, second: Any) -> bool:
    return len(first) == len(second) and statically_known_true(sym_eq(first, second))


def size_now(size: Any) -> int:
    """That of this call, if it varies, with no guard on it. Zero if it depends on data."""
    return size if isinstance(size, int) else size.node.hint or 0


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


def device_types(graph: Graph, inputs: Sequence[Any] = ()) -> set[str]:
    """A graph can make tensors on a device without being given any."""
    values = tree_leaves([*inputs, *map(value_of, graph.nodes)])
    return {value.device.type for value in values if isinstance(value, torch.Tensor)}


# The rest is for AOTAutograd's graphs.


def is_built_in(target: object) -> bool:
    """Whether it is PyTorch's or Keel's operator, which takes any layout and keeps no state."""
    return isinstance(target, OpOverload) and target.namespace in ("aten", "prims", "keel")


def is_view(node: Node) -> bool:
    if node.target is operator.getitem:
        return is_view(node.all_input_nodes[0])
    target = node.target
    return isinstance(target, OpOverload) and (target.is_view or target in _UNDECLARED_VIEWS)


def base_of(node: Node) -> Node:
    while is_view(node):
        node = node.all_input_nodes[0]
    return node


def aliases_of(node: Node) -> Iterator[Node]:
    """The node, and all views of it."""
    yield node
    for user in node.users:
        if is_view(user) and user.args[0] is node:
            yield from aliases_of(user)


def readers_of(node: Node) -> set[Node]:
    """Those that take it or a view of it, other than to make a view."""
    return {user for alias in aliases_of(node) for user in alias.users if not is_view(user)}


def is_returned(node: Node) -> bool:
    return any(reader.op == "output" for reader in readers_of(node))


def is_widening(node: Node) -> bool:
    """Whether it casts from half precision to fp32, and does nothing else."""
    if node.target is not aten._to_copy.default or "memory_format" in node.kwargs:
        return False
    before, after = value_of(node.args[0]), value_of(node)
    is_half = before.dtype in (torch.float16, torch.bfloat16)
    return is_half and after.dtype is torch.float32 and before.device == after.device


def replace_node(node: Node, same: Any) -> None:
    node.replace_all_uses_with(same)
    node.graph.erase_node(node)
