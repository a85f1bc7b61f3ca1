"""Runs one entry in one dtype, and says how it went."""

import contextlib
import re
import time
import warnings
from dataclasses import dataclass, field, replace

import torch

from conformance.catalog import MODULES, decomposes
from conformance.comparison import (
    WrongResultError,
    compare,
    compare_distributions,
    compare_structure,
)
from conformance.placement import Placement, read_back, tensors_in
from conformance.trials import ATTENTION, Trial, trials_of

PASSING = ("native", "fallback")
_FAILURES = ("rounding", "raises", "wrong")  # the worst comes last
_UNINITIALISED = re.compile(r"(new_)?empty|resize_")
# These choose their result's device themselves.
_MAY_LEAVE_THE_DEVICE = re.compile(r"to$|(tril|triu)_indices")
# Through the many steps of a module, attention or a decomposition, one run says little of the CPU's
# error: its rounding may just fail to flip a ReLU that Keel's flips.
_NUDGED_RUNS = 64
_TRIALS_PER_WAIT = 500
_ELEMENTS_PER_WAIT = 2**22
_OWN_COLUMNS = "float64|complex"
_REPORTED_LATE = "at the next synchronisation"


@dataclass
class Outcome:
    name: str
    dtype: str
    # native, fallback, rounding, raises, wrong, crash, hang, or untested if the CPU ran nothing
    status: str
    detail: str = ""
    trials: int = 0
    failures: int = 0
    fallbacks: int = 0
    fell_back: list[str] = field(default_factory=list)  # those that this process had not yet seen
    seconds: float = 0.0
    platform: str = ""
    most_samples: int | None = None

    @property
    def failed(self):
        return self.status not in (*PASSING, "untested")


@dataclass
class _Attempt:
    """A trial under way. Keel's side has been recorded, but need not have run."""

    trial: Trial
    refusal: str | None = None  # the CPU's, if it cannot run the trial
    fallbacks: int = 0
    error: Exception | None = None
    only_rounding: bool = False  # what explains the error
    unread: bool = False  # `got` is still to be compared with `want`
    got: object = None
    want: object = None


def _fallbacks_so_far():
    """Unlike torch.keel.stats(), this does not wait for the device."""
    from torch_keel import _C  # only workers may load Keel

    return _C.figures_so_far()["fallbacks"]


def _describe(trial, error):
    return f"{type(error).__name__}: {' '.join(str(error).split())[:300]} [{trial.label}]"


def _expect_error(trial, expected):
    try:
        trial.run(Placement("keel"))
        torch.keel.synchronize()
    except (type(expected), IndexError):  # a kernel reports any bad index as an IndexError
        return
    raise WrongResultError(f"no error, where the CPU says: {expected}")


def _record(task, attempt):
    trial = attempt.trial
    before = _fallbacks_so_far()
    state = torch.get_rng_state()
    try:
        attempt.want = trial.run(Placement("cpu"))
    except Exception as error:
        if trial.raises:
            _expect_error(trial, error)
        else:
            attempt.refusal = _describe(trial, error)
        return
    if torch.equal(state, torch.get_rng_state()):
        attempt.got = trial.run(Placement("keel"))
        strays = [t.device for t in tensors_in(attempt.got) if not t.is_keel]
        if strays and not _MAY_LEAVE_THE_DEVICE.match(task.name):
            raise WrongResultError(f"a result is on {strays[0]}")
        attempt.unread = True
    else:
        compare_distributions(trial.run)
    # A sample that asks for float64 or complex numbers counts only in their own columns.
    if re.search(_OWN_COLUMNS, task.dtype) or not re.search(_OWN_COLUMNS, trial.label):
        attempt.fallbacks = _fallbacks_so_far() - before


def _compare(task, attempt):
    if not _UNINITIALISED.match(task.name):
        results = attempt.got, attempt.want, attempt.trial.run, getattr(torch, task.dtype).to_real()
        try:
            compare(*results)
        except WrongResultError:
            if task.name in MODULES or task.name == ATTENTION or decomposes(task.name):
                with contextlib.suppress(WrongResultError):
                    compare(*results, _NUDGED_RUNS)
                    attempt.only_rounding = True
            raise
        return
    for _, actual, expected in compare_structure(attempt.got, attempt.want):
        if actual.stride() != expected.stride():
            raise WrongResultError(f"strides {actual.stride()}, not {expected.stride()}")


