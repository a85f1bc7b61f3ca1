"""The built-in functions that read or change something which no guard would notice."""

import io
import os
import queue
import random
import socket
import threading
from typing import Any

_CLOCKS = ("time", "perf_counter", "monotonic", "process_time")
# By name, and then by module or class.
_EFFECTS: dict[str, tuple[str | type, str]] = {
    "print": ("builtins", "prints"),
    "input": ("builtins", "reads input"),
    **dict.fromkeys(("globals", "eval", "exec"), ("builtins", "looks up names at run time")),
    "open": ("_io", "opens a file"),
    **dict.fromkeys(("write", "writelines"), (io.IOBase, "writes to a file")),
    **dict.fromkeys(("read", "readline", "readinto"), (io.IOBase, "reads a file")),
    **dict.fromkeys((*_CLOCKS, *(f"{name}_ns" for name in _CLOCKS)), ("time", "reads the clock")),
    "sleep": ("time", "sleeps"),
    **dict.fromkeys(("now", "today"), (type, "reads the clock")),
    **dict.fromkeys(
        ("stat", "lstat", "access", "listdir", "scandir"), (os.name, "looks at a file")
    ),
    "locked": (type(threading.Lock()), "looks at a lock"),
    **dict.fromkeys(("random", "getrandbits"), (random.Random, "draws Python's random numbers")),
    **dict.fromkeys(("manual_seed", "seed"), (object, "seeds a generator")),
    **dict.fromkeys(("start_new_thread", "start_joinable_thread"), ("_thread", "starts a thread")),
    "put": (queue.SimpleQueue, "hands work to another thread"),
}
# Every other method of these.
_OWNERS = {
    io.IOBase: "uses a file",
    queue.SimpleQueue: "uses a queue",
    socket.SocketType: "uses a socket",
}
_HARMLESS_SYSTEM_CALLS = ("fspath", "getpid", "getcwd", "cpu_count", "_path")


def _belongs_to(function: Any, home: str | type) -> bool:
    if isinstance(home, str):
        return function.__module__ in (home, home.lstrip("_"))
    return isinstance(function.__self__, home)


def effect_of(function: Any) -> str | None:
    """In words that follow "it"."""
    name, module, owner = function.__name__, function.__module__, function.__self__
    if name in _EFFECTS and _belongs_to(function, _EFFECTS[name][0]):
        return _EFFECTS[name][1]
    if module == os.name and not name.startswith(_HARMLESS_SYSTEM_CALLS):
        return f"calls os.{name}()"
    return next((effect for kind, effect in _OWNERS.items() if issubclass(type(owner), kind)), None)
