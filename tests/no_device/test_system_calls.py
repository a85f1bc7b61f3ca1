"""Only src/support/os/ knows which operating system it is on."""

import re
from pathlib import Path

import pytest

SOURCE = Path(__file__).parents[2] / "src"
# The standard library's headers have no extension, so any other belongs to the system or to these.
LIBRARIES = r"(?:fmt|glslang|spirv-tools|vulkan|torch|ATen|c10|pybind11)/|(?:xxhash|Python)\.h"
SYSTEM = re.compile(
    rf"#\s*include\s*<(?!{LIBRARIES})[^>]*[./][^>]*>"
    r"|\b(?:__APPLE__|__linux__|__GLIBC__|_WIN32)\b"
    # C's standard headers declare these too.
    r"|\b(?:(?:get|set|unset|put)env|on_exit|mko?stemp|sigaction|popen|fileno)\("
    r'|"/(?:proc|sys|dev)/'
)


@pytest.mark.parametrize(
    ("line", "found"),
    [
        ("#include <unistd.h>", True),
        ("#include <sys/mman.h>", True),
        ("#ifdef __APPLE__", True),
        ('std::getenv("HOME")', True),
        ('std::ifstream file("/proc/meminfo");', True),
        ("#include <filesystem>", False),
        ("#include <fmt/format.h>", False),
    ],
)
def test_what_counts_as_the_system(line, found):
    assert bool(SYSTEM.search(line)) == found


def test_only_one_folder_calls_the_system():
    callers = {
        path.relative_to(SOURCE).as_posix()
        for pattern in ("*.cpp", "*.h")
        for path in SOURCE.rglob(pattern)
        if SYSTEM.search(path.read_text())
    }
    assert "support/os/process.cpp" in callers
    assert {name for name in callers if not name.startswith("support/os/")} == set()