@contextlib.contextmanager
def _blaming(attempts):
    try:
        yield
    except Exception as error:
        for attempt in attempts:
            attempt.error, attempt.unread = attempt.error or error, False


def _attempt_together(task, trials):
    """Record some of the trials before reading any, so that their kernels compile side by side."""
    attempts, held = [], 0
    for trial in trials:
        attempts.append(attempt := _Attempt(trial))
        with _blaming([attempt]):
            _record(task, attempt)
        held += sum(t.numel() for t in tensors_in(attempt.got))
        if len(attempts) == _TRIALS_PER_WAIT or held > _ELEMENTS_PER_WAIT:
            break
    with _blaming(attempts):
        for attempt, got in zip(attempts, read_back([a.got for a in attempts]), strict=True):
            attempt.got = got
    # A kernel's error comes at some later wait, so only a trial that runs alone can be blamed.
    if len(attempts) > 1 and any(_REPORTED_LATE in str(attempt.error) for attempt in attempts):
        return [_attempt_alone(task, attempt.trial) for attempt in attempts]
    for attempt in attempts:
        if attempt.unread:
            with _blaming([attempt]):
                _compare(task, attempt)
    return attempts


def _attempt_alone(task, trial):
    return _attempt_together(task, [trial])[0]


def _with_second_chance(task, first):
    trial = first.trial
    if trial.second_chance is None or not isinstance(first.error, (WrongResultError, RuntimeError)):
        return first
    try:
        trial.second_chance(Placement("cpu"))
    except Exception as error:
        same_words = str(error) == str(first.error)  # the CPU refuses the call too
        return _Attempt(trial, refusal=_describe(trial, error)) if same_words else first
    return _attempt_alone(task, replace(trial, run=trial.second_chance))


def _explained(task, attempt):
    explanation = attempt.trial.explanation
    if explanation and isinstance(attempt.error, WrongResultError) and not attempt.only_rounding:
        again = _attempt_alone(task, replace(attempt.trial, run=explanation))
        attempt.only_rounding = again.only_rounding or not (again.error or again.refusal)
    return attempt


def _attempt_all(task, trials):
    ordinary = (trial for trial in trials if not trial.raises)
    while attempts := _attempt_together(task, ordinary):
        yield from (_explained(task, _with_second_chance(task, each)) for each in attempts)
    # The error that one of these expects must not be another's.
    yield from (_attempt_alone(task, trial) for trial in trials if trial.raises)


def _sum_up(outcome, attempts):
    """Error inputs alone, such as those of an entry that needs CUDA, do not make it tested."""
    for attempt in attempts:
        outcome.trials += attempt.refusal is None
        outcome.fallbacks += attempt.fallbacks
        if attempt.error is not None:
            outcome.failures += 1
            status = "wrong" if isinstance(attempt.error, WrongResultError) else "raises"
            if attempt.only_rounding:
                status = "rounding"
            if outcome.status not in _FAILURES[_FAILURES.index(status) :]:
                outcome.status, outcome.detail = status, _describe(attempt.trial, attempt.error)
        elif outcome.status == "untested" and not attempt.trial.raises:
            outcome.status = "native" if attempt.refusal is None else "untested"
            outcome.detail = attempt.refusal or ""
    if outcome.status == "native" and outcome.fallbacks:
        outcome.status = "fallback"


def judge(task, most_samples=None):
    started = time.monotonic()
    outcome = Outcome(*task, status="untested", most_samples=most_samples)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcome.platform = f"torch {torch.__version__} on {torch.keel.get_device_name()}"
        _sum_up(outcome, _attempt_all(task, trials_of(task, most_samples)))
    messages = "\n".join(str(warning.message) for warning in caught)
    outcome.fell_back = re.findall(r"keel: (\S+ runs on the CPU \(.*\)), which", messages)
    outcome.seconds = round(time.monotonic() - started, 2)
    return outcome
