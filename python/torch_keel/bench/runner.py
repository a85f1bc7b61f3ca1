"""Starts each device's process and gathers a report from them."""

import json
import os
import statistics
import subprocess
import sys
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Any

from .entries import ENTRIES, GROUPS
from .worker import PREFIX
from .workloads import Size

Record = dict[str, Any]
Listener = Callable[[str, str, Record], None]  # device, entry, result

_PACKAGE_FILE = str(Path(__file__).with_name("__init__.py"))
_START_WORKER = f"""
import importlib.util, sys
spec = importlib.util.spec_from_file_location("keel_bench", {_PACKAGE_FILE!r})
sys.modules[spec.name] = importlib.util.module_from_spec(spec)
importlib.import_module("keel_bench.worker").main()
"""


@dataclass(frozen=True)
class Job:
    names: list[str]
    size: Size | None = None  # by default "full", or "tiny" on a software driver
    seconds: float = 1.0
    profile: bool = False
    device: str = "keel"


def select(wanted: list[str]) -> list[str]:
    """Expand groups, and refuse unknown names. Nothing selects everything."""
    known = {name: [name] for name in ENTRIES} | GROUPS
    for name in wanted:
        if name not in known:
            raise ValueError(f"no entry is called {name!r}. Choose from: {', '.join(known)}")
    return list(dict.fromkeys(entry for name in wanted or GROUPS for entry in known[name]))


def _records(job: Job) -> Iterator[Record]:
    """What one worker reports, and then an error if it dies."""
    environment = {key: value for key, value in os.environ.items() if key != "USE_KEEL"}
    command = [sys.executable, "-c", _START_WORKER, json.dumps(asdict(job))]
    with subprocess.Popen(command, env=environment, stdout=subprocess.PIPE, text=True) as worker:
        for line in worker.stdout or ():
            other, prefix, record = line.partition(PREFIX)
            sys.stderr.write(other)
            if prefix:
                yield json.loads(record)
    yield {"error": f"the process ended with status {worker.returncode}"}


def _run_device(job: Job, listener: Listener) -> tuple[Record, dict[str, Record]]:
    """Describe the device and measure every entry. An entry that kills its process fails alone."""
    results: dict[str, Record] = {}
    while remaining := [name for name in job.names if name not in results]:
        records = _records(replace(job, names=remaining))
        about = next(records)
        if "error" in about:
            raise RuntimeError(f"cannot use {job.device}: {about['error']}")
        for result, name in zip(records, remaining, strict=False):
            results[name] = result
            listener(about["device"], name, result)
    return about, results


def run(job: Job, baseline: str | None, listener: Listener) -> Record:
    """Measure Keel and then `baseline`. A speed is the baseline's time over Keel's."""
    about, results = _run_device(job, listener)
    entries: dict[str, Record] = {name: {"keel": result} for name, result in results.items()}
    report = {"size": about.pop("size"), "keel": about, "baseline": None, "entries": entries}
    if baseline is not None:
        other = replace(job, device=baseline, size=report["size"])
        report["baseline"], results = _run_device(other, listener)
        del report["baseline"]["size"]
        for name, entry in entries.items():
            entry["baseline"] = results[name]
            if "ms" in entry["keel"] and "ms" in entry["baseline"]:
                entry["speed"] = entry["baseline"]["ms"] / entry["keel"]["ms"]
    speeds = [entries[name].get("speed") for name in GROUPS["workloads"] if name in entries]
    complete = [speed for speed in speeds if speed is not None]
    # A mean over only the workloads that ran would flatter a device that fails the hard ones.
    report["geometric_mean"] = (
        statistics.geometric_mean(complete) if speeds and complete == speeds else None
    )
    return report
