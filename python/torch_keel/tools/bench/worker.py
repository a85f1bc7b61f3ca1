"""Measures entries on one device, in a process of its own. Requests and answers are JSON lines."""

import gc
import importlib
import itertools
import json
import math
import platform
import statistics
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import Any

import torch

from ...bench.workloads import WORKLOADS, Size, synchronize
from ...bench.zoo import JOBS
from .entries import OPERATORS, Task, allow_tf32
from .everyday import ZooJob
from .training import Training
from .trials import COMPILED

PREFIX = "keel-bench: "
PER_STEP = (
    "dispatches",
    "barriers",
    "submits",
    "cpu_fallbacks",
    "compactions",
    "replays",
)
RUNS = 5
MOST_WARM_UPS = 8
SHORTEST_WARM_UP = 0.1  # seconds, for an idle GPU to raise its clocks


def _open(name: str) -> torch.device:
    if name == "keel":
        importlib.import_module("torch_keel")
    elif name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    device = torch.device(name)
    torch.empty(1, device=device)
    return device


def _describe(device: torch.device) -> dict[str, Any]:
    about: dict[str, Any] = {
        "device": device.type,
        "name": platform.machine(),
        "torch": torch.__version__,
    }
    if device.type in ("keel", "cuda"):
        properties = torch.get_device_module(device).get_device_properties(device)
        about["name"] = properties.name
        if device.type == "keel":
            about |= {"driver": properties.driver, "software": properties.is_software}
            about["memory"] = properties.total_memory
    return about


def _counters(device: torch.device) -> dict[str, float]:
    return dict(torch.get_device_module(device).stats()) if device.type == "keel" else {}


def _seconds_per_step(task: Task, device: torch.device, steps: int) -> float:
    step = task.step
    start = time.perf_counter()
    for _ in range(steps):
        step()
    recorded = time.perf_counter()
    synchronize(device)
    return ((recorded if task.host_only else time.perf_counter()) - start) / steps


