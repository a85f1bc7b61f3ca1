"""Loads the compiled extension, unless doing so could crash the process."""

import importlib
import importlib.util
import mmap
import re

import torch

_EXTENSION = "torch_keel._C"
_RELEASES = ("2.11", "2.12", "2.13", "2.14")
_BUILD = (
    "in Keel's source folder, run `make setup` if that made this environment, and otherwise "
    "`pip install --force-reinstall --no-deps .`"
)


def _built_for(path: str) -> str:
    """The torch release that the library at `path` was compiled against, such as "2.13"."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        match = re.search(rb"keel built for torch (\d+\.\d+)", data)
        return match[1].decode() if match else "unknown"


def _mismatch(built: str, running: str) -> ImportError:
    if running in _RELEASES:
        otherwise = f"Or build Keel again: {_BUILD}."
    else:
        otherwise = f"Keel can be built for torch {_RELEASES[0]} to {_RELEASES[-1]}."
    return ImportError(
        f"keel: this build is for torch {built}, but torch {torch.__version__} is installed, "
        "and torch's C++ interface changes with each release. "
        f'Run `pip install "torch=={built}.*"`. {otherwise}'
    )


def load_extension() -> None:
    spec = importlib.util.find_spec(_EXTENSION)
    if spec is None or spec.origin is None:
        raise ImportError(f"keel: the extension is not built. To build it, {_BUILD}.")
    built, running = _built_for(spec.origin), ".".join(torch.__version__.split(".")[:2])
    if built != running:
        raise _mismatch(built, running)
    owner = torch._C._get_privateuse1_backend_name()
    if owner not in ("privateuseone", "keel"):
        raise ImportError(
            f"keel: PyTorch has room for one add-on device in a process, and {owner!r} took it."
        )
    try:
        importlib.import_module(_EXTENSION)
    except ImportError as error:
        raise ImportError(
            f"keel: the extension does not fit this build of torch {torch.__version__}, or this "
            f"system's libraries ({error}). To build it again, {_BUILD}."
        ) from None
