"""Gives Keel tensors to the Gloo back end of every process group, and to FSDP and checkpoints."""

from types import ModuleType
from typing import Any

import torch
import torch.distributed as dist

from torch_keel import _C
from torch_keel._hooks.imports import when_imported
from torch_keel._hooks.patches import Function, drop_in, permanent
from torch_keel.api.random import in_cuda_form


def _nccl_works() -> bool:
    return not drop_in and dist.is_nccl_available() and torch.cuda.is_available()


def _backend_for_keel(asked: str) -> str:
    """`asked` is a name, or pairs such as "cpu:gloo,cuda:nccl"."""
    names = {pair.rpartition(":")[2] for pair in asked.lower().split(",")}
    if not names <= {"gloo", "nccl", "undefined"}:
        return asked
    return "cpu:gloo,cuda:nccl,keel:gloo" if "nccl" in names and _nccl_works() else "gloo"


def _save_in_turn(filesystem: ModuleType) -> None:
    """The loader that overlaps copies takes only one type of device, and prefers CUDA or MPS."""
    in_turn = filesystem._SerialCpuLoader
    permanent.set(filesystem, _OverlappingCpuLoader=lambda resolve, *_, **__: in_turn(resolve))


def _draw_shards_apart(random: ModuleType) -> None:
    """DTensor moves each shard's offset in a state of CUDA's form, which Keel accepts too."""

    @permanent.around(random._PhiloxState, "__init__")
    def _(original: Function, self: Any, state: torch.Tensor) -> None:
        original(self, in_cuda_form(state))


def _divide_on_the_device(sharding: ModuleType) -> None:
    """Gloo cannot scale what it sums."""

    @permanent.around(sharding.FSDPModule, "set_gradient_divide_factor")
    def _(original: Function, self: Any, factor: float) -> None:
        original(self, factor)
        if self._get_fsdp_state()._device.type == "keel":
            self.set_force_sum_reduction_for_comms(True)


def install() -> None:
    if not dist.is_available():
        return
    when_imported("torch.distributed.checkpoint.filesystem", _save_in_turn)
    when_imported("torch.distributed.fsdp._fully_shard._fully_shard", _divide_on_the_device)
    when_imported("torch.distributed.tensor._random", _draw_shards_apart)
    takers = dist.Backend.backend_capability
    permanent.set_item(takers, "gloo", [*takers["gloo"], "keel"])
    permanent.set_item(dist.Backend.default_device_backend_map, "keel", "gloo")

    @permanent.around(dist.distributed_c10d, "_new_process_group_helper")
    def new_group(
        original: Function,
        size: int,
        rank: int,
        ranks: Any,
        backend: str,
        *args: Any,
        **kwargs: Any,
    ) -> Any:
        _C.stage_collectives()
        backend = _backend_for_keel(backend)
        if "gloo" in backend and getattr(kwargs.get("device_id"), "type", None) == "keel":
            # PyTorch makes the subgroups of a group that is bound to a device by a call to NCCL.
            kwargs["device_id"] = None
        return original(size, rank, ranks, backend, *args, **kwargs)

    @permanent.around(dist.distributed_c10d, "_get_default_timeout")
    def default_timeout(original: Function, backend: str) -> Any:
        """A build without NCCL warns when it is asked for NCCL's timeout."""
        return original(_backend_for_keel(backend))
