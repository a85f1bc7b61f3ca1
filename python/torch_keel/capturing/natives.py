"""What is known of functions and classes that are written in C, where no trace can follow.

A known function reads and changes nothing but its arguments and the settings that `readings`
gives. Whatever is not listed here is not known, and a call that uses it is not replayed.
"""

import abc
import functools
import os
import re
import warnings
from collections.abc import Callable, Sequence
from types import ModuleType
from typing import Any

import torch

_ALL = ".*"


def _but(*names: str) -> str:
    return f"(?!({'|'.join(names)})$).*"


# Each of these tells about its arguments or, if it takes none, about a setting.
_TORCH_QUESTIONS = (
    r"_?(get|is|has|are|len|can|any)_\w+|\w+_enabled"
    r"|_accelerator_(get(Accelerator|DeviceIndex|DeviceCapability|Stream)|is\w*Initialized)"
)
_TORCH_OTHERS = (
    r"__\w+__",
    r"autocast_(in|de)crement_nesting|clear_autocast_cache|_set_sdp_\w+",
    r"_(push|pop)_\w*(torch_function_stack|default_hooks)|_(top_)?saved_tensors_\w+",
    r"_disabled_torch_\w+|_dispatch_(keys|has_\w+|is\w+|tls_is\w+|keyset_\w+)|has|highestPriorityTypeId",
    r"_current_(graph_task_id|autograd_node)|_will_engine_execute_node|_\w+_obj_\w+_tls",
    r"_accelerator_(\w*[eE]xchange\w+|setDeviceIndex|hooks_\w+_device)",
    r"_infer_size|_increment_version|_group_tensors_by_device_and_dtype|_log_api_usage_once",
    "_jit_is_tracing",
    # Optimizers and autocast ask these of any back end that torch was built with.
    r"_(cuda|xpu|mtia|mps)_(getDeviceCount|is\w+)",
    r"set_eval_frame|set_skip_guard_eval_unsafe|set_autograd_compiler|_make_saved_tensor|unpack",
)
# By the module or class that holds them. Both sides are patterns.
_FUNCTIONS = {
    "builtins": _but(
        "print", "input", "open", "eval", "exec", "globals", "breakpoint", "__import__"
    ),
    r"builtins\.type": _but("__subclasses__"),
    r"builtins\.(object|str|bytes|bytearray|memoryview|int|float|complex|range|slice)": _ALL,
    r"builtins\.(tuple|list|dict\w*|odict\w*|set|frozenset|mappingproxy|property)": _ALL,
    r"builtins\.(generator|function|BaseException)": _ALL,
    r"builtins\.(\w+Backward\w*|AccumulateGrad|CopySlices)": _ALL,
    r"_?(c?math|operator|itertools|functools|collections|bisect|heapq|statistics)(\.\w+)?": _but(
        "cache_info", "cache_clear", "is_", "is_not"
    ),
    r"_?(struct|json|sre|re|string|codecs|typing|abc|warnings)(\.\w+)?": _ALL,
    r"_?weakref(\.\w+)?": _but("getweakref\\w+"),
    r"unicodedata|binascii|zlib|_hashlib(\.\w+)?": _ALL,
    r"array\.array": _but("fromfile", "tofile", "buffer_info"),
    r"_?contextvars\.ContextVar": _ALL,
    "_thread": "allocate_lock|get_ident",
    r"_thread\.(lock|RLock)|_multiprocessing\.SemLock": "acquire|release|__enter__|__exit__",
    "sys": "intern|getrecursionlimit|exc_info|exception|get(default|filesystem)encod\\w+",
    os.name: r"fspath|_path_(normpath|splitroot\w*)|getpid|getcwd|cpu_count",
    r"numpy(?!\.random)(\.\w+)*": _but(
        "fromfile", "tofile", "dump", "_load_from_filelike", "_get_extobj_dict"
    ),
    r"torch\._C\._VariableFunctionsClass": _but("from_file", "_print"),
    r"torch\._C\._?TensorBase": _but(
        "apply_", "map2?_", "is_(pinned|shared|set_to)", "_is_view", "_use_count", "_view_func\\w*"
    ),
    r"torch\._C\._(nn|linalg|fft|special)|torch\.(Size|device|dtype)": _ALL,
    r"torch\._C\._(FunctionBase|EngineBase|DisableTorch\w+|profiler\._RecordFunctionFast)": _ALL,
    r"torch\._C\.(DisableTorchFunction\w*|_functorch)|types\.\w+": _ALL,
    r"torch\.(_C\.StorageBase|storage\.UntypedStorage)": "nbytes|size|element_size",
    r"torch|torch\._C(\.[a-z_]+)*": "|".join((_TORCH_QUESTIONS, *_TORCH_OTHERS)),
    # The last two refuse for themselves, and say why.
    r"torch_keel\._C": "launch|device_count|in_bad_fork|is_open|capabilities|default_generator|"
    "synchronize|counters",
}
_CLASSES = re.compile(
    r"(builtins|itertools|_?collections|_?functools|types|_?typing|_?weakref|re|_struct|array)\.\w+"
    r"|(_?contextvars|_thread|datetime)\.\w+|_?operator\.itemgetter|pybind11_builtins\.\w+"
    r"|torch(_keel)?(\.\w+)+|numpy(?!\.random|\.datetime64)(\.\w+)+"
)
# Their instances never change.
_CONSTANTS = re.compile(
    r"builtins\.(object|ellipsis|NotImplementedType|code|(member|getset)_descriptor)"
    r"|_abc\._abc_data|collections\.abc\._CallableGenericAlias"
    r"|types\.(GenericAlias|UnionType)|_?typing\.\w+|_?collections\._tuplegetter|re\.Pattern"
    r"|_struct\.Struct|_?operator\.itemgetter|functools\._lru_list_elem|datetime\.\w+|numpy\.ufunc"
    r"|numpy\.dtypes\.\w+|torch\.(layout|qscheme|[fi]info)|torch\._C\.(_EngineBase|DispatchKeySet)"
    r"|torch_keel\._C\.UserKernel"
)

