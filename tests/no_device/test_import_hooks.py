"""The means by which libraries are adapted. tests/integrations tries the libraries themselves."""

import importlib
import sys
from importlib.machinery import ModuleSpec
from types import ModuleType

import pytest
import torch
from torch_keel._hooks import libraries
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.libraries.devices import keel_device
from torch_keel._hooks.patches import Patches


@pytest.fixture
def write_module(tmp_path, monkeypatch, request):
    """Write an importable module, under a name that no other test uses, and return the name."""
    monkeypatch.syspath_prepend(tmp_path)

    def write(source, suffix=""):
        name = request.node.name + suffix
        (tmp_path / f"{name}.py").write_text(source)
        importlib.invalidate_caches()
        request.addfinalizer(lambda: sys.modules.pop(name, None))
        return name

    return write


def test_a_callback_waits_for_the_import_and_runs_once(write_module):
    name, seen = write_module("value = 1"), []
    when_imported(name, lambda module: seen.append(module.value))
    when_imported(name, lambda module: seen.append(-module.value))
    assert importlib.util.find_spec(name) is not None
    assert not seen and name not in sys.modules
    module = importlib.import_module(name)
    assert seen == [1, -1]
    assert type(module.__spec__) is ModuleSpec
    importlib.reload(module)
    assert seen == [1, -1]


def test_a_loaded_module_is_adapted_at_once(write_module):
    name, seen = write_module(""), []
    module = importlib.import_module(name)
    when_imported(name, seen.append)
    assert seen == [module]


def test_a_module_in_mid_import_is_adapted_when_it_ends(write_module):
    name = write_module(
        "from torch_keel._hooks.imports import when_imported\n"
        "when_imported(__name__, lambda module: module.order.append('adapted'))\n"
        "order = ['ended']\n"
    )
    assert importlib.import_module(name).order == ["ended", "adapted"]


def test_a_failed_import_leaves_the_callback_waiting(write_module):
    name, seen = write_module("raise KeyError('broken')"), []
    when_imported(name, seen.append)
    with pytest.raises(KeyError, match="broken"):
        importlib.import_module(name)
    assert not seen
    write_module("")
    assert [importlib.import_module(name)] == seen


def test_a_missing_module_is_still_missing():
    when_imported("a_library_that_is_not_installed", print)
    with pytest.raises(ModuleNotFoundError):
        importlib.import_module("a_library_that_is_not_installed")


def test_a_wrapper_reaches_names_that_were_imported_before(write_module):
    library = importlib.import_module(write_module("def double(x): return 2 * x"))
    user = importlib.import_module(write_module(f"from {library.__name__} import double", "_user"))
    patches = Patches()
    patches.around(library, "double")(lambda original, x: original(x) + 1)
    assert library.double(3) == user.double(3) == 7
    patches.undo()
    assert library.double(3) == user.double(3) == 6


def test_undoing_leaves_no_trace():
    class Base:
        inherited = 1

    class Derived(Base):
        own = 2

    patches, table, before = Patches(), {"old": 1}, dict(vars(Derived))
    for value in (3, 4):
        patches.set(Derived, inherited=value, own=value, new=value)
        patches.set_item(table, "old", value)
        patches.set_item(table, "new", value)
    assert patches and (Base.inherited, Derived.inherited, table["old"]) == (1, 4, 4)
    patches.undo()
    assert not patches and (vars(Derived), table) == (before, {"old": 1})


@pytest.mark.parametrize("hook", ["lightning.adapt_trainer", "transformers.adapt_trainer"])
def test_an_unknown_release_warns_and_still_imports(hook):
    with pytest.warns(UserWarning, match="future_library is not one that Keel knows"):
        libraries._adapt(hook, ModuleType("future_library"))


def test_which_devices_mean_keel():
    assert keel_device("keel") == torch.device("keel")
    assert keel_device(torch.device("keel", 1)) == torch.device("keel:1")
    for other in ("cpu", "cuda:0", "mps", "auto", torch.device("meta"), 0, None):
        assert keel_device(other) is None
