"""The entries of PyTorch's databases. Importing this does not load Keel, so a parent can fork."""

import re
from typing import NamedTuple

import torch

# The databases ask on import. Where there is CUDA, some samples would then be made on it, and
# asking starts its driver, after which a forked worker cannot even pin memory.
torch.cuda.is_available = lambda: False

from torch.testing._internal import common_methods_invocations  # noqa: E402
from torch.testing._internal.common_modules import ModuleErrorEnum, module_db  # noqa: E402, F401

DTYPES = ("float32", "bfloat16", "int64", "float16", "bool", "int32", "uint8")
DTYPES += ("complex64", "float64")

_DECOMPOSES = re.compile(
    r"linalg\.(?!cross|diagonal|multi_dot|vander|vecdot|vector_norm)|cholesky|lu(_|$)|qr$|geqrf"
    r"|ormqr|svd|pca_lowrank|pinverse|triangular_solve|logdet|matrix_exp|norm\.nuc"
)
# These have thousands of samples, or millions of elements.
_SLOW = re.compile(r"grid_sampler_3d|.*max_pool\dd|logspace\.|.*_lowrank|module\.Transformer")


def _call_unseeded(function, *args, **kwargs):
    return function(*args, **kwargs)


# The database reseeds around random operators, which would hide that they are random.
common_methods_invocations.wrapper_set_seed = _call_unseeded

OPERATORS = {
    ".".join(filter(None, (op.name, op.variant_test_name))): op
    for op in common_methods_invocations.op_db
}
MODULES = {f"module.{info.name.removeprefix('nn.')}": info for info in module_db}


class Task(NamedTuple):
    name: str
    dtype: str

    def __str__(self):
        return f"{self.name}-{self.dtype}"


def decomposes(name):
    return _DECOMPOSES.match(name) is not None


def slowest_first(tasks):
    """Within each dtype, so that no worker is left alone with a long entry at the end."""
    return sorted(tasks, key=lambda task: (DTYPES.index(task.dtype), not _SLOW.match(task.name)))


def _supports(name, dtype):
    if name in MODULES:
        return dtype.is_floating_point
    return dtype in OPERATORS[name].supported_dtypes("cpu")


def all_tasks():
    """Each entry in each dtype that the CPU supports, the most used dtypes first."""
    return [
        Task(name, dtype)
        for dtype in DTYPES
        for name in (*MODULES, *OPERATORS)
        if _supports(name, getattr(torch, dtype))
    ]
