"""What the rewrites of Dynamo's graphs share. Each finds a run of steps, and does their work in the
last one's place."""

import inspect
import operator
import re
from collections.abc import Callable
from types import BuiltinFunctionType
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Node

from torch_keel.compiler.graphs import name_of, size_now, value_of

CASTS = ("float", "half", "bfloat16", "to", "type_as", "contiguous")
RESHAPES = ("view", "reshape", "flatten")
_ARITHMETIC = ("size", "getitem", "getattr", "add", "sub", "mul", "truediv", "div")
# Those of PyTorch's Python functions that write nothing, unless their last argument says so.
_PURE = {F.pad, F.softmax, F.layer_norm, F.rms_norm, F.normalize, F.sigmoid, F.tanh}
_PURE_UNLESS_TOLD = {F.relu, F.silu, F.dropout}
_WRITER = re.compile(r"i(add|sub|mul|truediv|floordiv|mod|pow|and|or|xor|[lr]shift|matmul)|.*[^_]_")


def is_plain(node: object) -> bool:
    value = value_of(node)
    is_keels = type(value) is FakeTensor and value.device.type == "keel"
    return is_keels and value.layout is torch.strided and not value.is_nested


def linear_operands(linear: Node) -> list[Any] | None:
    """The features, a matrix of weights, and a bias for each of its rows or None."""
    operands = [*linear.args, linear.kwargs.get("bias")][:3]
    if len(operands) < 3 or not all(map(is_plain, filter(None, operands))):
        return None
    _, weight, bias = map(value_of, operands)
    fits = bias is None or [*map(size_now, bias.shape)] == [size_now(weight.size(0))]
    return operands if fits and weight.dim() == 2 else None


def steps_to(last: object, is_first: Callable[[Node], bool]) -> list[Node]:
    """Those that lead to it through their first arguments, or nothing."""
    steps: list[Any] = [last]
    while is_plain(step := steps[-1]) and step.args:
        if value_of(step).device != value_of(last).device:
            break
        if is_first(step):
            return steps[::-1]
        if name_of(step) == "mul" and not isinstance(step.args[0], Node):
            step.args = step.args[::-1]
        steps.append(step.args[0])
    return []


def factor_of(step: Node) -> float | None:
    """The number by which it multiplies, if that is all it does."""
    name, number = name_of(step), step.args[-1]
    if name not in ("mul", "truediv", "div") or step.kwargs or not isinstance(number, int | float):
        return None
    return (float(number) if name == "mul" else 1 / number) if number else None


def only_reads(node: Node) -> bool:
    """Whether it is known to write to no tensor and to change no mode."""
    if node.op == "placeholder" or node.target in (operator.and_, operator.or_, *_PURE):
        return True
    if node.target in _PURE_UNLESS_TOLD:
        call = inspect.signature(node.target).bind(*node.args, **node.kwargs)
        return not call.arguments.get("inplace")
    is_plain_call = node.op == "call_method" or isinstance(node.target, BuiltinFunctionType)
    writes = "out" in node.kwargs or _WRITER.fullmatch(name_of(node))
    return is_plain_call and not writes and value_of(node) is not None


def only_reads_between(steps: list[Node]) -> bool:
    node = steps[0]
    while (node := node.next) is not steps[-1]:
        is_autocast = name_of(node) in ("_enter_autocast", "_exit_autocast")
        if node not in steps and not (is_autocast or only_reads(node)):
            return False
    return True


def left_idle(steps: list[Node]) -> list[Node] | None:
    """The steps and the sizes that are taken from them, last first.

    None if more than the last one's result is needed, or if an operand may change on the way.
    """
    idle, pending = {steps[-1]}, list(steps)
    while pending:
        if (node := pending.pop()) in idle:
            continue
        is_size = name_of(node) in _ARITHMETIC and not isinstance(value_of(node), Tensor)
        if not is_size and node not in steps:
            return None
        idle.add(node)
        pending += node.users
    is_apart = not any("out" in step.kwargs for step in steps) and only_reads_between(steps)
    return sorted(idle, reverse=True) if is_apart else None


def replace(idle: list[Node], result: Node) -> None:
    """`result` stands for the first of `idle`."""
    result.meta = idle[0].meta
    idle[0].replace_all_uses_with(result)
    for node in idle:
        if not node.users:
            node.graph.erase_node(node)
