"""The guards of one case."""

from typing import Any

from torch_keel import _C
from torch_keel.capturing import modes
from torch_keel.capturing.nodes import MISSING, label_of
from torch_keel.capturing.reads import Reads
from torch_keel.capturing.walk import Walk

# The arguments, the keyword arguments, the function and the modes.
Root = tuple[Any, ...]

_ROOT_NAMES = ("args", "kwargs", "the function", *modes.NAMES)
# Reading these reaches other memory than a tensor's own, or depends on where that is.
_ADDRESSING = {"as_strided", "storage_offset", "untyped_storage", "storage", "set_", "_base"}


class State:
    """Guards for all that `reads` can reach from `root`. It holds none of what they reached, other
    than constants. Raises UnguardableError."""

    def __init__(self, root: Root, reads: Reads) -> None:
        walk = Walk(reads)
        walk.run(root, _ROOT_NAMES)
        nodes = walk.nodes
        pins_offsets = not _ADDRESSING.isdisjoint(reads.outside_names)
        self.guards = _C.Guards(nodes.rows, walk.first_gradient, pins_offsets, MISSING)
        self.reads = reads
        self.findings = walk.findings
        self.distinct = [node for node in nodes.distinct.values() if node < walk.first_gradient]
        # Others may hold these too, so a call that put equal ones in their place would show.
        self.shared = [n for n in self.distinct if nodes.is_stored(n) and not nodes.internal[n]]
        self._labels = nodes.labels

    def __len__(self) -> int:
        return len(self._labels)

    def label(self, node: int) -> str:
        return label_of(self._labels, node)
