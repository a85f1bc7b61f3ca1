"""Makes packages of CUDA kernels look absent.

Their kernels would take a Keel tensor's data pointer for a CUDA address, and libraries use them
only if they are installed.
"""

import importlib
import logging
import sys
from types import ModuleType
from typing import Any

from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import drop_in, permanent, returning

_OWN_KERNELS = "Use PyTorch's operators, or torch.keel.compile_shader"
_ATTENTION = "Use torch.nn.functional.scaled_dot_product_attention, which is fused on Keel"
_LIBRARY_PATH = "Use the model's PyTorch layers"

# Each package, and what to do without it.
_HIDDEN = {
    "causal_conv1d": "Use torch.nn.functional.conv1d",
    "flash_attn": _ATTENTION,
    "flash_attn_3": _ATTENTION,
    "flash_attn_interface": _ATTENTION,
    "liger_kernel": _LIBRARY_PATH,
    "mamba_ssm": _LIBRARY_PATH,
    "transformer_engine": _LIBRARY_PATH,
    "triton": _OWN_KERNELS,
    "xformers": _ATTENTION,
}


def _is_not_about_triton(record: logging.LogRecord) -> bool:
    return "triton not found" not in record.getMessage()


def _explain_failed_imports() -> None:
    """Python refuses a module that is None in `sys.modules` before it asks any finder."""
    machinery: Any = importlib._bootstrap
    original = machinery._find_and_load

    def _find_and_load(name: str, *rest: object) -> ModuleType:
        package = name.partition(".")[0]
        if package in _HIDDEN and sys.modules.get(package, True) is None:
            raise ModuleNotFoundError(
                f"No module named {package!r}: Keel hid it, because its kernels run only on CUDA. "
                f"{_HIDDEN[package]}. If it is installed, and the script imports it but never "
                f"calls it, put `del sys.modules[{package!r}]` after `import torch`.",
                name=package,
            )
        module: ModuleType = original(name, *rest)
        return module

    # Tracebacks and warnings leave out the import system's frames, which they know by this name.
    file = original.__code__.co_filename
    _find_and_load.__code__ = _find_and_load.__code__.replace(co_filename=file)
    drop_in.set(machinery, _find_and_load=_find_and_load)


def _hide_cuda_from_bitsandbytes(specs: ModuleType) -> None:
    """It then loads its library for the CPU, and none of CUDA's or MPS's kernels."""
    if not drop_in:
        return
    permanent.set(specs, get_cuda_specs=returning(None))
    for name in ("bitsandbytes.backends.cuda.ops", "bitsandbytes.backends.mps.ops"):
        sys.modules.setdefault(name, ModuleType(name))


def install() -> None:
    for name in _HIDDEN.keys() - sys.modules.keys():
        drop_in.set_item(sys.modules, name, None)
    _explain_failed_imports()
    when_imported("bitsandbytes.cuda_specs", _hide_cuda_from_bitsandbytes)
    logging.getLogger("torch.utils.flop_counter").addFilter(_is_not_about_triton)
