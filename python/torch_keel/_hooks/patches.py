"""The one way in which Keel changes another package's attributes."""

import functools
import sys
from collections.abc import Callable, MutableMapping
from types import ModuleType
from typing import Any

Function = Callable[..., Any]


class Patches:
    """Changes that are taken back together. It is true while any is in place."""

    def __init__(self) -> None:
        self._undo: list[Callable[[], object]] = []

    def __bool__(self) -> bool:
        return bool(self._undo)

    def set(self, owner: object, /, **attributes: object) -> None:
        for name, value in attributes.items():
            if name in vars(owner):
                self._undo.append(functools.partial(setattr, owner, name, vars(owner)[name]))
            else:
                self._undo.append(functools.partial(delattr, owner, name))
            setattr(owner, name, value)

    def set_item(self, mapping: MutableMapping[Any, Any], key: object, value: object) -> None:
        if key in mapping:
            self._undo.append(functools.partial(mapping.__setitem__, key, mapping[key]))
        else:
            self._undo.append(lambda: mapping.pop(key, None))
        mapping[key] = value

    def replace(self, owner: object, name: str, replacement: object) -> None:
        """Set `owner.name`, and the copies that `from owner import name` has made so far."""
        original = getattr(owner, name)
        self.set(owner, **{name: replacement})
        if not isinstance(owner, ModuleType):
            return
        for module in list(sys.modules.values()):
            # Any ordinary attribute access would wake a lazy module.
            if issubclass(type(module), ModuleType):
                variables = ModuleType.__getattribute__(module, "__dict__")
                if variables.get(name) is original:
                    self.set_item(variables, name, replacement)

    def around(self, owner: object, name: str) -> Callable[[Function], None]:
        """Decorate `wrapper(original, *args, **kwargs)`, which then replaces `owner.name`."""
        original = getattr(owner, name)

        def install(wrapper: Function) -> None:
            @functools.wraps(original)
            def replacement(*args: Any, **kwargs: Any) -> Any:
                return wrapper(original, *args, **kwargs)

            self.replace(owner, name, replacement)

        return install

    def undo(self) -> None:
        while self._undo:
            self._undo.pop()()


permanent = Patches()  # what the device "keel" needs
drop_in = Patches()  # what makes "cuda" and "mps" mean Keel, while the drop-in is on


def returning(value: object) -> Function:
    """A function that ignores its arguments."""

    def constant(*args: object, **kwargs: object) -> object:
        return value

    return constant
