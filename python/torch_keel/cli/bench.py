"""Time Keel beside CUDA or MPS where present, else the CPU."""

import argparse
import json
import math
import sys
from typing import TextIO

from torch_keel.bench import report, runner


def _seconds(text: str) -> float:
    if not 0 < float(text) < math.inf:
        raise argparse.ArgumentTypeError("must be a positive number of seconds")
    return float(text)


def _output(path: str) -> TextIO:
    """Opened before measuring, so that a bad path does not cost a whole run."""
    try:
        return sys.stdout if path == "-" else open(path, "w", encoding="utf-8")
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("names", nargs="*", metavar="NAME", help="entries, 'workloads' or 'micro' (default: all)")
    add("--list", action="store_true", help="print the entries' names")
    add("--size", choices=("tiny", "full"), help="default: full, or tiny on a software driver")
    add("--baseline", choices=("auto", "cuda", "mps", "cpu", "none"), default="auto")
    add("--seconds", type=_seconds, default=1.0, help="time to measure each entry for (default 1)")
    add("--profile", action="store_true", help="also give Keel's GPU time for each kernel")
    add(
        "--json",
        nargs="?",
        const=sys.stdout,
        type=_output,
        metavar="FILE",
        help="write the report as JSON to FILE, or print it in place of the table",
    )


def _show_progress(device: str, name: str, result: runner.Record) -> None:
    print(report.describe(device, name, result), file=sys.stderr, flush=True)


def run(options: argparse.Namespace) -> int:
    try:
        names = runner.select(options.names)
        if options.list:
            print("\n".join(names))
            return 0
        job = runner.Job(names, options.size, options.seconds, options.profile)
        baseline = None if options.baseline == "none" else options.baseline
        results = runner.run(job, baseline, _show_progress)
    except (ValueError, RuntimeError) as error:
        print(f"keel bench: {error}", file=sys.stderr)
        return 2
    if options.json:
        print(json.dumps(results, indent=2), file=options.json, flush=True)
    if options.json is not sys.stdout:
        report.print_table(results)
    return int(any("error" in entry["keel"] for entry in results["entries"].values()))
