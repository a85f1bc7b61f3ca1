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
from torch.optim.lr_scheduler import LRScheduler
from torch.optim.optimizer import _global_optimizer_post_hooks, _global_optimizer_pre_hooks

from torch_keel import _C
from torch_keel.capturing.kinds import is_frameworks_module
from torch_keel.capturing.purity import is_pure

Group = dict[str, Any]
# The numbers of one parameter's update at a step count, by name, in the order of their use.
Rule = Callable[[Group, float], dict[str, float]]

# These may change between replays, as may "betas", but whether the last two are zero may not.
FREE_NUMBERS = ("lr", "momentum", "weight_decay")
# What PyTorch's schedules change beside the rates, though perhaps only in some steps.
SCHEDULES_PROGRESS = {"last_epoch", "T_cur", "T_i"}
HOOKS = ("_optimizer_step_pre_hooks", "_optimizer_step_post_hooks")
GLOBAL_HOOKS = (_global_optimizer_pre_hooks, _global_optimizer_post_hooks)
# Every optimizer's step() is wrapped in a function with this code.
STEP_CODE = Optimizer.profile_hook_step(print).__code__


def _sgd(group: Group, step: float) -> dict[str, float]:
    numbers = {}
    if group["weight_decay"] != 0:
        numbers["added decay"] = group["weight_decay"]
    if group["momentum"] != 0:
        numbers["momentum"] = group["momentum"]
        if group["dampening"] != 0:
            numbers["undamped share"] = 1 - group["dampening"]
        if group["nesterov"]:
            numbers["look-ahead"] = group["momentum"]
    numbers["rate"] = -group["lr"]
    return numbers


def _adam(group: Group, step: float) -> dict[str, float]:
    rate, decay, (beta1, beta2) = group["lr"], group["weight_decay"], group["betas"]
    numbers = {
        "gradient's share": 1 - beta1,
        "beta2": beta2,
        "square's share": 1 - beta2,
        "bias correction": (1 - beta2**step) ** 0.5,
        "step size": -(rate / (1 - beta1**step)),
    }
    if decay == 0:
        return numbers
    if group["decoupled_weight_decay"]:
        return {"decay factor": 1 - rate * decay, **numbers}
    return {"added decay": decay, **numbers}


# The pointwise operation that takes each number.
_FORMULAS = {
    **dict.fromkeys(("added decay", "undamped share", "look-ahead", "rate"), "add_scaled"),
    **dict.fromkeys(("momentum", "decay factor", "beta2"), "mul"),
    "gradient's share": "lerp",
    "square's share": "addcmul",
    "bias correction": "div",
    "step size": "addcdiv",
}
_RULES: dict[type, Rule] = {SGD: _sgd, Adam: _adam, AdamW: _adam}


def is_optimizer(value: object) -> TypeGuard[Optimizer]:
    """Wrappers such as Accelerate's derive from Optimizer, but have no groups of their own."""
    return issubclass(type(value), Optimizer) and "param_groups" in vars(value)


def is_scheduler(value: object) -> TypeGuard[LRScheduler]:
    return issubclass(type(value), LRScheduler)


def functions_of(scheduler: object) -> list[object]:
    """Those that a schedule and its parts were given. A custom part counts as one."""
    members = vars(scheduler)
    found = [*members.get("lr_lambdas", ()), *filter(callable, members.values())]
    if not is_frameworks_module(type(scheduler).__module__):
        found.append(scheduler)
    return found + [one for part in members.get("_schedulers", ()) for one in functions_of(part)]


def only_sets_rates(scheduler: object) -> bool:
    """Whether no step() of it can change anything but itself and its optimizer's groups."""
    return all(map(is_pure, functions_of(scheduler)))


def _is_usual(group: Group) -> bool:
    numbers = [*(group[key] for key in FREE_NUMBERS if key in group), *group.get("betas", ())]
    return (
        all(isinstance(number, float) or type(number) is int for number in numbers)
        and isinstance(group.get("betas", ()), tuple | list)
        and not any(group.get(key) for key in ("fused", "capturable", "differentiable"))
    )


def can_recompute(optimizer: Optimizer) -> bool:
    usual = type(optimizer) in _RULES and all(map(_is_usual, optimizer.param_groups))
    return usual and not any((*GLOBAL_HOOKS, *(getattr(optimizer, name) for name in HOOKS)))


@dataclass
class Scalars:
    """Those of one parameter group, in one call of step()."""

    rule: Rule
    group: int  # its node
    slots: tuple[str, ...] = ()  # the names of the numbers that each parameter's update takes
    parameters: int = 0
    counters: list[int] = field(default_factory=list)

    def advance(self, playback: _C.Playback) -> list[float]:
        """Count a step, and return the numbers for each parameter's slots in turn."""
        group = playback.object(self.group)
        steps = playback.count(self.counters) if self.counters else [0.0] * self.parameters
        if steps.count(steps[0]) == len(steps):
            return self._fill_slots(group, steps[0]) * len(steps)
        return [number for step in steps for number in self._fill_slots(group, step)]

    def _fill_slots(self, group: Group, step: float) -> list[float]:
        numbers = self.rule(group, step)
        if tuple(numbers) != self.slots:
            raise RuntimeError(
                f"keel: a replay has slots for an optimizer's {', '.join(self.slots)}, but its "
                f"options now call for {', '.join(numbers)}. No weight has been changed."
            )
        return [*numbers.values()]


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
) -> list[Scalars] | None:
    """Make slots of the numbers of the step() that has just run.

    Returns None if they are not what the rule gives.
    """
    recorded = _numbers_by_parameter(session, optimizer, first_step)
    found = []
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
            named = scalars.rule(group, count)
            scalars.slots = tuple(named)
            expected = [(_FORMULAS[name], _as_float32(one)) for name, one in named.items()]
            if [(name, _as_float32(one)) for _, name, one in numbers] != expected:
                return None
            for step, _, _ in numbers:
                session.vary_number(step)
            scalars.parameters += 1
        if scalars.parameters:
            found.append(scalars)
    return None if recorded else found
