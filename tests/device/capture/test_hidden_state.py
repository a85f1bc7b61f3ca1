"""State that no name in the step leads to is guarded too, or else the step runs eagerly."""

import abc
import collections
import contextlib
import contextvars
import copy
import ctypes
import dataclasses
import datetime
import decimal
import functools
import gc
import inspect
import io
import itertools
import json
import logging
import math
import mmap
import operator
import os
import pickle
import sqlite3
import sys
import threading
import time
import types
import warnings
import weakref
from pathlib import Path

import numpy as np
import pytest
import torch
from replaying import compare, rand
from torch import nn

GUARDED, EAGER = [], []


def guarded(make):
    """`make(patch, folder)` returns a function that reads a number, and one that sets it."""
    GUARDED.append(make)
    return make


def eager(reason):
    return lambda make: EAGER.append(pytest.param(make, reason, id=make.__name__))


def scenario_of(make, folder):
    def scenario(wrap):
        with pytest.MonkeyPatch.context() as patch:
            function, change = make(patch, folder)
            function, results = wrap(function), []
            for value in (2, 3):
                change(value)
                results += [function(torch.ones(1, device="keel")) for _ in range(5)]
        assert not torch.equal(results[0], results[-1])
        return results

    return scenario


@dataclasses.dataclass
class Settings:
    scale: float = 0


def through(read, holder=None):
    holder = Settings() if holder is None else holder
    return lambda x: x * read(holder), functools.partial(setattr, holder, "scale")


READERS = {
    "vars": lambda s: vars(s)["scale"],
    "the_dict": lambda s: sum(s.__dict__.values()),
    "a_key_of_the_dict": lambda s: s.__dict__["scale"],
    "get_on_the_dict": lambda s: s.__dict__.get("scale", 1),
    "the_dict_of_an_expression": lambda s: sum([s][0].__dict__.values()),
    "getattribute": lambda s: object.__getattribute__(s, "scale"),
    "getattribute_of_a_sum": lambda s: s.__getattribute__("SCALE".lower()),
    "getattr_from_c": lambda s: functools.reduce(getattr, ["scale"], s),
    "getattr_by_another_name": lambda s, fetch=getattr: fetch(s, "SCALE".lower()),
    "attrgetter": lambda s: operator.attrgetter("scale")(s),
    "a_format": lambda s: int("{0.scale}".format(s)),  # noqa: UP030, UP032
    "a_format_from_c": lambda s: int(*map("{0.scale}".format, [s])),
    "repr": lambda s: int(repr(s)[-2]),
    "asdict": lambda s: dataclasses.asdict(s)["scale"],
    "replace": lambda s: dataclasses.astuple(dataclasses.replace(s))[0],
    "deepcopy": lambda s: dataclasses.astuple(copy.deepcopy(s))[0],
    "getmembers": lambda s: dict(inspect.getmembers(s, lambda v: type(v) is int))["scale"],
    "json": lambda s: int(json.dumps(vars(s))[-2]),
    "equality": lambda s: 1 + (s == Settings(2)),
}
GUARDED += [
    pytest.param(lambda *_, read=read: through(read), id=name) for name, read in READERS.items()
]


@guarded
def a_namespace_that_c_compares(*_):
    other = types.SimpleNamespace(scale=2)
    return through(lambda s: 1 + (s == other), types.SimpleNamespace())


@guarded
def an_object_in_a_cache(*_):
    settings = functools.cache(Settings)
    return lambda x: x * settings().scale, lambda value: setattr(settings(), "scale", value)


@guarded
def a_number_in_a_bounded_cache(*_):
    values = {}
    scale = functools.lru_cache(4)(lambda key: values[key])
    return lambda x: x * scale("a"), lambda value: (values.update(a=value), scale.cache_clear())


@guarded
def a_tensor_in_a_cache(*_):
    table = functools.cache(lambda: rand(1))
    return lambda x: x + table(), lambda value: table.cache_clear()


@guarded
def a_cached_property(*_):
    class Lazy(Settings):
        @functools.cached_property
        def double(self):
            return 2 * self.scale

    lazy = Lazy()
    return lambda x: x * lazy.double, lambda value: setattr(lazy, "__dict__", {"scale": value})


@guarded
def a_registry_by_address(*_):
    keys, current = {2: Settings(), 3: Settings()}, []
    scales = {id(key): value for value, key in keys.items()}
    return lambda x: x * scales[id(current[0])], lambda value: current.__init__([keys[value]])


@guarded
def one_of_two_closures(*_):
    first, second = ((lambda: None) for _ in range(2))
    current = []
    pick = lambda x: x * (1 + (current[0] is first))  # noqa: E731
    return pick, lambda value: current.__init__([first if value == 3 else second])


