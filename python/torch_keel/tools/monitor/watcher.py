"""The thread that samples a run, and feeds the panel and the report."""

import os
import threading
from contextlib import suppress
from pathlib import Path
from types import TracebackType

from torch.optim.optimizer import register_optimizer_step_post_hook

from torch_keel.tools.leaks.sites import live_sites
from torch_keel.tools.monitor import page
from torch_keel.tools.monitor.history import History, Sampler
from torch_keel.tools.monitor.panel import Panel

SAMPLE_SECONDS = 0.25
SAVE_SECONDS = 30


class Watcher:
    """Samples while its context is open. `run` then holds what was seen."""

    def __init__(self, command: str, *, show_panel: bool, report: Path | None) -> None:
        self._sampler = Sampler()
        self._panel = Panel() if show_panel else None
        self._report = report
        self._done = threading.Event()
        self._thread = threading.Thread(target=self._watch, name="keel monitor", daemon=True)
        self._process = os.getpid()
        self._highest = 0
        self.run = page.Run(
            command, "Still running, or killed,", History(), self._sampler.take(), []
        )

    def __enter__(self) -> "Watcher":
        self._hook = register_optimizer_step_post_hook(self._sampler.end_step)
        self.run.history.add(self.run.last)
        self._thread.start()
        return self

    def __exit__(
        self, kind: type | None, error: BaseException | None, trace: TracebackType | None
    ) -> None:
        self._hook.remove()
        if self.is_in_forked_child:
            return
        self._done.set()
        self._thread.join()
        self._sample()
        if self._panel:
            self._panel.close()

    @property
    def is_in_forked_child(self) -> bool:
        return os.getpid() != self._process

    def _sample(self) -> None:
        self.run.last = self._sampler.take()
        if self._report and self.run.last.allocated >= self._highest:
            self._highest, self.run.sites = self.run.last.allocated, live_sites()

    def _watch(self) -> None:
        saved = 0.0
        while not self._done.wait(SAMPLE_SECONDS):
            self._sample()
            self.run.history.add(self.run.last)
            if self._panel:
                self._panel.draw(self.run.history, self.run.last)
            # A process that the OS kills has no chance to write its report.
            if self.run.last.seconds > saved + SAVE_SECONDS:
                saved = self.run.last.seconds
                with suppress(OSError):  # the last save reports it
                    self.save()

    def save(self) -> None:
        if self._report:
            self._report.write_text(page.render(self.run), encoding="utf-8", errors="replace")
