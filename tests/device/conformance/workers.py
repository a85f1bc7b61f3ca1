"""A pool of processes in which a crash or a hang costs one task."""

import collections
import faulthandler
import gc
import importlib
import multiprocessing
import sys
import time
from multiprocessing.connection import wait

import torch

from conformance.judge import Outcome, judge

# Forking saves each worker the import of the databases. Metal does not survive it.
_CONTEXT = multiprocessing.get_context("fork" if sys.platform == "linux" else "spawn")


def _serve(pipe, opened, run, most_samples):
    faulthandler.enable()
    torch.set_num_threads(1)
    importlib.import_module("torch_keel")
    torch.keel.init()
    opened.set()
    orphaned = multiprocessing.parent_process().sentinel
    while orphaned not in wait([pipe, orphaned]) and (task := pipe.recv()) is not None:
        pipe.send(run(task, most_samples))


class _Worker:
    def __init__(self, run, most_samples):
        self.pipe, theirs = _CONTEXT.Pipe()
        self.opened = _CONTEXT.Event()
        arguments = (theirs, self.opened, run, most_samples)
        self.process = _CONTEXT.Process(target=_serve, args=arguments)
        self.process.start()
        theirs.close()
        self.task = None
        self.started = 0.0

    def give(self, task):
        self.task, self.started = task, time.monotonic()
        self.pipe.send(task)

    def collect(self, timeout):
        """The outcome of its task, or None if it may go on."""
        if self.pipe.poll():
            try:
                return self.pipe.recv()
            except (EOFError, ConnectionError):
                self.process.join()
                return Outcome(*self.task, "crash", f"exit code {self.process.exitcode}")
        if time.monotonic() - self.started < timeout:
            return None
        self.stop(patience=0)
        return Outcome(*self.task, "hang", f"no answer in {timeout:g} s")

    def stop(self, patience):
        if patience and self.process.is_alive():
            self.pipe.send(None)
        self.process.join(patience)
        self.process.kill()
        self.process.join()


def run_tasks(tasks, jobs, timeout, time_limit, most_samples=None, run=judge):
    """Yield outcomes as they come. Tasks unfinished after `time_limit` seconds are dropped."""
    waiting = collections.deque(tasks)
    deadline = time.monotonic() + time_limit
    busy = []
    gc.freeze()  # or each worker's collector would walk, and so copy, the databases
    try:
        while (waiting or busy) and time.monotonic() < deadline:
            # Some drivers take far longer to open a device for several processes at once.
            if waiting and len(busy) < jobs and all(worker.opened.is_set() for worker in busy):
                busy.append(_Worker(run, most_samples))
                busy[-1].give(waiting.popleft())
            wait([worker.pipe for worker in busy], timeout=0.1)
            for worker in list(busy):
                if (outcome := worker.collect(timeout)) is None:
                    continue
                if waiting and worker.process.is_alive():
                    worker.give(waiting.popleft())
                else:
                    busy.remove(worker)
                    worker.stop(patience=5)
                yield outcome
    finally:
        for worker in busy:
            worker.stop(patience=0)
