"""safetensors refuses device names that it does not know, but hands a bare index on to PyTorch."""

from types import ModuleType
from typing import Any

from torch_keel._hooks.libraries.devices import keel_device
from torch_keel._hooks.patches import permanent
from torch_keel.api.devices import index_of


def adapt(safetensors: ModuleType) -> None:
    original = safetensors.safe_open

    # The original cannot be subclassed, and a function would not do for isinstance().
    class StandIn(type):
        def __call__(
            cls, filename: Any, framework: str, device: Any = "cpu", **options: Any
        ) -> Any:
            if target := keel_device(device):
                device = index_of(target)
            return original(filename, framework, device, **options)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

    attributes = {"__doc__": original.__doc__, "__module__": safetensors.__name__}
    permanent.replace(safetensors, "safe_open", StandIn("safe_open", (), attributes))
