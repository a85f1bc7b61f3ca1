"""Keeps Dynamo out of the frames where, on Keel, it can only cost time."""

import os
import weakref
from collections.abc import Callable
from typing import Any

import torch
from torch._C._dynamo.eval_frame import _FrameAction, _FrameExecStrategy
from torch._dynamo.convert_frame import CatchErrorsWrapper
from torch._dynamo.eval_frame import innermost_backend
from torch._dynamo.types import ConvertFrameReturn

from torch_keel._hooks.patches import Function, permanent

_FOLDER = os.path.dirname(torch.optim.__file__)
_SKIP_WITH_CALLEES = _FrameExecStrategy(_FrameAction.SKIP, _FrameAction.SKIP)
# The question comes at every step.
_known: "weakref.WeakSet[torch.optim.Optimizer]" = weakref.WeakSet()


def _is_optimizing_on_keel(frame: Any) -> bool:
    """Whether this is the step() of one of PyTorch's own optimizers.

    The tape already makes one kernel of each parameter's update. Traced, an optimizer takes another
    route: it computes its scalars in tensors, one small operator at a time, which is slower and
    rounds differently, and it compiles again when the learning rate changes. The graph breaks at
    `step()` either way.
    """
    if not frame.f_code.co_filename.startswith(_FOLDER):
        return False
    names = frame.f_locals
    owner = names.get("self", next(iter(names.get("args", ())), None))
    is_pytorchs = type(owner).__module__.startswith("torch.optim.")
    if not is_pytorchs or not isinstance(owner, torch.optim.Optimizer):
        return False
    if owner in _known:
        return True
    parameters = (p for group in owner.param_groups for p in group["params"])
    if found := any(p.device.type == "keel" for p in parameters):
        _known.add(owner)
    return found


def _is_exhausted_on_keel(frame: Any, result: ConvertFrameReturn) -> bool:
    """Whether the frame has reached Dynamo's limit of recompilations.

    Dynamo would go on trying the guards of every version at each call, which takes longer than a
    replay saves.
    """
    return result.frame_exec_strategy.cur_action == _FrameAction.RUN_ONLY and any(
        isinstance(value, torch.Tensor) and value.device.type == "keel"
        for value in frame.f_locals.values()
    )


def leave_uncompiled(is_ours: Callable[[Any], bool]) -> None:
    """`is_ours` says which backends this applies to."""
    # Not for the code as such, which optimizers on other devices share.
    skip = ConvertFrameReturn(_SKIP_WITH_CALLEES, apply_to_code=False)

    @permanent.around(CatchErrorsWrapper, "__call__")
    def convert_or_skip(convert: Function, self: Any, frame: Any, *rest: Any) -> ConvertFrameReturn:
        if _is_optimizing_on_keel(frame) and is_ours(innermost_backend(self)):
            return skip
        result: ConvertFrameReturn = convert(self, frame, *rest)
        if _is_exhausted_on_keel(frame, result) and is_ours(innermost_backend(self)):
            return ConvertFrameReturn(_SKIP_WITH_CALLEES)
        return result
