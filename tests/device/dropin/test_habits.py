"""TorchScript, operators of a script's own, and CUDA's controls, under the drop-in."""

import io

import pytest
import torch
from torch import nn

pytestmark = [pytest.mark.usefixtures("drop_in"), pytest.mark.filterwarnings("ignore:.*torch.jit")]


def moved(x, where: str):
    if x.dim() > 0:
        x = x.to(where)
    return x + torch.ones(2).to("cuda") + torch.ones(2).cuda()


class Moving(nn.Module):
    def __init__(self):
        super().__init__()
        self.where = "cuda:0"

    def forward(self, x):
        return moved(x, self.where)


def test_torchscript_moves_tensors_to_cuda():
    model = torch.jit.script(nn.Sequential(Moving()))
    loaded = torch.jit.load(io.BytesIO(model.save_to_buffer()))
    for call in (model, getattr(model, "0"), loaded, lambda x: torch.jit.script(moved)(x, "cuda")):
        for _ in range(3):  # the executor optimizes a graph once it has seen it run
            x = torch.ones(2, requires_grad=True)
            y = call(x)
            y.sum().backward()
            assert y.is_keel and (y.tolist(), x.grad.tolist()) == ([3, 3], [1, 1])


def test_a_scripts_custom_operator_for_cuda_runs_on_keel():
    @torch.library.custom_op("habits::scaled", mutates_args=(), device_types="cpu")
    def scaled(x: torch.Tensor) -> torch.Tensor:
        return x * 2

    @scaled.register_kernel("cuda")
    def _(x):
        return x * 3

    assert [scaled(torch.ones(1, device=name)).item() for name in ("cpu", "cuda")] == [2, 3]


def test_only_a_scripts_own_kernels_are_taken():
    with torch.library._scoped_library("kernels", "DEF") as library:
        for name in ("mine", "theirs"):
            library.define(f"{name}(Tensor x) -> Tensor")
        library.impl("mine", lambda x: x * 3, "CUDA")
        library.impl("mine", lambda x: x * 4, "MPS")
        library.impl("theirs", nn.functional.relu, "CUDA")
        assert torch.ops.kernels.mine(torch.ones(1).cuda()).item() == 3
        assert not torch._C._dispatch_has_kernel_for_dispatch_key("kernels::theirs", "PrivateUse1")


def test_the_name_of_a_tensors_type_answers_to_cuda():
    def scaled(x):
        is_cudas = "cuda" in x.type() and x.type() == "torch.cuda.FloatTensor"
        return (x * (2 if is_cudas else 1)).type(x.type())

    for call in (scaled, torch.compile(scaled, backend="eager", fullgraph=True)):
        assert [call(torch.ones(1, device=name)).item() for name in ("cuda", "cpu")] == [2, 1]


def test_cudas_controls_are_accepted():
    torch.cuda.check_error(torch.cuda.cudart().cudaProfilerStart())
    with torch.autograd.profiler.emit_nvtx(record_shapes=True):
        assert torch.ones(1).cuda().item() == 1
    torch.backends.cuda.cufft_plan_cache[0].max_size = 4
    torch.backends.cuda.cufft_plan_cache.clear()
    torch.cuda.Stream(priority=torch.cuda.Stream.priority_range()[1])
    with pytest.raises(AttributeError, match="cudaHostRegister is a call to CUDA's driver"):
        torch.cuda.cudart().cudaHostRegister(0, 0, 0)
