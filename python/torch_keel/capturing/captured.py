"""Decides, call by call, whether to replay a function, record it or just run it."""

import functools
import sys
import threading
import types
import weakref
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Generic, ParamSpec, TypeVar

import torch

from torch_keel import _C
from torch_keel.capturing import cuda_graphs, modes
from torch_keel.capturing.calls import CapturedCall
from torch_keel.capturing.observation import Observation, this_thread
from torch_keel.capturing.reads import Reads
from torch_keel.capturing.state import Root, State
from torch_keel.capturing.walk import UnguardableError, Wrapper

P = ParamSpec("P")
R = TypeVar("R")

# Enough for training and evaluation, each with a short last batch and accumulation. A call that
# fits no case tries the guards of all.
MAX_CASES = 16
MAX_HOST_BYTES = 256 << 20  # four of the largest recordings
MAX_CODES = 4096  # ten times what a Transformers step runs
# An audit takes as long as some tens of replays, so audits start early and grow rare.
FIRST_AUDIT = 32
# The most calls between audits, or between tries at what could not be recorded.
LONGEST_WAIT = 256
# After this many recordings that came to nothing, tries grow rarer.
PATIENCE = 8
_BYTES_PER_GUARD = 200  # its node in C++, and its label

totals = {"replays": 0}
_functions: "weakref.WeakSet[Captured[..., Any]]" = weakref.WeakSet()


@dataclass(eq=False)
class _Case:
    """All the calls that pass one set of guards."""

    state: State
    captured: CapturedCall | None = None
    refusal: str | None = None
    is_trusted: bool = False
    # Whether its guards cover the first call, much of whose work no later call repeats.
    is_loose: bool = False
    wait: int = 0  # calls until the next observation
    audit_interval: int = FIRST_AUDIT
    replays: int = 0
    first_unaudited: int | None = None

    def host_bytes(self) -> int:
        recorded = self.captured.transcript.host_bytes() if self.captured else 0
        return recorded + len(self.state) * _BYTES_PER_GUARD

    def describe(self) -> str:
        if self.captured is None:
            return f"runs eagerly because {self.refusal}"
        size = f"{self.captured.transcript.size():,} operations behind {len(self.state):,} guards"
        status = f"{self.replays:,} replays, and an audit after {self.wait} more"
        return "; ".join(
            [size, status if self.is_trusted else "recorded once", *self.captured.notes]
        )


def host_bytes() -> int:
    """What the recordings of all captured functions and graphs hold."""
    cases = (case for function in list(_functions) for case in function._cases)
    return sum(case.host_bytes() for case in cases) + cuda_graphs.host_bytes()


