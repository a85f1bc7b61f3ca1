"""`torch.cuda.FloatTensor` and its kin."""

from typing import Any

import torch

from torch_keel._hooks.dropin.names import renamed
from torch_keel._hooks.patches import drop_in

_KINDS = ("BFloat16", "Bool", "Byte", "Char", "Double", "Float", "Half", "Int", "Long", "Short")


class _TensorType(type):
    is_cuda, is_sparse, layout = True, False, torch.strided
    dtype: torch.dtype

    def __call__(cls, *args: Any, device: Any = "keel") -> torch.Tensor:
        like = torch.empty(0, dtype=cls.dtype, device=device)
        return like.new(*args)

    def __instancecheck__(cls, instance: object) -> bool:
        return (
            isinstance(instance, torch.Tensor)
            and instance.device.type == "keel"
            and instance.dtype == cls.dtype
        )


def _make_type(name: str) -> _TensorType:
    # Tensor.type() reads the name of the class that it is given.
    # Pickle goes by the other two, and so writes CUDA's class.
    place = {"__module__": "torch.cuda", "__qualname__": name}
    return _TensorType(f"torch.keel.{name}", (), {"dtype": getattr(torch, name).dtype, **place})


_TYPES = {f"{kind}Tensor": _make_type(f"{kind}Tensor") for kind in _KINDS}


def _on_keel(kind: object) -> _TensorType | None:
    if isinstance(kind, str) and kind.count(".") == 2:
        _, device, name = kind.split(".")
        return _TYPES.get(name) if renamed(device) == "keel" else None
    return kind if isinstance(kind, _TensorType) else None


def install() -> None:
    set_on_cpu = torch.set_default_tensor_type
    chose_keel = False

    def set_default_tensor_type(t: Any, /) -> None:
        nonlocal chose_keel
        if chosen := _on_keel(t):
            torch.set_default_dtype(chosen.dtype)
            torch.set_default_device("keel")
        else:
            set_on_cpu(t)
            if chose_keel:
                torch.set_default_device(None)
        chose_keel = chosen is not None

    drop_in.set(torch.cuda, **_TYPES)
    drop_in.set(torch, set_default_tensor_type=set_default_tensor_type)
