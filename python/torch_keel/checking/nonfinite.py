"""Finds the operator in which a NaN or an infinity first appears."""

import enum
import math
from collections.abc import Iterable
from typing import Any

import torch
from torch import Tensor
from torch.utils._pytree import tree_leaves

from torch_keel.checking.calls import Call
from torch_keel.checking.watcher import Watcher

_ON_THE_DEVICE = (torch.float32, torch.float16, torch.bfloat16)
_LOWEST = {torch.finfo(dtype).min for dtype in (*_ON_THE_DEVICE, torch.float64)}


class Holds(enum.Flag):
    NOTHING = 0
    NAN = enum.auto()
    INFINITY = enum.auto()
    NEGATIVE_INFINITY = enum.auto()
    LOWEST = enum.auto()  # masks use it for -inf, and two of them add up to that


def _extremes(value: Any) -> tuple[float, ...]:
    if isinstance(value, float | complex):
        return value.real, value.imag
    if not isinstance(value, Tensor) or value.numel() == 0:
        return ()
    if value.is_complex():
        value = torch.view_as_real(value.cpu().resolve_conj())
    if not value.is_floating_point():
        return ()
    if value.dtype not in _ON_THE_DEVICE:
        value = value.cpu().double()
    return value.amin().item(), value.amax().item()


def _survey(values: Iterable[Any]) -> Holds:
    found = Holds.NOTHING
    for extreme in (extreme for value in values for extreme in _extremes(value)):
        if math.isnan(extreme):
            found |= Holds.NAN
        elif math.isinf(extreme):
            found |= Holds.INFINITY if extreme > 0 else Holds.NEGATIVE_INFINITY
        elif extreme in _LOWEST:
            found |= Holds.LOWEST
    return found


def _inputs(call: Call) -> list[Any]:
    """The arguments whose values the operator reads."""
    overwritten = {a.name for a in call.operator._schema.arguments if a.is_out}
    if call.name in ("copy_", "fill_"):
        overwritten.add("self")
    if "norm" in call.name:
        overwritten |= {"ord", "p"}  # an infinite order is no infinite value
    return tree_leaves([v for name, v in call.named().items() if name not in overwritten])


def _novelty(before: Holds, after: Holds) -> str | None:
    """What the operator made, unless its inputs explain it. A mask explains no NaN."""
    if Holds.NAN in after and not before & (Holds.NAN | Holds.INFINITY):
        return "a NaN"
    if after & (Holds.INFINITY | Holds.NEGATIVE_INFINITY) and not before:
        return "an infinity"
    return None


class NonfiniteDetector(Watcher):
    def check(self, call: Call) -> Any:
        # Inputs are seldom needed, so they are surveyed beforehand only if they may change.
        before = _survey(_inputs(call)) if call.written() else None
        result = call.run()
        for label, value in call.outcomes(result).items():
            if not (after := _survey([value])):
                continue
            before = _survey(_inputs(call)) if before is None else before
            if made := _novelty(before, after):
                source = "inputs that had none" if before else "finite inputs"
                raise FloatingPointError(
                    f"keel: {call.operator.name()} made {made} in its {label} from {source}\n"
                    f"{self.whereabouts()}\n  with\n{call.describe()}"
                )
        return result


def detect_nonfinite() -> NonfiniteDetector:
    """A context in which the first Keel operator to make a NaN or an infinity from finite inputs
    raises `FloatingPointError`, in the forward or the backward pass. A `-inf` mask is no alarm."""
    return NonfiniteDetector()
