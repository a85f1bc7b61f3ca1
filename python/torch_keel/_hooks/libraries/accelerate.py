"""Accelerate finds Keel by itself, but under torchrun it would let each process train alone."""

import inspect
import os
from types import ModuleType
from typing import Any

import torch

from torch_keel import api
from torch_keel._hooks.libraries.devices import keel_device
from torch_keel._hooks.patches import Function, permanent


def adapt_state(state: ModuleType) -> None:
    # Of its closed list of kinds, this one is DistributedDataParallel with no vendor's calls.
    over_gloo = state.DistributedType.MULTI_CPU

    @permanent.around(state.PartialState, "_prepare_backend")
    def _(
        original: Function,
        self: Any,
        cpu: bool = False,
        sagemaker_dp: bool = False,
        backend: str | None = None,
    ) -> Any:
        local_rank = int(os.environ.get("LOCAL_RANK", -1))
        if cpu or local_rank < 0 or not api.is_available():
            return original(self, cpu, sagemaker_dp, backend)
        if self.device is None:
            self.device = torch.device("keel", local_rank % api.device_count())
            api.set_device(self.device)
        return backend or "gloo", over_gloo

    @permanent.around(state.AcceleratorState, "__init__")
    def _(original: Function, self: Any, *args: Any, **options: Any) -> None:
        """It takes up FSDP only on a kind that is a GPU, and would otherwise not shard at all."""
        from_launcher = os.environ.get("ACCELERATE_USE_FSDP", "").lower() == "true"
        shards = from_launcher or options.get("fsdp_plugin") is not None
        if shards and options.get("_from_accelerator") and not options.get("cpu"):
            named = inspect.signature(original).parameters
            process = state.PartialState(**{k: v for k, v in options.items() if k not in named})
            if process.distributed_type == over_gloo and keel_device(process.device):
                process.distributed_type = state.DistributedType.MULTI_GPU
        original(self, *args, **options)
