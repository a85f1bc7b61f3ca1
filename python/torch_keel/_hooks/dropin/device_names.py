"""The string that a script gets for `str(device)` and `device.type`."""

import codecs
import re
from collections.abc import Callable
from types import ModuleType
from typing import Any

from torch_keel._hooks.dropin.names import ALIASES
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, permanent

_KINDS = ("keel", *ALIASES)


def _pieces(method: Function) -> Callable[..., Any]:
    """A method of str that works on CUDA's spelling. The pieces that are names stay names."""

    def named(piece: str) -> str:
        is_name = re.fullmatch(r"cuda(:\d+)?", piece)
        return DeviceName(piece.replace("cuda", "keel")) if is_name else piece

    def on_cuda(self: "DeviceName", /, *args: Any, **kwargs: Any) -> Any:
        result = method(self.spelled("cuda"), *args, **kwargs)
        return named(result) if isinstance(result, str) else type(result)(map(named, result))

    return on_cuda


class DeviceName(str):
    """Prints as "keel" or "keel:0", answers to "cuda" and "mps" too, and is saved as "cuda"."""

    __slots__ = ()

    def spelled(self, kind: str) -> str:
        return str.__str__(self).replace("keel", kind)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and str.__str__(other) in map(self.spelled, _KINDS)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        # There can be only one, and the sets and dicts of a script hold "cuda".
        return hash(self.spelled("cuda"))

    def __contains__(self, part: Any) -> bool:
        return any(part in self.spelled(kind) for kind in _KINDS)

    def startswith(self, *args: Any) -> bool:
        return any(self.spelled(kind).startswith(*args) for kind in _KINDS)

    def endswith(self, *args: Any) -> bool:
        return any(self.spelled(kind).endswith(*args) for kind in _KINDS)

    def find(self, *args: Any) -> int:
        return max(self.spelled(kind).find(*args) for kind in _KINDS)

    __getitem__ = _pieces(str.__getitem__)
    lower = _pieces(str.lower)
    partition = _pieces(str.partition)
    removeprefix = _pieces(str.removeprefix)
    replace = _pieces(str.replace)
    rpartition = _pieces(str.rpartition)
    rsplit = _pieces(str.rsplit)
    split = _pieces(str.split)
    strip = _pieces(str.strip)

    def __str__(self) -> str:
        return self

    def __copy__(self) -> str:
        return self

    def __deepcopy__(self, memo: object) -> str:
        return self

    def __reduce__(self) -> tuple[Any, ...]:
        # This is the one call that gives a plain string and that `weights_only` loading allows.
        return codecs.encode, (codecs.encode(self.spelled("cuda"), "rot13"), "rot13")


def _teach_yaml(representer: ModuleType) -> None:
    def represent(dumper: Any, name: DeviceName) -> Any:
        return dumper.represent_str(name.spelled("cuda"))

    for kind in (representer.SafeRepresenter, representer.Representer):
        kind.add_representer(DeviceName, represent)


def _teach_omegaconf(nodes: ModuleType) -> None:
    @permanent.around(nodes.AnyNode, "_validate_and_convert_impl")
    def _(original: Function, self: object, value: object) -> Any:
        return original(self, value.spelled("cuda") if isinstance(value, DeviceName) else value)


def teach_configuration_libraries() -> None:
    """These refuse a subclass of str."""
    when_imported("yaml.representer", _teach_yaml)
    when_imported("omegaconf.nodes", _teach_omegaconf)
