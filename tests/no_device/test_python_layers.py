"""Imports point one way in the Python package, and only its hooks change other packages."""

import ast
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "python"
# From the bottom up. A part imports only itself and those on earlier rows.
LAYERS = [
    ["_C", "_loader", "bench"],
    ["_user_code"],
    ["testing", "shaders", "checking", "capturing", "tools.leaks"],
    ["api"],
    ["compiler"],
    ["_hooks"],
    ["_registration"],
    ["dropin"],
    ["__init__"],
    ["tools.bench", "tools.demo", "tools.monitor", "tools.tuning"],
    ["tools.cli"],
    ["__main__", "torch_keel_switch"],
]
HEIGHTS = {part: height for height, row in enumerate(LAYERS) for part in row}
FILES = sorted(set(SOURCE.rglob("*.py")) - {SOURCE / "torch_keel/tools/__init__.py"})


def module_of(path):
    return ".".join(path.relative_to(SOURCE).with_suffix("").parts)


def part_of(name):
    """The part that holds a dotted name, or None for another package's."""
    package, *inner = name.split(".")
    if package != "torch_keel":
        return package if package == "torch_keel_switch" else None
    if not inner or inner[0] == "__version__":
        return "__init__"
    return ".".join(inner[:2]) if inner[0] == "tools" else inner[0]


def imports(path):
    """Each name that the file binds by an import, anywhere in it, with its dotted origin."""
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from ((each.asname or each.name.split(".")[0], each.name) for each in node.names)
        elif isinstance(node, ast.ImportFrom):
            origin = module_of(path).split(".")[: -node.level] if node.level else []
            origin += filter(None, [node.module])
            for each in node.names:
                yield each.asname or each.name, ".".join([*origin, each.name])


def test_every_part_has_a_layer():
    assert {part_of(module_of(path)) for path in FILES} | {"_C"} == HEIGHTS.keys()


@pytest.mark.parametrize("part", sorted(HEIGHTS.keys() - {"_C"}))
def test_imports_point_down(part):
    files = [path for path in FILES if part_of(module_of(path)) == part]
    upward = [
        (module_of(path), name)
        for path in files
        for _, name in imports(path)
        if (other := part_of(name)) not in (None, part) and HEIGHTS[other] >= HEIGHTS[part]
    ]
    assert files and upward == []


def assignments_to_torch(path):
    """The lines that set an attribute of something that the file imports from PyTorch."""
    theirs = {bound for bound, origin in imports(path) if origin.split(".")[0] == "torch"}
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Attribute) and isinstance(node.ctx, ast.Store):
            target = ast.unparse(node)
        elif isinstance(node, ast.Call) and ast.unparse(node.func) == "setattr":
            target = ast.unparse(node.args[0])
        else:
            continue
        # These flags are there to be set.
        is_flag = target.startswith(("torch.backends.", "torch._dynamo.config."))
        if target.split(".")[0] in theirs and not is_flag:
            yield f"{module_of(path)}:{node.lineno}"


def test_pytorch_is_changed_only_through_patches():
    assert [line for path in FILES for line in assignments_to_torch(path)] == []


def test_an_assignment_to_torch_is_found(tmp_path, monkeypatch):
    monkeypatch.setitem(globals(), "SOURCE", tmp_path)
    (planted := tmp_path / "planted.py").write_text(
        "import torch\nfrom torch import nn\ntorch.add = 1\nsetattr(nn.Module, 'to', 1)\nx.y = 1"
    )
    assert sorted(assignments_to_torch(planted)) == ["planted:3", "planted:4"]
