"""Finds, in one of Dynamo's graphs, a large linear layer whose result only goes into cross entropy,
and puts chunked_loss.py's operator in their place."""

import inspect
import logging
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torch_keel.compiler.chunked_loss import chunk_rows, linear_cross_entropy
from torch_keel.compiler.graphs import calls_of, name_of, value_of

log = logging.getLogger("torch_keel.compiler")

# An fp16 gradient needs the loss's scale, which is not known until the backward pass.
_DTYPES = (torch.float32, torch.bfloat16)
_CASTS = ("float", "bfloat16", "to", "type_as", "contiguous")
_RESHAPES = ("view", "reshape", "flatten")
_ARITHMETIC = ("size", "getitem", "getattr", "add", "sub", "mul", "truediv", "div")
# What may come between the layer and the loss, mostly to prepare the labels. None of it writes.
_READERS = {*_CASTS, *_RESHAPES, *_ARITHMETIC, "tanh", "pad", "cat", "roll", "clone", "long"}
_READERS |= {"eq", "ne", "invert", "where", "masked_fill", "_enter_autocast", "_exit_autocast"}
_SIGNATURE = inspect.signature(F.cross_entropy)


@dataclass
class _Head:
    """The way from a linear layer to the loss."""

    # What picks rows of the logits, as a shift does.
    indices: list[tuple[Any, ...]] = field(default_factory=list)
    scales: list[float] = field(default_factory=lambda: [1.0])
    is_reshaped: bool = False

    def follow(self, step: Node) -> bool:
        """Whether the step keeps each row to itself, in a way that the operator can do."""
        name, (source, *rest) = name_of(step), step.args
        before, after = value_of(source), value_of(step)
        if name in ("mul", "truediv", "div") and not step.kwargs:
            factor: Any = rest[0]
            if type(factor) not in (int, float) or factor == 0:
                return False
            self.scales[-1] *= factor if name == "mul" else 1 / factor
        elif name == "tanh" and len(self.scales) == 1:
            self.scales.append(1.0)
        elif name in _RESHAPES and after.dim() > 0 and after.dtype == before.dtype:
            self.is_reshaped = True
            return statically_known_true(after.size(-1) == before.size(-1))
        elif name == "getitem" and not self.is_reshaped:
            index = rest[0] if isinstance(rest[0], tuple) else (rest[0],)
            self.indices.append(index)
            return _picks_rows(index, before.dim())
        else:
            return name in _CASTS and after.device == before.device
        return True


def _picks_rows(index: tuple[Any, ...], dims: int) -> bool:
    is_simple = all(one is ... or isinstance(one, slice) or type(one) is int for one in index)
    spans_columns = ... in index[:-1] or len(index) - (... in index) == dims
    last = [one for one in index if one is not ...][-1:]
    return is_simple and (not spans_columns or last == [slice(None)])


def _is_plain(node: object) -> bool:
    value = value_of(node)
    return type(value) is FakeTensor and value.device.type == "keel" and not value.is_nested


def _steps_to(scores: Node) -> list[Node]:
    """From a linear layer to the scores, or nothing."""
    steps: list[Any] = [scores]
    while _is_plain(steps[-1]) and value_of(steps[-1]).dtype in _DTYPES and steps[-1].args:
        if steps[-1].target is F.linear:
            return steps[::-1]
        if name_of(steps[-1]) == "mul" and not isinstance(steps[-1].args[0], Node):
            steps[-1].args = steps[-1].args[::-1]
        steps.append(steps[-1].args[0])
    return []


def _left_idle(steps: list[Node], loss: Node) -> list[Node] | None:
    """The loss, the steps and the sizes taken from them, last first. None if more needs them."""
    idle, pending = {loss}, list(steps)
    while pending:
        if (node := pending.pop()) in idle:
            continue
        is_size = name_of(node) in _ARITHMETIC and not isinstance(value_of(node), Tensor)
        if not is_size and node not in steps:
            return None
        idle.add(node)
        pending += node.users
    return sorted(idle, reverse=True)


def _only_reads_until(node: Node, last: Node) -> bool:
    """The layer's work moves down to the loss, so its operands must not change on the way."""
    while (node := node.next) is not last:
        if node.op != "placeholder" and (name_of(node) not in _READERS or "out" in node.kwargs):
            return False
    return True


def _size(size: Any) -> int:
    """That of this call, if it varies, with no guard on it."""
    return size if isinstance(size, int) else size.node.hint or 0


def _plain_loss(loss: Node) -> dict[str, Any] | None:
    """Its arguments, if it is a mean or a sum over rows that have one label each."""
    call = _SIGNATURE.bind(*loss.args, **loss.kwargs)
    call.apply_defaults()
    given = call.arguments
    is_plain = (
        all(given[name] is None for name in ("weight", "size_average", "reduce"))
        and given["label_smoothing"] == 0
        and given["reduction"] in ("mean", "sum")
        and type(given["ignore_index"]) is int
        and all(_is_plain(given[name]) for name in ("input", "target"))
        and (value_of(given["input"]).dim(), value_of(given["target"]).dtype) == (2, torch.int64)
    )
    return given if is_plain else None


def _plain_operands(linear: Node) -> list[Any] | None:
    """The features, a matrix of weights, and a bias for each class or None."""
    operands = [*linear.args, linear.kwargs.get("bias")][:3]
    if len(operands) < 3 or not all(map(_is_plain, filter(None, operands))):
        return None
    _, weight, bias = map(value_of, operands)
    fits = bias is None or [*map(_size, bias.shape)] == [_size(weight.size(0))]
    return operands if fits and weight.dim() == 2 and 0 < _size(weight.size(0)) <= 2**24 else None


def _replace(module: GraphModule, loss: Node) -> bool:
    given = _plain_loss(loss)
    if not given or not (steps := _steps_to(given["input"])):
        return False
    head, linear, scores = _Head(), steps[0], value_of(steps[-1])
    idle, operands = _left_idle(steps, loss), _plain_operands(linear)
    if not (idle and operands and all(map(head.follow, steps[1:]))):
        return False
    is_trained = value_of(loss).requires_grad
    trains = [is_trained and one is not None and value_of(one).requires_grad for one in operands]
    classes, width = map(_size, value_of(operands[1]).shape)
    is_large = _size(scores.size(0)) >= 2 * chunk_rows(classes, width, trains[1])
    if not is_large or not _only_reads_until(linear, loss):
        return False

    graph, (rows, *parameters) = module.graph, operands
    options = given["ignore_index"], given["reduction"] == "mean", head.scales
    dtypes = value_of(linear).dtype, scores.dtype
    with graph.inserting_before(loss):
        for index in head.indices:
            rows = graph.call_function(operator.getitem, (rows, index))
        rows = graph.call_method("flatten", (rows, 0, -2))
        arguments = rows, *parameters, given["target"], *options, *dtypes, trains
        results = graph.call_function(linear_cross_entropy._opoverload, arguments)
        total = graph.call_function(operator.getitem, (results, 0))
        total = graph.call_method("to", (total, value_of(loss).dtype))
    total.meta = loss.meta
    loss.replace_all_uses_with(total)
    for node in idle:
        if not node.users:
            graph.erase_node(node)
    return True


def chunk_heads(module: GraphModule) -> None:
    if torch._C._are_functorch_transforms_active() or torch.autograd.forward_ad._current_level >= 0:
        return
    for loss in calls_of(module, F.cross_entropy):
        if _replace(module, loss):
            log.info("a linear layer and its cross entropy run in chunks")
            module.recompile()
