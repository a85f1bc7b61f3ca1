"""Compiles Keel's kernels with AMD's, Intel's and Apple's drivers, without their GPUs.

It fails if a driver crashes or refuses a kernel, or if a kernel spills. Nothing is executed.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from pathlib import Path

from assembly import multiply_add_share
from mesa import FOLDER, GPUS, HERE, Mesa

MOST_TIME = "40m"  # for one GPU, so that a driver or a case that loops is a failure


@dataclass
class Kernel:
    case: str  # the first that needed it
    label: str
    path: Path  # less .spv, .stats or .asm
    result: str | None = None

    def statistic(self, *names):
        lines = self.path.with_suffix(".stats").read_text().splitlines()
        values = {name: int(value) for value, name in (line.split(" ", 1) for line in lines)}
        return next(values[name] for name in names if name in values)

    def fault(self):
        if self.result is None:
            return "was being compiled when the process ended"
        if self.result != "0":
            return f"was refused with VkResult {self.result}"
        if spills := self.statistic("Spilled VGPRs", "Spills"):
            return f"spills {spills} times"
        scratch = self.statistic("Scratch size", "Scratch Memory Size", "Scratch")
        return scratch and f"keeps {scratch} bytes of arrays outside its registers"

    def describe(self, gpu):
        registers = self.statistic("VGPRs", "Max live registers", "GPRs")
        facts = [f"{self.statistic('Lanes')} lanes", f"{registers} registers"]
        if gpu.driver == "radeon":
            facts.append(f"{self.statistic('Subgroups per SIMD')} waves")
        if gpu.driver == "asahi":
            facts.append(f"{self.statistic('Threads')} threads")
        listing = self.path.with_suffix(".asm")
        if listing.exists() and (share := multiply_add_share(listing.read_text())):
            facts.append("{} of {} multiply-add".format(*share))
        return ", ".join(facts)


@dataclass
class Outcome:
    name: str
    seconds: float
    kernels: dict = field(default_factory=dict)
    errors: list = field(default_factory=list)

    def read(self, journal, folder):
        case = "start"
        for kind, rest in (line.split(" ", 1) for line in journal.splitlines()):
            if kind == "case":
                case = rest
            elif kind == "error":
                self.errors.append(rest)
            elif kind == "begin":
                key, label = rest.split(" ", 1)
                self.kernels.setdefault(key, Kernel(case, label, folder / key))
            else:
                key, result = rest.split()
                self.kernels[key].result = result

    def failures(self):
        faulty = [
            f"{kernel.case}: {fault}: {kernel.label} [{kernel.path.name}]"
            for kernel in self.kernels.values()
            if (fault := kernel.fault())
        ]
        return self.errors + faulty + ([] if self.kernels else ["no kernel was compiled"])


def examine(mesa, name, options):
    gpu, folder = GPUS[name], mesa.folder / name
    folder.mkdir(exist_ok=True)
    program = [sys.executable, HERE / "cases.py", options.k, *options.script]
    started = time.monotonic()
    with tempfile.NamedTemporaryFile("r") as journal:
        variables = {key: value for key, value in os.environ.items() if not key.startswith("KEEL_")}
        variables |= mesa.variables(gpu) | {
            "KEEL_CACHE_DIR": str(folder),
            "KEEL_RECOVERY": "0",
            "OMP_NUM_THREADS": "1",
            "RECORDER_FOLDER": str(folder),
            "RECORDER_JOURNAL": journal.name,
        }
        if options.assembly:
            variables |= {"RECORDER_ASSEMBLY": "1"} | gpu.for_assembly
        command = ["timeout", MOST_TIME, *mesa.command(gpu), *program]
        done = subprocess.run(command, env=variables, capture_output=True, text=True)
        outcome = Outcome(name, time.monotonic() - started)
        outcome.read(journal.read(), folder)
    if done.returncode != 0:
        outcome.errors.append(f"the process ended with status {done.returncode}")
    if outcome.errors:
        outcome.errors.append(done.stderr[-2000:])
    return outcome


def report(outcome, options):
    failures = outcome.failures()
    gpu = GPUS[outcome.name]
    print(
        f"{outcome.name} ({gpu.title}): {len(outcome.kernels)} kernels "
        f"in {outcome.seconds:.0f} s, {len(failures)} failures"
    )
    for kernel in outcome.kernels.values():
        if kernel.result == "0" and options.show and kernel.label.startswith(tuple(options.show)):
            print(f"  {kernel.case}: {kernel.describe(gpu)}: {kernel.label} [{kernel.path.name}]")
    for failure in failures:
        print(f"  FAILED {failure}")
    sys.stdout.flush()
    return bool(failures)


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("--gpus", nargs="+", choices=GPUS, default=list(GPUS))
    add("-k", default="", metavar="REGEX", help="only these cases, such as 'attention.*fp16'")
    add("--script", nargs=1, default=[], help="run this file instead, with `dtype` set to each")
    add("--show", nargs="+", metavar="PREFIX", help="list these kernels, such as matmul or ''")
    add("--assembly", action="store_true", help="keep it, and count the inner loop's multiply-adds")
    add("--folder", type=Path, default=FOLDER, help="Mesa and the cache")
    options = parser.parse_args()
    mesa = Mesa(options.folder)
    mesa.prepare()
    with ThreadPoolExecutor(min(os.cpu_count(), 2)) as pool:
        outcomes = pool.map(lambda name: examine(mesa, name, options), options.gpus)
        return int(sum(report(outcome, options) for outcome in outcomes) > 0)


if __name__ == "__main__":
    sys.exit(main())
