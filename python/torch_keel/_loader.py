"""Loads the compiled extension, unless doing so could crash the process."""

import importlib
import importlib.util
import mmap
import re

import torch

_EXTENSION = "torch_keel._C"
_REBUILD = "run `make setup`, or `pip install --no-build-isolation --force-reinstall --no-deps .`"


def _built_for(path: str) -> str:
    """The torch release that the library at `path` was compiled against, such as "2.13"."""
    with open(path, "rb") as file, mmap.mmap(file.fileno(), 0, access=mmap.ACCESS_READ) as data:
        match = re.search(rb"keel built for torch (\d+\.\d+)", data)
        return match[1].decode() if match else "unknown"


def load_extension() -> None:
    spec = importlib.util.find_spec(_EXTENSION)
    if spec is None or spec.origin is None:
        raise ImportError(f"keel: the extension is not built. In Keel's source folder, {_REBUILD}.")
    built, running = _built_for(spec.origin), ".".join(torch.__version__.split(".")[:2])
    if built != running:
        raise ImportError(
            f"keel: this build is for torch {built}, but torch {torch.__version__} is installed, "
            f"and torch's C++ interface changes with each release. To rebuild, {_REBUILD}."
        )
    owner = torch._C._get_privateuse1_backend_name()
    if owner not in ("privateuseone", "keel"):
        raise ImportError(
            f"keel: PyTorch has room for one add-on device in a process, and {owner!r} took it."
        )
    importlib.import_module(_EXTENSION)
