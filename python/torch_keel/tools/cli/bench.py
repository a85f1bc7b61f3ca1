"""Time Keel beside CUDA or MPS where present, else the CPU."""

import argparse
import json
import math
import os
import stat
import sys
from functools import partial
from typing import TextIO

from torch_keel.tools.bench import report, runner
from torch_keel.tools.bench.trials import MODES


def positive_seconds(text: str) -> float:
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
    add(
        "names",
        nargs="*",
        metavar="NAME",
        help="entries or groups: workloads and micro (the default), zoo, everyday, numerics, gemms",
    )
    add("--list", action="store_true", help="print the entries' names")
    add("--size", choices=("tiny", "full"), help="default: full, or tiny on a software driver")
    add("--baseline", choices=("auto", "cuda", "mps", "cpu", "none"), default="auto")
    add(
        "--seconds",
        type=positive_seconds,
        default=1.0,
        help="time to measure each entry for (default 1)",
    )
    add(
        "--mode",
        action="append",
        default=[],
        metavar="MODE[:NAME,...]",
        help="also measure with " + "; ".join(f"{mode}: {how}" for mode, how in MODES.items()),
    )
    add(
        "--prepare",
        type=positive_seconds,
        default=0,
        metavar="SECONDS",
        help="first build and compile in all processes at once, for at most this long",
    )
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


def _is_rewritable(file: TextIO) -> bool:
    return file is not sys.stdout and stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _save(file: TextIO | None, results: runner.Record) -> None:
    """After every entry, so that a run that is cut short leaves what it measured."""
    if file is not None and _is_rewritable(file):
        file.seek(0)
        print(json.dumps(results, indent=2), file=file)
        file.truncate()


def run(options: argparse.Namespace) -> int:
    try:
        names = runner.select(options.names)
        if options.list:
            print("\n".join(names))
            return 0
        modes = runner.select_modes(options.mode, names)
        job = runner.Job(
            names,
            options.size,
            options.seconds,
            options.profile,
            modes=modes,
            preparation=options.prepare,
        )
        baseline = None if options.baseline == "none" else options.baseline
        results = runner.run(job, baseline, _show_progress, partial(_save, options.json))
    except (ValueError, RuntimeError) as error:
        print(f"keel bench: {error}", file=sys.stderr)
        return 2
    if options.json and not _is_rewritable(options.json):
        print(json.dumps(results, indent=2), file=options.json, flush=True)
    if options.json is not sys.stdout:
        report.print_table(results)
    sections = (results, *results["modes"].values())
    entries = [entry for section in sections for entry in section["entries"].values()]
    return int(any("error" in e["keel"] or e.get("same_bits") is False for e in entries))
