"""Finds, in one of Dynamo's graphs, a large linear layer whose result only goes into cross entropy,
and puts chunked_loss.py's operator in their place."""

import inspect
import logging
import operator
from dataclasses import dataclass, field
from typing import Any

import torch
import torch.nn.functional as F
from torch.fx import GraphModule, Node
from torch.fx.experimental.symbolic_shapes import statically_known_true

from torch_keel.compiler import patterns
from torch_keel.compiler.chunked_loss import chunk_rows, linear_cross_entropy
from torch_keel.compiler.graphs import calls_of, name_of, size_now, value_of

log = logging.getLogger("torch_keel.compiler")

# An fp16 gradient needs the loss's scale, which is not known until the backward pass.
_DTYPES = (torch.float32, torch.bfloat16)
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
        if after.dtype not in _DTYPES:
            return False
        if (factor := patterns.factor_of(step)) is not None:
            self.scales[-1] *= factor
        elif name == "tanh" and len(self.scales) == 1:
            self.scales.append(1.0)
        elif name in patterns.RESHAPES and after.dim() > 0 and after.dtype == before.dtype:
            self.is_reshaped = True
            return statically_known_true(after.size(-1) == before.size(-1))
        elif name == "getitem" and not self.is_reshaped:
            index = rest[0] if isinstance(rest[0], tuple) else (rest[0],)
            self.indices.append(index)
            return _picks_rows(index, before.dim())
        else:
            return name in patterns.CASTS
        return True


def _picks_rows(index: tuple[Any, ...], dims: int) -> bool:
    is_simple = all(one is ... or isinstance(one, slice) or type(one) is int for one in index)
    spans_columns = ... in index[:-1] or len(index) - (... in index) == dims
    last = [one for one in index if one is not ...][-1:]
    return is_simple and (not spans_columns or last == [slice(None)])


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
        and all(patterns.is_plain(given[name]) for name in ("input", "target"))
        and (value_of(given["input"]).dim(), value_of(given["target"]).dtype) == (2, torch.int64)
    )
    return given if is_plain else None


def _replace(module: GraphModule, loss: Node) -> bool:
    given = _plain_loss(loss)
    steps = given and patterns.steps_to(given["input"], lambda node: node.target is F.linear)
    if not given or not steps or value_of(steps[0]).dtype not in _DTYPES:
        return False
    head, linear, scores = _Head(), steps[0], value_of(steps[-1])
    idle, operands = patterns.left_idle([*steps, loss]), patterns.linear_operands(linear)
    if not (idle and operands and all(map(head.follow, steps[1:]))):
        return False
    is_trained = value_of(loss).requires_grad
    trains = [is_trained and one is not None and value_of(one).requires_grad for one in operands]
    classes, width = map(size_now, value_of(operands[1]).shape)
    if classes == 0 or size_now(scores.size(0)) < 2 * chunk_rows(classes, width, trains[1]):
        return False

    graph, (rows, *parameters) = module.graph, operands
    options = given["ignore_index"], given["reduction"] == "mean", head.scales
    with graph.inserting_before(loss):
        for index in head.indices:
            rows = graph.call_function(operator.getitem, (rows, index))
        rows = graph.call_method("flatten", (rows, 0, -2))
        arguments = rows, *parameters, given["target"], *options, value_of(linear).dtype, trains
        results = graph.call_function(linear_cross_entropy._opoverload, arguments)
        total = graph.call_function(operator.getitem, (results, 0))
        patterns.replace(idle, graph.call_method("to", (total, value_of(loss).dtype)))
    return True


def chunk_heads(module: GraphModule) -> None:
    for loss in calls_of(module, F.cross_entropy):
        if _replace(module, loss):
            log.info("a linear layer and its cross entropy run in chunks")
