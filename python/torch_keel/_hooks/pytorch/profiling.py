"""Adds Keel's kernels to torch.profiler.

PyTorch's own route for a device's events is a Kineto plug-in, which torch 2.11 lacks. So PyTorch
profiles the CPU alone, each entry on the tape leaves a launch event there, and the kernels' GPU
timestamps are joined to those events afterwards.
"""

import functools
import gzip
import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import torch
from torch._C._autograd import DeviceType
from torch._C._profiler import ProfilerActivity
from torch.autograd.profiler import profile
from torch.autograd.profiler_util import FunctionEvent

from torch_keel import _C
from torch_keel._hooks.patches import Function, drop_in, permanent

# Where a launch event has its number in a Chrome trace.
_NUMBER = "Sequence number"
_GPU_ACTIVITIES = {ProfilerActivity.PrivateUse1, ProfilerActivity.CUDA}


@dataclass(slots=True)
class _Kernel:
    name: str
    device: int
    start_ns: int  # on the profiler's clock
    microseconds: float
    launch: int


def _both_clocks(device: int) -> tuple[float, int]:
    """One moment, in the device's seconds and the host's nanoseconds. The host always sees it
    late, so this is the least late of a few."""
    moments = [(_C.device_clock(device), time.time_ns()) for _ in range(3)]
    return min(moments, key=lambda moment: moment[1] - 1e9 * moment[0])


class _Timing:
    """The GPU's side of one profile."""

    def __init__(self, shows_cpu: bool) -> None:
        self.shows_cpu = shows_cpu
        self.kernels: list[_Kernel] = []
        self.paused = False
        self._starts: dict[int, tuple[float, int]] = {}

    def start(self) -> None:
        self.kernels, self.paused = [], False
        current = torch.accelerator.current_device_index() if _C.device_count() else None
        devices = [d for d in range(_C.device_count()) if d == current or _C.is_open(d)]
        self._starts = {device: _both_clocks(device) for device in devices}
        for device in devices:
            _C.start_timing(device)
        _C.mark_launches(True)

    def stop(self) -> None:
        _C.mark_launches(False)
        failure = None
        for device in self._starts:
            try:
                _C.synchronize(device)
            except Exception as error:  # such as a bad index, after which timing must still stop
                failure = error
            self._collect(device)
        self._starts = {}
        if failure is not None:
            raise failure

    def _collect(self, device: int) -> None:
        rows = _C.stop_timing(device)
        (gpu, host), (last_gpu, last_host) = self._starts[device], _both_clocks(device)
        rate = (last_host - host) / (last_gpu - gpu)  # the clocks drift apart
        self.kernels += [
            _Kernel(name, device, host + int((start - gpu) * rate), 1e6 * seconds, launch)
            for name, start, seconds, launch in rows
            if launch or not self.paused
        ]


def _launchers(events: list[FunctionEvent]) -> dict[int, FunctionEvent]:
    """For each launch event, the innermost operator around it. The events are in order."""
    open_events: dict[int, list[FunctionEvent]] = {}
    found = {}
    for event in events:
        if event.is_async or event.device_type != DeviceType.CPU:
            continue
        around = open_events.setdefault(event.thread, [])
        while around and around[-1].time_range.end <= event.time_range.start:
            around.pop()
        if event.name == _C.launch_event:
            found[event.sequence_nr] = around[-1] if around else event
        else:
            around.append(event)
    return found


def _with_kernels(profiler: Any, events: list[FunctionEvent], start_ns: int) -> list[FunctionEvent]:
    timing: _Timing = profiler._keel
    if not timing.shows_cpu:
        events = [event for event in events if event.name == _C.launch_event]
    launchers = _launchers(events)
    kind = DeviceType.CUDA if profiler.use_device == "cuda" else DeviceType.PrivateUse1
    for kernel in timing.kernels:
        if launcher := launchers.get(kernel.launch):
            launcher.append_kernel(kernel.name, kernel.device, kernel.microseconds)
        start = (kernel.start_ns - start_ns) / 1e3
        events.append(
            FunctionEvent(
                id=kernel.launch,
                name=kernel.name,
                trace_name=kernel.name,
                overload_name="",
                thread=0,
                start_us=start,
                end_us=start + kernel.microseconds,
                input_shapes=[],
                stack=[],
                use_device=profiler.use_device,
                device_type=kind,
                device_index=kernel.device,
            )
        )
    return sorted(events, key=lambda event: (event.time_range.start, -event.time_range.end))


