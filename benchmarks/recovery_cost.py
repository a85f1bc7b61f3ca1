"""What recovery costs while it is on and unused.

python benchmarks/recovery_cost.py NAME [--snapshots 3] [--seconds 2] [--rounds 1]
python benchmarks/recovery_cost.py NAME --time-snapshots

One process has recovery on and another has it off. They take turns of equal length, and each step
uploads its batch.
"""

import argparse
import itertools
import sys
import time
from collections import Counter

import turns

LAP_SECONDS = 1
MOST_COST = 0.05


class Trainer:
    def __init__(self, name: str, size: str) -> None:
        import torch
        from torch_keel import api
        from torch_keel.bench.workloads import WORKLOADS

        self.api, self.job = api, WORKLOADS[name]("keel", "full" if size == "full" else "tiny")
        drawn = [self.job.draw(torch.Generator().manual_seed(i)) for i in range(4)]
        self.batches = itertools.cycle(drawn)
        self.lap(0)

    def lap(self, seconds: float = LAP_SECONDS) -> dict[str, float]:
        before, start, steps = self.api.stats(), time.perf_counter(), 0
        while steps < 3 or time.perf_counter() - start < seconds:
            self.job.step(*(part.to("keel") for part in next(self.batches)))
            steps += 1
        self.api.synchronize()
        seconds, after = time.perf_counter() - start, self.api.stats()
        counts = {key: after[key] - before[key] for key in ("snapshots", "snapshot_ms")}
        return counts | {"seconds": seconds, "steps": steps}


def time_snapshots(trainer: Trainer) -> None:
    """The first two fill fresh memory, and later ones reuse it."""
    from torch_keel import _C

    for _ in range(3):
        trainer.lap(0)
        before = trainer.api.stats()["snapshot_ms"]
        _C.set_tuned("snapshot.every_windows", 1)
        trainer.api.synchronize()
        _C.set_tuned("snapshot.every_windows", None)
        milliseconds = trainer.api.stats()["snapshot_ms"] - before
        gib = trainer.api.memory_allocated() / 2**30
        print(f"a snapshot of {gib:.2f} GiB took {milliseconds:.1f} ms", flush=True)


def compare(options: argparse.Namespace) -> float:
    on, off = children = turns.Child(KEEL_RECOVERY="1"), turns.Child(KEEL_RECOVERY="0")
    for child in children:
        child.receive()
    with_it: Counter[str] = Counter()
    without: Counter[str] = Counter()
    for turn in range(1, options.rounds + 1):
        laps = 0
        on.ask(LAP_SECONDS)  # a warm-up
        while (
            with_it["seconds"] < turn * options.seconds
            or with_it["snapshots"] < turn * options.snapshots
        ):
            with_it.update(on.ask(LAP_SECONDS))
            laps += 1
        off.ask(LAP_SECONDS)
        for _ in range(laps):
            without.update(off.ask(LAP_SECONDS))
    for child in children:
        child.close()

    slow, fast = (1e3 * total["seconds"] / total["steps"] for total in (with_it, without))
    print(
        f"{options.name}: {slow:.3f} ms a step with recovery and {fast:.3f} without, "
        f"over {with_it['seconds']:.1f} s each: {slow / fast - 1:+.1%}. "
        f"{with_it['snapshots']} snapshots took "
        f"{with_it['snapshot_ms'] / 1e3 / with_it['seconds']:.1%} of the time."
    )
    return slow / fast - 1


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    add = parser.add_argument
    add("name", help="a workload other than maskrcnn")
    add("--snapshots", type=int, default=3, help="a turn lasts until there are this many")
    add("--seconds", type=float, default=2, help="and at least this long")
    add("--rounds", type=int, default=1, help="more of them average out a noisy host")
    add("--size", choices=("tiny", "full"), default="full")
    add("--time-snapshots", action="store_true", help="only force three, and time them")
    options = parser.parse_args()
    if turns.is_child():
        turns.serve(Trainer(options.name, options.size).lap)
    elif options.time_snapshots:
        time_snapshots(Trainer(options.name, options.size))
    else:
        return int(compare(options) > MOST_COST)
    return 0


if __name__ == "__main__":
    sys.exit(main())
