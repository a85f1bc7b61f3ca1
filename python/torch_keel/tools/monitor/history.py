"""Figures sampled over a run, in bounded memory, and the trends in them."""

import mmap
import resource
import statistics
import time
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path

from torch_keel import _C

MIB = 2**20
MOST_SAMPLES = 1200
FEWEST_SAMPLES_FOR_A_TREND = 20
# The least and the most time that a healthy run is given to settle its use of the host's memory.
SETTLING_SECONDS = (60, 300)


def resident_bytes() -> int:
    """The process's memory. macOS has no /proc, and gives the peak instead."""
    try:
        return int(Path("/proc/self/statm").read_text().split()[1]) * mmap.PAGESIZE
    except OSError:
        return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


@dataclass(frozen=True)
class Sample:
    seconds: float = 0
    allocated: int = 0
    reserved: int = 0
    limit: int = 0
    resident: int = 0
    steps: int = 0
    step_ms: float | None = None  # the mean since the last sample, if a step has ended since
    busy_ms: float = 0  # a running total, like the next three
    fallbacks: int = 0
    recoveries: int = 0
    snapshots: int = 0


def busy_percent(earlier: Sample, later: Sample) -> float:
    """The share of the time between two samples in which the GPU was running kernels."""
    seconds = later.seconds - earlier.seconds
    return min(100, (later.busy_ms - earlier.busy_ms) / seconds / 10) if seconds > 0 else 0


def _host_has_settled(sample: Sample) -> bool:
    """Kernels compile in the first minute, and recovery's journal grows until it has been emptied
    by a snapshot and has filled again. A run without recovery takes no snapshots."""
    least, most = SETTLING_SECONDS
    return sample.seconds >= (least if sample.snapshots >= 2 else most)


class Sampler:
    """One thread may call `end_step` while another calls `take`."""

    def __init__(self) -> None:
        self._start = time.perf_counter()
        self._latest = self._reported = (0, 0.0)  # how many steps, and when the last one ended
        self._optimizer: int | None = None
        self._others = 0

    def end_step(self, optimizer: object, *_: object) -> None:
        """With several optimizers, as in a GAN, one sets the pace until it falls silent."""
        self._others = 0 if self._optimizer == id(optimizer) else self._others + 1
        if self._optimizer is None or self._others > 16:
            self._optimizer = id(optimizer)
        if self._optimizer == id(optimizer):
            self._latest = (self._latest[0] + 1, time.perf_counter())
            if self._latest[0] == 1:
                self._reported = self._latest

    def take(self) -> Sample:
        (before, began), (steps, ended) = self._reported, self._latest
        step_ms = None
        if steps > before > 0:
            step_ms = 1e3 * (ended - began) / (steps - before)
            self._reported = (steps, ended)
        return Sample(
            seconds=time.perf_counter() - self._start,
            resident=resident_bytes(),
            steps=steps,
            step_ms=step_ms,
            **_C.figures_so_far(),
        )


def _rise(
    values: Sequence[float], summary: Callable[[Sequence[float]], float], share: float, least: float
) -> tuple[float, float] | None:
    """The first and last level, if each quarter after the warm-up is clearly above the last."""
    if len(values) < FEWEST_SAMPLES_FOR_A_TREND:
        return None
    fifth = len(values) // 5
    quarters = [values[len(values) - (k + 1) * fifth :][:fifth] for k in reversed(range(4))]
    levels = [summary(quarter) for quarter in quarters]
    needed = max(least, share * levels[0]) / 3
    rising = all(later - earlier > needed for earlier, later in pairwise(levels))
    return (levels[0], levels[-1]) if rising else None


@dataclass
class History:
    samples: list[Sample] = field(default_factory=list)
    _stride: int = 1
    _offered: int = 0

    def add(self, sample: Sample) -> None:
        """When full, keep every second sample, and take half as many from then on."""
        if self._offered % self._stride == 0:
            self.samples.append(sample)
        self._offered += 1
        if len(self.samples) > MOST_SAMPLES:
            self.samples, self._stride = self.samples[::2], 2 * self._stride

    def trends(self) -> dict[str, str]:
        """What is rising, and how. Memory varies within a step, so it is judged by its floor."""
        found = {}
        for name, values, least in (
            ("device memory", [sample.allocated for sample in self.samples], MIB / 8),
            (
                "host memory",
                [one.resident for one in self.samples if _host_has_settled(one)],
                32 * MIB,
            ),
        ):
            if rise := _rise(values, min, 0.03, least):
                found[name] = " to ".join(_C.format_size(int(level)) for level in rise)
        times = [sample.step_ms for sample in self.samples if sample.step_ms is not None]
        if rise := _rise(times, statistics.median, 0.15, 0):
            found["step time"] = " to ".join(f"{level:,.2f} ms" for level in rise)
        return found

    def warnings(self) -> list[str]:
        trends = self.trends().items()
        return [f"{name.capitalize()} is trending upward, from {how}." for name, how in trends]
