"""Runs one entry in one dtype, and says how it went."""

import contextlib
import re
import time
import warnings
from dataclasses import dataclass, field, replace

import torch

from conformance.comparison import (
    WrongResultError,
    compare,
    compare_distributions,
    compare_structure,
)
from conformance.placement import Placement, tensors_in
from conformance.trials import trials_of

PASSING = ("native", "fallback")
_UNINITIALISED = re.compile(r"(new_)?empty|resize_")
# These choose their result's device themselves.
_MAY_LEAVE_THE_DEVICE = re.compile(r"to$|(tril|triu)_indices")


@dataclass
class Outcome:
    name: str
    dtype: str
    status: str  # native, fallback, raises, wrong, crash, hang, or untested if the CPU ran nothing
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


def _expect_error(trial, expected):
    try:
        trial.run(Placement("keel"))
        torch.keel.synchronize()
    except (type(expected), IndexError):  # a kernel reports any bad index as an IndexError
        return
    raise WrongResultError(f"no error, where the CPU says: {expected}")


def _check_results(task, trial, want):
    got = trial.run(Placement("keel"))
    strays = [t.device for t in tensors_in(got) if t.device.type != "keel"]
    if strays and not _MAY_LEAVE_THE_DEVICE.match(task.name):
        raise WrongResultError(f"a result is on {strays[0]}")
    if _UNINITIALISED.match(task.name):
        for _, actual, expected in compare_structure(got, want):
            if actual.stride() != expected.stride():
                raise WrongResultError(f"strides {actual.stride()}, not {expected.stride()}")
    else:
        compare(got, want, trial.run, getattr(torch, task.dtype))


def _run_trial(task, trial):
    """Return None if the CPU cannot run it, and else how many fallbacks count against it."""
    before = torch.keel.stats()["cpu_fallbacks"]
    state = torch.get_rng_state()
    try:
        want = trial.run(Placement("cpu"))
    except Exception as error:
        if not trial.raises:
            return None
        _expect_error(trial, error)
        return 0
    if torch.equal(state, torch.get_rng_state()):
        _check_results(task, trial, want)
    else:
        compare_distributions(trial.run)
    torch.keel.synchronize()
    # A sample that asks for float64 or complex arithmetic is allowed the fallback.
    if re.search("float64|complex", trial.label):
        return 0
    return torch.keel.stats()["cpu_fallbacks"] - before


def _run_with_second_chance(task, trial):
    try:
        return _run_trial(task, trial)
    except (WrongResultError, RuntimeError) as first:
        if trial.second_chance is None:
            raise
        try:
            trial.second_chance(Placement("cpu"))
        except Exception as error:
            if str(error) == str(first):  # the CPU refuses the call in the same words
                return None
            raise first from None
    return _run_trial(task, replace(trial, run=trial.second_chance))


def _record_failure(outcome, trial, error):
    status = "wrong" if isinstance(error, WrongResultError) else "raises"
    if outcome.status not in (status, "wrong"):
        message = " ".join(str(error).split())[:300]
        outcome.status, outcome.detail = (
            status,
            f"{type(error).__name__}: {message} [{trial.label}]",
        )
    outcome.failures += 1
    with contextlib.suppress(IndexError):  # a report that is still pending belongs to this trial
        torch.keel.synchronize()


def judge(task, most_samples=None):
    started = time.monotonic()
    outcome = Outcome(*task, status="untested", most_samples=most_samples)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        outcome.platform = f"torch {torch.__version__} on {torch.keel.get_device_name()}"
        for trial in trials_of(task, most_samples):
            try:
                fallbacks = _run_with_second_chance(task, trial)
            except Exception as error:
                _record_failure(outcome, trial, error)
                fallbacks = 0
            outcome.trials += fallbacks is not None
            outcome.fallbacks += fallbacks or 0
    if outcome.trials and not outcome.failures:
        outcome.status = "fallback" if outcome.fallbacks else "native"
    messages = "\n".join(str(warning.message) for warning in caught)
    outcome.fell_back = re.findall(r"keel: (\S+ runs on the CPU \(.*\)), which", messages)
    outcome.seconds = round(time.monotonic() - started, 2)
    return outcome
