"""Runs a call as usual, records it, and looks for anything that a replay would leave out."""

import gc
import sys
import threading
import traceback
from collections.abc import Callable
from types import FrameType
from typing import Any

import torch

from torch_keel import _C
from torch_keel._user_code import is_frameworks, outside_framework
from torch_keel.capturing import natives, optimizers
from torch_keel.capturing.calls import CapturedCall, Segment
from torch_keel.capturing.kinds import is_data
from torch_keel.capturing.reads import Reads
from torch_keel.capturing.results import Results
from torch_keel.capturing.state import Root, State
from torch_keel.capturing.tracer import Tracer
from torch_keel.capturing.walk import UnguardableError

_HOST_READS = {"tolist", "numpy", "data_ptr", "untyped_storage"}
_BACKWARD = torch.autograd.graph._engine_run_backward.__code__
# Queues, events, semaphores and barriers are all built on these.
_SIGNALS = {id(one.__code__) for one in (threading.Condition.notify, threading.Condition.wait)}
# These put the generators' states back, and show them to nobody.
_RNG_KEEPERS = ("torch.utils.checkpoint", "torch.random")
_RNG_KEEPING = (
    "fork_rng",
    "get_device_states",
    "set_device_states",
    "recompute_fn",
    "forward",
    "backward",
    "_checkpoint_without_reentrant_generator",
)


class _Thread(threading.local):
    is_observed = False


this_thread = _Thread()


def whereabouts() -> str:
    frame = outside_framework(sys._getframe())
    return f" ({frame.f_code.co_filename}:{frame.f_lineno})" if frame else ""


def _is_keeping_generators(frame: FrameType | None) -> bool:
    while frame and is_frameworks(frame.f_code.co_filename):
        if frame.f_globals.get("__name__") in _RNG_KEEPERS and frame.f_code.co_name.startswith(
            _RNG_KEEPING
        ):
            return True
        frame = frame.f_back
    return False


def _host_states(generators: list[torch.Generator]) -> list[object]:
    on_host = (one for one in (torch.default_generator, *generators) if one.device.type == "cpu")
    return [one.get_state().tolist() for one in on_host]


