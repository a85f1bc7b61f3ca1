"""The settings that PyTorch's C++ reads, as they bear on a replay."""

import functools
from collections.abc import Callable

import torch
from torch import _C as core
from torch.autograd import forward_ad

from torch_keel import _C

_precision = core._get_fp32_precision_getter

_SETTINGS: dict[str, Callable[[], object]] = {
    "grad mode": torch.is_grad_enabled,
    "inference mode": torch.is_inference_mode_enabled,
    "autocast": functools.partial(torch.is_autocast_enabled, "keel"),
    "autocast's dtype": functools.partial(torch.get_autocast_dtype, "keel"),
    "autocast on the CPU": functools.partial(torch.is_autocast_enabled, "cpu"),
    "autocast's dtype on the CPU": functools.partial(torch.get_autocast_dtype, "cpu"),
    "autocast's cache": torch.is_autocast_cache_enabled,
    "the default dtype": torch.get_default_dtype,
    "the default tensor type": core._get_default_device,
    "the drop-in": _C.drop_in_is_on,
    "the current device": core._accelerator_getDeviceIndex,
    "the deterministic flag": core._get_deterministic_algorithms,
    "the filling of new memory": core._get_deterministic_fill_uninitialized_memory,
    "the precision of matmul": functools.partial(_precision, "cuda", "matmul"),
    "the precision of matmul on the CPU": functools.partial(_precision, "mkldnn", "matmul"),
    "the precision of convolution": functools.partial(_precision, "cuda", "conv"),
    "math attention": core._get_math_sdp_enabled,
    "flash attention": core._get_flash_sdp_enabled,
    "efficient attention": core._get_mem_efficient_sdp_enabled,
    "cuDNN attention": core._get_cudnn_sdp_enabled,
    "overrideable attention": core._get_overrideable_sdp_enabled,
    "math attention's precision": core._get_math_sdp_allow_fp16_bf16_reduction,
    "the order of attention's kinds": lambda: tuple(core._get_sdp_priority_order()),
    "the operators' kernels": torch.library._impls.__len__,
    "__torch_function__": core._is_torch_function_enabled,
    "a torch function mode": lambda: (
        core._len_torch_function_stack() and torch.overrides._get_current_function_mode_stack()
    ),
}
NAMES = tuple(_SETTINGS)
_GETTERS = tuple(_SETTINGS.values())


def settings() -> list[object]:
    """The values that NAMES describes."""
    return [get() for get in _GETTERS]


def obstacle() -> str | None:
    """Names a mode that must see every operator, if one is on."""
    if core._len_torch_dispatch_stack():
        return "a dispatch mode, such as torch.keel.verify(), is on"
    if torch.is_anomaly_enabled():
        return "anomaly detection is on"
    if core._autograd._top_saved_tensors_default_hooks(True) is not None:
        return "saved-tensor hooks are on"
    if core._are_functorch_transforms_active() or forward_ad._current_level >= 0:
        return "a function transform is on"
    if _C.is_listened_to():
        return "a CUDA graph is being captured"
    if core._is_tracing():
        return "torch.jit is tracing"
    return None
