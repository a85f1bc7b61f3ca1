"""Gives Keel tensors to the Gloo back end of every process group."""

import functools
from typing import Any

import torch
import torch.distributed as dist

from torch_keel import _C, dropin


def _nccl_works() -> bool:
    return not dropin.is_active() and dist.is_nccl_available() and torch.cuda.is_available()


def _backend_for_keel(asked: str) -> str:
    """`asked` is a name, or pairs such as "cpu:gloo,cuda:nccl"."""
    names = {pair.rpartition(":")[2] for pair in asked.lower().split(",")}
    if not names <= {"gloo", "nccl", "undefined"}:
        return asked
    return "cpu:gloo,cuda:nccl,keel:gloo" if "nccl" in names and _nccl_works() else "gloo"


def use_gloo() -> None:
    if not dist.is_available():
        return
    dist.Backend.backend_capability["gloo"].append("keel")
    dist.Backend.default_device_backend_map["keel"] = "gloo"
    c10d: Any = dist.distributed_c10d
    new_group, default_timeout = c10d._new_process_group_helper, c10d._get_default_timeout

    @functools.wraps(new_group)
    def new_group_for_keel(
        size: int, rank: int, ranks: list[int], backend: str, *args: Any, **kwargs: Any
    ) -> Any:
        _C.stage_collectives()
        backend = _backend_for_keel(backend)
        if "gloo" in backend and getattr(kwargs.get("device_id"), "type", None) == "keel":
            # PyTorch makes the subgroups of a group that is bound to a device by a call to NCCL.
            kwargs["device_id"] = None
        return new_group(size, rank, ranks, backend, *args, **kwargs)

    c10d._new_process_group_helper = new_group_for_keel
    # A build without NCCL warns when it is asked for NCCL's timeout.
    c10d._get_default_timeout = lambda backend: default_timeout(_backend_for_keel(backend))
