"""Reads the manual, and runs its ```python blocks.

A block that names torch_keel runs under plain Python, and any other under USE_KEEL=1. Each is
`__main__` in an empty folder, as the only rank of a distributed job. Only one that says "fallback"
may run an operator on the CPU.
"""

import json
import os
import re
import runpy
import socket
import sys
import tempfile
import textwrap
import traceback
from pathlib import Path
from typing import NamedTuple

from environments import with_entry_point
from processes import run_python

ROOT = Path(__file__).parents[2]
PAGES = [ROOT / "README.md", ROOT / "examples/README.md", *sorted(ROOT.glob("docs/**/*.md"))]
FENCED = re.compile(r"^( *)(`{3,})(\w*)\n(.*?)^\1\2$", re.MULTILINE | re.DOTALL)


class Example(NamedTuple):
    place: str
    source: str


def name_of(page):
    return page.relative_to(ROOT).as_posix()


def prose(page):
    return FENCED.sub("", page.read_text())


def examples(pages):
    found = []
    for page in pages:
        text = page.read_text()
        for block in FENCED.finditer(text):
            if block[3] == "python":
                line = text.count("\n", 0, block.start()) + 1
                found.append(Example(f"{name_of(page)}:{line}", textwrap.dedent(block[4])))
    return found


def _run_here(source):
    import torch

    script = Path("example.py").absolute()
    script.write_text(source)
    sys.argv = [script.name]
    torch.manual_seed(0)
    before = torch.keel.stats()["cpu_fallbacks"]
    runpy.run_path(str(script), run_name="__main__")
    torch.keel.synchronize()
    assert "fallback" in source or torch.keel.stats()["cpu_fallbacks"] == before, "it fell back"


def run_all_here(listed):
    """In the child: prints each example's traceback, or "" for one that ran."""
    import torch

    errors = {}
    for place, source in listed:
        with tempfile.TemporaryDirectory() as folder:
            os.chdir(folder)
            try:
                _run_here(source)
                errors[place] = ""
            except Exception:
                errors[place] = traceback.format_exc()
            os.chdir(ROOT)
        torch.keel.set_memory_limit(None)
        torch.keel.stop_leak_tracking()
    print("\n" + json.dumps(errors))


def _only_rank():
    with socket.create_server(("127.0.0.1", 0)) as unused:
        port = str(unused.getsockname()[1])
    ranks = {"RANK": "0", "LOCAL_RANK": "0", "WORLD_SIZE": "1"}
    return {**ranks, "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": port}


def _switches(source):
    return "torch_keel" not in source, "init_process_group" in source


def failures(listed):
    """The traceback of each example that fails, by its place. Like ones share a process."""
    errors = {}
    for drop_in, distributed in sorted({_switches(example.source) for example in listed}):
        group = [tuple(each) for each in listed if _switches(each.source) == (drop_in, distributed)]
        with tempfile.TemporaryDirectory() as folder:
            printed = run_python(
                f"import manual; manual.run_all_here({group!r})",
                prelude="import torch\n" if drop_in else "import torch, torch_keel\n",
                USE_KEEL=str(int(drop_in)),
                **with_entry_point(Path(folder)),
                **(_only_rank() if distributed else {}),
            )
        errors |= json.loads(printed.splitlines()[-1])
    assert len(errors) == len(listed)
    return {place: error for place, error in errors.items() if error}
