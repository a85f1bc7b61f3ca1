"""Keeps the user's own folders, and so their name and their projects', out of a report."""

import os
import re
import sys
import tempfile

_PATH_VARIABLE = re.compile(r"(KEEL|VK|MVK|XDG)_.*(DIR|DIRS|HOME|PATH|FILE|FILES|FILENAMES)")


def _holds_paths(name: str, value: str) -> bool:
    ours = name.startswith(("KEEL_", "VK_", "MVK_"))
    return bool(_PATH_VARIABLE.fullmatch(name)) or (ours and os.sep in value)


def setting(name: str, value: str) -> str:
    """A variable, without its paths. The name of a driver's manifest tells which driver it is."""
    if value and _holds_paths(name, value):
        names = (os.path.basename(path) for path in value.split(os.pathsep))
        value = os.pathsep.join(
            f".../{each}" if each.endswith(".json") else "..." for each in names
        )
    return f"{name}={value}"


def without_folders(text: str) -> str:
    """The text, with each folder that Keel may mention replaced by what set it."""
    stand_ins = {tempfile.gettempdir(): "$TMPDIR", sys.prefix: "$PREFIX"}
    for name, value in os.environ.items():
        if _holds_paths(name, value):
            stand_ins |= dict.fromkeys(value.split(os.pathsep), f"${name}")
    stand_ins[os.path.expanduser("~")] = "~"
    folders = {folder.rstrip(os.sep): name for folder, name in stand_ins.items()}
    longest_first = sorted(filter(None, folders), key=len, reverse=True)
    pattern = rf"(?<![\w/])(?:{'|'.join(map(re.escape, longest_first))})(?!\w)"
    return re.sub(pattern, lambda found: folders[found[0]], text)
