"""Copies of the running script that set themselves up side by side, and then take turns."""

import json
import os
import subprocess
import sys
from collections.abc import Callable
from typing import Any

_IN_CHILD = "BENCHMARK_CHILD"


def is_child() -> bool:
    return _IN_CHILD in os.environ


def serve(answer: Callable[[Any], Any]) -> None:
    """The child's side, once it is set up."""
    print("null", flush=True)
    for line in sys.stdin:
        print(json.dumps(answer(json.loads(line))), flush=True)


class Child:
    """Gets the script's own arguments, and these settings."""

    def __init__(self, **settings: str) -> None:
        self._process = subprocess.Popen(
            [sys.executable, *sys.argv],
            env=os.environ | settings | {_IN_CHILD: "1"},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    def receive(self) -> Any:
        """The first call waits until the child is set up."""
        assert self._process.stdout is not None
        line = self._process.stdout.readline()
        if not line:
            sys.exit(f"a child process ended with status {self._process.wait()}")
        return json.loads(line)

    def ask(self, request: Any) -> Any:
        print(json.dumps(request), file=self._process.stdin, flush=True)
        return self.receive()

    def close(self) -> None:
        self._process.communicate()
