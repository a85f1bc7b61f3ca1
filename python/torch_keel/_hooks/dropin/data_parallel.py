"""The copies between devices that `nn.DataParallel` needs, which PyTorch has only for CUDA."""

from collections.abc import Sequence

import torch
from torch import Tensor

from torch_keel._hooks.patches import drop_in, returning


def _device(index: int | None) -> torch.device:
    return torch.device("cpu") if index == -1 else torch.device("keel", index)  # type: ignore[arg-type]


def _scatter(
    tensor: Tensor, devices: Sequence[int], sizes: Sequence[int] | None, dim: int, streams: object
) -> list[Tensor]:
    chunks = tensor.chunk(len(devices), dim) if sizes is None else tensor.split(list(sizes), dim)
    return [chunk.to(_device(index)) for chunk, index in zip(chunks, devices, strict=False)]


def _gather(tensors: Sequence[Tensor], dim: int, destination: int | None) -> Tensor:
    return torch.cat([tensor.to(_device(destination)) for tensor in tensors], dim)


def _broadcast(tensor: Tensor, devices: Sequence[int]) -> list[Tensor]:
    return [tensor.to(_device(index)) for index in devices]


def _broadcast_coalesced(
    tensors: Sequence[Tensor], devices: Sequence[int], buffer_size: int
) -> list[list[Tensor]]:
    return [[tensor.to(_device(index)) for tensor in tensors] for index in devices]


def install() -> None:
    drop_in.set(torch._C, _scatter=_scatter, _gather=_gather)
    drop_in.set(torch._C, _broadcast=_broadcast, _broadcast_coalesced=_broadcast_coalesced)
    drop_in.set(torch.cuda.nccl, is_available=returning(False))
