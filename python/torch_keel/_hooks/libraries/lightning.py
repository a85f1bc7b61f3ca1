"""Lightning's Trainer and Fabric: an accelerator named "keel", with its strategy and precision.

The same code is published as `lightning`, `pytorch_lightning` and `lightning_fabric`, so every
class comes from the module that is being adapted.
"""

from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.libraries.devices import keel_device
from torch_keel._hooks.patches import Function, permanent
from torch_keel.api.devices import index_of


class _Accelerator:
    """What Lightning asks of an accelerator."""

    @staticmethod
    def name() -> str:
        return "keel"

    @staticmethod
    def is_available() -> bool:
        return api.is_available()

    @staticmethod
    def auto_device_count() -> int:
        """The devices like the first, since an integrated GPU would hold a discrete one back."""
        count = api.device_count()
        unlike = (i for i in range(1, count) if api.get_device_name(i) != api.get_device_name(0))
        return next(unlike, count)

    @staticmethod
    def parse_devices(devices: int | str | list[int]) -> list[int]:
        """The indices that `devices=` names: a count, -1 for all, or a list such as "0,2"."""
        wanted: Any = devices
        if isinstance(devices, str):
            wanted = [int(i) for i in devices.split(",") if i] if "," in devices else int(devices)
        available = range(api.device_count())
        if isinstance(wanted, int):
            wanted = available if wanted == -1 else range(wanted)
        if not wanted or len(set(wanted) & set(available)) != len(wanted):
            raise ValueError(f"keel: devices={devices!r}, but the devices are {list(available)}")
        return list(wanted)

    @staticmethod
    def get_parallel_devices(devices: list[int]) -> list[torch.device]:
        return [torch.device("keel", index) for index in devices]

    def setup_device(self, device: torch.device) -> None:
        api.set_device(keel_device(device) or device)

    def get_device_stats(self, device: torch.device | str | int) -> dict[str, Any]:
        return dict(api.memory_stats(index_of(keel_device(device) or device)))

    def teardown(self) -> None:
        if api.is_initialized():
            api.empty_cache()


def _leaves_the_choice_to_keel(strategy: object) -> bool:
    """A strategy object may come with an accelerator, or with devices, of its own."""
    devices = getattr(strategy, "parallel_devices", None) or [
        getattr(strategy, "_root_device", None)
    ]
    has_other_device = devices[0] is not None and not keel_device(devices[0])
    return not has_other_device and getattr(strategy, "_accelerator", None) is None


def _adapt(module: ModuleType, connector: type, registry: Any, flag: str, plugin: str) -> None:
    """`flag` and `plugin` name the connector's attributes for `precision=` and a user's plugin."""
    # Pickle finds the class by this name when a strategy starts its processes with spawn.
    accelerator = type(module.Accelerator)(
        "KeelAccelerator", (_Accelerator, module.Accelerator), {"__module__": module.__name__}
    )
    permanent.set(module, KeelAccelerator=accelerator)
    registry.register("keel", accelerator, description="KeelAccelerator", override=True)

    @permanent.around(connector, "_check_config_and_set_final_flags")
    def choose_accelerator(
        original: Function, self: Any, strategy: Any, accelerator: Any, **options: Any
    ) -> None:
        automatic = accelerator in ("auto", "gpu") and _leaves_the_choice_to_keel(strategy)
        is_stock = type(accelerator) in (module.CUDAAccelerator, module.MPSAccelerator)
        name = accelerator.name() if is_stock else accelerator
        if keel_device(name) or (automatic and api.is_available()):
            accelerator = "keel"
        original(self, strategy=strategy, accelerator=accelerator, **options)

    @permanent.around(connector, "_choose_strategy")
    def choose_strategy(original: Function, self: Any) -> Any:
        strategy = original(self)
        if isinstance(self.accelerator, _Accelerator) and not isinstance(strategy, str):
            return module.SingleDeviceStrategy(device=self._parallel_devices[0])
        return strategy

    @permanent.around(connector, "_check_and_init_precision")
    def choose_precision(original: Function, self: Any) -> Any:
        precision = getattr(self, flag)
        is_mixed = precision in ("16-mixed", "bf16-mixed") and getattr(self, plugin) is None
        if is_mixed and isinstance(self.accelerator, _Accelerator):
            return module.MixedPrecision(precision, "keel")
        return original(self)


def adapt_trainer(module: ModuleType) -> None:
    connector, registry = module._AcceleratorConnector, module.AcceleratorRegistry
    _adapt(module, connector, registry, "_precision_flag", "_precision_plugin_flag")


def adapt_fabric(module: ModuleType) -> None:
    connector, registry = module._Connector, module.ACCELERATOR_REGISTRY
    _adapt(module, connector, registry, "_precision_input", "_precision_instance")


def adapt_banner(setup: ModuleType) -> None:
    """The Trainer would announce that no GPU is used."""

    @permanent.around(setup, "_log_device_info")
    def _(original: Function, trainer: Any) -> None:
        if isinstance(trainer.accelerator, _Accelerator):
            setup.rank_zero_info("GPU available: True (keel), used: True")
        else:
            original(trainer)
