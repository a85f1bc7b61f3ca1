"""Run a Python script with Keel loaded, and watch its memory and speed."""

import argparse
import shlex
import sys
import traceback
from pathlib import Path
from types import ModuleType

from torch_keel.leaks.report import tracker
from torch_keel.leaks.variables import Scope, scopes_of
from torch_keel.monitor.watcher import Watcher


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--monitor", action="store_true", help="show a live panel below the script's output")
    add("--report", type=Path, metavar="FILE.html", help="write plots and allocation sites")
    add("script", type=Path, metavar="SCRIPT")
    add("arguments", nargs=argparse.REMAINDER, metavar="ARGS")


def _say(text: str) -> None:
    print(text, file=sys.stderr, flush=True)


class _Script:
    """Runs a file as `python FILE` would, and keeps its variables for the leak report."""

    def __init__(self, path: Path, arguments: list[str]) -> None:
        self.path, self.arguments = path, arguments
        self.outcome, self.failure = "Finished", ""
        self.scopes: list[Scope] = []

    def run(self) -> int:
        sys.argv = [str(self.path), *self.arguments]
        sys.path.insert(0, str(self.path.resolve().parent))
        module = ModuleType("__main__")
        module.__file__ = str(self.path.absolute())
        sys.modules["__main__"] = module
        self.scopes = [Scope(vars(module), module.__file__)]
        try:
            exec(compile(self.path.read_bytes(), module.__file__, "exec"), vars(module))
        except BaseException as error:
            return self._ended_by(error)
        return 0

    def _ended_by(self, error: BaseException) -> int:
        trace = error.__traceback__ and error.__traceback__.tb_next
        self.scopes += scopes_of(frame for frame, _ in traceback.walk_tb(trace))
        if not isinstance(error, SystemExit):
            self.failure = "".join(traceback.format_exception(type(error), error, trace))
            interrupted = isinstance(error, KeyboardInterrupt)
            self.outcome = "Interrupted" if interrupted else f"Failed with {type(error).__name__}"
            return 130 if interrupted else 1
        status = error.code or 0
        if not isinstance(status, int):
            self.failure, status = f"{status}\n", 1
        self.outcome = f"Exited with status {status}"
        return status


def run(options: argparse.Namespace) -> int:
    report = options.report and options.report.absolute()  # the script may change folder
    try:
        options.script.open("rb").close()
        if report and report.exists() and report.samefile(options.script):
            raise OSError("--report would overwrite the script")
        if report:
            report.open("a").close()
    except OSError as error:
        _say(f"keel run: {error}")
        return 2
    script = _Script(options.script, options.arguments)
    if not options.monitor and not report:
        status = script.run()
        sys.stderr.write(script.failure)
        return status

    tracking = tracker() if report else None
    command = shlex.join([str(options.script), *options.arguments])
    with Watcher(command, show_panel=options.monitor, report=report) as watcher:
        status = script.run()
    sys.stderr.write(script.failure)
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
