"""Runs a script or module in this process, as `python` would."""

import builtins
import os
import pkgutil
import runpy
import shlex
import sys
import traceback
from importlib.machinery import SourceFileLoader
from types import ModuleType

from torch_keel.tools.leaks.variables import Scope, scopes_of


class Script:
    """Keeps how the script ended, and its variables for the leak report."""

    def __init__(self, target: str, arguments: list[str], *, is_module: bool) -> None:
        self.target, self.arguments, self.is_module = target, arguments, is_module
        self.outcome, self.failure = "Finished", ""
        self.error: BaseException | None = None
        self.scopes: list[Scope] = []

    def __str__(self) -> str:
        return shlex.join(["-m"] * self.is_module + [self.target, *self.arguments])

    def run(self) -> int:
        main = sys.modules["__main__"] = ModuleType("__main__")
        variables = vars(main)
        variables.update(__builtins__=builtins, __annotations__={})
        sys.argv = ["-m" if self.is_module else self.target, *self.arguments]
        try:
            self._execute(variables)
        except BaseException as error:
            return self._ended_by(error)
        finally:
            self.scopes.insert(0, Scope(variables, variables.get("__file__", "")))
        return 0

    def show_failure(self) -> None:
        if self.error:
            sys.excepthook(type(self.error), self.error, self.error.__traceback__)
        else:
            sys.stderr.write(self.failure)

    def _execute(self, variables: dict[str, object]) -> None:
        run_as_main = runpy._run_module_as_main  # type: ignore[attr-defined]
        path = os.path.join(os.getcwd(), self.target)
        if self.is_module:
            _search_first(os.getcwd())
            run_as_main(self.target)
        elif pkgutil.get_importer(path):  # a folder or zip file, with a __main__.py
            _search_first(path, even_if_safe=True)
            run_as_main("__main__", alter_argv=False)
        else:
            _search_first(os.path.dirname(os.path.realpath(path)))
            loader = SourceFileLoader("__main__", path)
            variables.update(__file__=path, __cached__=None, __loader__=loader)
            exec(compile(loader.get_data(path), path, "exec", dont_inherit=True), variables)

    def _ended_by(self, error: BaseException) -> int:
        trace = error.__traceback__
        while trace and trace.tb_frame.f_globals is globals():
            trace = trace.tb_next
        self.scopes += scopes_of(frame for frame, _ in traceback.walk_tb(trace))
        if not isinstance(error, SystemExit):
            self.error = error.with_traceback(trace)
            self.failure = "".join(traceback.format_exception(error))
            interrupted = isinstance(error, KeyboardInterrupt)
            self.outcome = "Interrupted" if interrupted else f"Failed with {type(error).__name__}"
            return 130 if interrupted else 1
        status = 0 if error.code is None else error.code
        if not isinstance(status, int):
            self.failure, status = f"{status}\n", 1
        self.outcome = f"Exited with status {status}"
        return status


def _search_first(folder: str, *, even_if_safe: bool = False) -> None:
    """Put `folder` in the place that Python gave to the folder of the `keel` command."""
    if not getattr(sys.flags, "safe_path", False):
        sys.path[:1] = [folder]
    elif even_if_safe:
        sys.path.insert(0, folder)
