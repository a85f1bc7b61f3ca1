"""Runs a callback once a module has been imported, without importing it."""

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

Callback = Callable[[ModuleType], None]

_waiting: dict[str, list[Callback]] = {}


def _watch(spec: ModuleSpec) -> None:
    """Run the module's callbacks when the import system clears the spec's `_initializing`.

    Wrapping the loader would miss a module that is being imported already, such as the one whose
    `import torch` loads Keel.
    """
    plain = type(spec)

    def set_attribute(self: ModuleSpec, name: str, value: object) -> None:
        object.__setattr__(self, name, value)
        if name == "_initializing" and not value:
            self.__class__ = plain
            if self.name in sys.modules:  # else the import failed, and may be tried again
                for callback in _waiting.pop(self.name, ()):
                    callback(sys.modules[self.name])

    spec.__class__ = type(plain.__name__, (plain,), {"__setattr__": set_attribute})


class _Finder:
    """Finds nothing itself, but watches what the finders after it find."""

    def find_spec(
        self, name: str, path: Sequence[str] | None = None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name not in _waiting:
            return None
        for finder in sys.meta_path[sys.meta_path.index(self) + 1 :]:
            if hasattr(finder, "find_spec") and (spec := finder.find_spec(name, path, target)):
                _watch(spec)
                return spec
        return None


_finder = _Finder()


def when_imported(name: str, callback: Callback) -> None:
    """Call `callback(module)` once: now if `name` is loaded, or else as its import ends."""
    module = sys.modules.get(name)
    spec = getattr(module, "__spec__", None)
    if module is not None and not getattr(spec, "_initializing", False):
        callback(module)
        return
    if spec is not None and name not in _waiting:
        _watch(spec)
    _waiting.setdefault(name, []).append(callback)
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)
