"""Run a Python script or any command on Keel, even if it says cuda or mps."""

import argparse
import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from torch_keel import dropin
from torch_keel.tools.cli import command
from torch_keel.tools.cli.script import Script
from torch_keel.tools.leaks.report import tracker
from torch_keel.tools.monitor.watcher import Watcher

_SWITCH = "USE_KEEL"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.usage = (
        "%(prog)s [-h] [--monitor] [--report FILE.html] (SCRIPT | -m MODULE | COMMAND) [ARGS]"
    )
    add = parser.add_argument
    add("--monitor", action="store_true", help="show a live panel below the script's output")
    add("--report", type=Path, metavar="FILE.html", help="write plots and allocation sites")
    add("-m", dest="is_module", action="store_true", help="run a module, as `python -m` does")
    # As one list, since argparse would drop a "--" that follows a separate SCRIPT.
    add("words", nargs=argparse.REMAINDER, metavar="SCRIPT ARGS", help="as given to python")
    parser.set_defaults(refuse=parser.error)


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


def _check_paths(script: Script, report: Path | None) -> None:
    if not script.is_module:
        if not os.path.isdir(script.target):
            open(script.target, "rb").close()
        if report and report.exists() and report.samefile(script.target):
            raise OSError("--report would overwrite the script")
    if report:
        report.open("a").close()


@contextmanager
def _drop_in(*, for_good: bool) -> Iterator[None]:
    """A script's threads and exit handlers outlive its last line, and need the drop-in too."""
    was_active, value = dropin.is_active(), os.environ.get(_SWITCH)
    dropin.enable()
    os.environ[_SWITCH] = "1"  # for child processes
    try:
        yield
    finally:
        if not for_good and not was_active:
            dropin.disable()
            os.environ.pop(_SWITCH, None)
            os.environ.update({} if value is None else {_SWITCH: value})


def _run_watched(script: Script, options: argparse.Namespace, report: Path | None) -> int:
    tracking = tracker() if report else None
    with Watcher(str(script), show_panel=options.monitor, report=report) as watcher:
        status = script.run()
    script.show_failure()
    if watcher.is_in_forked_child:
        return status
    for warning in watcher.run.history.warnings():
        _say(f"keel: {warning}")
    if tracking:
        leaks = tracking.report(script.scopes)
        watcher.run.outcome, watcher.run.failure = script.outcome, script.failure
        watcher.run.leaks = leaks if leaks.leaks else ""
        try:
            watcher.save()
        except OSError as error:
            _say(f"keel run: cannot write the report: {error}")
            return status or 1
        _say(f"keel: the report is in {options.report}")
    return status


def _run_command(program: str, arguments: list[str], options: argparse.Namespace) -> int:
    if options.monitor or options.report:
        options.refuse("--monitor and --report need a Python SCRIPT or -m MODULE")
    if options.owns_process:
        command.become(program, arguments)
    return command.call(program, arguments)


def run(options: argparse.Namespace) -> int:
    words = options.words[1:] if options.words[:1] == ["--"] else options.words
    if not words:
        options.refuse("give a SCRIPT, -m MODULE or a COMMAND")
    script = Script(words[0], words[1:], is_module=options.is_module)
    report = options.report and options.report.absolute()  # the script may change folder
    try:
        if not options.is_module and (program := command.find(words[0])):
            return _run_command(program, words[1:], options)
        _check_paths(script, report)
    except OSError as error:
        _say(f"keel run: {error}")
        return 2
    with _drop_in(for_good=options.owns_process):
        if options.monitor or report:
            status = _run_watched(script, options, report)
        else:
            status = script.run()
            script.show_failure()
    if type(script.error) is KeyboardInterrupt:
        raise KeyboardInterrupt
    return status