class Observation:
    """One call. Afterwards it has a `captured` call, or a `refusal` that says why not."""

    def __init__(
        self, state: State, root: Callable[[], Root], recomputes: bool, is_audit: bool
    ) -> None:
        self.reads = Reads()
        self.captured: CapturedCall | None = None
        self.refusal: str | None = None
        # Whether an optimizer's numbers were not those that its rule gives.
        self.broke_a_rule = False
        self._state = state
        self._root = root
        self._recomputes = recomputes and not state.findings.shares_hyperparameters
        self._segments = [Segment()]
        self._notes: list[str] = []
        # A draw by another thread must not fail an audit.
        self._watches_generators = not is_audit or threading.active_count() == 1
        # The first step() that ran others' code, the size of the tape then, and the variables that
        # held guarded containers.
        self._open_step: tuple[str, int, set[str]] | None = None

    def run(self, match: _C.Match, call: Callable[[], Any]) -> Any:
        state = self._state
        # Holding them keeps their addresses theirs.
        objects = [match.object(node) for node in state.distinct]
        self._nodes = {id(one): node for one, node in zip(objects, state.distinct, strict=True)}
        self._shared = [(node, match.object(node)) for node in state.shared]
        generators = [match.object(node) for node in state.findings.generators]
        host_states = _host_states(generators)
        on_keel = [one for one in generators if one.device.type == "keel"]
        self._tracer = tracer = Tracer(self._on_call, self._on_builtin)
        session = _C.CaptureSession(match, on_keel, lambda: tracer.unwatched(whereabouts))
        self._session = session
        try:
            if torch.is_grad_enabled():
                self._refuse_foreign_graphs()
            result = self._trace(call)
            if self._watches_generators and _host_states(generators) != host_states:
                session.refuse("it draws random numbers on the host")
            self._conclude(result)
        finally:
            session.close()
            self._shared.clear()
        for one in objects:
            if id(one) in self._tracer.addresses:
                state.guards.require_address(self._nodes[id(one)], one)
        return result

    def _trace(self, call: Callable[[], Any]) -> Any:
        # A collection would run finalizers, which are no part of the call.
        collects = gc.isenabled()
        with torch.autograd.set_multithreading_enabled(False):
            try:
                gc.disable()
                this_thread.is_observed = True
                self._session.begin_segment()
                return self._tracer.run(call)
            finally:
                this_thread.is_observed = False
                if collects:
                    gc.enable()

    def _on_builtin(self, frame: FrameType, function: Any) -> None:
        if function.__name__ in _HOST_READS and isinstance(function.__self__, torch.Tensor):
            self._session.note_host_read(function.__self__)
        name = natives.name_of(function)
        if natives.is_known(name) or frame.f_globals.get("__name__") == "torch._ops":
            return
        if frame.f_code is _BACKWARD:  # it hands the context variables to autograd's threads
            return
        if name.endswith(("Generator.get_state", "Generator.set_state")) and _is_keeping_generators(
            frame
        ):
            return
        if self._session.refusal() is None:
            self._session.refuse(f"it {natives.describe_call(name)}{whereabouts()}")

    def _on_call(self, frame: FrameType) -> None:
        code = frame.f_code
        if self._tracer.in_step:
            self.broke_a_rule |= not is_frameworks(code.co_filename)
        elif code is optimizers.STEP_CODE or code.co_name == "step":
            self._on_step(frame)
        elif code is _BACKWARD:
            self._refuse_foreign_graphs()
            if (node := self._session.hooked_accumulator()) is not None:
                self._session.refuse(f"{self._state.label(node)} has a hook on its autograd node")
        elif id(code) in _SIGNALS:
            self._session.refuse(f"it signals or waits for another thread{whereabouts()}")
        elif code.co_name == "manual_seed" and is_frameworks(code.co_filename):
            # It formats the stack for CUDA's sake, and so reads every source file in the cache.
            self._session.refuse(f"it seeds a generator{whereabouts()}")
            self._tracer.stop()
        elif code.co_name == "compile_wrapper" and is_frameworks(code.co_filename):
            # Dynamo would compile these very hooks, and its code hides what it reads.
            self._session.refuse(f"it calls a function that torch.compile made{whereabouts()}")
            self._tracer.stop()

    # --- Optimizers and schedulers ---------------------------------------------------

    def _on_step(self, frame: FrameType) -> None:
        code, variables = frame.f_code, frame.f_locals
        if code is optimizers.STEP_CODE:
            arguments = [*variables["args"], *variables["kwargs"].values()]
        else:
            count = code.co_argcount + code.co_kwonlyargcount
            arguments = [variables.get(name) for name in code.co_varnames[:count]]
        stepper: Any = arguments[0] if arguments else None
        if not optimizers.is_optimizer(stepper) and not optimizers.is_scheduler(stepper):
            return
        name = f"{type(stepper).__name__}.step()"
        node, steppers = self._nodes.get(id(stepper), -1), self._state.findings.steppers
        if any(argument is not None for argument in arguments[1:]):
            self._session.refuse(f"it gives {name} an argument{whereabouts()}")
            self._tracer.skip()
        elif node not in steppers or code is not getattr(type(stepper).step, "__code__", None):
            self._session.refuse(f"its guards cannot follow a call of {name}{whereabouts()}")
            # What it reads is learned all the same, so that the next guards cover it.
            if optimizers.is_optimizer(stepper) and optimizers.can_recompute(stepper):
                self._tracer.enter_step(lambda: None)
            else:
                self._tracer.skip()
        # The guards, which say which scalars there are, know nothing of what a real step() changes.
        elif self._recomputes and len(self._segments) == 1 and (groups := steppers[node]):
            self._record_step(stepper, groups, name)
        else:
            self._leave_step_out(frame, stepper, name)

    def _record_step(self, optimizer: Any, groups: list[int], name: str) -> None:
        session, first = self._session, self._session.size()

        def resume() -> None:
            if session.refusal() is None:
                found = optimizers.find_scalars(session, optimizer, groups, first)
                if found is None or self.broke_a_rule:
                    self.broke_a_rule = True
                    session.refuse(f"the numbers in {name} are not the usual ones")
                else:
                    self._segments[-1].scalars += found
            session.watch_host(True)

        session.watch_host(False)
        self._notes.append(f"{name} is replayed with fresh scalars")
        self._tracer.enter_step(resume)

    def _leave_step_out(self, frame: FrameType, stepper: object, name: str) -> None:
        state, session = self._state, self._session
        session.end_segment()
        self._check_unchanged(f" before {name}")
        if optimizers.is_scheduler(stepper):
            if state.findings.shares_hyperparameters or "_last_lr" in state.reads.attributes:
                session.refuse(f"it reads the learning rate, which its {name} changes")
            if progress := optimizers.SCHEDULES_PROGRESS & state.reads.attributes:
                session.refuse(f"it reads {min(progress)}, which its {name} changes")
        self._segments[-1].stepper = self._nodes[id(stepper)]
        self._segments.append(Segment())
        self._notes.append(f"{name} runs in Python")

        def resume() -> None:
            files = (frame.f_code.co_filename, *self._tracer.skipped_files)
            is_closed = all(map(is_frameworks, files))
            if optimizers.is_scheduler(stepper) and optimizers.functions_of(stepper):
                is_closed = optimizers.only_sets_rates(stepper)
            if not is_closed and self._open_step is None:
                self.reads |= self._tracer.take_reads()
                self._open_step = name, session.size(), self._variables_with_data(frame)
            session.begin_segment()

        self._tracer.skip(resume)

    def _variables_with_data(self, frame: FrameType) -> set[str]:
        names = set()
        for caller, _ in traceback.walk_stack(frame.f_back):
            if caller.f_code is Tracer.run.__code__:
                break
            for name, value in caller.f_locals.items():
                is_keels = isinstance(value, torch.Tensor) and not value.is_cpu
                if id(value) in self._nodes and is_data(value) and not is_keels:
                    names.add(name)
        return names

    def _check_after_open_step(self, tail: Reads) -> list[int]:
        """Such a step() may change anything, and a replay cannot go on eagerly from the middle. So
        what follows may use no data. Returns the nodes of the objects that it does use."""
        if self._open_step is None:
            return []
        name, size, variables = self._open_step
        findings = self._state.findings
        cause = f"after {name}, whose code may change anything; make that step the last thing"
        if self._session.size() > size:
            self._session.refuse(f"it computes {cause}")
        data = variables | findings.data_names
        if names := (tail.local_names & variables) | (tail.outside_names & data):
            self._session.refuse(f"it reads {min(names)} {cause}")
        return [node for one in sorted(tail.outside_names) for node in findings.named.get(one, ())]

    # --- Checks ----------------------------------------------------------------------

    def _refuse_foreign_graphs(self) -> None:
        """A replay would neither extend such a graph nor notice that it is another one."""
        if (node := self._session.foreign_graph()) is not None:
            self._session.refuse(f"{self._state.label(node)} has an autograd graph; detach it")

    def _check_unchanged(self, when: str = "") -> None:
        if (node := self._session.changed(self._root(), self._shared)) is not None:
            self._session.refuse(f"it changes {self._state.label(node)}{when}")

    def _check_all_is_guarded(self) -> None:
        session, findings, reads = self._session, self._state.findings, self.reads
        # The guards also cover other calls, which may be the only ones to reach that thing.
        may_object = findings.objection and session.refusal() is None
        if may_object and (objection := State(self._root(), reads).findings.objection):
            session.refuse(objection)
        if not self._state.reads.covers(reads):
            return
        for key in reads.ran_outside - findings.functions - reads.made.keys():
            code = reads.ran[key]
            place = f"{code.co_filename}:{code.co_firstlineno}"
            session.refuse(f"it runs {code.co_name} ({place}), which only C code holds")

    def _check_what_remains(self) -> None:
        session = self._session
        if session.refusal() is None and session.stray_bytes() is not None:
            gc.collect()
        if (size := session.stray_bytes()) is not None:
            cause = "something keeps"
            if torch.is_autocast_enabled("keel") and torch.is_autocast_cache_enabled():
                cause = "autocast, which should be entered inside the function, keeps"
            session.refuse(f"{cause} a tensor of {_C.format_size(size)} that it makes")

    def _conclude(self, result: object) -> None:
        session = self._session
        session.end_segment()
        if self._tracer.was_disturbed:
            session.refuse("it changes the trace or profile function")
        tail = self._tracer.take_reads()
        self.reads |= tail
        self._check_unchanged()
        try:
            self._check_all_is_guarded()
            results = Results.of(result, session, self._nodes)
        except UnguardableError as error:
            session.refuse(str(error))
        watched = self._check_after_open_step(tail)
        self._check_what_remains()
        self.refusal = session.refusal()
        if self.refusal is None:
            notes = list(dict.fromkeys(self._notes))
            labels = {node: self._state.label(node) for node in watched}
            self.captured = CapturedCall(session.finish(), self._segments, results, labels, notes)