@guarded
def a_weak_table(*_):
    key, table = Settings, weakref.WeakKeyDictionary()
    return lambda x: x * table[key], functools.partial(table.__setitem__, key)


@guarded
def a_chain_of_tables(*_):
    inner = {}
    view = types.MappingProxyType(collections.ChainMap({}, inner))
    return lambda x: x * view["scale"], functools.partial(inner.__setitem__, "scale")


@guarded
def a_context_variable(*_):
    variable = contextvars.ContextVar("scale")
    return lambda x: x * variable.get(), variable.set


@guarded
def a_threads_own(*_):
    return through(lambda s: s.scale, threading.local())


@guarded
def an_event(*_):
    event = threading.Event()
    return lambda x: x * (1 + event.is_set()), lambda value: value == 3 and event.set()


@guarded
def a_logger_found_by_name(*_):
    name = "keel.tests.hidden"
    return lambda x: x * logging.getLogger(name).level, logging.getLogger(name).setLevel


@guarded
def a_virtual_subclass(*_):
    class Kind(abc.ABC):  # noqa: B024
        pass

    item = Settings()
    return lambda x: x * (1 + isinstance(item, Kind)), lambda v: v == 3 and Kind.register(Settings)


@guarded
def a_dispatch_table(*_):
    scale = functools.singledispatch(lambda item: 1)
    return lambda x: x * scale(0), lambda value: scale.register(int, lambda item: value)


@guarded
def a_special_method_that_is_no_function(*_):
    kind = type("Sized", (), {})
    sized = kind()
    return lambda x: x * len(sized), lambda v: setattr(kind, "__len__", functools.partial(int, v))


@guarded
def the_name_of_a_class(*_):
    kind = type("A", (), {})
    return lambda x: x * len(kind.__name__), lambda value: setattr(kind, "__name__", "A" * value)


@guarded
def a_signature(*_):
    def unused(scale=0):
        pass

    def scale(x):
        return x * inspect.signature(unused).parameters["scale"].default

    return scale, lambda value: setattr(unused, "__defaults__", (value,))


@guarded
def a_module_that_the_step_imports(patch, _):
    def scale(x):
        from keel_test_settings import scale

        return x * scale

    def change(value):
        patch.setitem(sys.modules, "keel_test_settings", types.ModuleType("keel_test_settings"))
        sys.modules["keel_test_settings"].scale = value

    return scale, change


@guarded
def a_module_that_is_there_or_not(patch, _):
    def change(value):
        if value == 3:
            patch.setitem(sys.modules, "keel_test_plugin", types.ModuleType("keel_test_plugin"))

    return lambda x: x * (1 + ("keel_test_plugin" in sys.modules)), change


@guarded
def an_object_kept_on_torch(patch, _):
    patch.setattr(torch, "my_settings", Settings(), raising=False)
    return lambda x: x * torch.my_settings.scale, functools.partial(
        setattr, torch.my_settings, "scale"
    )


def patching(patch, owner, name, replacement):
    return lambda value: value == 3 and patch.setattr(owner, name, replacement)


@guarded
def a_patch_deep_in_torch(patch, _):
    return nn.ReLU(), patching(patch, torch, "relu", torch.sigmoid)


@guarded
def a_patched_method_of_tensors(patch, _):
    return lambda x: x.exp(), patching(patch, torch.Tensor, "exp", torch.Tensor.tanh)


@guarded
def a_patched_default_in_torch(patch, _):
    function = nn.functional.leaky_relu
    return lambda x: function(-x), patching(patch, function, "__defaults__", (0.5, False))


@guarded
def a_patch_in_the_standard_library(patch, _):
    return lambda x: x * len(os.path.basename("a/b")), patching(patch, os.path, "basename", str)


@guarded
def a_patched_constant(patch, _):
    return lambda x: x * math.pi, patching(patch, math, "pi", 3)


@guarded
def a_flag_of_torchs(patch, _):
    cudnn = torch.backends.cudnn
    return lambda x: x * (1 + cudnn.benchmark), patching(patch, cudnn, "benchmark", True)


@guarded
def the_working_folder(patch, folder):
    folders = {2: folder, 3: folder.parent}
    return lambda x: x * len(os.getcwd()), lambda value: patch.chdir(folders[value])


@guarded
def an_optimizers_attribute_by_a_computed_name(*_):
    return through(lambda s: getattr(s, "SCALE".lower()), torch.optim.SGD([rand(1)]))


