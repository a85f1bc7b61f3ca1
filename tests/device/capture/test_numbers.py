"""Wherever a number is kept, a captured function notices that it has changed."""

import builtins
import ctypes
import dataclasses
import enum
import functools
import importlib
import logging
import multiprocessing
import os
import sys
import types

import numpy as np
import pytest
import torch
from replaying import compare, rand
from torch import nn

SCALE = 2.0
PLACES = []


def place(make):
    """`make()` returns a function that reads the number, and one that sets it."""
    PLACES.append(make)
    return make


def attribute_of(holder):
    return lambda x: x * holder.scale, functools.partial(setattr, holder, "scale")


def global_scale():
    return SCALE


@dataclasses.dataclass(slots=True)
class Slotted:
    scale: float = 2.0


@place
def in_a_closure():
    scale = 2.0

    def change(value):
        nonlocal scale
        scale = value

    return lambda x: x * scale, change


@place
def in_a_global():
    return lambda x: x * global_scale(), functools.partial(setattr, sys.modules[__name__], "SCALE")


@place
def in_a_module_attribute():
    class Scale(nn.Module):
        def forward(self, x):
            return x * self.scale

    model = nn.Sequential(Scale())
    return model, functools.partial(setattr, model[0], "scale")


@place
def in_a_python_module():
    return attribute_of(types.ModuleType("settings"))


@place
def in_a_class_attribute():
    class Settings:
        scale = 2.0

        @property
        def double(self):
            return 2 * self.scale

    settings = Settings()
    return lambda x: x * settings.double, functools.partial(setattr, Settings, "scale")


@place
def in_a_slot():
    return attribute_of(Slotted())


@place
def in_nested_containers():
    settings = {"layers": [{"scale": 2.0}]}
    inner = settings["layers"][0]
    return lambda x: x * settings["layers"][0]["scale"], functools.partial(
        inner.__setitem__, "scale"
    )


@place
def behind_a_computed_name():
    settings, index = types.SimpleNamespace(), 1
    return lambda x: x * getattr(settings, f"s{index}"), functools.partial(setattr, settings, "s1")


@place
def in_a_default():
    def scale(x, by=2.0):
        return x * by

    return lambda x: scale(x), lambda value: setattr(scale, "__defaults__", (value,))


@place
def in_a_cpu_tensor():
    scale = torch.tensor(2.0)
    return lambda x: x * scale, lambda value: scale.numpy().fill(value)


@place
def in_a_cpu_tensor_as_a_list():
    scales = torch.ones(3)
    return lambda x: x * scales[1:].tolist()[0], scales.fill_


@place
def in_an_array():
    scales = np.ones(3, np.float32)
    return lambda x: x * torch.from_numpy(scales).to("keel"), scales.fill


@place
def in_a_parameters_attribute():
    weight = nn.Parameter(rand(3))
    scale = torch.no_grad()(lambda x: x * getattr(weight, "scale", 2.0))
    return scale, lambda value: value == 2 or setattr(weight, "scale", value)


@place
def in_a_partial():
    scale = functools.partial(torch.mul, other=2.0)
    return scale, functools.partial(scale.keywords.__setitem__, "other")


@place
def on_a_member_of_an_enum():
    return attribute_of(enum.Enum("Mode", "FAST").FAST)


@place
def in_the_value_of_an_enum():
    mode = enum.Enum("Mode", {"FAST": [2.0]}).FAST
    return lambda x: x * mode.value[0], functools.partial(mode.value.__setitem__, 0)


@place
def on_a_subclass_of_float():
    return attribute_of(type("Rate", (float,), {})())


@place
def on_a_subclass_of_set():
    return attribute_of(type("Names", (set,), {})())


@place
def on_a_subclass_of_an_array():
    return attribute_of(np.ones(2).view(type("Table", (np.ndarray,), {})))


@place
def on_a_partial():
    return attribute_of(functools.partial(torch.mul))


@place
def on_a_captured_function():
    return attribute_of(torch.keel.capture(global_scale))


def attribute_that_comes_late(holder):
    def change(value):
        vars(holder).clear()
        if value != 2:
            holder.scale = value

    return lambda x: x * getattr(holder, "scale", 2.0), change


@place
def late_on_a_tensor():
    return attribute_that_comes_late(rand(3))


@place
def late_on_a_function():
    return attribute_that_comes_late(lambda: None)


@place
def in_a_metaclass():
    meta = type("Meta", (type,), {})
    settings = meta("Settings", (), {})
    return lambda x: x * settings.scale, functools.partial(setattr, meta, "scale")


@place
def behind_a_keyword_pattern():
    settings = Slotted()

    def scale(x):
        match settings:
            case Slotted(scale=by):
                return x * by

    return scale, functools.partial(setattr, settings, "scale")


