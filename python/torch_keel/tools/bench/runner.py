"""Gives each device's processes their turns, and gathers a report from them."""

import statistics
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass, field, replace
from typing import Any

from ...bench.workloads import Size
from .entries import GROUPS
from .everyday import missing_libraries
from .preparation import prepare
from .remote import Remote
from .shapes import DTYPES, PRODUCTS
from .trials import COMPILED, MODES, MODES_OF_WORKLOADS, SIDES, Side, Trial

Record = dict[str, Any]
Listener = Callable[[str, str, Record], None]  # device, entry, result

_USUAL_GROUPS = ["workloads", "micro"]
_GROUPS_OF_MODES = {
    **{mode: ["workloads"] for mode in MODES_OF_WORKLOADS},
    **{mode: ["workloads", "zoo"] for mode in COMPILED},
}


@dataclass(frozen=True)
class Job:
    names: list[str]
    size: Size | None = None  # by default "full", or "tiny" on a software driver
    seconds: float = 1.0
    profile: bool = False
    device: str = "keel"
    modes: dict[str, list[str]] = field(default_factory=dict)  # and the entries for each
    preparation: float = 0  # the most seconds to prepare side by side for


def select(wanted: list[str]) -> list[str]:
    """Expand groups, and refuse unknown names. Nothing selects the workloads and `micro`."""
    known = {name: [name] for group in GROUPS.values() for name in group} | GROUPS
    for name in wanted:
        if name not in known:
            usual = ", ".join(key for key in known if key not in PRODUCTS)
            raise ValueError(f"no entry is called {name!r}. Choose from: {usual}")
    return list(dict.fromkeys(entry for name in wanted or _USUAL_GROUPS for entry in known[name]))


def select_modes(wanted: list[str], names: list[str]) -> dict[str, list[str]]:
    """Each is "MODE", for those of `names` that it applies to, or "MODE:NAME,NAME"."""
    modes: dict[str, list[str]] = {}
    for mode, _, listed in (text.partition(":") for text in wanted):
        if mode not in MODES:
            raise ValueError(f"no mode is called {mode!r}. Choose from: {', '.join(MODES)}")
        chosen = select(listed.split(",")) if listed else names
        groups = _GROUPS_OF_MODES.get(mode, list(GROUPS))
        fitting = [name for name in chosen if any(name in GROUPS[group] for group in groups)]
        if not fitting or (listed and fitting != chosen):
            raise ValueError(f"the mode {mode!r} is for {' and '.join(groups)} only")
        modes[mode] = list(dict.fromkeys(modes.get(mode, []) + fitting))
    return modes


class _Remotes:
    """A process starts when a trial needs it, and again if the last one killed it."""

    def __init__(self, devices: dict[Side, str]) -> None:
        self._devices = devices
        self._running: dict[tuple[str, ...], Remote] = {}

    def of(self, trial: Trial) -> Remote:
        if trial.process in self._running and not self._running[trial.process].is_alive:
            self.dismiss(trial)
        if trial.process not in self._running:
            self._running[trial.process] = Remote(self._devices[trial.side], trial.environment)
        return self._running[trial.process]

    def describe(self, trial: Trial) -> Record:
        about = self.of(trial).ask("describe")
        if "error" in about:
            raise RuntimeError(f"cannot use {self._devices[trial.side]}: {about['error']}")
        return about

    def dismiss(self, trial: Trial) -> None:
        self._running.pop(trial.process).close()

    def close(self) -> None:
        for remote in self._running.values():
            remote.kill()
        for remote in self._running.values():
            remote.close()


def _mean(entries: dict[str, Record], names: Iterable[str], key: str = "speed") -> float | None:
    """A mean over only the entries that ran would flatter a device that fails the hard ones."""
    speeds = [entries[name].get(key) for name in names if name in entries]
    complete = [speed for speed in speeds if speed is not None]
    return statistics.geometric_mean(complete) if speeds and complete == speeds else None


