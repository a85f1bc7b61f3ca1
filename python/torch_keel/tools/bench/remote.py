"""The runner's end of a worker process."""

import json
import os
import subprocess
import sys
import tempfile
from contextlib import suppress
from pathlib import Path
from typing import Any

from .worker import PREFIX

Record = dict[str, Any]

_PACKAGE = str(Path(__file__).parents[2])
_START_WORKER = f"""
import importlib, sys, types
package = sys.modules["keel_bench"] = types.ModuleType("keel_bench")
package.__path__ = [{_PACKAGE!r}]
importlib.import_module("keel_bench.tools.bench.worker").main()
"""


class Remote:
    def __init__(self, device: str, settings: dict[str, str]) -> None:
        inherited = {key: value for key, value in os.environ.items() if key != "USE_KEEL"}
        self._killed = False
        # Inductor's time to compile is that of a first run.
        self._cache = tempfile.TemporaryDirectory(ignore_cleanup_errors=True)
        inherited.setdefault("TORCHINDUCTOR_CACHE_DIR", self._cache.name)
        self._process = subprocess.Popen(
            [sys.executable, "-c", _START_WORKER, device],
            env={**inherited, **settings},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
        )

    @property
    def is_alive(self) -> bool:
        return not self._killed and self._process.poll() is None

    def ask(self, request: str, **arguments: object) -> Record:
        """The answer, which has an "error" if the request failed or the process died."""
        with suppress(BrokenPipeError):
            print(json.dumps([request, arguments]), file=self._process.stdin, flush=True)
        for line in self._process.stdout or ():
            other, prefix, record = line.partition(PREFIX)
            sys.stderr.write(other)
            if prefix:
                answer: Record = json.loads(record)
                return answer
        return {"error": f"the process ended with status {self._process.wait()}"}

    def kill(self) -> None:
        self._process.kill()
        self._killed = True

    def close(self) -> None:
        with self._cache, suppress(BrokenPipeError), self._process:
            pass  # the worker exits at the end of its input
