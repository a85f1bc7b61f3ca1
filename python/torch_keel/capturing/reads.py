"""What the code that a call ran can read, judged by the names in it."""

import dis
import functools
import sys
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass, field
from types import CodeType, ModuleType
from typing import Any

Namespace = dict[str, Any]
# Keyed by identity, since equal code can run under different globals.
CodeRun = dict[tuple[int, int], tuple[CodeType, Namespace]]

_LIBRARIES = {"torch", "numpy", "torch_keel"}
_OWN_MODELS = ("torch_keel.bench", "torch_keel.tools.bench", "torch_keel.tools.demo")
_STANDARD_LIBRARY = sysconfig.get_path("stdlib")
_BY_NAME = {"getattr", "setattr", "hasattr", "delattr"}
_PROBES = {*_BY_NAME, "dir", "AttributeError"}
_REFLECTIVE = {
    "vars",
    "__dict__",
    "__getattribute__",
    "attrgetter",
    "methodcaller",
    "asdict",
    "astuple",
    "format_map",
}
_IMPORTERS = {"import_module", "__import__"}
_GRADIENT_LOOPS = {"zero_grad", "_unscale_grads_"}


@functools.lru_cache(maxsize=4096)
def is_library(module: str | None) -> bool:
    """Whether a module's globals and classes are taken to stay as they are."""
    package = (module or "").partition(".")[0]
    if package in _LIBRARIES:
        return not (module or "").startswith(_OWN_MODELS)
    if package not in sys.stdlib_module_names:
        return False
    file = getattr(sys.modules.get(package), "__file__", None)
    return file is None or file.startswith(_STANDARD_LIBRARY)


def is_installed(file: str) -> bool:
    return "-packages" in file


def _is_users_module(name: str) -> bool:
    module = sys.modules.get(name)
    if type(module) is not ModuleType or is_library(name):
        return False
    file = vars(module).get("__file__")
    return name == "__main__" or (isinstance(file, str) and not is_installed(file))


@dataclass
class _Names:
    globals: set[str] = field(default_factory=set)
    attributes: set[str] = field(default_factory=set)
    methods: set[str] = field(default_factory=set)
    imports: set[str] = field(default_factory=set)
    reflects: bool = False


def _literal_name(arguments: list[dis.Instruction]) -> str | None:
    """The name in a call that goes on as in `getattr(a.b, "name")` or `getattr(a, "name", 0)`."""
    rest = [one for one in arguments if one.opname != "PUSH_NULL"][1:]
    while rest and rest[0].opname == "LOAD_ATTR":
        del rest[0]
    if len(rest) < 3 or rest[0].opname != "LOAD_CONST" or not isinstance(rest[0].argval, str):
        return None
    after = rest[2] if rest[1].opname.startswith("LOAD_") else rest[1]
    return rest[0].argval if after.opname in ("CALL", "PRECALL", "CALL_FUNCTION") else None


def _is_method_call(instruction: dis.Instruction) -> bool:
    if sys.version_info >= (3, 12):
        return instruction.opname == "LOAD_ATTR" and bool((instruction.arg or 0) & 1)
    return instruction.opname == "LOAD_METHOD"


@functools.lru_cache(maxsize=4096)
def _names_in(code: CodeType) -> _Names:
    names = _Names(reflects=not _REFLECTIVE.isdisjoint(code.co_names))
    instructions = list(dis.get_instructions(code))
    for at, instruction in enumerate(instructions):
        if instruction.opname == "MATCH_CLASS":
            # Its keywords are among the constants, and the class names its positions.
            keywords = (one for one in code.co_consts if isinstance(one, tuple))
            names.attributes.update(*map(_strings, keywords))
            names.reflects |= bool(instruction.arg)
        if instruction.opcode not in dis.hasname:
            continue
        name = instruction.argval
        if instruction.opname == "IMPORT_NAME":
            names.imports.add(name)
        elif instruction.opname.endswith(("_GLOBAL", "_NAME")):
            names.globals.add(name)
        else:
            (names.methods if _is_method_call(instruction) else names.attributes).add(name)
        if name in _BY_NAME:
            literal = _literal_name(instructions[at + 1 : at + 12])
            names.reflects |= literal is None
            names.attributes.add(literal or name)
    return names


