"""Checks that fusion changes no bit of training, with the device lost on the way or not.

python benchmarks/fusion_bits.py [NAME ...] [--steps 3] [--size tiny]

One process trains with KEEL_FUSE=0. Another fuses all that it can from the first step, and then
trains again while the device is lost at every step.
"""

import argparse
import hashlib
import json
import os
import random
import subprocess
import sys
import warnings

from lose_device import train
from torch_keel import _C
from torch_keel.bench.workloads import WORKLOADS, Size


def digest(name: str, size: Size, steps: int, rng: random.Random | None) -> str:
    state = hashlib.sha256()
    for weights in train(name, size, steps, rng):
        state.update(weights.numpy().data)
    return state.hexdigest()


def report(names: list[str], size: Size, steps: int) -> None:
    """Print a line for each workload, with the digest of each of its runs."""
    _C.set_tuned("fusion.at_once", 1)
    warnings.filterwarnings("ignore", "keel:")
    for name in names:
        digests = [digest(name, size, steps, None)]
        if os.environ["KEEL_FUSE"] == "1":
            digests.append(digest(name, size, steps, random.Random(name)))
        print(json.dumps(digests), flush=True)


def compare(names: list[str], size: Size, steps: int) -> bool:
    command = [sys.executable, __file__, *names, f"--size={size}", f"--steps={steps}", "--report"]

    def start(fuse: str) -> "subprocess.Popen[bytes]":
        environment = os.environ | {"KEEL_FUSE": fuse}
        return subprocess.Popen(command, env=environment, stdout=subprocess.PIPE)

    passed = True
    with start("0") as unfused, start("1") as fused:
        assert unfused.stdout and fused.stdout
        for name, first, second in zip(names, unfused.stdout, fused.stdout, strict=True):
            same = len({*json.loads(first), *json.loads(second)}) == 1
            print(f"{name}: {'the same bits' if same else 'OTHER BITS'}", flush=True)
            passed &= same
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", default=list(WORKLOADS))
    parser.add_argument("--steps", type=int, default=3)
    parser.add_argument("--size", choices=("tiny", "full"), default="tiny")
    parser.add_argument("--report", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if options.report:
        report(options.names, options.size, options.steps)
        return 0
    return int(not compare(options.names, options.size, options.steps))


if __name__ == "__main__":
    sys.exit(main())