class Captured(Wrapper, Generic[P, R]):
    """What `capture` returns."""

    # That leaves __dict__ to the user's attributes, which are guarded.
    __slots__ = (
        *("_ban", "_calls", "_cases", "_draft", "_fruitless", "_lock", "_name", "_observations"),
        *("_reads", "_recomputes", "_replays", "_unguardable", "_wait", "_why_eager"),
    )
    __wrapped__: Callable[P, R]

    def __init__(self, function: Callable[P, R]) -> None:
        is_function = isinstance(function, types.FunctionType)
        functools.update_wrapper(self, function, updated=["__dict__"] * is_function)
        self._name = getattr(function, "__qualname__", type(function).__name__)
        self._lock = threading.Lock()
        self._cases: list[_Case] = []  # the latest used first
        self._reads = Reads()
        # A call that was recorded under other guards than the next one will have.
        self._draft: CapturedCall | None = None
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
        case, match, change = self._find_case(self._root(args, kwargs))
        if case is None or match is None:
            return self._start_case(change, args, kwargs)
        if case.wait <= 0 and (case.captured is None or case.is_loose):
            del match
            self._draft = case.captured
            self._cases.remove(case)
            return self._start_case(None, args, kwargs)
        if case.captured is not None and not case.captured.transcript.fits():
            del match  # it holds the gradients that the call may free
            return self._eagerly("a replay might not fit in memory", args, kwargs)
        if case.wait <= 0:
            return self._observe(case, match, None, args, kwargs)
        case.wait -= 1
        if case.captured is None:
            del match
            return self._eagerly(case.refusal, args, kwargs)
        case.first_unaudited = case.first_unaudited or self._calls
        case.replays += 1
        self._replays += 1
        self._why_eager = None
        totals["replays"] += 1
        return case.captured.replay(match)

    def _find_case(self, root: Root) -> tuple[_Case | None, _C.Match | None, str | None]:
        """The case whose guards pass, or else what keeps the latest one's from passing."""
        failures = []
        for case in self._cases:
            found = case.state.guards.match(root)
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
            state = State(root, self._reads)
        except UnguardableError as error:
            reason = self._unguardable = str(error)
            # The next try learns afresh which code runs, since less of it may.
            self._reads, self._observations = Reads(), 0
            self._fruitless += 1
        else:
            match = state.guards.match(root)
            if not isinstance(match, int):
                return self._observe(
                    _Case(state, is_loose=self._observations == 1), match, change, args, kwargs
                )
            reason = f"{state.label(match)} changes whenever it is read"
        return self._eagerly(reason, args, kwargs)

    def _observe(
        self,
        case: _Case,
        match: _C.Match,
        change: str | None,
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
    ) -> Any:
        if sys.getprofile() is not None or sys.gettrace() is not None:
            return self._eagerly("it cannot be recorded under a debugger or profiler", args, kwargs)
        seen = Observation(
            case.state, lambda: self._root(args, kwargs), self._recomputes, case.is_trusted
        )
        self._why_eager = "it raised while it was being recorded"
        result = seen.run(match, functools.partial(self.__wrapped__, *args, **kwargs))
        self._observations += 1
        self._reads = seen.reads | self._reads if self._observations > 2 else seen.reads
        is_covered = case.state.reads.covers(seen.reads)
        draft, self._draft = self._draft, None
        if case in self._cases:
            self._cases.remove(case)
        if case.is_trusted:
            self._audit(case, seen)
        elif seen.broke_a_rule and is_covered:
            self._recomputes, self._why_eager = False, seen.refusal
            self._cases.clear()
            return result
        elif not is_covered:
            self._why_eager = self._unguardable or "it read things that no guards covered yet"
            if seen.captured and self._observations > 1:
                self._draft = seen.captured
        else:
            self._learn(case, seen, change, draft)
        if len(self._reads.ran) > MAX_CODES:
            self._stop("it keeps running new code")
        if self._ban is None and (is_covered or case.is_trusted):
            self._keep(case)
        return result

    def _learn(
        self, case: _Case, seen: Observation, change: str | None, draft: CapturedCall | None
    ) -> None:
        earlier, case.captured, case.refusal = case.captured, seen.captured, seen.refusal
        self._unguardable = None
        if seen.captured is None:
            case.wait, self._why_eager = LONGEST_WAIT, seen.refusal
        elif earlier is None and not (draft and draft.resembles(seen.captured)):
            self._why_eager = f"{change} had changed" if change else "it was being recorded"
        elif earlier and (difference := earlier.difference(seen.captured)):
            self._stop(f"two recordings differed in a way that no guard explains: {difference}")
        else:
            case.is_trusted, case.is_loose, case.wait = True, False, FIRST_AUDIT
            self._fruitless = self._wait = 0
            self._why_eager = "it was being recorded a second time"

    def _audit(self, case: _Case, seen: Observation) -> None:
        assert case.captured is not None
        self._why_eager = "it was being audited"
        # A signal handler, another thread or a lack of memory can spoil one recording.
        if seen.captured is None and case.refusal is None:
            case.refusal = seen.refusal
            return
        found = seen.refusal if seen.captured is None else case.captured.difference(seen.captured)
        if found is None:
            case.audit_interval = min(2 * case.audit_interval, LONGEST_WAIT)
            case.wait, case.first_unaudited, case.refusal = case.audit_interval, None, None
            return
        # What one case missed, the others may have missed too.
        suspects = [one.first_unaudited for one in (case, *self._cases) if one.first_unaudited]
        self._stop(f"the audit at call {self._calls} found a difference: {found}")
        if suspects:
            raise RuntimeError(
                f"keel: the captured function {self._name} depends on something that its guards "
                f"cannot see. The audit at step {self._calls} found a difference: {found}. Replays "
                f"may have been stale from step {min(suspects)} on, counting its calls from 1, so "
                "go back to a checkpoint from before that. This step has run eagerly, as all "
                "later ones will."
            )

    def _stop(self, reason: str) -> None:
        self._ban = self._why_eager = reason
        self._cases.clear()
        self._reads = Reads()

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
