"""Decides, call by call, whether to replay a function, record it or just run it."""

import functools
import sys
import threading
import types
import warnings
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

import torch

from torch_keel import _C
from torch_keel.api.counters import python_totals
from torch_keel.capturing import modes
from torch_keel.capturing.observation import Observation, Root, this_thread
from torch_keel.capturing.reads import CodeRun, Reads
from torch_keel.capturing.recording import Recording
from torch_keel.capturing.state import State, UnguardableError, Wrapper, guard

P = ParamSpec("P")
R = TypeVar("R")

MAX_CASES = 16
MAX_HOST_BYTES = 256 << 20
MAX_CODES = 4096
FIRST_AUDIT = 32
# The most calls between audits, or between tries at what could not be recorded.
LONGEST_WAIT = 256
# After this many recordings that came to nothing, tries grow rarer.
PATIENCE = 8
_BYTES_PER_GUARD = 200
_ROOT_NAMES = ("args", "kwargs", "the function", *modes.NAMES)

_functions: "weakref.WeakSet[Captured[..., Any]]" = weakref.WeakSet()


@dataclass(eq=False)
class _Case:
    """All the calls that pass one set of guards."""

    state: State
    code_run: CodeRun  # whose reads the guards cover
    recording: Recording | None = None
    refusal: str | None = None
    is_trusted: bool = False
    wait: int = 0  # calls until the next observation
    audit_interval: int = FIRST_AUDIT
    replays: int = 0
    first_unaudited: int | None = None

    def host_bytes(self) -> int:
        recorded = self.recording.program.host_bytes() if self.recording else 0
        return recorded + len(self.state) * _BYTES_PER_GUARD

    def describe(self) -> str:
        if self.recording is None:
            return f"runs eagerly because {self.refusal}"
        size = f"{self.recording.program.size():,} operations behind {len(self.state):,} guards"
        status = f"{self.replays:,} replays, and an audit after {self.wait} more"
        return "; ".join(
            [size, status if self.is_trusted else "recorded once", *self.recording.notes]
        )


def host_bytes() -> int:
    """What the recordings of all captured functions hold."""
    return sum(case.host_bytes() for function in list(_functions) for case in function._cases)


