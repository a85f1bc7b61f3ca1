"""Keeps Keel's name out of saved files, so that they open where Keel is not loaded.

Under the drop-in a file says "cuda", as the script does. Otherwise a device has the name that every
PyTorch knows for an add-on. Files that say "keel" open as they always did.
"""

import copyreg
import io
import os
import zipfile
from collections.abc import Callable
from pathlib import Path
from types import ModuleType
from typing import Any

import torch
from torch import serialization

from torch_keel import api
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, drop_in, permanent
from torch_keel._hooks.pytorch import script_archives


def _saved_kind() -> str:
    return "cuda" if drop_in else "privateuseone"


def _kinds_loaded_on_keel() -> tuple[str, ...]:
    """What the drop-in saved must reach Keel without it too, unless there is CUDA to take it."""
    if drop_in:
        return "cuda", "mps"
    return ("cuda",) if not torch.cuda.is_available() and api.is_available() else ()


def _loaded(location: Any) -> Any:
    if not isinstance(location, str) or not location.startswith(("cuda", "mps")):
        return location
    kind, colon, index = location.partition(":")
    return f"keel{colon}{index}" if kind in _kinds_loaded_on_keel() else location


def _reduce_device(device: torch.device) -> Any:
    if device.type != "keel":
        return device.__reduce__()
    return torch.device, (_saved_kind(),) + (() if device.index is None else (device.index,))


def _adapt_checkpoints() -> None:
    permanent.set_item(copyreg.dispatch_table, torch.device, _reduce_device)

    @permanent.around(serialization, "location_tag")
    def tag(original: Function, storage: object) -> Any:
        # Only `map_location` reads this, so it may say "keel" in a file that opens anywhere.
        location = original(storage)
        return location.replace("keel", "cuda") if drop_in else location

    @permanent.around(serialization, "default_restore_location")
    def restore(original: Function, storage: object, location: object) -> Any:
        return original(storage, _loaded(location))

    @permanent.around(serialization, "_get_restore_location")
    def choose(original: Function, map_location: object) -> Any:
        if not isinstance(map_location, dict):
            return original(map_location)
        # A key for Keel matches under each of the names that its tensors are saved with.
        by_keel_name = {_loaded(key): target for key, target in map_location.items()}
        return lambda storage, location: serialization.default_restore_location(
            storage, map_location.get(location, by_keel_name.get(_loaded(location), location))
        )


def _adapt_torchscript() -> None:
    def save(original: Function, self: object, filename: str, *args: Any, **kwargs: Any) -> None:
        original(self, filename, *args, **kwargs)
        if os.path.isfile(filename) and (
            copy := script_archives.renamed(filename, ("keel",), _saved_kind())
        ):
            Path(filename).write_bytes(copy.getbuffer())

    def save_to_buffer(original: Callable[..., bytes], *args: Any, **kwargs: Any) -> bytes:
        saved = original(*args, **kwargs)
        copy = script_archives.renamed(io.BytesIO(saved), ("keel",), _saved_kind())
        return copy.getvalue() if copy else saved

    for owner in (torch._C.ScriptModule, torch._C.ScriptFunction):
        permanent.around(owner, "save")(save)
        permanent.around(owner, "save_to_buffer")(save_to_buffer)

    @permanent.around(torch.jit, "load")
    def load(original: Function, f: Any, *args: Any, **kwargs: Any) -> Any:
        if kinds := _kinds_loaded_on_keel():
            source = io.BytesIO(f.read()) if hasattr(f, "read") else f
            copy = zipfile.is_zipfile(source) and script_archives.renamed(source, kinds, "keel")
            f = copy or source
            if isinstance(f, io.BytesIO):
                f.seek(0)
        return original(f, *args, **kwargs)


def _adapt_export(serialize: ModuleType) -> None:
    @permanent.around(serialize.Device, "__init__")
    def describe(original: Function, self: Any, *args: Any, **kwargs: Any) -> None:
        original(self, *args, **kwargs)
        if self.type == "keel":
            self.type = _saved_kind()

    @permanent.around(serialize, "deserialize_device")
    def restore(original: Function, described: Any) -> Any:
        device = original(described)
        return torch.device(_loaded(str(device)))


def install() -> None:
    _adapt_checkpoints()
    _adapt_torchscript()
    when_imported("torch._export.serde.serialize", _adapt_export)
