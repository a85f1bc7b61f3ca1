"""What the rewrites of Dynamo's graphs share. Each finds a run of steps, and does their work in the
last one's place."""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor
from torch._subclasses import FakeTensor
from torch.fx import Node

from torch_keel.compiler.graphs import name_of, value_of

CASTS = ("float", "half", "bfloat16", "to", "type_as", "contiguous")
RESHAPES = ("view", "reshape", "flatten")
_ARITHMETIC = ("size", "getitem", "getattr", "add", "sub", "mul", "truediv", "div")
# What may come between the steps, mostly to prepare labels and masks. None of it writes.
_READERS = {
    *(*CASTS, *RESHAPES, *_ARITHMETIC, "long", "bool", "clone", "linear"),
    *("transpose", "permute", "unsqueeze", "expand", "pad", "cat", "roll"),
    *("eq", "ne", "gt", "ge", "lt", "le", "invert", "logical_not", "and_", "or_"),
    *("arange", "where", "masked_fill", "ones", "ones_like", "tril", "triu"),
    *("_enter_autocast", "_exit_autocast"),
}


def is_plain(node: object) -> bool:
    value = value_of(node)
    is_keels = type(value) is FakeTensor and value.device.type == "keel"
    return is_keels and value.layout is torch.strided and not value.is_nested


def size_now(size: Any) -> int:
    """That of this call, if it varies, with no guard on it."""
    return size if isinstance(size, int) else size.node.hint or 0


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


def _only_reads_between(steps: list[Node]) -> bool:
    node = steps[0]
    while (node := node.next) is not steps[-1]:
        is_reader = node in steps or node.op == "placeholder" or name_of(node) in _READERS
        if not is_reader or "out" in node.kwargs:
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
    is_apart = not any("out" in step.kwargs for step in steps) and _only_reads_between(steps)
    return sorted(idle, reverse=True) if is_apart else None


def replace(idle: list[Node], result: Node) -> None:
    """`result` stands for the first of `idle`."""
    result.meta = idle[0].meta
    idle[0].replace_all_uses_with(result)
    for node in idle:
        if not node.users:
            node.graph.erase_node(node)
