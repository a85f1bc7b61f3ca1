"""Checks that a long run ends with the memory and the step time that it had after warm-up.

python benchmarks/soak.py SCENARIO [--steps N] [--device keel]
"""

import argparse
import gc
import importlib
import os
import random
import runpy
import statistics
import subprocess
import sys
import time
from array import array
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import torch
import torch.nn.functional as F

Step = Callable[[int], None]
MIB = 2**20
PARTS = 10  # the first is the warm-up, and the second is compared with the last


def _workloads() -> dict[str, Any]:
    """By path, since importing torch_keel would take the accelerator from CUDA."""
    return runpy.run_path(str(Path(__file__).parents[1] / "python/torch_keel/bench/workloads.py"))


def _training(name: str, device: str, size: str, read_every: int | None) -> Step:
    job = _workloads()["WORKLOADS"][name](device, size)
    batches = [job.draw(torch.Generator().manual_seed(i)) for i in range(8)]

    def step(i: int) -> None:
        batch = [part.to(device) for part in batches[i % len(batches)]]
        job.step(*batch)
        if read_every and i % read_every == 0:
            job.model.eval()
            with torch.no_grad():
                job.loss(*batch).item()
            job.model.train()

    return step


def changing(device: str, size: str) -> Step:
    """A transformer whose batch size, sequence length and learning rate differ at every step."""
    models = _workloads()
    dim, vocab, batch, seq = (128, 8192, 32, 256) if size == "full" else (32, 64, 4, 12)
    config = models["DecoderConfig"](dim, 1, 2, 2, dim // 2, 2 * dim, vocab, seq, batch)
    model = models["Decoder"](config, device, torch.float32)
    optimizer = torch.optim.AdamW(model.parameters())
    rng = random.Random(0)
    # Random shapes seldom are small or round, so the warm-up begins with those that are.
    sizes = sorted(
        {*range(1, 9), *(k * 2**p + d for k in (2, 3) for p in range(8) for d in (0, 1))}
    )
    size_classes = [(b, s) for b in sizes[::-1] for s in sizes[::-1] if b <= batch and s <= seq]

    def step(i: int) -> None:
        shape = (rng.randint(1, batch), rng.randint(1, seq))
        if i < len(size_classes):
            shape = size_classes[i]
        tokens = torch.randint(vocab, shape).to(device)
        optimizer.param_groups[0]["lr"] = rng.uniform(1e-5, 1e-3)
        F.cross_entropy(model(tokens).flatten(0, 1), tokens.flatten()).backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


SCENARIOS: dict[str, tuple[Callable[[str, str], Step], int]] = {
    "steady": (lambda device, size: _training("quickstart", device, size, 10), 100_000),
    "autoencoder": (lambda device, size: _training("autoencoder", device, size, 235), 30 * 235),
    "unsynchronised": (lambda device, size: _training("quickstart", device, size, None), 20_000),
    "changing": (changing, 10_000),
}


@dataclass
class Sample:
    allocated: int
    reserved: int
    resident: int
    kernels: int
    median_ms: float


def _resident_bytes() -> int:
    statm = Path("/proc/self/statm")
    if statm.exists():
        return int(statm.read_text().split()[1]) * os.sysconf("SC_PAGESIZE")
    return 1024 * int(subprocess.check_output(["ps", "-o", "rss=", "-p", str(os.getpid())]))


def soak(step: Step, steps: int, device: str) -> list[Sample]:
    """A sample after each part of the run."""
    module, samples = torch.get_device_module(device), []
    for part in range(PARTS):
        times = array("d")
        for i in range(part * steps // PARTS, (part + 1) * steps // PARTS):
            start = time.perf_counter()
            step(i)
            times.append(time.perf_counter() - start)
        gc.collect()
        resident = _resident_bytes()  # before anything waits, so with the queue as full as it gets
        kernels = module.stats()["kernels_compiled"] if device == "keel" else 0
        memory = module.memory_allocated(), module.memory_reserved()
        samples.append(Sample(*memory, resident, kernels, 1e3 * statistics.median(times)))
    return samples


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("scenario", choices=SCENARIOS)
    parser.add_argument("--steps", type=int)
    parser.add_argument("--device", choices=("keel", "cuda"), default="keel")
    parser.add_argument("--size", choices=("tiny", "full"), default="full")
    options = parser.parse_args()
    if options.device == "keel":
        importlib.import_module("torch_keel")
    build, steps = SCENARIOS[options.scenario]
    samples = soak(build(options.device, options.size), options.steps or steps, options.device)

    print(f"{options.scenario}\npart  allocated MiB  reserved MiB  RSS MiB  kernels  median ms")
    for part, s in enumerate(samples):
        print(
            f"{part:4} {s.allocated / MIB:14.3f} {s.reserved / MIB:13.1f} {s.resident / MIB:8.1f}"
            f" {s.kernels:8} {s.median_ms:10.3f}"
        )
    module = torch.get_device_module(options.device)
    live, reserved = module.max_memory_allocated(), module.max_memory_reserved()
    print(f"peak: {live / MIB:.1f} MiB live, {reserved / MIB:.1f} MiB reserved")
    warm, last = samples[1], samples[-1]
    verdicts = {
        "device memory": last.allocated <= warm.allocated and last.reserved <= warm.reserved,
        "RSS": last.resident <= 1.02 * warm.resident,
        "step time": last.median_ms <= 1.05 * warm.median_ms,
        "kernels": last.kernels == samples[-3].kernels,
        "peak reserved": reserved <= 1.1 * live + 64 * MIB,
    }
    print(", ".join(f"{what} {'ok' if ok else 'GREW'}" for what, ok in verdicts.items()))
    return int(not all(verdicts.values()))


if __name__ == "__main__":
    sys.exit(main())
