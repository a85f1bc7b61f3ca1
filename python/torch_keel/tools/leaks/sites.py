"""Live device memory, by the line of the user's code that allocated it."""

import linecache
import os
from collections.abc import Iterable
from dataclasses import dataclass

import torch

from torch_keel import _C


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
    piling: tuple[int, int] | None  # the time in which it has left blocks behind, in allocations
    swells: bool  # the least that it holds has risen all along

    @property
    def growing(self) -> bool:
        return self.piling is not None


@dataclass(frozen=True)
class Block:
    line: Line
    bytes: int
    born: int


def live_sites() -> list[Site]:
    """The tracked sites, largest first."""
    sites = [Site(Line(*row[:2]), *row[2:]) for row in _C.site_usage()]
    return sorted(sites, key=lambda site: (-site.bytes, site.line))


def blocks_of(tensors: Iterable[torch.Tensor]) -> set[Block]:
    """The tracked blocks that these tensors view."""
    rows = (
        _C.tracked_block(tensor.untyped_storage().data_ptr())
        for tensor in tensors
        if type(tensor) in (torch.Tensor, torch.nn.Parameter)
        and tensor.device.type == "keel"
        and torch._C._has_storage(tensor)
    )
    return {Block(Line(*row[:2]), *row[2:]) for row in rows if row}


def in_each_third(times: Iterable[int], start: int, end: int) -> bool:
    return {3 * (time - start) // max(1, end - start) for time in times} >= {0, 1, 2}