def _warm_up(task: Task, device: torch.device, run_seconds: float) -> int:
    """Run until no more kernels compile, and return how many steps fill a run."""
    steps = task.period
    for attempt in range(MOST_WARM_UPS):
        compiled = _counters(device).get("kernels_compiled")
        start = time.perf_counter()
        _seconds_per_step(task, device, steps)
        elapsed = time.perf_counter() - start
        fitting = task.period * max(1, int(run_seconds / elapsed * steps / task.period))
        settled = attempt > 0 and compiled == _counters(device).get("kernels_compiled")
        if settled and 4 * steps >= fitting:
            break
        steps = task.period * max(1, fitting // task.period // 3)
    if elapsed < SHORTEST_WARM_UP:
        rest = min(SHORTEST_WARM_UP, RUNS * run_seconds) / run_seconds
        _seconds_per_step(task, device, task.period * math.ceil(rest * fitting / task.period))
    return fitting


def _profile(task: Task) -> list[dict[str, Any]]:
    extension = importlib.import_module("torch_keel._C")
    extension.start_profile()
    for _ in range(task.period):
        task.step()
    times = defaultdict(list)
    for kernel, _, seconds in extension.stop_profile():
        times[kernel].append(seconds)
    return [
        {"kernel": kernel, "calls": len(each) / task.period, "ms": 1e3 * sum(each) / task.period}
        for kernel, each in sorted(times.items(), key=lambda item: -sum(item[1]))
    ]


def _cuda_times(task: Task) -> dict[str, float]:
    """How long a step keeps the GPU busy, and the sum that counts overlapping kernels twice."""
    with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profiler:
        task.step()
        torch.cuda.synchronize()
    assert profiler.profiler is not None
    spans = sorted(
        (event.start_ns(), event.start_ns() + event.duration_ns())
        for event in profiler.profiler.kineto_results.events()
        if event.device_type().name == "CUDA" and not event.is_user_annotation()
    )
    busy = reached = 0
    for start, end in spans:
        busy += max(0, end - max(start, reached))
        reached = max(reached, end)
    total = sum(end - start for start, end in spans)
    return {"gpu_ms": busy / 1e6, "kernels_ms": total / 1e6} if spans else {}


def _measure(task: Task, device: torch.device, seconds: float) -> dict[str, Any]:
    seconds *= task.share
    steps = _warm_up(task, device, seconds / RUNS)
    counters = [_counters(device)]
    times: list[float] = []
    # Slow steps get fewer runs, but always enough for a median.
    while len(times) < RUNS and (len(times) < 3 or steps * sum(times) < 2 * seconds):
        times.append(_seconds_per_step(task, device, steps))
        counters.append(_counters(device))
    before, after = counters[0], counters[-1]
    median = statistics.median(times)
    result: dict[str, Any] = {
        "ms": 1e3 * median,
        "spread": (max(times) - min(times)) / median,
        "runs": len(times),
        "steps_per_run": steps,
    }
    if task.flops:
        result["tflops"] = task.flops / median / 1e12
    if task.bytes_moved:
        result["gb_per_second"] = task.bytes_moved / median / 1e9
    if after:
        counts = {key: after[key] - before[key] for key in PER_STEP if key in after}
        result["per_step"] = {key: count / steps / len(times) for key, count in counts.items()}
        busy = (b["gpu_busy_ms"] - a["gpu_busy_ms"] for a, b in itertools.pairwise(counters))
        result["gpu_ms"] = statistics.median(busy) / steps
    return result


def _compile_seconds() -> float:
    """What torch.compile has taken in this process, with backward passes that it left for later."""
    from torch._dynamo.utils import calculate_time_spent

    return calculate_time_spent()["total_wall_time"]


@contextmanager
def _fusing_at_once(device: torch.device) -> Iterator[None]:
    """Otherwise the first steps run unfused, while their kernels compile."""
    if device.type != "keel":
        yield
        return
    extension = importlib.import_module("torch_keel._C")
    extension.set_tuned("fusion.at_once", 1)
    try:
        yield
    finally:
        extension.set_tuned("fusion.at_once", None)


class Worker:
    """It keeps the workloads that it has prepared until their turn."""

    def __init__(self, device: str) -> None:
        self._device_name = device
        self._prepared: dict[tuple[str, str], Training] = {}
        self._zoo_job: ZooJob | None = None

    @cached_property
    def _device(self) -> torch.device:
        return _open(self._device_name)

    def describe(self) -> dict[str, Any]:
        return _describe(self._device)

    def build(self, name: str, mode: str, size: Size) -> dict[str, Any]:
        threads = torch.get_num_threads()
        torch.set_num_threads(1)  # other processes are building too
        try:
            if name in WORKLOADS:
                self._prepared[name, mode] = Training(name, mode, self._device, size)
            elif name in JOBS:
                self._zoo_job = ZooJob(name, mode, self._device, size)
        finally:
            torch.set_num_threads(threads)
        return {}

    def rehearse(self, name: str, mode: str, size: Size) -> dict[str, Any]:
        if name in WORKLOADS:
            training = self._prepared.pop((name, mode))
            with _fusing_at_once(self._device):
                training.rehearse()
            self._prepared[name, mode] = training
        elif self._zoo_job is not None:
            with _fusing_at_once(self._device):
                self._zoo_job.rehearse()
        else:
            result = OPERATORS[name](self._device, size).step()
            synchronize(self._device)
            del result
        return {}

    def measure(
        self, name: str, mode: str, size: Size, seconds: float, profile: bool, fingerprint: bool
    ) -> dict[str, Any]:
        start, device = time.perf_counter(), self._device
        module = torch.get_device_module(device)
        torch.manual_seed(0)
        result: dict[str, Any] = {}
        if name in WORKLOADS:
            training = self._prepared.pop((name, mode), None) or Training(name, mode, device, size)
            training.resume()
            if fingerprint:
                with _fusing_at_once(device):
                    result["weights"] = training.fingerprint()
                self.tidy(name)
            task = training.task()
        elif name in JOBS:
            task = (self._zoo_job or ZooJob(name, mode, device, size)).task
            self._zoo_job = None
        else:
            allow_tf32(False)
            task = OPERATORS[name](device, size)
        has_peaks = hasattr(module, "max_memory_reserved")
        if mode in COMPILED:
            self._compile(task, name)
        if has_peaks:
            module.reset_peak_memory_stats()
        result |= _measure(task, device, seconds)
        if has_peaks:
            result["peak_allocated"] = module.max_memory_allocated()
            result["peak_reserved"] = module.max_memory_reserved()
        if mode in COMPILED:
            result["compile_seconds"] = _compile_seconds()
        if name in JOBS and device.type == "cuda":
            result |= _cuda_times(task)
        if profile and device.type == "keel":
            result["profile"] = _profile(task)
        return result | {"turn_seconds": time.perf_counter() - start}

    def _compile(self, task: Task, name: str) -> None:
        """The peak is that of warm steps, and not of a compiler's trials."""
        for _ in range(task.period):
            task.step()
        self.tidy(name)

    def tidy(self, name: str) -> None:
        """Leave the device idle, and its memory free for other processes."""
        if name not in OPERATORS:
            gc.collect()
        if self._device.type != "cpu":
            synchronize(self._device)
            torch.get_device_module(self._device).empty_cache()


def main() -> None:
    worker = Worker(sys.argv[1])
    with suppress(Exception):  # the first request meets it again, and reports it
        worker.describe()
    for request, arguments in map(json.loads, sys.stdin):
        try:
            answer = getattr(worker, request)(**arguments)
        except Exception as error:
            answer = {"error": f"{type(error).__name__}: {error}"}
        if request in ("rehearse", "measure"):
            worker.tidy(arguments["name"])
        print(PREFIX + json.dumps(answer), flush=True)
