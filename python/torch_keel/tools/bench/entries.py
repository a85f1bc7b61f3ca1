"""What can be measured. Operators are built here, and models in training.py and everyday.py."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import torch
import torch.nn.functional as F
from torch import Tensor

from ...bench.workloads import WORKLOADS, Size
from ...bench.zoo import JOBS
from .shapes import PRODUCTS, Product


@dataclass
class Task:
    """One step of an entry, ready to be repeated on a device."""

    step: Callable[[], object]
    period: int = 1  # steps differ in cost, and repeat after this many
    host_only: bool = False  # time the calls, not the device's work
    share: float = 1  # of the time that an entry is measured for
    flops: float = 0
    bytes_moved: float = 0


def allow_tf32(allowed: bool) -> None:
    torch.backends.cudnn.allow_tf32 = allowed


def _alone(device: torch.device, operator: Callable[[], Tensor]) -> Callable[[], Tensor]:
    """An event while the result lives keeps a lazy device from fusing or dropping the repeats."""
    if device.type == "cpu":
        return operator
    event = torch.get_device_module(device).Event()

    def step() -> Tensor:
        result = operator()
        event.record()
        return result

    return step


def _matrix(side: int, device: torch.device, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(side, side, device=device).to(dtype)


def _gemm(dtype: torch.dtype, device: torch.device, size: Size) -> Task:
    side = 4096 if size == "full" else 256
    a, b = _matrix(side, device, dtype), _matrix(side, device, dtype)
    return Task(_alone(device, lambda: a @ b), flops=2 * side**3)


def _product(product: Product, device: torch.device, size: Size) -> Task:
    """There are many, and their times are steady, so each gets little time."""
    product = product if size == "full" else product.shrunk()
    a, b = product.factors(device)
    result = a @ b
    flops = 2 * product.m * product.n * product.k
    return Task(lambda: torch.mm(a, b, out=result), share=0.2, flops=flops)


def _streaming(
    operator: Callable[..., Tensor], inputs: int, outputs: int, device: torch.device, size: Size
) -> Task:
    """An operator bound by memory, which reads and writes that many whole matrices."""
    matrices = [_matrix(16384 if size == "full" else 512, device) for _ in range(inputs)]
    moved = (inputs + outputs) * matrices[0].nbytes
    return Task(_alone(device, lambda: operator(*matrices)), bytes_moved=moved)


def _transform(length: int, device: torch.device, size: Size) -> Task:
    rows = (2**24 if size == "full" else 2**16) // length
    signals = torch.randn(rows, length, dtype=torch.complex64, device=device)
    return Task(_alone(device, lambda: torch.fft.fft(signals)), bytes_moved=2 * signals.nbytes)


def _small_matrices(operator: Callable[..., Tensor], device: torch.device, size: Size) -> Task:
    roots = torch.randn(4096 if size == "full" else 16, 16, 16)
    matrices = (roots @ roots.mT + 16 * torch.eye(16)).to(device)
    return Task(_alone(device, lambda: operator(matrices)))


def _small_add(device: torch.device, size: Size) -> Task:
    total, one = torch.zeros(64, device=device), torch.ones(64, device=device)

    def step() -> None:
        nonlocal total
        total = total + one

    return Task(step, host_only=True)


def _small_read(device: torch.device, size: Size) -> Task:
    one = torch.ones((), device=device)
    return Task(lambda: (one + one).item())


Builder = Callable[[torch.device, Size], Task]

MICRO: dict[str, Builder] = {
    "gemm_fp32": partial(_gemm, torch.float32),
    "gemm_fp16": partial(_gemm, torch.float16),
    "gemm_bf16": partial(_gemm, torch.bfloat16),
    "add": partial(_streaming, torch.add, 2, 1),
    "gelu": partial(_streaming, F.gelu, 1, 1),
    "sum_all": partial(_streaming, torch.sum, 1, 0),
    "sum_rows": partial(_streaming, lambda x: x.sum(1), 1, 0),
    "sum_columns": partial(_streaming, lambda x: x.sum(0), 1, 0),
    "softmax": partial(_streaming, lambda x: x.softmax(1), 1, 1),
    "layer_norm": partial(_streaming, lambda x: F.layer_norm(x, x.shape[1:]), 1, 1),
    "small_add_host": _small_add,
    "small_add_item": _small_read,
}
NUMERICS: dict[str, Builder] = {
    **{f"fft_{length}": partial(_transform, length) for length in (400, 1024, 65536)},
    "cholesky_16": partial(_small_matrices, torch.linalg.cholesky_ex),
    "inverse_16": partial(_small_matrices, torch.linalg.inv_ex),
}
OPERATORS = MICRO | NUMERICS | {name: partial(_product, one) for name, one in PRODUCTS.items()}
_SCIENTIFIC = ("fourier_fp32", "gaussian_process_fp32")
GROUPS = {
    "workloads": list(WORKLOADS),
    "zoo": list(JOBS),
    "everyday": [name for name in JOBS if name not in _SCIENTIFIC],
    "micro": list(MICRO),
    "numerics": list(NUMERICS),
    "gemms": list(PRODUCTS),
}