@place
def behind_a_positional_pattern():
    settings = Slotted()

    def scale(x):
        match settings:
            case Slotted(by):
                return x * by

    return scale, functools.partial(setattr, settings, "scale")


@place
def in_a_module_found_by_name():
    return lambda x: x * sys.modules[__name__].SCALE, in_a_global()[1]


@place
def in_a_module_imported_by_name():
    return lambda x: x * importlib.import_module(__name__).SCALE, in_a_global()[1]


@place
def in_an_array_of_objects():
    settings = np.array([Slotted()])
    return lambda x: x * settings[0].scale, functools.partial(setattr, settings[0], "scale")


@place
def in_a_value_shared_between_processes():
    shared = multiprocessing.Value("d")
    return lambda x: x * shared.value, functools.partial(setattr, shared, "value")


@place
def in_a_c_array():
    scales = (ctypes.c_double * 2)()
    return lambda x: x * scales[1], functools.partial(scales.__setitem__, 1)


@place
def in_a_field_of_a_c_type():
    error = StopIteration()
    return lambda x: x * error.value, functools.partial(setattr, error, "value")


@place
def in_the_owner_of_a_method():
    items = []
    count = items.__len__
    return lambda x: x * count(), lambda value: items.__init__(range(int(value)))


@place
def in_a_loggers_level():
    logger = logging.Logger("scale")
    return lambda x: x * logger.getEffectiveLevel(), lambda value: logger.setLevel(int(value))


@place
def in_an_attribute_that_takes_anothers_place():
    settings = types.SimpleNamespace()

    def change(value):
        vars(settings).clear()
        setattr(settings, "other" if value == 2 else "scale", value)

    return lambda x: x * getattr(settings, "scale", 2.0), change


@place
def in_another_base_class():
    bases = {value: (type("Base", (), {"scale": value}),) for value in (2, 3)}
    kind = type("Settings", bases[2], {})
    settings = kind()
    return lambda x: x * settings.scale, lambda value: setattr(kind, "__bases__", bases[value])


@place
def behind_a_modules_getattr():
    settings, values = types.ModuleType("settings"), {}
    settings.__getattr__ = lambda name: values[name]
    return lambda x: x * settings.scale, functools.partial(values.__setitem__, "scale")


@pytest.mark.parametrize("make", PLACES)
def test_a_changed_number(make):
    def scenario(wrap):
        function, change = make()
        function, results = wrap(function), []
        for value in (2.0, 3.0, 2.0):
            change(value)
            results += [function(rand(3)) for _ in range(4)]
        return results

    compare(scenario, replays=7)


def test_an_attribute_of_a_tensor_that_has_a_graph():
    result = rand(3).requires_grad_() * 2
    with torch.no_grad():
        test_a_changed_number(lambda: attribute_of(result))


def test_an_environment_variable(monkeypatch):
    def scenario(wrap):
        scale, results = wrap(lambda x: x * float(os.environ["SCALE"])), []
        for value in "23":
            monkeypatch.setenv("SCALE", value)
            results += [scale(rand(3)) for _ in range(4)]
        return results

    compare(scenario, replays=3)


@pytest.mark.parametrize("change", ["arguments", "function", "version"])
def test_a_change_inside_a_library(monkeypatch, change):
    def scenario(wrap):
        layer, weight = nn.GELU(), rand(3)
        scale = wrap(lambda x: layer(x) * len(sys.argv) + weight._version)
        with monkeypatch.context() as patch:
            patch.setattr(sys, "argv", ["script"])
            results = [scale(rand(3)) for _ in range(5)]
            if change == "arguments":
                sys.argv.append("--more")
            elif change == "function":
                patch.setattr(torch.nn.functional, "gelu", lambda x, approximate: x.tanh())
            else:
                weight.add_(1)
            return results + [scale(rand(3)) for _ in range(5)]

    compare(scenario, replays=4)


def test_a_number_among_the_builtins(monkeypatch):
    def scenario(wrap):
        scale, results = wrap(lambda x: x * BUILT_IN_SCALE), []  # noqa: F821
        for value in (2, 3):
            monkeypatch.setattr(builtins, "BUILT_IN_SCALE", value, raising=False)
            results += [scale(rand(3)) for _ in range(4)]
        return results

    compare(scenario, replays=3)


def test_a_decorated_function_keeps_and_reads_its_own_attributes():
    def scenario(wrap):
        def scale(x):
            return x * scale.by

        scale.by = 2.0
        scale = wrap(scale)
        results = [scale(rand(3)) for _ in range(4)]
        scale.by += 1
        return results + [scale(rand(3)) for _ in range(4)]

    compare(scenario, replays=3)
