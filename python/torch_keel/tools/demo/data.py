"""Fashion-MNIST from the best source that works, so that the demo never lacks data."""

import gzip
import lzma
import socket
from dataclasses import dataclass, replace
from pathlib import Path

import torch
from torch import Tensor
from torch.utils.data import TensorDataset

DEBIAN_FOLDER = Path("/usr/share/datasets/fashion-mnist")
SAMPLE_FOLDER = Path(__file__).with_name("sample")
DOWNLOAD_TIMEOUT_SECONDS = 15


@dataclass
class Data:
    train: TensorDataset
    test: TensorDataset
    source: str
    is_sample: bool = False


def _dataset(images: Tensor, labels: Tensor) -> TensorDataset:
    """The values that torchvision's ToTensor gives."""
    return TensorDataset(images.unsqueeze(1).float().div_(255), labels.long())


def _read_idx(path: Path) -> Tensor:
    raw = (lzma if path.suffix == ".xz" else gzip).decompress(path.read_bytes())
    header = 4 + 4 * raw[3]
    shape = [int.from_bytes(raw[start : start + 4], "big") for start in range(4, header, 4)]
    return torch.frombuffer(bytearray(raw), dtype=torch.uint8, offset=header).view(shape)


def _from_folder(folder: Path, suffix: str, source: str) -> Data:
    train, test = (
        _dataset(
            _read_idx(folder / f"{split}-images-idx3-ubyte{suffix}"),
            _read_idx(folder / f"{split}-labels-idx1-ubyte{suffix}"),
        )
        for split in ("train", "t10k")
    )
    return Data(train, test, source)


def download(folder: Path) -> Data:
    from torchvision.datasets import FashionMNIST

    # Without a timeout, a firewall that drops packets would hang the demo.
    previous = socket.getdefaulttimeout()
    socket.setdefaulttimeout(DOWNLOAD_TIMEOUT_SECONDS)
    try:
        splits = [FashionMNIST(str(folder), train, download=True) for train in (True, False)]
    finally:
        socket.setdefaulttimeout(previous)
    train, test = (_dataset(split.data, split.targets) for split in splits)
    return Data(train, test, f"torchvision's download in {folder}")


def sample() -> Data:
    return replace(_from_folder(SAMPLE_FOLDER, ".xz", "the bundled sample"), is_sample=True)


def load(folder: Path) -> Data:
    """Download into `folder`, or else read Debian's package, or else the bundled sample."""
    try:
        return download(folder)
    except Exception as error:  # urllib, http, gzip and torchvision each raise their own
        print(f"Could not download Fashion-MNIST: {' '.join(str(error).split())}")
    try:
        return _from_folder(DEBIAN_FOLDER, ".gz", "Debian's dataset-fashion-mnist")
    except (OSError, EOFError):
        print("Debian's package dataset-fashion-mnist is not installed either.")
    return sample()
