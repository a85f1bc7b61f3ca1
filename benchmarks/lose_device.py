"""Loses the device at seeded points of training, and checks that the weights do not notice.

python benchmarks/lose_device.py [NAME ...] [--points 25] [--size tiny]

The faults are injected in software. Dropout is on, and draws from the device's generator.
"""

import argparse
import random
import sys
import warnings

import torch
from torch import Tensor
from torch_keel import _C, api, testing
from torch_keel.bench.workloads import WORKLOADS, Size, Workload

WAYS = ("between steps", "in backward", "submit", "wait", "silent", "in recovery")


def disturbed_step(job: Workload, step: int, way: str, rng: random.Random) -> None:
    """One step, during which the device is lost in that way."""
    recoveries = api.stats()["recoveries"]
    _C.set_tuned("snapshot.every_windows", rng.choice([None, None, 2, 7]))
    hook = None
    if way == "between steps":
        testing.lose_device()
    elif way == "in backward":
        weight = rng.choice([w for w in job.model.parameters() if w.requires_grad])
        hook = weight.register_hook(lambda _: testing.lose_device())
    elif way == "in recovery":
        call = rng.randint(1, 4)
        testing.inject_faults(f"submit@{call},submit@{call + 1}")
    else:
        testing.inject_faults(f"{way}@{rng.randint(1, 6)}")
    loss = job.step(*job.batch(step))
    # A short step may end before the call that is to fail.
    for _ in range(8):
        if api.stats()["recoveries"] == recoveries:
            loss.item()
    testing.inject_faults("")
    _C.set_tuned("snapshot.every_windows", None)
    if hook is not None:
        hook.remove()


def train(name: str, size: Size, steps: int, rng: random.Random | None) -> list[Tensor]:
    """The final weights and buffers, as bytes."""
    torch.manual_seed(0)
    job = WORKLOADS[name]("keel", size, device_rng=True)
    first = rng.randrange(len(WAYS)) if rng else 0
    for step in range(steps):
        if rng:
            disturbed_step(job, step, WAYS[(first + step) % len(WAYS)], rng)
        else:
            job.step(*job.batch(step))
    return [t.cpu().flatten().view(torch.uint8) for t in job.model.state_dict().values()]


def survives(name: str, size: Size, points: int, seed: int = 0) -> tuple[bool, int]:
    """Whether the bits are an undisturbed run's, and how many recoveries were counted."""
    calm = train(name, size, points, None)
    before = api.stats()["recoveries"]
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "keel:. was lost")
        shaken = train(name, size, points, random.Random(f"{name} {seed}"))
    return all(map(torch.equal, calm, shaken)), int(api.stats()["recoveries"] - before)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(WORKLOADS))
    parser.add_argument("--points", type=int, default=25, help="for each workload (default 25)")
    parser.add_argument("--size", choices=("tiny", "full"), default="tiny")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    passed = True
    for name in options.names:
        same, recoveries = survives(name, options.size, options.points, options.seed)
        verdict = "the same bits" if same else "OTHER BITS"
        print(f"{name}: {options.points} losses, {recoveries} recoveries, {verdict}", flush=True)
        passed &= same and recoveries == options.points
    return int(not passed)


if __name__ == "__main__":
    sys.exit(main())
