"""Whose code a file holds: the user's, an installed package's, or the framework's.

The framework is Python, PyTorch, NumPy and Keel, with the code that they generate. C++ asks the
same table, through aten/python/user_code.h.
"""

import functools
import importlib.util
import os
import site
import sys
import sysconfig
from types import FrameType

from torch_keel import _C

_FRAMEWORK_PACKAGES = ("torch", "functorch", "numpy", "torch_keel", "torch_keel_switch")
_GENERATED = ("<frozen ", "<eval_with_key>")

_scripts: set[str] = set()


def _prefixes() -> list[tuple[str, _C.Author]]:
    """The longest comes first, since site-packages lies in the standard library's folder."""
    # Environments that are layered on another name its folder only in sys.path.
    layered = [p for p in sys.path if os.path.basename(p) in ("site-packages", "dist-packages")]
    installed = [*site.getsitepackages(), site.getusersitepackages(), *layered]
    specs = filter(None, map(importlib.util.find_spec, _FRAMEWORK_PACKAGES))
    framework = [os.path.dirname(spec.origin) for spec in specs if spec.origin]
    framework += [sysconfig.get_path("stdlib"), os.path.dirname(os.__file__)]
    authors = {
        **{os.path.join(folder, ""): _C.Author.PACKAGE for folder in installed},
        **{os.path.join(folder, ""): _C.Author.FRAMEWORK for folder in framework},
        **{os.path.join(folder, ""): _C.Author.USER for folder in _scripts},
        **dict.fromkeys(_GENERATED, _C.Author.FRAMEWORK),
    }
    return sorted(authors.items(), key=lambda item: -len(item[0]))


def _publish() -> None:
    _C.set_authors([(os.fsencode(prefix), author) for prefix, author in _prefixes()])


_publish()


def count_as_users(folder: str) -> None:
    """For the scripts that a package installs."""
    _scripts.add(folder)
    _publish()
    is_users.cache_clear()


@functools.lru_cache(maxsize=4096)
def is_users(file: str) -> bool:
    return _C.author_of(os.fsencode(file)) == _C.Author.USER


@functools.lru_cache(maxsize=4096)
def is_frameworks(file: str) -> bool:
    return _C.author_of(os.fsencode(file)) == _C.Author.FRAMEWORK


def outside_framework(frame: FrameType | None) -> FrameType | None:
    """The innermost frame, from this one outwards, that is the user's or a package's."""
    while frame and is_frameworks(frame.f_code.co_filename):
        frame = frame.f_back
    return frame