_DEVICE_TYPES = [(name,) for name in ("keel", "cpu", "cuda", "mps")]
# The settings that are asked for by an argument.
_ARGUMENTS: dict[str, Sequence[tuple[str, ...]]] = {
    "is_autocast_enabled": _DEVICE_TYPES,
    "get_autocast_dtype": _DEVICE_TYPES,
    "_get_fp32_precision_getter": [
        ("generic", "all"),
        *((end, op) for end in ("cuda", "mkldnn") for op in ("all", "matmul", "conv", "rnn")),
    ],
}
_SYSTEM_SETTINGS = (
    "get_ident",
    "getpid",
    "getcwd",
    "cpu_count",
    "getrecursionlimit",
    "exc_info",
    "exception",
)

# In words that follow "it". The first pattern that fits gives them.
_DEEDS = {
    r"builtins\.print": "prints",
    r"builtins\.(globals|eval|exec|__import__)": "looks up names at run time",
    r"time\.sleep": "sleeps",
    r"time\..*|datetime\..*": "reads the clock",
    r"_?io\.open": "opens a file",
    r"_?io\..*": "uses a file",
    rf"{os.name}\.(l?stat|access|listdir|scandir)": "looks at a file",
    r"_?socket\..*": "uses a socket",
    r"_?queue\..*": "uses a queue",
    r"_thread\.start.*": "starts a thread",
    r"_thread\.lock\.locked": "looks at a lock",
    r".*\.(manual_)?seed": "seeds a generator",
    r"_?random\..*": "draws Python's random numbers",
    r"numpy\.random\..*": "draws random numbers on the host",
    r"torch\._C\.Generator\..*": "uses a generator's state",
    r"torch\.(_C\.)?Event\.record": "records an event",
    r"torch\._C\._accelerator_synchronize.*": "waits for the device",
    r"torch\._C\._accelerator_.*|torch_keel\._C\..*": "reads or changes the device's state",
}


