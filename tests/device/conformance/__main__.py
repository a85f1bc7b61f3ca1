"""Run PyTorch's OpInfo and ModuleInfo databases on Keel against the CPU."""

import argparse
import dataclasses
import fnmatch
import itertools
import json
import math
import os
import sys
import time
from pathlib import Path

from conformance import report
from conformance.catalog import DTYPES, all_tasks, slowest_first
from conformance.judge import Outcome
from conformance.workers import run_tasks

# Processes take turns on a GPU, so more of them only wait longer.
MOST_JOBS = 6
SECONDS_PER_PROGRESS_LINE = 10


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
    add("--jobs", type=positive, default=min(os.cpu_count(), MOST_JOBS), help="worker processes")
    add("--timeout", type=float, default=900, help="seconds after which an entry has hung")
    add("--time-limit", type=float, default=math.inf, help="seconds for the whole run")
    add("--json", default=os.devnull, help="write the outcomes here as they come, one a line")
    add("--resume", type=Path, nargs="+", default=[], help="take outcomes from these --json files")
    add("--support", type=Path, help="write the support table here")
    arguments = parser.parse_args()
    tasks = [task for task in all_tasks() if task.dtype in (arguments.dtype or DTYPES)]
    names = {task.name for task in tasks}
    for pattern in arguments.names:
        if not fnmatch.filter(names, pattern):
            parser.error(f"no entry matches {pattern!r}")
    chosen = {name for pattern in arguments.names for name in fnmatch.filter(names, pattern)}
    return arguments, [task for task in tasks if task.name in chosen][arguments.shard]


def with_progress(outcomes, total):
    started = reported = time.monotonic()
    for count, outcome in enumerate(outcomes, 1):
        yield outcome
        if (now := time.monotonic()) - reported > SECONDS_PER_PROGRESS_LINE:
            print(f"{count} of {total} entries after {now - started:.0f} s", flush=True)
            reported = now


def main():
    arguments, tasks = parse_arguments()
    known = report.read_known_failures()
    lines = [line for path in arguments.resume for line in path.read_text().splitlines()]
    earlier = [Outcome(**json.loads(line)) for line in lines]
    done = {(outcome.name, outcome.dtype) for outcome in earlier}
    todo = slowest_first(task for task in tasks if task not in done)
    limits = (arguments.jobs, arguments.timeout, arguments.time_limit, arguments.samples)
    fresh = with_progress(run_tasks(todo, *limits), len(todo))

    outcomes = {}
    surprises = 0
    with open(arguments.json, "w") as log:
        for outcome in itertools.chain(earlier, fresh):
            outcomes[outcome.name, outcome.dtype] = outcome
            print(json.dumps(dataclasses.asdict(outcome)), file=log, flush=True)
            if problem := report.surprise(outcome, known):
                print(f"FAIL {outcome.name} {outcome.dtype}: {problem}", flush=True)
                surprises += 1

    results = list(outcomes.values())
    if arguments.support:
        arguments.support.write_text(report.support_page(results, known))
    for line in sorted({line for o in results if o.fallbacks for line in o.fell_back}):
        print(line)
    unfinished = sum(task not in outcomes for task in tasks)
    print(f"{report.summary_table(results)}\n{surprises} unexpected, {unfinished} not run")
    return 1 if surprises or unfinished else 0


if __name__ == "__main__":
    sys.exit(main())
