"""Includes point one way, down the layers."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
INCLUDE = re.compile(r'^\s*#\s*include\s*([<"])([^/">]+)/', re.MULTILINE)
HEIGHTS = {"support": 0, "gpu": 1, "memory": 2, "codegen": 2, "runtime": 3, "ops": 4, "aten": 5}
# Inside runtime/, where "" stands for the files on top.
RUNTIME_HEIGHTS = {"tape": 0, "fusion": 1, "submit": 1, "recovery": 2, "": 3, "capture": 4}
LIBRARY_OWNERS = {
    "vulkan": "gpu",
    "glslang": "codegen",
    **dict.fromkeys(["torch", "ATen", "c10", "pybind11"], "aten"),
}


def includes(layer):
    """Each (file, delimiter, first folder of the included path) in the layer."""
    for path in (SOURCE / layer).rglob("*"):
        if path.is_file():
            for match in INCLUDE.finditer(path.read_text()):
                yield str(path.relative_to(SOURCE)), *match.groups()


def is_allowed(layer, delimiter, folder):
    if delimiter == '"':
        return folder == layer or HEIGHTS.get(folder, len(HEIGHTS)) < HEIGHTS[layer]
    return folder not in HEIGHTS and LIBRARY_OWNERS.get(folder, layer) == layer


def test_every_folder_is_a_layer():
    assert {path.name for path in SOURCE.iterdir() if path.is_dir()} == HEIGHTS.keys()


@pytest.mark.parametrize("layer", HEIGHTS)
def test_includes_point_down(layer):
    found = list(includes(layer))
    assert found
    assert [include for include in found if not is_allowed(layer, *include[1:])] == []


def test_includes_point_down_inside_the_runtime():
    uses = set()
    for path in (SOURCE / "runtime").rglob("*.*"):
        part = "".join(path.relative_to(SOURCE / "runtime").parts[:-1])
        for used in re.findall(r'#include "runtime/(?:(\w+)/)?', path.read_text()):
            uses.add((part, used))
    assert {part for part, _ in uses} == RUNTIME_HEIGHTS.keys()
    assert [(a, b) for a, b in uses if a != b and RUNTIME_HEIGHTS[b] >= RUNTIME_HEIGHTS[a]] == []


def test_no_two_headers_define_a_type_of_one_name():
    """The linker would give one's inline methods to the other, without a word."""
    definition = re.compile(r"^(?:struct|class|enum class) ([\w:]*\w)\b[^;\n]*\{", re.MULTILINE)
    owners = {}
    for path in SOURCE.rglob("*.h"):
        layer = path.relative_to(SOURCE).parts[0]
        for name in definition.findall(path.read_text()):
            assert owners.setdefault((layer, name), path) == path, name