def _strings(constants: Iterable[object]) -> list[str]:
    return [constant for constant in constants if isinstance(constant, str)]


class Reads:
    """An over-estimate: a name that is read from one object counts as read from all."""

    def __init__(self, code_run: CodeRun) -> None:
        self.globals: dict[int, tuple[Namespace, set[str]]] = {}
        self.user_names: set[str] = set()
        # Whether any code outside the libraries computes attribute names, and whether code outside
        # installed packages does.
        self.reflects = False
        self.script_reflects = False
        # Whether that code can tell that an attribute is missing.
        self.probes = False
        self.uses_environment = False
        self.uses_hyperparameters = False
        self._codes = {id(code) for code, _ in code_run.values()}
        self._imports: set[str] = set()
        self._finds_modules = False
        self._attributes: set[str] = set()
        self._methods: set[str] = set()
        self._library_names: set[str] = set()
        for code, namespace in code_run.values():
            library = is_library(namespace.get("__name__"))
            (self._add_library if library else self._add_user)(code, namespace)
            if "param_groups" in code.co_names:
                self.uses_hyperparameters |= not (library and code.co_name in _GRADIENT_LOOPS)

    def _add_globals(self, namespace: Namespace, names: set[str]) -> None:
        if names:
            self.globals.setdefault(id(namespace), (namespace, set()))[1].update(names)

    def _add_library(self, code: CodeType, namespace: Namespace) -> None:
        self._library_names.update(code.co_names, _strings(code.co_consts))
        # These are PyTorch's hooks for all modules.
        self._add_globals(namespace, {n for n in code.co_names if n.startswith("_global_")})
        self.uses_environment |= namespace["__name__"] == "os" and "_data" in code.co_names

    def _add_user(self, code: CodeType, namespace: Namespace) -> None:
        names = _names_in(code)
        self._add_globals(namespace, names.globals)
        self._attributes |= names.attributes
        self._methods |= names.methods
        self.reflects |= names.reflects
        self.probes |= names.reflects or not _PROBES.isdisjoint(code.co_names)
        if not is_installed(code.co_filename):
            self.script_reflects |= names.reflects
            self._finds_modules |= not _IMPORTERS.isdisjoint(code.co_names) or (
                "sys" in code.co_names and "modules" in names.attributes
            )
        self.user_names.update(code.co_names)
        for module in names.imports:
            relative = f"{namespace.get('__package__')}.{module}".rstrip(".")
            self._imports |= {module, module.partition(".")[0], relative}

    def modules(self) -> set[str]:
        """Those that the code imports, or all of the user's own if their code finds any by name."""
        own = filter(_is_users_module, list(sys.modules)) if self._finds_modules else ()
        # PyTorch's layers call the functions of that one.
        return self._imports.intersection(sys.modules).union(own, ["torch.nn.functional"])

    def names_attribute(self, name: str) -> bool:
        return name in self._attributes or name in self._methods

    def ran(self, code: CodeType) -> bool:
        return id(code) in self._codes

    def by_user(self, name: str, value: object) -> bool:
        """Whether code outside the libraries names an attribute in a way that suits its value."""
        if name in self._attributes:
            return True
        return name in self._methods and not isinstance(value, int | float | list | dict)

    def may_read(self, name: str, value: object, by_library: bool, by_reflection: bool) -> bool:
        if by_reflection and not name.startswith("__"):
            return True
        return self.by_user(name, value) or (by_library and name in self._library_names)

    def mentions(self, name: str) -> bool:
        return name in self.user_names or name in self._library_names
