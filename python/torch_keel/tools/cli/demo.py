"""Train PyTorch's quickstart tutorial on Fashion-MNIST."""

import argparse
import sys
import time
from pathlib import Path

import torch
from torch.utils.data import DataLoader

from torch_keel import _C, api
from torch_keel.tools.demo import data
from torch_keel.tools.demo.quickstart import BATCH_SIZE, FOR_THE_SAMPLE, TUTORIAL, Trainer
from torch_keel.tools.monitor.history import resident_bytes


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add = parser.add_argument
    add("--device", choices=("keel", "cpu"), default="keel", help="cpu gives the reference")
    add(
        "--epochs",
        type=int,
        help=f"default: {TUTORIAL.epochs}, or {FOR_THE_SAMPLE.epochs} on the sample",
    )
    add("--seed", type=int, default=0)
    add("--data", type=Path, default=Path("data"), help="where to download to (default: data)")
    add("--sample", action="store_true", help="use the small bundled sample, and no network")


def _memory(device: torch.device) -> str:
    figures = []
    if device.type == "keel":
        allocated, reserved = map(_C.format_size, (api.memory_allocated(), api.memory_reserved()))
        figures.append(f"device {allocated} of {reserved} reserved")
    figures.append(f"RSS {_C.format_size(resident_bytes())}")
    return "  ".join(figures)


def run(options: argparse.Namespace) -> int:
    from rich.progress import track

    device = torch.device(options.device)
    try:
        print(f"Device: {device} ({api.get_device_name() if device.type == 'keel' else 'PyTorch'})")
    except (RuntimeError, ValueError) as error:
        print(error, file=sys.stderr)
        return 1
    fashion = data.sample() if options.sample else data.load(options.data)
    print(f"Data: {len(fashion.train):,} Fashion-MNIST images from {fashion.source}", flush=True)

    recipe = FOR_THE_SAMPLE if fashion.is_sample else TUTORIAL
    epochs = recipe.epochs if options.epochs is None else options.epochs
    print(f"Expect an accuracy of about {recipe.accuracy:.0%} after {recipe.epochs} epochs.")

    trainer = Trainer(device, options.seed, recipe.learning_rate)
    train, test = (DataLoader(split, BATCH_SIZE) for split in (fashion.train, fashion.test))
    fallbacks = api.stats()["cpu_fallbacks"]
    for epoch in range(1, epochs + 1):
        start = time.perf_counter()
        title = f"Epoch {epoch}/{epochs}"
        trainer.train(track(train, title, transient=True, disable=not sys.stdout.isatty()))
        loss, accuracy = trainer.evaluate(test)
        seconds = time.perf_counter() - start
        print(
            f"{title}  test loss {loss:.4f}  accuracy {accuracy:.2%}  {seconds:.1f} s  "
            + _memory(device),
            flush=True,
        )
    if device.type == "keel":
        print(f"Done, with {api.stats()['cpu_fallbacks'] - fallbacks} CPU fallbacks.")
    return 0
