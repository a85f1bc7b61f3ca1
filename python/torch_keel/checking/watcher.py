"""Sees every operator that computes on Keel, and knows which line of the user's asked for it."""

import linecache
import sys
import threading
from collections import OrderedDict
from types import FrameType
from typing import Any

import torch
from torch._ops import OpOverload
from torch.utils._python_dispatch import TorchDispatchMode

from torch_keel._user_code import outside_framework
from torch_keel.checking.calls import Call

_REMEMBERED_NODES = 100_000

Line = tuple[str, int]


def _user_line(frame: FrameType | None) -> Line | None:
    frame = outside_framework(frame)
    return (frame.f_code.co_filename, frame.f_lineno) if frame else None


def _show(line: Line | None) -> str:
    if line is None:
        return "an unknown line"
    return f"{line[0]}:{line[1]}: {linecache.getline(*line).strip()}"


class Watcher(TorchDispatchMode):
    def __init__(self) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._thread = threading.get_ident()
        # Backward runs where the user has no frame, so each node's forward line is kept.
        self._forward_lines: OrderedDict[int, Line | None] = OrderedDict()

    def check(self, call: Call) -> Any:
        """Run the call, and return its result or raise."""
        raise NotImplementedError

    def whereabouts(self) -> str:
        """Where the operator that is running comes from."""
        line = _user_line(sys._getframe()) or _user_line(sys._current_frames().get(self._thread))
        text = f"  at {_show(line)}"
        if (node := torch._C._current_autograd_node()) is not None:
            forward = self._forward_lines.get(node._sequence_nr())
            text += f"\n  in {node.name()}, the backward of {_show(forward)}"
        return text

    def _remember_line(self) -> None:
        newest_node = torch._C._autograd._get_sequence_nr() - 1
        if threading.get_ident() == self._thread and newest_node not in self._forward_lines:
            self._forward_lines[newest_node] = _user_line(sys._getframe())
            if len(self._forward_lines) > _REMEMBERED_NODES:
                self._forward_lines.popitem(last=False)

    def __torch_dispatch__(
        self,
        func: OpOverload,
        types: Any,
        args: tuple[Any, ...] = (),
        kwargs: dict[str, Any] | None = None,
    ) -> Any:
        self._remember_line()
        call = Call(func, args, kwargs or {})
        return self.check(call) if call.computes_on_keel() else call.run()