def name_of_class(kind: type) -> str:
    return f"{kind.__module__}.{kind.__name__}"


def name_of(function: Any) -> str:
    """Of a built-in function or method, with the module or the class that defines it."""
    name, owner = function.__name__, getattr(function, "__self__", None)
    if function.__qualname__.startswith("_VariableFunctions"):
        return f"torch._C._VariableFunctionsClass.{name}"
    if kind := getattr(function, "__objclass__", None):
        return f"{name_of_class(kind)}.{name}"
    if module := function.__module__ or (type(owner) is ModuleType and owner.__name__):
        return f"{module}.{name}"
    if owner is None:  # a static method
        return f"builtins.{function.__qualname__}"
    kinds = (*(owner.__mro__ if issubclass(type(owner), type) else ()), *type(owner).__mro__)
    # A subclass may override the method and call it, or hold a copy of it.
    homes = (getattr(vars(kind).get(name), "__objclass__", None) for kind in kinds)
    default = owner if issubclass(type(owner), type) else type(owner)
    return f"{name_of_class(next(filter(None, homes), default))}.{name}"


def _getter_for(name: str) -> Any:
    """What reads the setting that one of PyTorch's functions of that name sets."""
    if match := re.fullmatch(r"_?set_(\w+)", name):
        prefixes = ("get_", "_get_", "is_", "_is_")
        getters = (getattr(torch._C, prefix + match[1], None) for prefix in prefixes)
        return next(filter(None, getters), None)
    return None


@functools.lru_cache(maxsize=4096)
def is_known(full_name: str) -> bool:
    home, _, name = full_name.rpartition(".")
    if home in ("torch", "torch._C") and re.match("_?set_", name):
        if _getter_for(name):
            return True
        return name.startswith("_set_sdp_")
    return any(
        re.fullmatch(homes, home) and re.fullmatch(names, name)
        for homes, names in _FUNCTIONS.items()
    )


def is_known_class(kind: type) -> bool:
    """Whether making an instance reads and changes nothing but the arguments."""
    return _CLASSES.fullmatch(name_of_class(kind)) is not None


def is_constant(kind: type) -> bool:
    is_enum = type(kind).__name__ == "pybind11_type" and hasattr(kind, "__members__")
    return is_enum or _CONSTANTS.fullmatch(name_of_class(kind)) is not None


def warning_filters() -> str | None:
    """They matter only if they can make a warning raise."""
    return repr(warnings.filters) if any(one[0] == "error" for one in warnings.filters) else None


def readings(function: Any) -> list[tuple[Any, tuple[object, ...]]]:
    """The calls that tell the settings which a known function reads or sets."""
    home, _, name = name_of(function).rpartition(".")
    if home == "_abc":
        return [(abc.get_cache_token, ())]
    if home == "_warnings":
        return [(warning_filters, ())]
    if home in (os.name, "_thread", "sys"):
        return [(function, ())] * (name in _SYSTEM_SETTINGS)
    if not re.fullmatch(r"torch|torch\._C(\.[a-z_]+)*", home):
        return []
    if getter := _getter_for(name):
        return readings(getter)
    if name in _ARGUMENTS:
        return [(function, arguments) for arguments in _ARGUMENTS[name]]
    is_question = re.fullmatch(_TORCH_QUESTIONS, name) and _needs_no_arguments(function)
    return [(function, ())] if is_question else []


@functools.lru_cache(maxsize=1024)
def _needs_no_arguments(question: Callable[..., object]) -> bool:
    try:
        question()
    except (TypeError, RuntimeError):
        return False
    return True


def deed(full_name: str) -> str | None:
    """What a function or an object that is not known does, if there are plain words for it."""
    return next((words for name, words in _DEEDS.items() if re.fullmatch(name, full_name)), None)


def describe_call(full_name: str) -> str:
    name = re.sub(f"^{os.name}", "os", full_name.removeprefix("builtins."))
    return deed(full_name) or f"calls {name}(), which guards cannot see into"
