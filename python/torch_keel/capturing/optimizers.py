"""The scalars that PyTorch's SGD, Adam and AdamW compute on the host, computed again for a replay.

Nothing here is taken on trust: each recording checks these numbers against a real step's.
"""

import struct
from collections import defaultdict
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, TypeGuard

import torch
from torch.optim import SGD, Adam, AdamW, Optimizer
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from torch_keel import _C

Group = dict[str, Any]
# A parameter's pointwise operations that take a number, in order.
Rule = Callable[[Group, float], list[tuple[str, float]]]

# These may change between replays, as may "betas", but whether the last two are zero may not.
FREE_NUMBERS = ("lr", "momentum", "weight_decay")
# Every optimizer's step() is wrapped in a function with this code.
STEP_CODE = Optimizer.profile_hook_step(print).__code__


def _sgd(group: Group, step: float) -> list[tuple[str, float]]:
    numbers = []
    if group["weight_decay"] != 0:
        numbers.append(("add_scaled", group["weight_decay"]))
    if group["momentum"] != 0:
        numbers.append(("mul", group["momentum"]))
        if group["dampening"] != 0:
            numbers.append(("add_scaled", 1 - group["dampening"]))
        if group["nesterov"]:
            numbers.append(("add_scaled", group["momentum"]))
    return [*numbers, ("add_scaled", -group["lr"])]


def _adam(group: Group, step: float) -> list[tuple[str, float]]:
    rate, decay, (beta1, beta2) = group["lr"], group["weight_decay"], group["betas"]
    numbers = []
    if decay != 0:
        decoupled = group["decoupled_weight_decay"]
        numbers.append(("mul", 1 - rate * decay) if decoupled else ("add_scaled", decay))
    return [
        *numbers,
        ("lerp", 1 - beta1),
        ("mul", beta2),
        ("addcmul", 1 - beta2),
        ("div", (1 - beta2**step) ** 0.5),
        ("addcdiv", -(rate / (1 - beta1**step))),
    ]


_RULES: dict[type, Rule] = {SGD: _sgd, Adam: _adam, AdamW: _adam}


def is_optimizer(value: object) -> TypeGuard[Optimizer]:
    """Wrappers such as Accelerate's derive from Optimizer, but have no groups of their own."""
    return issubclass(type(value), Optimizer) and "param_groups" in vars(value)


def _is_usual(group: Group) -> bool:
    numbers = [*(group[key] for key in FREE_NUMBERS if key in group), *group.get("betas", ())]
    return (
        all(isinstance(number, float) or type(number) is int for number in numbers)
        and isinstance(group.get("betas", ()), tuple | list)
        and not any(group.get(key) for key in ("fused", "capturable", "differentiable"))
    )


def can_recompute(optimizer: Optimizer) -> bool:
    hooks = (
        optimizer._optimizer_step_pre_hooks,
        optimizer._optimizer_step_post_hooks,
        _global_optimizer_pre_hooks,
        _global_optimizer_post_hooks,
    )
    usual = type(optimizer) in _RULES and all(map(_is_usual, optimizer.param_groups))
    return usual and not any(hooks)


@dataclass
class Scalars:
    """Those of one parameter group, in one call of step()."""

    rule: Rule
    group: int  # its node
    parameters: int = 0
    counters: list[int] = field(default_factory=list)

    def advance(self, run: _C.ProgramRun) -> list[float]:
        """Count a step, and return the numbers for each parameter in turn."""
        group = run.object(self.group)
        steps = run.count(self.counters) if self.counters else [0.0] * self.parameters
        if steps.count(steps[0]) == len(steps):
            return [number for _, number in self.rule(group, steps[0])] * len(steps)
        return [number for step in steps for _, number in self.rule(group, step)]


def _numbers_by_parameter(
    session: _C.CaptureSession, optimizer: Optimizer, first_step: int
) -> dict[int, list[tuple[int, str, float]]]:
    """A map belongs to the parameter whose state it touches, or whose temporary it reads."""
    owners = {}
    for group in optimizer.param_groups:
        for parameter in group["params"]:
            for tensor in (parameter, *optimizer.state.get(parameter, {}).values()):
                if isinstance(tensor, torch.Tensor) and (found := session.find(tensor)):
                    owners[found[1]] = id(parameter)
    numbers = defaultdict(list)
    for step, formula, slots, number in session.maps_since(first_step):
        owner = next((owners[slot] for slot in slots if slot in owners), 0)
        if owner:
            owners[slots[0]] = owner
        # The number in an addition is eps, which is guarded.
        if number is not None and formula != "add":
            numbers[owner].append((step, formula, number))
    return numbers


def _as_float32(number: float) -> bytes:
    return struct.pack("f", number)


def find_scalars(
    session: _C.CaptureSession,
    optimizer: Optimizer,
    group_nodes: list[int],
    first_step: int,
    first_index: int,
) -> tuple[list[Scalars], int] | None:
    """Make the numbers of the step() that has just run vary, and count on from `first_index`.

    Returns None if they are not what the rule gives.
    """
    recorded = _numbers_by_parameter(session, optimizer, first_step)
    found, index = [], first_index
    for node, group in zip(group_nodes, optimizer.param_groups, strict=True):
        scalars = Scalars(_RULES[type(optimizer)], node)
        for parameter in group["params"]:
            if parameter.grad is None:
                continue
            count = 0.0
            if scalars.rule is _adam:
                counter = optimizer.state.get(parameter, {}).get("step")
                place = None if counter is None else session.find(counter)
                if not place or not counter.is_cpu or counter.dtype.itemsize < 4:
                    return None
                scalars.counters.append(place[0])
                count = counter.item()
            numbers = recorded.pop(id(parameter), [])
            expected = [(name, _as_float32(one)) for name, one in scalars.rule(group, count)]
            if [(name, _as_float32(one)) for _, name, one in numbers] != expected:
                return None
            for step, _, _ in numbers:
                session.vary_number(step, index)
                index += 1
            scalars.parameters += 1
        if scalars.parameters:
            found.append(scalars)
    return None if recorded else (found, index)
