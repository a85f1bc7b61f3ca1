"""Finds the statements in a program's source that add to a variable."""

import ast
import linecache
import re
from collections.abc import Iterable

from torch_keel.tools.leaks.sites import Line

_ADDING_METHODS = {"append", "appendleft", "extend", "insert", "add", "update", "setdefault"}
_JOINING_CALL = re.compile(r"\b(cat|concat|concatenate|\w*stack)\(")


def joins_tensors(line: Line) -> bool:
    return _JOINING_CALL.search(line.text) is not None


def _names(node: ast.AST) -> set[str]:
    """An attribute's begins with a dot."""
    return {
        part.id if isinstance(part, ast.Name) else f".{part.attr}"
        for part in ast.walk(node)
        if isinstance(part, ast.Name | ast.Attribute)
    }


def _adds_to(node: ast.AST, name: str) -> bool:
    match node:
        case ast.Call(func=ast.Attribute(value=receiver, attr=method)):
            return method in _ADDING_METHODS and name in _names(receiver)
        case ast.AugAssign(target=target) | ast.Assign(targets=[ast.Subscript(value=target)]):
            return name in _names(target)
        case ast.Assign(targets=[target], value=value):
            return name in _names(target) & _names(value)
    return False


def lines_that_add_to(variable: str, files: Iterable[str]) -> list[Line]:
    """Statements such as `name.append(x)`, `name[key] = x` and `name += x`."""
    owner, _, last = variable.rpartition(".")
    lines = set()
    for file in files:
        try:
            tree = ast.parse("".join(linecache.getlines(file)))
        except SyntaxError:  # edited since it was loaded
            continue
        nodes = [node for node in ast.walk(tree) if isinstance(node, ast.stmt | ast.Call)]
        found = [node for node in nodes if owner and _adds_to(node, f".{last}")]
        # A module's own code names its attributes without the dot.
        found = found or [node for node in nodes if _adds_to(node, last)]
        lines |= {Line(file, node.lineno) for node in found}
    return sorted(lines)
