"""The backward pass of a graph whose results are not all used.

A trace takes a gradient for every result. Zeros in place of the missing ones would cost time, and
would give a gradient to weights that get none in eager mode, which an optimizer then decays.
"""

import copy
import functools

import torch
from torch.fx import GraphModule, Node
from torch.fx.node import map_arg

from torch_keel._C import Interpreter
from torch_keel.compiler.assembly import assemble
from torch_keel.compiler.graphs import SYMBOLS, inputs_of, same_sizes, value_of

aten = torch.ops.aten


def _other_term(node: Node, absent: set[Node]) -> Node | None:
    """What is left of a sum of two gradients, if one is absent."""
    if node.target is not aten.add.Tensor or node.kwargs or len(node.all_input_nodes) != 2:
        return None
    present = [one for one in node.all_input_nodes if one not in absent]
    if len(present) != 1:
        return None
    term, total = value_of(present[0]), value_of(node)
    is_alike = term.dtype == total.dtype and same_sizes(term.shape, total.shape)
    return present[0] if is_alike else None


def _give_zeros(node: Node, absent: set[Node]) -> None:
    """What is computed from zeros need not be zero: it may be NaN."""
    for source in node.all_input_nodes:
        if source in absent:
            with node.graph.inserting_before(node):
                zeros = node.graph.call_function(aten.zeros_like.default, (source,))
            zeros.meta["val"] = value_of(source)
            node.replace_input_with(source, zeros)


def _leave_out(module: GraphModule, gradients: list[Node], given: list[bool]) -> None:
    """A backward pass is linear in its gradients, so what comes of absent ones alone is absent."""
    absent = {node for node, is_given in zip(gradients, given, strict=True) if not is_given}
    present = set(gradients) - absent
    graph = module.graph
    for node in graph.nodes:
        sources = set(node.all_input_nodes)
        if node.op != "call_function" or isinstance(value_of(node), SYMBOLS):
            continue
        if sources & present:
            present.add(node)
            if term := _other_term(node, absent):
                node.replace_all_uses_with(term)
            else:
                _give_zeros(node, absent)
        elif sources & absent:
            absent.add(node)
    output = graph.output_node()
    output.args = map_arg(output.args, lambda node: None if node in absent else node)
    graph.eliminate_dead_code()


class Backwards:
    def __init__(self, module: GraphModule, gradients: int, trusts_custom: bool) -> None:
        self._module = module
        self._assemble = functools.partial(assemble, backward=True, trusts_custom=trusts_custom)
        self._whole = self._assemble(module)
        self._first_gradient = len(inputs_of(module)) - gradients

    def given(self, gradients: list[bool]) -> tuple[Interpreter, list[bool]]:
        """The pass for when only those results have gradients, and which inputs it reads."""
        if all(gradients):
            return self._whole, [True] * (self._first_gradient + len(gradients))
        module = GraphModule(self._module, copy.deepcopy(self._module.graph))
        inputs = inputs_of(module)
        _leave_out(module, inputs[self._first_gradient :], gradients)
        return self._assemble(module), [bool(node.users) for node in inputs]