def _compare(mode: str, names: list[str], results: dict[Trial, Record]) -> Record:
    entries: dict[str, Record] = {}
    for name in names:
        trials = (Trial.of(side, mode, name) for side in SIDES)
        entry = entries[name] = {t.side: results[t] for t in trials if t in results}
        ours, theirs = (entry.get(side, {}) for side in SIDES)
        if "ms" in ours and "ms" in theirs:
            entry["speed"] = theirs["ms"] / ours["ms"]
        if ours.get("gpu_ms") and theirs.get("gpu_ms"):
            entry["gpu_speed"] = theirs["gpu_ms"] / ours["gpu_ms"]
        eager = results.get(Trial("keel", "eager", name), {})
        if mode in COMPILED and "ms" in ours and "ms" in eager:
            entry["eager_speed"] = eager["ms"] / ours["ms"]
        if mode == "unfused" and "weights" in ours:
            entry["same_bits"] = ours["weights"] == results[Trial("keel", "eager", name)].get(
                "weights"
            )
    products = {
        dtype: _mean(entries, (name for name, p in PRODUCTS.items() if p.dtype == dtype))
        for dtype in DTYPES
    }
    return {
        "entries": entries,
        "geometric_mean": _mean(entries, GROUPS["workloads"]),
        "zoo_means": {key: _mean(entries, GROUPS["zoo"], key) for key in ("speed", "gpu_speed")},
        "gemm_means": {dtype: mean for dtype, mean in products.items() if mean is not None},
    }


def _plan(job: Job, sides: Iterable[Side]) -> list[Trial]:
    """The two sides of an entry are neighbours, so they meet the machine in the same state."""
    wanted = [("eager", job.names + job.modes.get("unfused", [])), *job.modes.items()]
    trials = (Trial.of(side, mode, n) for mode, names in wanted for n in names for side in sides)
    return list(dict.fromkeys(trials))


def _without_missing_libraries(job: Job) -> tuple[Job, dict[str, list[str]]]:
    """The job that can run here, and the libraries that each entry left out of it needs."""
    names = job.names + [name for listed in job.modes.values() for name in listed]
    skipped = {name: missing for name in names if (missing := missing_libraries(name))}

    def rest(names: list[str]) -> list[str]:
        return [name for name in names if name not in skipped]

    if not rest(job.names):
        needed = sorted({library for missing in skipped.values() for library in missing})
        raise ValueError(f"every entry needs a library that is not installed: {', '.join(needed)}")
    modes = {mode: rest(listed) for mode, listed in job.modes.items() if rest(listed)}
    return replace(job, names=rest(job.names), modes=modes), skipped


def run(
    job: Job,
    baseline: str | None,
    listener: Listener,
    on_progress: Callable[[Record], None] = lambda report: None,
) -> Record:
    """Measure Keel and `baseline` in turns. A speed is the baseline's time over Keel's."""
    job, skipped = _without_missing_libraries(job)
    devices: dict[Side, str] = {"keel": job.device}
    if baseline is not None:
        devices["baseline"] = baseline
    trials = _plan(job, devices)
    last_trials = {trial.process: trial for trial in trials}.values()
    results: dict[Trial, Record] = {}
    with closing(_Remotes(devices)) as remotes:
        firsts = trials[: len(devices)]
        work: dict[Remote, list[Trial]] = {}
        for trial in trials if job.preparation else firsts:
            work.setdefault(remotes.of(trial), []).append(trial)
        abouts = {trial.side: remotes.describe(trial) for trial in firsts}
        size = job.size or ("tiny" if abouts["keel"].get("software") else "full")
        report: Record = {"size": size, "keel": abouts["keel"], "baseline": abouts.get("baseline")}
        report["workloads"] = [name for name in job.names if name in GROUPS["workloads"]]
        report["skipped"] = skipped
        if job.preparation:
            prepare(work, size, abouts["keel"].get("memory", 0), job.preparation)

        for trial in trials:
            results[trial] = remotes.of(trial).ask(
                "measure",
                name=trial.name,
                mode=trial.mode,
                size=size,
                seconds=job.seconds,
                profile=job.profile,
                fingerprint=trial.side == "keel"
                and trial.mode in ("eager", "unfused")
                and trial.name in job.modes.get("unfused", ()),
            )
            # A process takes a second or two to end, so prepared ones all end together.
            if trial in last_trials and not job.preparation:
                remotes.dismiss(trial)
            label = trial.name if trial.mode == "eager" else f"{trial.name} ({trial.mode})"
            listener(abouts[trial.side]["device"], label, results[trial])
            modes = {mode: _compare(mode, names, results) for mode, names in job.modes.items()}
            report |= _compare("eager", job.names, results) | {"modes": modes}
            on_progress(report)
    return report
