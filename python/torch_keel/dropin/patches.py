"""Changes to other modules that can be taken back."""

import functools
import inspect
from collections.abc import Callable, MutableMapping
from typing import Any


class Patches:
    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._undo)

    def set(self, owner: object, /, **attributes: object) -> None:
        for name, value in attributes.items():
            self._set(owner, name, value)

    def _set(self, owner: object, name: str, value: object) -> None:
        if name in vars(owner):
            original = vars(owner)[name]
            self._undo.append(lambda: setattr(owner, name, original))
        else:
            self._undo.append(lambda: delattr(owner, name))
        setattr(owner, name, value)

    def replace(self, owner: object, /, **attributes: object) -> None:
        """Set only the attributes that `owner` already has."""
        for name in attributes.keys() & vars(owner).keys():
            self._set(owner, name, _distinct(attributes[name]))

    def set_item(self, mapping: MutableMapping[str, Any], key: str, value: object) -> None:
        """Add a key that `mapping` lacks."""
        mapping[key] = value
        self._undo.append(lambda: mapping.pop(key, None))

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


def _distinct(value: object) -> object:
    """Dynamo has a rule for each of PyTorch's names, and refuses one function under two rules."""
    if not inspect.isroutine(value):
        return value

    @functools.wraps(value)
    def forward(*args: object, **kwargs: object) -> object:
        return value(*args, **kwargs)

    return forward


def returning(value: object) -> Callable[..., Any]:
    """A function that ignores its arguments."""

    def constant(*args: object, **kwargs: object) -> object:
        return value

    return constant
