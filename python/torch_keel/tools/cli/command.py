"""Tells a command from a Python script, and runs one under the drop-in."""

import os
import shutil
import signal
import subprocess
import sysconfig
from typing import NoReturn

_SHEBANG_BYTES = 256  # the most of a first line that Linux reads


def _environment() -> dict[str, str]:
    """`python` and other commands must be those that have Keel, even if nothing is activated."""
    path = os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()])
    return os.environ | {"PATH": path, "USE_KEEL": "1"}


def _is_python(path: str) -> bool:
    if os.path.isdir(path):
        return any(os.path.exists(f"{path}/__main__{suffix}") for suffix in (".py", ".pyc"))
    if path.endswith((".py", ".pyz", ".zip")) or not os.path.isfile(path):  # such as a pipe
        return os.path.exists(path)
    with open(path, "rb") as file:
        first_line = file.readline(_SHEBANG_BYTES)
    if first_line.startswith(b"#!"):
        return b"python" in first_line
    return b"\0" not in first_line


def find(word: str) -> str | None:
    """The program that `word` names, or None if it is a Python script or nothing at all."""
    if _is_python(word):
        return None
    if os.path.isfile(word):
        return os.path.abspath(word)
    return shutil.which(word, path=_environment()["PATH"])


def call(program: str, arguments: list[str]) -> int:
    return subprocess.call([program, *arguments], env=_environment())


def become(program: str, arguments: list[str]) -> NoReturn:
    """Signals and the exit status are then the command's own."""
    for ignored_by_python in (signal.SIGPIPE, signal.SIGXFSZ):
        signal.signal(ignored_by_python, signal.SIG_DFL)
    os.execve(program, [program, *arguments], _environment())
