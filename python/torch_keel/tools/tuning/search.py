"""Tries each value of the parameters that a call consults, and keeps the fastest correct one."""

import contextlib
import math
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field

import torch
from torch import Tensor

from torch_keel import _C, api
from torch_keel.tools.tuning.samples import Sample, samples

BUILT_IN = 0
# A value must be this much faster, twice, so that noise does not replace the built-in choice.
LEAST_GAIN = 1.04
ROUNDS = 3
# The largest difference between two orders of adding, as a share of the largest element.
TOLERANCES = {torch.float32: 1e-4, torch.float16: 4e-3, torch.bfloat16: 3e-2}


class OutOfTime(Exception):
    pass


@dataclass
class Finding:
    parameter: str
    value: int = BUILT_IN
    gain: float = 1.0
    rejected: dict[int, str] = field(default_factory=dict)  # with the reason


class Contest:
    """The values of one parameter, on one sample. The others keep what they have."""

    def __init__(self, sample: Sample, parameter: str, deadline: float) -> None:
        self.sample, self.parameter, self.deadline = sample, parameter, deadline
        self.device = torch.device("keel", api.current_device())
        self.tuning = _C.tuning(self.device.index)
        self.settled = self.tuning.values
        self.inputs = sample.draw(self.device)

    def decide(self, options: Sequence[int]) -> Finding:
        finding = Finding(self.parameter)
        # Kernels that are recorded together compile in parallel. A failure comes again below.
        with contextlib.suppress(RuntimeError):
            for value in options:
                self._run(value)
            api.synchronize()
        finding.rejected = {value: fault for value in options if (fault := self._fault(value))}
        seconds = self._time([BUILT_IN, *(v for v in options if v not in finding.rejected)])
        best = min(seconds, key=seconds.__getitem__)
        if seconds[best] * LEAST_GAIN < seconds[BUILT_IN]:
            again = self._time([best, BUILT_IN])
            if again[best] * LEAST_GAIN < again[BUILT_IN]:
                finding.value, finding.gain = best, again[BUILT_IN] / again[best]
        return finding

    def _run(self, value: int) -> Sequence[Tensor]:
        if time.monotonic() > self.deadline:
            raise OutOfTime
        self.tuning.values = self.settled | {self.parameter: value}
        try:
            return self.sample.compute(*self.inputs)
        finally:
            self.tuning.values = self.settled

    def _fault(self, value: int) -> str | None:
        # With new inputs, what an earlier run left in memory cannot pass for the result.
        self.inputs = self.sample.draw(self.device)
        try:
            results = self._run(value)
            api.synchronize()
        except RuntimeError as error:
            return " ".join(str(error).split())
        for got, want in zip(results, self._run(BUILT_IN), strict=True):
            share = float((got - want).abs().max() / want.abs().max())
            if not share <= TOLERANCES[self.sample.dtype]:
                return f"its result is wrong by {share:.1e} of the largest element"
        return None

    def _time(self, values: Sequence[int]) -> dict[int, float]:
        """The values take turns, so that a change of the GPU's clock favours none."""
        seconds = dict.fromkeys(values, math.inf)
        for value in list(values) * ROUNDS:
            _C.start_profile()
            try:
                self._run(value)
            finally:
                kernels = _C.stop_profile()
            seconds[value] = min(seconds[value], sum(kernel[2] for kernel in kernels))
        return seconds


def consulted(sample: Sample, tuning: _C.Tuning) -> dict[str, list[int]]:
    inputs = sample.draw(torch.device("keel"))
    tuning.start_listening()
    try:
        sample.compute(*inputs)
    finally:
        heard = tuning.stop_listening()
    return heard


def _findings(sample: Sample, tuning: _C.Tuning, deadline: float) -> Iterator[Finding]:
    if time.monotonic() > deadline:
        raise OutOfTime
    for parameter, options in consulted(sample, tuning).items():
        if parameter not in tuning.values:
            yield Contest(sample, parameter, deadline).decide(options)


def search(seconds: float, report: Callable[[Sample, Finding | str], None]) -> bool:
    """Searches what is not stored yet for the current device, and says whether that was all.

    Each finding is stored at once, so an interrupted search loses little.
    """
    deadline = time.monotonic() + seconds
    tuning = _C.tuning(api.current_device())
    for sample in samples(api.get_device_properties()):
        try:
            for finding in _findings(sample, tuning, deadline):
                tuning.values |= {finding.parameter: finding.value}
                tuning.save()
                report(sample, finding)
        except torch.OutOfMemoryError:
            report(sample, "skipped, for lack of memory")
        except OutOfTime:
            return False
    return True