@guarded
def an_attribute_that_only_the_library_reads(*_):
    holder = Settings()
    read = functools.partial(contextlib.nullcontext.__enter__, holder)
    return lambda x: x * read(), functools.partial(setattr, holder, "enter_result")


@guarded
def a_custom_functions_backward(*_):
    settings = Settings()

    class Scaled(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x):
            return x.clone()

        @staticmethod
        def backward(ctx, gradient):
            return gradient * settings.scale

    def gradient(x):
        x = x.detach().requires_grad_()
        return torch.autograd.grad(Scaled.apply(x).sum(), x)[0]

    return gradient, functools.partial(setattr, settings, "scale")


@guarded
def a_hook_on_an_activation(*_):
    settings = Settings()

    def gradient(x):
        x = x.detach().requires_grad_()
        y = x * 2
        y.register_hook(lambda gradient: gradient * settings.scale)
        return torch.autograd.grad(y.sum(), x)[0]

    return gradient, functools.partial(setattr, settings, "scale")


@guarded
def a_custom_operator(*_):
    settings = Settings()

    @torch.library.custom_op("keel_tests::scaled", mutates_args=())
    def scaled(x: torch.Tensor) -> torch.Tensor:
        return x * settings.scale

    return lambda x: scaled(x), functools.partial(setattr, settings, "scale")


@guarded
def the_environment(patch, _):
    scale = lambda x: x * int(os.getenv("KEEL_TEST_SCALE"))  # noqa: E731
    return scale, lambda value: patch.setitem(os.environ, "KEEL_TEST_SCALE", str(value))


# How to make an object that holds a number where C keeps it, and how to read that.
KEPT_BY_C = {
    "a_deque": (lambda n: collections.deque(maxlen=n), lambda one: one.maxlen),
    "an_exception": (ValueError, lambda one: int(str(one))),
    "a_default": (lambda n: collections.defaultdict(lambda: n), lambda one: one.copy()[0]),
    "a_range": (lambda n: range(0, 1, n), lambda one: one.step),
    "a_complex_zero": (lambda n: complex(0, 0 * (n - 2.5)), lambda one: math.copysign(1, one.imag)),
    "a_view": (lambda n: torch.ones(n, device="keel")[:1], lambda one: len(one._base)),
}


def kept_by_c(make, read):
    held = []
    return lambda x: x * read(held[0]), lambda value: held.__init__([make(value)])


GUARDED += [
    pytest.param(lambda *_, pair=pair: kept_by_c(*pair), id=f"a_field_of_{name}")
    for name, pair in KEPT_BY_C.items()
]


@guarded
def a_submodule_that_the_step_imports(patch, _):
    def scale(x):
        import json.decoder as decoder

        return x * len(decoder.WHITESPACE_STR)

    return scale, patching(patch, json.decoder, "WHITESPACE_STR", " ")


@guarded
def a_warning_that_becomes_an_error(patch, _):
    def scale(x):
        with contextlib.suppress(ImportWarning):
            warnings.warn("now and then", ImportWarning, stacklevel=1)
            x = x * 2
        return x + 1

    def change(value):
        patch.setattr(warnings, "filters", [])
        warnings.simplefilter("error" if value == 3 else "ignore", ImportWarning)

    return scale, change


@eager("read any attribute")
def a_slot_through_its_descriptor(*_):
    kind = type("Slotted", (), {"__slots__": ("scale",)})
    slot = kind.scale
    return through(lambda s: slot.__get__(s), kind())


ON_THE_HOST = {
    "an_operand": lambda x, t: x * t,
    "an_upload": lambda x, t: x * t.to("keel"),
    "a_converted_upload": lambda x, t: x * t.expand(2).to("keel", torch.float16)[1],
    "an_assignment": lambda x, t: x.__setitem__(0, t) or x,
    "an_index": lambda x, t: x * torch.arange(4, device="keel")[t],
    "a_size": lambda x, t: x.expand(t).sum(),
    "a_list_from_c": lambda x, t: x * next(map(torch.Tensor.tolist, [t])),
    "an_array": lambda x, t: x * np.asarray(t).item(),
    "an_element_of_a_list": lambda x, t: x * torch.tensor([t], device="keel"),
}


def from_a_cpu_tensor(use):
    number = torch.tensor(0)
    return lambda x: use(x, number), number.fill_


GUARDED += [
    pytest.param(lambda *_, use=use: from_a_cpu_tensor(use), id=f"a_cpu_tensor_as_{name}")
    for name, use in ON_THE_HOST.items()
]


# It lives on, since torch 2.11 cannot compile once an operator that has been used is gone.
LIBRARY = torch.library.Library("keel_tests", "FRAGMENT")


