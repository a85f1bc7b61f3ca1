"""The list of nodes that src/aten/capture/guards.h checks, and what each is called."""

from collections.abc import Callable
from typing import Any, NamedTuple

# The twins of those in guards.h.
ROOT, CONSTANT, ITEM, INDEX, CALL, ATTRIBUTE, MEMBERS = range(7)
TYPE, IDENTICAL, EQUAL, LENGTH, KEYS, ALIAS, FUNCTION, TENSOR, NUMBER = range(9)

MISSING = object()


class Path(NamedTuple):
    """How a node is reached."""

    parent: int
    reach: int
    key: object
    label: str
    # Whether the label follows its parent's.
    continues: bool = True
    # Whether only the framework's own code uses what is there. None means as for the parent.
    is_internal: bool | None = None


class Nodes:
    def __init__(self) -> None:
        self.rows: list[tuple[int, int, object, int, object, bool, object]] = []
        self.labels: list[tuple[int | None, str]] = []
        self.internal: list[bool] = []
        # The node of each object that others may be aliases of, by its id.
        self.distinct: dict[int, int] = {}
        # The same for numbers, strings and tuples, where the code may tell equal ones apart.
        self.distinct_values: dict[int, int] = {}

    def __len__(self) -> int:
        return len(self.rows)

    def add(self, path: Path, value: object, expect: int, expected: object = None) -> int:
        node = len(self.rows)
        is_distinct = node in (self.distinct.get(id(value)), self.distinct_values.get(id(value)))
        self.rows.append((path.parent, path.reach, path.key, expect, expected, is_distinct, value))
        self.labels.append((path.parent if path.continues else None, path.label))
        self.internal.append(self.is_internal(path))
        return node

    def pin(self, path: Path, value: object) -> int:
        return self.add(path, value, IDENTICAL, value)

    def constant(self, value: object, label: str, is_internal: bool = False) -> int:
        return self.add(Path(0, CONSTANT, value, label, False, is_internal), value, TYPE)

    def is_stored(self, node: int) -> bool:
        """Whether a variable, an attribute or a container holds it, so that reading it again gives
        the same object."""
        parent, reach, key, *_ = self.rows[node]
        return parent != 0 and (reach != CALL or getattr(key, "__name__", "") == "__get__")

    def value(self, node: int) -> Any:
        return self.rows[node][-1]

    def is_internal(self, path: Path) -> bool:
        return self.internal[path.parent] if path.is_internal is None else path.is_internal

    def name(self, path: Path) -> str:
        return (label_of(self.labels, path.parent) if path.continues else "") + path.label

    def call(self, node: int, function: Callable[[Any], object], label: str) -> tuple[Path, Any]:
        try:
            value = function(self.value(node))
        except Exception:
            value = MISSING
        return Path(node, CALL, function, label), value

    def attribute(self, node: int, name: str, label: str | None = None) -> tuple[Path, Any]:
        value = self.call(node, lambda owner: getattr(owner, name), "")[1]
        return Path(node, ATTRIBUTE, name, f".{name}" if label is None else label), value

    def item(self, node: int, key: object, label: str) -> tuple[Path, Any]:
        return Path(node, ITEM, key, label), dict.get(self.value(node), key, MISSING)


def label_of(labels: list[tuple[int | None, str]], node: int | None) -> str:
    parts = []
    while node is not None:
        node, part = labels[node]
        parts.append(part)
    return "".join(reversed(parts))
