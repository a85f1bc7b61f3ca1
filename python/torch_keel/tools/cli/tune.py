"""Search for the kernel parameters that suit this GPU, and store them for later runs."""

import argparse
import sys

from torch_keel import _C, api
from torch_keel.tools import tuning
from torch_keel.tools.cli.bench import positive_seconds
from torch_keel.tools.tuning.samples import Sample
from torch_keel.tools.tuning.search import Finding, search


def add_arguments(parser: argparse.ArgumentParser) -> None:
    what = parser.add_mutually_exclusive_group()
    what.add_argument(
        "--seconds",
        type=positive_seconds,
        default=60.0,
        help="time to search each device for (default 60); the next run goes on from there",
    )
    what.add_argument("--reset", action="store_true", help="go back to the built-in defaults")


def _report(sample: Sample, finding: Finding | str) -> None:
    label = f"  {sample.name} {str(sample.dtype).removeprefix('torch.')}".ljust(44)
    if isinstance(finding, str):
        print(label, finding, flush=True)
        return
    for value, reason in finding.rejected.items():
        print(label, f"{finding.parameter} = {value} is rejected: {reason}")
    verdict = f"{finding.gain:.2f} times as fast" if finding.value else "built-in"
    print(label, f"{finding.parameter.rpartition('.')[2]:8}{verdict}", flush=True)


def _tune(index: int, options: argparse.Namespace) -> None:
    print(f"keel:{index}  {api.get_device_name(index)}", flush=True)
    if options.reset:
        _C.tuning(index).values = {}
        _C.tuning(index).save()
    else:
        with api.device(index):
            finished = search(options.seconds, _report)
        print("The search is complete." if finished else "Time is up. Run again to search further.")
    print(f"Tuning: {tuning.describe(index)}")


def run(options: argparse.Namespace) -> int:
    try:
        # With no device, opening the first one raises the error that has the remedy.
        for index in range(max(1, api.device_count())):
            _tune(index, options)
    except (RuntimeError, ValueError) as error:
        print(f"keel tune: {error}", file=sys.stderr)
        return 1
    return 0