def _flow(event: dict[str, Any], phase: str) -> dict[str, Any]:
    """One end of the arrow from a launch to its kernel."""
    where = {key: event[key] for key in ("pid", "tid", "ts")}
    arrow = {"ph": phase, "id": event["args"]["correlation"], "cat": "ac2g", "name": "ac2g"}
    return where | arrow | ({"bp": "e"} if phase == "f" else {})


def _trace_events(timing: _Timing, trace: dict[str, Any]) -> Iterator[dict[str, Any]]:
    """The trace's events and the kernels, in the categories that trace viewers know from CUDA."""
    ran = {kernel.launch for kernel in timing.kernels}
    for event in trace["traceEvents"]:
        if event.get("name") == _C.launch_event:
            event["cat"] = "cuda_runtime"
            event["args"] = {"correlation": event["args"].get(_NUMBER)}
            if event["args"]["correlation"] in ran:
                yield _flow(event, "s")
        if timing.shows_cpu or event.get("cat") not in ("cpu_op", "user_annotation", "fwdbwd"):
            yield event
    for device in sorted({kernel.device for kernel in timing.kernels}):
        row = {"ph": "M", "ts": 0, "pid": device, "tid": 0}
        yield row | {"name": "process_name", "args": {"name": f"keel:{device}"}}
        yield row | {"name": "thread_name", "args": {"name": "stream 0"}}
    for kernel in timing.kernels:
        event = {
            "ph": "X",
            "cat": "kernel",
            "name": kernel.name,
            "pid": kernel.device,
            "tid": 0,
            "ts": (kernel.start_ns - trace.get("baseTimeNanoseconds", 0)) / 1e3,
            "dur": kernel.microseconds,
            "args": {"device": kernel.device, "stream": 0, "correlation": kernel.launch},
        }
        yield from (event, _flow(event, "f"))


def _extend(name: str, extension: Function) -> None:
    """Route a method of PyTorch's profiler through `extension`, when it is timing Keel."""

    @permanent.around(profile, name)
    def method(original: Function, self: Any, *arguments: Any, **options: Any) -> Any:
        if "_keel" not in vars(self):
            return original(self, *arguments, **options)
        return extension(self, functools.partial(original, self), *arguments, **options)


def _start(profiler: Any, original: Function) -> None:
    profiler._keel.start()
    original()


def _stop(profiler: Any, original: Function, *exception: Any) -> Any:
    try:
        profiler._keel.stop()
    finally:
        handled = original(*exception)
    return handled


def _toggle(profiler: Any, original: Function, on: bool, activities: Iterable[Any]) -> None:
    chosen = set(activities)
    if chosen & _GPU_ACTIVITIES:
        profiler._keel.paused |= not on
        _C.mark_launches(on)
    if chosen - _GPU_ACTIVITIES:
        original(on, chosen - _GPU_ACTIVITIES)


def _parse(profiler: Any, original: Function, result: Any, *rest: Any, **options: Any) -> Any:
    return _with_kernels(profiler, original(result, *rest, **options), result.trace_start_ns())


def _export(profiler: Any, original: Function, path: Any, *rest: Any, **options: Any) -> None:
    original(path, *rest, **options)
    if not os.path.exists(path):  # Kineto only logs that it could not write there
        return
    with open(path, "rb") as file:
        data = file.read()
    zipped = data.startswith(b"\x1f\x8b")
    trace = json.loads(gzip.decompress(data) if zipped else data, strict=False)
    if isinstance(trace, dict):
        trace["traceEvents"] = list(_trace_events(profiler._keel, trace))
        data = json.dumps(trace).encode()
        with open(path, "wb") as file:
            file.write(gzip.compress(data) if zipped else data)


def _means_keel(device: str | None) -> bool:
    return device == "keel" or (device == "cuda" and bool(drop_in))


def install() -> None:
    @permanent.around(profile, "__init__")
    def choose_devices(initialise: Function, self: Any, *arguments: Any, **options: Any) -> Any:
        device = "cuda" if options.get("use_cuda") else options.get("use_device")
        if not _means_keel(device):
            return initialise(self, *arguments, **options)
        options.pop("use_cuda", None)
        initialise(self, *arguments, **options | {"use_device": None, "use_cpu": True})
        if self.enabled:
            self.use_device, self._keel = device, _Timing(options.get("use_cpu", True))

    def supported_activities() -> set[ProfilerActivity]:
        """The CPU and Keel, which is this process's accelerator."""
        return {ProfilerActivity.CPU, ProfilerActivity.PrivateUse1}

    permanent.replace(torch.profiler.profiler, "supported_activities", supported_activities)
    _extend("_start_trace", _start)
    _extend("__exit__", _stop)
    _extend("toggle_collection_dynamic", _toggle)
    _extend("_parse_kineto_results", _parse)
    _extend("export_chrome_trace", _export)
