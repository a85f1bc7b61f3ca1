"""The drop-in: while it is active, code that says "cuda" or "mps" runs on Keel."""

import logging
import sys

from torch_keel import _C
from torch_keel.dropin import answers, checkpoints, cuda, data_parallel, mps, names, tensor_types
from torch_keel.dropin.patches import Patches

# Their kernels would take a Keel tensor's data pointer for a CUDA address. Libraries use them
# only if they are installed, so they are made to look absent.
CUDA_ONLY_PACKAGES = (
    "bitsandbytes",
    "causal_conv1d",
    "flash_attn",
    "flash_attn_3",
    "flash_attn_interface",
    "liger_kernel",
    "mamba_ssm",
    "transformer_engine",
    "triton",
    "xformers",
)

_patches = Patches()


def is_active() -> bool:
    return bool(_patches)


def _is_not_about_triton(record: logging.LogRecord) -> bool:
    return "triton not found" not in record.getMessage()


def _hide_cuda_only_packages() -> None:
    for name in CUDA_ONLY_PACKAGES:
        if name not in sys.modules:
            _patches.set_item(sys.modules, name, None)
    logging.getLogger("torch.utils.flop_counter").addFilter(_is_not_about_triton)


def enable() -> None:
    """Do what `keel run` and `USE_KEEL=1` do, in this process only."""
    if is_active():
        return
    for part in (names, answers, cuda, mps, tensor_types, checkpoints, data_parallel):
        part.install(_patches)
    _hide_cuda_only_packages()
    _C.set_drop_in(True)


def disable() -> None:
    """Undo `enable`. Keel stays loaded, and modules imported meanwhile keep what they saw."""
    _C.set_drop_in(False)
    _patches.undo()