class Captured(Wrapper, Generic[P, R]):
    """What `capture` returns."""

    # That leaves __dict__ to the user's attributes, which are guarded.
    __slots__ = (
        *("_ban", "_calls", "_cases", "_code_run", "_fruitless", "_lock", "_name", "_observations"),
        *("_recomputes", "_replays", "_unguardable", "_wait", "_why_eager"),
    )
    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        is_function = isinstance(function, types.FunctionType)
        functools.update_wrapper(self, function, updated=["__dict__"] * is_function)
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._lock = threading.Lock()
        self._cases: list[_Case] = []  # the latest used first
        self._code_run: CodeRun = {}
        self._recomputes = True
        self._ban: str | None = None
        self._unguardable: str | None = None
        self._fruitless = 0
        self._wait = 0
        self._calls = 0
        self._observations = 0
        self._replays = 0
        self._why_eager: str | None = None
        _functions.add(self)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        binds = instance is not None and isinstance(self.__wrapped__, types.FunctionType)
        return types.MethodType(self, instance) if binds else self

    def __reduce__(self) -> tuple[Any, ...]:
        """A copy starts without recordings."""
        return Captured, (self.__wrapped__,)

    def __call__(self, *args: P.args, **kwargs: P.kwargs) -> R:
        # Inside another capture, this function is simply a part of that one.
        if torch.compiler.is_compiling() or this_thread.is_observed:
            return self.__wrapped__(*args, **kwargs)
        if not self._lock.acquire(blocking=False):
            return self.__wrapped__(*args, **kwargs)
        try:
            self._calls += 1
            result: R = self._call(args, kwargs)
            return result
        finally:
            self._lock.release()

    def explain(self) -> str:
        """Say what has been recorded, or why the function runs eagerly."""
        lines = [f"{self._name}: {self._replays:,} of {self._calls:,} calls were replayed."]
        if self._why_eager:
            lines.append(f"The last call ran eagerly because {self._why_eager}.")
        lines += (f"Case {n}: {case.describe()}." for n, case in enumerate(self._cases, 1))
        return "\n".join(lines)

    def _root(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Root:
        return args, kwargs, self.__wrapped__, *modes.settings()

    def _eagerly(self, reason: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        self._why_eager = reason
        return self.__wrapped__(*args, **kwargs)

    def _call(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if reason := self._ban or modes.obstacle():
            return self._eagerly(reason, args, kwargs)
        case, binding, change = self._find_case(self._root(args, kwargs))
        if case is None or binding is None:
            return self._start_case(change, args, kwargs)
        if case.wait <= 0 and case.recording is None:
            del binding
            self._cases.remove(case)
            return self._start_case(None, args, kwargs)
        if case.wait <= 0:
            return self._observe(case, binding, None, args, kwargs)
        case.wait -= 1
        if case.recording is None or not case.recording.program.fits():
            del binding  # it holds the gradients that the call may free
            return self._eagerly(case.refusal or "a replay might not fit in memory", args, kwargs)
        case.first_unaudited = case.first_unaudited or self._calls
        case.replays += 1
        self._replays += 1
        self._why_eager = None
        python_totals["replays"] += 1
        return case.recording.replay(binding)

    def _find_case(self, root: Root) -> tuple[_Case | None, _C.Binding | None, str | None]:
        """The case whose guards pass, or else what keeps the latest one's from passing."""
        failures = []
        for case in self._cases:
            found = case.state.guards.bind(root)
            if isinstance(found, int):
                failures.append(found)
                continue
            if failures:
                self._cases.insert(0, self._cases.pop(len(failures)))
            return case, found, None
        return None, None, self._cases[0].state.label(failures[0]) if failures else None

    def _start_case(self, change: str | None, args: tuple[Any, ...], kwargs: dict[str, Any]) -> Any:
        if self._wait > 0:
            self._wait -= 1
            reason = f"{change} keeps changing" if change else self._why_eager
            return self._eagerly(reason, args, kwargs)
        self._fruitless += 1
        if self._fruitless > PATIENCE:
            self._wait = min(2 ** min(self._fruitless - PATIENCE, 30), LONGEST_WAIT)
        root = self._root(args, kwargs)
        try:
            state = guard(root, _ROOT_NAMES, Reads(self._code_run))
        except UnguardableError as error:
            reason = self._unguardable = str(error)
            # The next try learns afresh which code runs, since less of it may.
            self._code_run, self._observations = {}, 0
            self._fruitless += 1
        else:
            binding = state.guards.bind(root)
            if not isinstance(binding, int):
                return self._observe(
                    _Case(state, dict(self._code_run)), binding, change, args, kwargs
                )
            reason = f"{state.label(binding)} changes whenever it is read"
        return self._eagerly(reason, args, kwargs)

    def _observe(
        self,
        case: _Case,
        binding: _C.Binding,
        change: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if sys.getprofile() is not None:
            return self._eagerly("it cannot be recorded under a Python profiler", args, kwargs)
        seen = Observation(
            case.state, lambda: self._root(args, kwargs), self._recomputes, case.is_trusted
        )
        self._why_eager = "it raised while it was being recorded"
        result = seen.run(binding, functools.partial(self.__wrapped__, *args, **kwargs))
        # Much of what a first call runs, it runs only once.
        self._observations += 1
        self._code_run = seen.code_run | (self._code_run if self._observations > 2 else {})
        is_covered = seen.code_run.keys() <= case.code_run.keys()
        if case in self._cases:
            self._cases.remove(case)
        if case.is_trusted:
            self._audit(case, seen)
        elif seen.broke_a_rule and is_covered:
            self._recomputes, self._why_eager = False, seen.refusal
            self._cases.clear()
        elif not is_covered:
            self._why_eager = self._unguardable or "it ran code that no guards covered yet"
        else:
            self._learn(case, seen, change)
        if len(self._code_run) > MAX_CODES:
            self._stop("it keeps running new code")
        if self._ban is None and is_covered and not seen.broke_a_rule:
            self._keep(case)
        return result

    def _learn(self, case: _Case, seen: Observation, change: str | None) -> None:
        earlier, case.recording, case.refusal = case.recording, seen.recording, seen.refusal
        self._unguardable = None
        if seen.recording is None:
            case.wait, self._why_eager = LONGEST_WAIT, seen.refusal
        elif earlier is None:
            self._why_eager = f"{change} had changed" if change else "it was being recorded"
        elif difference := earlier.difference(seen.recording):
            self._stop(f"two recordings differed in a way that no guard explains: {difference}")
        else:
            case.is_trusted, case.wait, self._fruitless, self._wait = True, FIRST_AUDIT, 0, 0
            self._why_eager = "it was being recorded a second time"

    def _audit(self, case: _Case, seen: Observation) -> None:
        assert case.recording is not None
        found = (
            seen.refusal if seen.recording is None else case.recording.difference(seen.recording)
        )
        if found is None:
            case.audit_interval = min(2 * case.audit_interval, LONGEST_WAIT)
            case.wait, case.first_unaudited = case.audit_interval, None
            self._why_eager = "it was being audited"
            return
        # What one case missed, the others may have missed too.
        suspects = [one.first_unaudited for one in (case, *self._cases) if one.first_unaudited]
        self._stop(f"the audit at call {self._calls} found a difference: {found}")
        if suspects:
            warnings.warn(
                f"keel: the captured function {self._name} depends on something that its guards "
                f"cannot see. The audit at step {self._calls} found a difference: {found}. Replays "
                f"may have been stale from step {min(suspects)} on, counting its calls from 1. It "
                "runs eagerly from now on.",
                RuntimeWarning,
                stacklevel=5,
            )

    def _stop(self, reason: str) -> None:
        self._ban = self._why_eager = reason
        self._cases.clear()
        self._code_run = {}

    def _keep(self, case: _Case) -> None:
        if len(self._cases) == MAX_CASES:
            self._cases.remove(min(reversed(self._cases), key=lambda one: one.is_trusted))
        if host_bytes() + case.host_bytes() <= MAX_HOST_BYTES:
            self._cases.insert(0, case)
        else:
            self._why_eager = f"recordings already hold {_C.format_size(host_bytes())}"


def capture(function: Callable[P, R], /) -> Captured[P, R]:
    """Replay `function`'s work on the device without running its Python, when that is safe.

    The result is the same to the bit. Use it on a whole training or evaluation step, as a call or
    as a decorator, and ask the result's `explain()` what it does.
    """
    if not callable(function):
        raise TypeError(f"keel: capture() takes a function, not {type(function).__name__}")
    return Captured(function)
