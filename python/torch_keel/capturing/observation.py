"""Runs a call as usual, records it, and looks for anything that a replay would leave out."""

import gc
import pickle
import random
import sys
import threading
from collections.abc import Callable
from types import CodeType, FrameType
from typing import Any

import torch

from torch_keel import _C
from torch_keel.capturing import optimizers
from torch_keel.capturing.effects import effect_of
from torch_keel.capturing.reads import CodeRun, is_installed, is_library
from torch_keel.capturing.recording import Recording, Segment
from torch_keel.capturing.results import Results
from torch_keel.capturing.state import State, UnguardableError

Root = tuple[Any, ...]

_HOST_READS = {"tolist", "numpy", "data_ptr", "untyped_storage"}
_GENERATOR_STATE = {"set_rng_state", "set_state", "set_offset", "get_offset", "initial_seed"}
_BACKWARD = torch.autograd.graph._engine_run_backward.__code__


class _Thread(threading.local):
    is_observed = False


this_thread = _Thread()


def _is_users(frame: FrameType) -> bool:
    return not is_library(frame.f_globals.get("__name__"))


def _whereabouts() -> str:
    frame: FrameType | None = sys._getframe()
    while frame and not _is_users(frame):
        frame = frame.f_back
    return f" ({frame.f_code.co_filename}:{frame.f_lineno})" if frame else ""


def _host_states(generators: list[Any]) -> list[object]:
    """The states of the host's generators."""
    states: list[object] = []
    numpy = sys.modules.get("numpy.random")
    for generator in (torch.default_generator, *generators, *([numpy] if numpy else [])):
        if isinstance(generator, torch.Generator):
            if generator.device.type == "cpu":
                states.append(generator.get_state().tolist())
        elif isinstance(generator, random.Random):
            states.append(None if type(generator) is random.SystemRandom else generator.getstate())
        else:
            is_legacy = hasattr(generator, "get_state")
            states.append(pickle.dumps(generator.get_state() if is_legacy else generator))
    return states


