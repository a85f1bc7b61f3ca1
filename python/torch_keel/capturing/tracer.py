"""Notes which instructions a call runs, and what it looks up by names that it computes."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass, field
from types import CodeType, FrameType
from typing import Any

import torch

from torch_keel import _C
from torch_keel.capturing.bytecode import listing_of
from torch_keel.capturing.reads import Namespace, Reads

TraceFunction = Callable[[FrameType, str, Any], Any]

_OWN_FOLDER = os.path.dirname(__file__) + os.sep
_TAPPED: list[Any] = [getattr, hasattr, setattr, delattr, vars, id, hash]
_COPIERS = ("__reduce_ex__", "__reduce__", "__getstate__")
# What an import or a warning does is not repeated, and a type such as Optional[int] never changes.
_ONCE = {
    "typing": ("inner",),
    "importlib._bootstrap": ("_find_and_load", "_handle_fromlist", "_lock_unlock_module"),
    "importlib": ("import_module",),
    "warnings": ("_showwarnmsg",),
    "_py_warnings": ("_showwarnmsg",),
}


@dataclass
class _Run:
    code: CodeType
    namespace: Namespace
    in_step: bool
    offsets: set[int] = field(default_factory=set)


class Tracer:
    """`on_call` is told of each Python call, and may answer with `enter_step` or `skip`.
    `on_builtin` is told of each call of a built-in function from Python."""

    def __init__(
        self, on_call: Callable[[FrameType], None], on_builtin: Callable[[FrameType, Any], None]
    ) -> None:
        self.addresses: set[int] = set()  # that id() and hash() were asked for
        self.in_step = False
        self.was_disturbed = False  # whether the call changed the trace or profile function
        self.skipped_files: set[str] = set()  # of the code that the latest skipped frame called
        self._on_call, self._on_builtin = on_call, on_builtin
        self._reads = Reads()
        self._runs: dict[tuple[int, int, bool], tuple[_Run, TraceFunction]] = {}
        self._is_skipping = False
        self._on_return: Callable[[], None] | None = None

    def run(self, call: Callable[[], Any]) -> Any:
        tap = _C.CallTap(_TAPPED, self._on_tapped)
        # Python 3.12 traces instructions only if some frame has asked before tracing begins.
        sys._getframe().f_trace_opcodes = True
        try:
            sys.setprofile(self._profile)
            sys.settrace(self._trace)
            return call()
        finally:
            self.was_disturbed = (sys.gettrace(), sys.getprofile()) != (self._trace, self._profile)
            self.stop()
            tap.close()

    def stop(self) -> None:
        self._is_skipping = True
        if sys.gettrace() == self._trace:
            sys.settrace(None)
        if sys.getprofile() == self._profile:
            sys.setprofile(None)

    def take_reads(self) -> Reads:
        """Those since they were last taken."""
        reads, self._reads = self._reads, Reads()
        for run, _ in self._runs.values():
            if run.offsets:
                reads.add_run(run.code, run.namespace, run.offsets, run.in_step)
                run.offsets.clear()
        return reads

    def unwatched(self, function: Callable[..., Any], *arguments: Any) -> Any:
        """For Keel's own work in the middle of the call."""
        was_skipping, self._is_skipping = self._is_skipping, True
        try:
            return function(*arguments)
        finally:
            self._is_skipping = was_skipping

    def skip(self, on_return: Callable[[], None] = lambda: None) -> None:
        """Nothing that the frame does is noted."""
        self._is_skipping, self._on_return = True, on_return
        self.skipped_files.clear()

    def enter_step(self, on_return: Callable[[], None]) -> None:
        """Only the globals that the frame reads are noted."""
        self.in_step, self._on_return = True, on_return

    def _trace(self, frame: FrameType, event: str, argument: Any) -> TraceFunction | None:
        code, namespace = frame.f_code, frame.f_globals
        if self._is_skipping:
            self.skipped_files.add(code.co_filename)
            return None
        if code.co_filename.startswith(_OWN_FOLDER):
            return None
        frame.f_trace_lines = False
        if code.co_name in _ONCE.get(namespace.get("__name__"), ()):  # type: ignore[arg-type]
            if code.co_name == "import_module" and frame.f_back:
                variables = frame.f_locals
                self._reads.add_import(variables["name"], frame.f_back, variables["package"])
            self._is_skipping = True
            return self._until_return(None, lambda: None, self.in_step)
        was_in_step = self.in_step
        self._on_call(frame)
        on_return, self._on_return = self._on_return, None
        trace = None
        if not self._is_skipping:
            key = id(code), id(namespace), self.in_step
            if key not in self._runs:
                run = _Run(code, namespace, self.in_step)
                self._runs[key] = run, self._instruction_tracer(run)
            # Python 3.13 wants the frame to have its trace function first.
            frame.f_trace = trace = self._runs[key][1]
            frame.f_trace_opcodes = True
        return self._until_return(trace, on_return, was_in_step) if on_return else trace

    def _instruction_tracer(self, run: _Run) -> TraceFunction:
        add, lookups = run.offsets.add, {} if run.in_step else listing_of(run.code).lookups

        def trace(frame: FrameType, event: str, argument: Any) -> None:
            add(at := frame.f_lasti)
            if at in lookups and event == "opcode":
                self._reads.add_lookup(lookups[at], frame)

        return trace

    def _until_return(
        self, inner: TraceFunction | None, on_return: Callable[[], None], in_step: bool
    ) -> TraceFunction:
        def trace(frame: FrameType, event: str, argument: Any) -> None:
            if inner:
                inner(frame, event, argument)
            if event == "return":
                self._is_skipping, self.in_step = False, in_step
                on_return()

        return trace

    def _is_watched(self, frame: FrameType) -> bool:
        return not self._is_skipping and not frame.f_code.co_filename.startswith(_OWN_FOLDER)

    def _profile(self, frame: FrameType, event: str, function: Any) -> None:
        if event != "c_call" or not self._is_watched(frame):
            return
        name, owner = function.__name__, function.__self__
        if name in _COPIERS:
            self._reads.add_whole(owner)
        elif name in ("format", "format_map") and isinstance(owner, str):
            self._reads.add_format(owner, frame)
        self._on_builtin(frame, function)

    def _on_tapped(self, function: Any, *arguments: Any) -> None:
        frame = sys._getframe(1)
        if self._is_skipping or self.in_step or not arguments:
            return
        if frame.f_code.co_filename.startswith(_OWN_FOLDER) and frame.f_code.co_name != "run":
            return
        self.unwatched(self._note_arguments, frame, function, *arguments)

    def _note_arguments(self, frame: FrameType, function: Any, *arguments: Any) -> None:
        if function is vars:
            self._reads.add_whole(arguments[0])
        elif function is id or function is hash:
            # That address only finds a slot in a table, whose keys are guarded.
            if frame.f_code is not torch.Tensor.__hash__.__code__:
                self.addresses.add(id(arguments[0]))
        elif len(arguments) > 1 and issubclass(type(arguments[1]), str):
            self._reads.add_attribute(arguments[0], arguments[1], frame)