@eager("only C code holds")
def a_kernel_that_only_the_dispatcher_holds(patch, _):
    settings, library = Settings(), LIBRARY
    name = library.define(f"hidden{time.monotonic_ns()}(Tensor x) -> Tensor")
    library.impl(name, lambda x: x * settings.scale, "CompositeExplicitAutograd")
    patch.setattr(torch, "my_library", library, raising=False)
    hidden = getattr(torch.ops.keel_tests, name)
    return lambda x: hidden(x), functools.partial(setattr, settings, "scale")


def by_identity(default, copy, same):
    holder = types.SimpleNamespace(items=None)

    def choose(value):
        holder.items = (default if value == 2 else copy,)

    return lambda x: x * (2 if same(holder.items[0], default) else 3), choose


@guarded
def an_equal_tuple(*_):
    return by_identity((1, 2), tuple(range(1, 3)), lambda a, b: a is b)


@guarded
def an_equal_string(*_):
    return by_identity("mean", "".join(reversed("naem")), lambda a, b: a is b)


@eager("is_")
def identity_from_c(*_):
    return by_identity((1, 2), tuple(range(1, 3)), operator.is_)


@eager("cannot see inside")
def a_pointer(*_):
    number = ctypes.c_double()
    pointer = ctypes.pointer(number)
    return lambda x: x * pointer[0], functools.partial(setattr, number, "value")


@eager("cannot see inside")
def a_weak_proxy(*_):
    settings = Settings()
    proxy = weakref.proxy(settings)
    return lambda x: x * proxy.scale, functools.partial(setattr, settings, "scale")


@eager("guards cannot see")
def the_decimal_context(patch, _):
    third = lambda x: x * float(decimal.Decimal(1) / 3)  # noqa: E731
    return third, functools.partial(patch.setattr, decimal.getcontext(), "prec")


@eager("guards cannot see")
def a_database(*_):
    base = sqlite3.connect(":memory:")
    read = lambda x: x * next(base.execute("pragma user_version"))[0]  # noqa: E731
    return read, lambda value: base.execute(f"pragma user_version = {value}")


@eager("guards cannot see")
def a_pickle(*_):
    return through(lambda s: sum(pickle.dumps(s)))


@eager("guards cannot see")
def the_subclasses_of_a_class(*_):
    base, kept = type("Base", (), {}), []
    return lambda x: x * len(base.__subclasses__()), lambda _: kept.append(type("A", (base,), {}))


@eager("guards cannot see")
def the_collector(*_):
    return through(lambda s: 1 + (2 in gc.get_referents(s, *gc.get_referents(s))))


@eager("function's variables")
def another_functions_globals(*_):
    scope = {}
    other = eval("lambda: 0", scope)
    return lambda x: x * other.__globals__["scale"], functools.partial(scope.__setitem__, "scale")


@eager("sys.modules")
def a_module_by_a_computed_name(patch, _):
    module = types.ModuleType("keel_test_settings")
    patch.setitem(sys.modules, module.__name__, module)
    read = lambda x: x * sys.modules["KEEL_TEST_SETTINGS".lower()].scale  # noqa: E731
    return read, functools.partial(setattr, module, "scale")


@eager("generator's state")
def a_generators_state(*_):
    return lambda x: x * torch.initial_seed(), torch.manual_seed


def from_a_file(read):
    def make(_, folder):
        path = str(folder / "scale")
        return lambda x: x * float(read(path)), lambda value: Path(path).write_text(str(value))

    return make


FILE_READERS = {
    "pathlib": lambda path: Path(path).read_text(),
    "a_file_object": lambda path: next(io.FileIO(path)),
    "open_from_c": lambda path: next(*map(open, [path])),
    "numpy": lambda path: np.fromfile(path, np.uint8)[0],
    "torch": lambda path: torch.from_file(path, size=1, dtype=torch.uint8),
}
EAGER += [
    pytest.param(from_a_file(read), "file", id=f"a_file_through_{name}")
    for name, read in FILE_READERS.items()
]


@guarded
def mapped_memory(*_):
    memory = mmap.mmap(-1, 8)
    return lambda x: x * memory[0], functools.partial(memory.__setitem__, 0)


@pytest.mark.parametrize("make", GUARDED)
def test_it_is_guarded(make, tmp_path):
    compare(scenario_of(make, tmp_path), replays=3)


@pytest.mark.filterwarnings("ignore::ResourceWarning")
@pytest.mark.filterwarnings("ignore::pytest.PytestUnraisableExceptionWarning")
@pytest.mark.parametrize("make, reason", EAGER)
def test_it_runs_eagerly(make, reason, tmp_path):
    compare(scenario_of(make, tmp_path), eager_because=reason)