class Observation:
    """One call. Afterwards it has a `recording`, or a `refusal` that says why not."""

    def __init__(
        self, state: State, root: Callable[[], Root], recomputes: bool, is_audit: bool
    ) -> None:
        self.code_run: CodeRun = {}
        self.recording: Recording | None = None
        self.refusal: str | None = None
        # Whether an optimizer's numbers were not those that its rule gives.
        self.broke_a_rule = False
        self._state = state
        self._root = root
        self._recomputes = recomputes and not state.shares_hyperparameters
        self._segments = [Segment()]
        self._numbers = 0
        self._notes: list[str] = []
        # A draw by another thread must not fail an audit.
        self._watches_generators = not is_audit or threading.active_count() == 1
        # The frame whose calls are no business of the guards, and what to do when it returns.
        self._skipped: tuple[FrameType, Callable[[], None]] | None = None

    def run(self, binding: _C.Binding, call: Callable[[], Any]) -> Any:
        state = self._state
        self._steppers = {id(binding.object(node)): node for node in state.steppers}
        generators = [binding.object(node) for node in state.generators]
        on_keel = [
            g for g in generators if isinstance(g, torch.Generator) and g.device.type == "keel"
        ]
        host_states = _host_states(generators)
        self._session = _C.CaptureSession(binding, on_keel, _whereabouts)
        try:
            if torch.is_grad_enabled():
                self._refuse_foreign_graphs()
            result = self._trace(call)
            if self._watches_generators and _host_states(generators) != host_states:
                self._session.refuse("it draws random numbers on the host")
            self._conclude(result)
        finally:
            self._session.close()
        return result

    def _trace(self, call: Callable[[], Any]) -> Any:
        # A collection would run finalizers, which are no part of the call.
        collects = gc.isenabled()
        with torch.autograd.set_multithreading_enabled(False):
            try:
                gc.disable()
                this_thread.is_observed = True
                self._session.begin_segment()
                sys.setprofile(self._on_event)
                return call()
            finally:
                hook = sys.getprofile()
                if hook == self._on_event:
                    sys.setprofile(None)
                else:
                    self._session.refuse("it changes the profile function")
                this_thread.is_observed = False
                self._skipped = None
                if collects:
                    gc.enable()

    def _on_event(self, frame: FrameType, event: str, argument: Any) -> None:
        if self._skipped is not None:
            if event == "return" and frame is self._skipped[0]:
                resume, self._skipped = self._skipped[1], None
                resume()
        elif event == "call":
            self._on_call(frame, frame.f_code)
        elif event == "c_call":
            self._on_builtin(frame, argument)

    def _on_builtin(self, frame: FrameType, function: Any) -> None:
        name = function.__name__
        if name in _HOST_READS and isinstance(function.__self__, torch.Tensor):
            self._session.note_host_read(function.__self__)
            if name == "data_ptr" and _is_users(frame):
                self._session.refuse(f"it reads a tensor's address{_whereabouts()}")
        elif function is id and _is_users(frame) and not is_installed(frame.f_code.co_filename):
            # Packages key their registries of layers by it, and would never be replayed.
            self._session.refuse(f"it reads an object's address{_whereabouts()}")
        elif effect := effect_of(function):
            self._session.refuse(f"it {effect}{_whereabouts()}")

    def _on_call(self, frame: FrameType, code: CodeType) -> None:
        module = frame.f_globals.get("__name__")
        if code is optimizers.STEP_CODE or code.co_name == "step":
            if self._on_step(frame, code):
                return
        elif code.co_name == "manual_seed" and is_library(module):
            self._session.refuse(f"it seeds a generator{_whereabouts()}")
        elif code is _BACKWARD:
            self._refuse_foreign_graphs()
        elif code.co_name == "_find_and_load" or frame.f_globals is globals():
            # What an import does, it does once.
            self._skipped = frame, lambda: None
            return
        elif code.co_name == "compile_wrapper" and module == "torch._dynamo.eval_frame":
            # Dynamo would compile this very hook, and its code hides what it reads.
            self._session.refuse(f"it calls a function that torch.compile made{_whereabouts()}")
            sys.setprofile(None)
            return
        self.code_run[id(code), id(frame.f_globals)] = code, frame.f_globals

    def _on_step(self, frame: FrameType, code: CodeType) -> bool:
        """Whether this is an optimizer's or scheduler's step(), which a replay takes again."""
        variables = frame.f_locals
        if code is optimizers.STEP_CODE:
            arguments = [*variables["args"], *variables["kwargs"].values()]
        else:
            count = code.co_argcount + code.co_kwonlyargcount
            arguments = [variables[name] for name in code.co_varnames[:count]]
        stepper = arguments[0] if arguments else None
        is_optimizer = optimizers.is_optimizer(stepper)
        if not is_optimizer and not isinstance(stepper, torch.optim.lr_scheduler.LRScheduler):
            return False
        name = f"{type(stepper).__name__}.step()"
        node = self._steppers.get(id(stepper))
        method = getattr(type(stepper).step, "__code__", None)  # type: ignore[union-attr]
        if any(argument is not None for argument in arguments[1:]):
            self._session.refuse(f"it gives {name} an argument{_whereabouts()}")
        elif node is None or code is not method:
            self._session.refuse(f"its guards cannot follow a call of {name}{_whereabouts()}")
        elif self._recomputes and (groups := self._state.steppers[node]):
            self._record_step(frame, stepper, groups, name)
            return True
        else:
            self._leave_step_out(frame, node, name, is_optimizer)
            return True
        self._skipped = frame, lambda: None
        return True

    def _record_step(self, frame: FrameType, optimizer: Any, groups: list[int], name: str) -> None:
        session, first = self._session, self._session.size()

        def resume() -> None:
            if session.refusal() is None:
                found = optimizers.find_scalars(session, optimizer, groups, first, self._numbers)
                if found is None:
                    self.broke_a_rule = True
                    session.refuse(f"the numbers in {name} are not the usual ones")
                else:
                    self._segments[-1].scalars += found[0]
                    self._numbers = found[1]
            session.watch_host(True)

        session.watch_host(False)
        self._notes.append(f"{name} is replayed with fresh scalars")
        self._skipped = frame, resume

    def _leave_step_out(self, frame: FrameType, node: int, name: str, is_optimizer: bool) -> None:
        state, session = self._state, self._session
        session.end_segment()
        self._check_unchanged(f" before {name}")
        if not is_optimizer and (state.shares_hyperparameters or state.reads.mentions("_last_lr")):
            session.refuse(f"it reads the learning rate, which its {name} changes")
        self._segments[-1].stepper = node
        self._segments.append(Segment())
        self._numbers = 0
        self._notes.append(f"{name} runs in Python")
        self._skipped = frame, session.begin_segment

    def _refuse_foreign_graphs(self) -> None:
        """A replay would neither extend such a graph nor notice that it is another one."""
        if (node := self._session.foreign_graph()) is not None:
            self._session.refuse(f"{self._state.label(node)} has an autograd graph; detach it")

    def _check_unchanged(self, when: str = "") -> None:
        if (node := self._session.changed(self._root())) is not None:
            self._session.refuse(f"it changes {self._state.label(node)}{when}")

    def _check_what_remains(self) -> None:
        session, state = self._session, self._state
        if names := _GENERATOR_STATE & state.reads.user_names:
            session.refuse(f"it uses a generator's state, through {min(names)}()")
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
        self._check_unchanged()
        try:
            results = Results.of(result, session)
        except UnguardableError as error:
            session.refuse(str(error))
        self._check_what_remains()
        self.refusal = session.refusal()
        if self.refusal is None:
            notes = list(dict.fromkeys(self._notes))
            self.recording = Recording(session.finish(), self._segments, results, notes)
