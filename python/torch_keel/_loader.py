"""Loads the extension that was compiled for this torch. Any other could crash the process."""

import importlib.util
import mmap
import re
import sys
from pathlib import Path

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


def _layers() -> dict[str, str]:
    """The extension's file for each release of torch. A wheel has several, named for theirs."""
    if spec := importlib.util.find_spec(_EXTENSION):
        return {_built_for(str(spec.origin)): str(spec.origin)}
    files = sorted(Path(__file__).parent.glob("_C.torch*.so"))
    return {file.stem.removeprefix("_C.torch"): str(file) for file in files}


def _mismatch(built: list[str], running: str) -> ImportError:
    if running in _RELEASES:
        otherwise = f"Or build Keel for this torch: {_BUILD}."
    else:
        otherwise = (
            f"This release of Keel can be built for torch {_RELEASES[0]} to {_RELEASES[-1]}: "
            f"{_BUILD}."
        )
    return ImportError(
        f"keel: this build is for torch {', '.join(built)}, but torch {torch.__version__} is "
        "installed, and torch's C++ interface changes with each release. "
        f'Run `pip install "torch=={built[-1]}.*"`. {otherwise}'
    )


def _load(path: str) -> None:
    if _EXTENSION not in sys.modules:  # it is, if an import of the package was interrupted
        spec = importlib.util.spec_from_file_location(_EXTENSION, path)
        assert spec is not None and spec.loader is not None
        module = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(module)
        sys.modules[_EXTENSION] = module
    vars(sys.modules["torch_keel"])["_C"] = sys.modules[_EXTENSION]


def load_extension() -> None:
    layers, running = _layers(), ".".join(torch.__version__.split(".")[:2])
    if not layers:
        raise ImportError(f"keel: the extension is not built. To build it, {_BUILD}.")
    if running not in layers:
        raise _mismatch(list(layers), running)
    owner = torch._C._get_privateuse1_backend_name()
    if owner not in ("privateuseone", "keel"):
        raise ImportError(
            f"keel: PyTorch has room for one add-on device in a process, and {owner!r} took it."
        )
    try:
        _load(layers[running])
    except ImportError as error:
        raise ImportError(
            f"keel: the extension does not fit this build of torch {torch.__version__}, or this "
            f"system's libraries ({error}). To build it again, {_BUILD}."
        ) from None
