"""Builds and compiles in all processes side by side, before anything is timed."""

import sys
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager

from ...bench.workloads import Size
from .remote import Remote
from .trials import Trial

GIB = 2**30
# About what a step takes at size "full", where that is much.
_PEAK_GIB = {
    "llama15m": 17,
    "llama110m": 16,
    "gemma2b": 24,
    "maskrcnn": 6,
    "resnet50_fp16": 4,
    "mobilenet_fp32": 7,
    "convnext_bf16": 5,
    "vit_bf16": 7,
    "bert_bf16": 6,
    "gpt2_bf16": 15,
    "lora_bf16": 10,
    "gcn_fp32": 5,
}
_USUAL_PEAK_GIB = 2
# The rest is for each process's driver, and for weights that wait for their turn.
_SHARE_OF_MEMORY = 2 / 3


class _Room:
    """Admits as many steps as fit the device together, or one alone."""

    def __init__(self, gib: float) -> None:
        self._gib, self._used = gib, 0
        self._changed = threading.Condition()

    @contextmanager
    def taken(self, gib: int) -> Iterator[None]:
        with self._changed:
            self._changed.wait_for(lambda: self._used == 0 or self._used + gib <= self._gib)
            self._used += gib
        try:
            yield
        finally:
            with self._changed:
                self._used -= gib
                self._changed.notify_all()


def prepare(work: dict[Remote, list[Trial]], size: Size, memory: int, seconds: float) -> None:
    """Returns when every process is idle. One that is late is ended, and starts over later."""
    room = _Room(_SHARE_OF_MEMORY * memory / GIB)
    start = time.monotonic()

    def serve(remote: Remote, trials: list[Trial]) -> None:
        for trial in trials:
            arguments = {"name": trial.name, "mode": trial.mode, "size": size}
            answer = remote.ask("build", **arguments)
            if "error" not in answer:
                with room.taken(_PEAK_GIB.get(trial.name, _USUAL_PEAK_GIB) * (size == "full")):
                    answer = remote.ask("rehearse", **arguments)
            if "error" in answer:
                sys.stderr.write(f"could not prepare {trial}: {answer['error']}\n")
                if not remote.is_alive:
                    return
        elapsed = time.monotonic() - start
        sys.stderr.write(f"prepared {' '.join(trials[0].process)} in {elapsed:.0f} s\n")

    threads = {
        remote: threading.Thread(target=serve, args=(remote, trials), daemon=True)
        for remote, trials in work.items()
    }
    for thread in threads.values():
        thread.start()
    for remote, thread in threads.items():
        thread.join(max(0, start + seconds - time.monotonic()))
        if thread.is_alive():
            remote.kill()
    for thread in threads.values():
        thread.join()
