"""Run PyTorch's OpInfo and ModuleInfo databases on Keel against the CPU."""

import argparse
import dataclasses
import fnmatch
import json
import math
import os
import subprocess
import sys
from pathlib import Path

import torch

from conformance import report
from conformance.catalog import DTYPES, all_tasks
from conformance.judge import Outcome
from conformance.workers import run_tasks


def shard(text):
    index, count = map(int, text.split("/"))
    if not 1 <= index <= count:
        raise ValueError(text)
    return slice(index - 1, None, count)


def positive(text):
    if int(text) < 1:
        raise ValueError(text)
    return int(text)


def parse_arguments():
    parser = argparse.ArgumentParser(prog="python -m conformance", description=__doc__)
    add = parser.add_argument
    add("names", nargs="*", default=["*"], help="patterns, such as add, '*pool*' or 'module.*'")
    add("--dtype", action="append", choices=DTYPES, help="may be repeated (default: all)")
    add("--samples", type=positive, help="at most this many samples of each entry")
    add("--shard", type=shard, default=slice(None), metavar="I/N", help="run part I of N")
    add("--jobs", type=positive, default=os.cpu_count(), help="worker processes")
    add("--timeout", type=float, default=900, help="seconds after which an entry has hung")
    add("--time-limit", type=float, default=math.inf, help="seconds for the whole run")
    add("--json", type=Path, help="write the outcomes here")
    add("--resume", type=Path, nargs="+", default=[], help="take outcomes from these JSON files")
    add("--support", type=Path, help="write the support table here")
    arguments = parser.parse_args()
    tasks = [task for task in all_tasks() if task.dtype in (arguments.dtype or DTYPES)]
    names = {task.name for task in tasks}
    for pattern in arguments.names:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no entry matches {pattern!r}")
    chosen = {name for pattern in arguments.names for name in fnmatch.filter(names, pattern)}
    return arguments, [task for task in tasks if task.name in chosen][arguments.shard]


def describe_setting(samples):
    """Asks another process, since this one must not open the device before it forks."""
    code = "import torch, torch_keel; print(torch.keel.get_device_name())"
    device = subprocess.check_output([sys.executable, "-W", "ignore", "-c", code], text=True)
    extent = f"at most {samples} samples an entry" if samples else "every sample"
    return f"torch {torch.__version__} on {device.strip()}, {extent}"


def main():
    arguments, tasks = parse_arguments()
    known = report.read_known_failures()
    earlier = [json.loads(path.read_text()) for path in arguments.resume]
    outcomes = {(o["name"], o["dtype"]): Outcome(**o) for run in earlier for o in run["outcomes"]}
    settings = {run["setting"] for run in earlier}

    def is_surprise(outcome):
        problem = report.surprise(outcome, known, complete=arguments.samples is None)
        if problem:
            print(f"FAIL {outcome.name} {outcome.dtype}: {problem}", flush=True)
        return problem is not None

    surprises = sum(map(is_surprise, outcomes.values()))
    todo = [task for task in tasks if task not in outcomes]
    limits = (arguments.jobs, arguments.timeout, arguments.time_limit, arguments.samples)
    for outcome in run_tasks(todo, *limits):
        outcomes[outcome.name, outcome.dtype] = outcome
        surprises += is_surprise(outcome)

    results = list(outcomes.values())
    if todo and (arguments.json or arguments.support):
        settings.add(describe_setting(arguments.samples))
    setting = "; ".join(sorted(settings))
    if arguments.json:
        rows = [dataclasses.asdict(outcome) for outcome in results]
        arguments.json.write_text(json.dumps({"setting": setting, "outcomes": rows}))
    if arguments.support:
        arguments.support.write_text(report.support_page(results, known, setting))
    for line in sorted({line for o in results if o.fallbacks for line in o.fell_back}):
        print(line)
    unfinished = sum(task not in outcomes for task in tasks)
    print(f"{report.summary_table(results)}\n{surprises} unexpected, {unfinished} not run")
    return 1 if surprises or unfinished else 0


if __name__ == "__main__":
    sys.exit(main())