@pytest.mark.parametrize(
    "read",
    [
        functools.partial(time.time),
        lambda: next(iter(time.monotonic, None)),
        lambda: next(itertools.starmap(datetime.datetime.now, [()])).year,
        lambda: collections.defaultdict(time.time)[0],
    ],
)
def test_a_clock_that_c_reads(read):
    def scenario(wrap):
        late = wrap(lambda x: x + (read() < 0))
        return [late(rand(1)) for _ in range(6)]

    compare(scenario, eager_because="reads the clock")


def test_a_hook_on_a_gradients_accumulator():
    def scenario(wrap):
        weight, gradients = rand(1).requires_grad_(), []

        @wrap
        def step():
            weight.grad = None
            (weight * 2).sum().backward()

        node = torch.autograd.graph.get_gradient_edge(weight).node
        for call in range(12):
            if call == 6:
                node.register_prehook(lambda given: (given[0] * len(gradients),))
            step()
            gradients.append(weight.grad)
        return gradients

    assert "hook on its autograd node" in compare(scenario, replays=2)


def test_what_one_case_may_not_do_leaves_the_others_alone():
    def scenario(wrap):
        step = wrap(lambda x, log: (log and time.time() < 0) + x)
        return [step(rand(1), call % 4 == 0) for call in range(16)]

    compare(scenario, replays=8)


@pytest.mark.parametrize(
    "write",
    [
        lambda s, x: setattr(s, "SCALE".lower(), 1),
        lambda s, x: object.__setattr__(s, "scale", 1),
        lambda s, x: vars(s).update(scale=1),
        lambda s, x: setattr(x, "scale", 1),
    ],
)
def test_a_write_that_changes_nothing_at_first(write):
    def scenario(wrap):
        settings, x, seen = Settings(), rand(1), []
        step = wrap(lambda: write(settings, x) or x + 1)
        for call in range(12):
            if call == 8:
                settings.scale = x.scale = 5
            seen += [step(), settings.scale, getattr(x, "scale", None)]
        return seen

    compare(scenario, replays=3)


@pytest.mark.parametrize("kind", [list, dict, Settings])
def test_an_object_that_is_replaced_by_an_equal_one(kind):
    def scenario(wrap):
        holder = types.SimpleNamespace(notes=kind())
        step = wrap(lambda x: setattr(holder, "notes", kind()) or x + 1)
        kept = [(step(rand(1)), holder.notes)[1] for _ in range(8)]
        return len(set(map(id, kept)))

    compare(scenario, eager_because="it changes holder.notes")


def test_work_that_a_waiting_thread_does():
    def scenario(wrap):
        asked, answered, total = threading.Semaphore(0), threading.Semaphore(0), rand(1)

        def serve():
            for _ in range(8):
                if asked.acquire(timeout=10):
                    total.add_(1)
                    answered.release()

        thread = threading.Thread(target=serve)
        thread.start()
        step = wrap(lambda: asked.release() or answered.acquire())
        for _ in range(8):
            step()
        thread.join()
        return total

    compare(scenario, eager_because="another thread")


def test_the_gradient_of_a_tensor_that_is_no_leaf():
    def scenario(wrap):
        inner, results = rand(1).requires_grad_() * 2, []
        inner.retain_grad()
        shift = torch.no_grad()(wrap(lambda x: x + (0 if inner.grad is None else inner.grad)))
        for _ in range(2):
            results += [shift(rand(1)) for _ in range(5)]
            inner.backward(retain_graph=True)
        return results

    compare(scenario, replays=4)


def test_a_module_that_may_be_installed_later():
    def optional(x):
        with contextlib.suppress(ImportError):
            import keel_test_plugin  # noqa: F401
        return x + 1

    def scenario(wrap):
        step = wrap(optional)
        return [step(rand(1)) for _ in range(5)]

    compare(scenario, eager_because="looks for the module keel_test_plugin")


def test_a_function_that_is_defined_again():
    def scenario(wrap):
        results = []
        for _ in range(2):
            step = wrap(eval("lambda x: sum(x * i for i in range(3))", {"__name__": "notebook"}))
            results += [step(rand(1)) for _ in range(5)]
        return results

    compare(scenario, replays=4)


def test_a_list_that_is_returned_is_the_same_list():
    kept = [1]
    step = torch.keel.capture(lambda x: (x + 1, kept))
    assert all(step(rand(1))[1] is kept for _ in range(6))
    assert "a list that it did not make" in step.explain()
