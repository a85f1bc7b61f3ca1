"""The examples' shared options and data. README.md credits the data."""

import argparse
import gzip
import urllib.request
from pathlib import Path

import torch
import torch_keel  # noqa: F401  (registers the device)
from torch import Tensor

DOWNLOADS = Path("data")
SHAKESPEARE_URL = (
    "https://raw.githubusercontent.com/karpathy/char-rnn/6f9487a/data/tinyshakespeare/input.txt"
)


def options(description: str | None, steps: int, batch: int, data: str) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(description=description)
    add = parser.add_argument
    add("--device", default="keel", help="default: keel; cpu gives the reference")
    add("--steps", type=int, default=steps, help=f"default: {steps}")
    add("--batch", type=int, default=batch, help=f"default: {batch}")
    add("--seed", type=int, default=0)
    add("--data", type=Path, help=f"{data} (default: download into {DOWNLOADS}/)")
    return parser


def _read_idx(folder: Path, name: str, header: int) -> Tensor:
    plain = folder / name
    packed = folder / f"{name}.gz"
    if not plain.exists() and not packed.exists():
        raise SystemExit(f"--data: {folder} has neither {plain.name} nor {packed.name}")
    raw = plain.read_bytes() if plain.exists() else gzip.decompress(packed.read_bytes())
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8, offset=header)


def mnist(folder: Path | None, *, train: bool) -> tuple[Tensor, Tensor]:
    """Images of shape (count, 1, 28, 28) with values from 0 to 1, and their labels."""
    if folder is None:
        from torchvision.datasets import MNIST

        folder = Path(MNIST(str(DOWNLOADS), download=True).raw_folder)
    split = "train" if train else "t10k"
    images = _read_idx(folder, f"{split}-images-idx3-ubyte", header=16)
    labels = _read_idx(folder, f"{split}-labels-idx1-ubyte", header=8)
    return images.view(-1, 1, 28, 28) / 255, labels.long()


def shakespeare(path: Path | None) -> str:
    if path is None:
        path = DOWNLOADS / "tinyshakespeare.txt"
        if not path.exists():
            DOWNLOADS.mkdir(exist_ok=True)
            with urllib.request.urlopen(SHAKESPEARE_URL, timeout=30) as response:
                path.write_bytes(response.read())
    return path.read_text(encoding="utf-8")


def random_windows(tokens: Tensor, count: int, length: int) -> Tensor:
    """`count` runs of `length` neighbouring tokens."""
    starts = torch.randint(len(tokens) - length + 1, (count, 1))
    return tokens[starts + torch.arange(length)]


def report(step: int, steps: int, loss: Tensor) -> None:
    """Print ten losses in a run. Reading one waits for the device, so most steps do not."""
    if step == 1 or step % max(1, steps // 10) == 0:
        print(f"step {step:>5}  loss {loss.item():.4f}", flush=True)
