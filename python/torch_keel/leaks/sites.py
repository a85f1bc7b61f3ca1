"""Live device memory, by the line of the user's code that allocated it."""

import linecache
import os
import sysconfig
from dataclasses import dataclass
from pathlib import Path

import torch

from torch_keel import _C

_FOLDERS = (
    *(sysconfig.get_path(name) for name in ("stdlib", "purelib", "platlib")),
    Path(torch.__file__).parent,
    Path(__file__).parents[1],
)
LIBRARY_PREFIXES = ("<frozen ", *dict.fromkeys(f"{folder}{os.sep}" for folder in _FOLDERS))


@dataclass(frozen=True, order=True)
class Line:
    file: str
    number: int

    @property
    def place(self) -> str:
        return f"{self.file.removeprefix(os.getcwd() + os.sep)}:{self.number}"

    @property
    def text(self) -> str:
        return linecache.getline(self.file, self.number).strip()

    def __str__(self) -> str:
        return f"{self.place}  {self.text}".rstrip()


@dataclass(frozen=True)
class Site:
    line: Line
    blocks: int
    bytes: int
    growing: bool


def live_sites() -> list[Site]:
    """The tracked sites, largest first."""
    sites = [Site(Line(*row[:2]), *row[2:]) for row in _C.site_usage()]
    return sorted(sites, key=lambda site: (-site.bytes, site.line))


def line_that_made(tensor: torch.Tensor) -> Line | None:
    if tensor.device.type != "keel" or type(tensor) not in (torch.Tensor, torch.nn.Parameter):
        return None
    found = _C.site_of(tensor.untyped_storage().data_ptr())
    return Line(*found) if found else None
