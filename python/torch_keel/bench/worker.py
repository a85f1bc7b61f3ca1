"""Measures entries on one device, in a process of its own, and prints a JSON line for each."""

import gc
import importlib
import json
import platform
import statistics
import sys
import time
from collections import defaultdict
from typing import Any

import torch

from .entries import ENTRIES, Task, allow_tf32
from .workloads import Size, synchronize

PREFIX = "keel-bench: "
RUNS = 5
MOST_WARM_UPS = 8


def _emit(record: dict[str, Any]) -> None:
    print(PREFIX + json.dumps(record), flush=True)


def _open(name: str) -> torch.device:
    if name == "keel":
        importlib.import_module("torch_keel")
    elif name == "auto":
        name = "cuda" if torch.cuda.is_available() else "mps" if torch.mps.is_available() else "cpu"
    device = torch.device(name)
    torch.empty(1, device=device)
    return device


def _describe(device: torch.device) -> dict[str, Any]:
    about = {"device": device.type, "name": platform.machine(), "torch": torch.__version__}
    if device.type in ("keel", "cuda"):
        properties = torch.get_device_module(device).get_device_properties(device)
        about["name"] = properties.name
        if device.type == "keel":
            return about | {"driver": properties.driver, "software": properties.is_software}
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


def _measure(task: Task, device: torch.device, seconds: float) -> dict[str, Any]:
    steps = _warm_up(task, device, seconds / RUNS)
    before = _counters(device)
    times: list[float] = []
    # Slow steps get fewer runs, but always enough for a median.
    while len(times) < RUNS and (len(times) < 3 or steps * sum(times) < 2 * seconds):
        times.append(_seconds_per_step(task, device, steps))
    after = _counters(device)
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
        keys = ("dispatches", "barriers", "submits", "gpu_busy_ms", "cpu_fallbacks")
        result["per_step"] = {key: (after[key] - before[key]) / steps / len(times) for key in keys}
    return result


def _run(name: str, device: torch.device, size: Size, job: dict[str, Any]) -> dict[str, Any]:
    module = torch.get_device_module(device)
    has_peaks = hasattr(module, "max_memory_reserved")
    gc.collect()
    if device.type != "cpu":
        module.empty_cache()
    if has_peaks:
        module.reset_peak_memory_stats()
    torch.manual_seed(0)
    allow_tf32(False)
    task = ENTRIES[name](device, size)
    result = _measure(task, device, job["seconds"])
    if has_peaks:
        result["peak_allocated"] = module.max_memory_allocated()
        result["peak_reserved"] = module.max_memory_reserved()
    if job["profile"] and device.type == "keel":
        result["profile"] = _profile(task)
    return result


def _failure(error: Exception) -> dict[str, Any]:
    return {"error": f"{type(error).__name__}: {error}"}


def main() -> None:
    """The first line describes the device. Each later one is the result of the next entry."""
    job = json.loads(sys.argv[1])
    try:
        device = _open(job["device"])
    except Exception as error:
        _emit(_failure(error))
        return
    about = _describe(device)
    size: Size = job["size"] or ("tiny" if about.get("software") else "full")
    _emit(about | {"size": size})
    for name in job["names"]:
        try:
            _emit(_run(name, device, size, job))
        except Exception as error:
            _emit(_failure(error))
