"""Keel's kernels for bitsandbytes, against the library's own for the CPU."""

import copy
import subprocess
import sys
from functools import partial
from pathlib import Path

import bitsandbytes as bnb
import peft
import pytest
import torch
import torch_keel  # noqa: F401
from bitsandbytes import functional
from bitsandbytes.autograd._functions import MatMul8bitLt
from oracle import assert_matches
from safetensors.torch import load_file
from torch.utils.checkpoint import checkpoint
from transformers import AutoModelForCausalLM, AutoTokenizer, BitsAndBytesConfig

SMOL = "HuggingFaceTB/SmolLM2-135M-Instruct"


@pytest.fixture(autouse=True)
def no_fallback():
    torch.manual_seed(0)
    before = torch.keel.stats()["cpu_fallbacks"]
    yield
    assert torch.keel.stats()["cpu_fallbacks"] == before


def with_gradients(layer, x):
    x = x.clone().requires_grad_()
    result = layer(x)
    upstream = torch.linspace(-1, 1, result.numel()).view(result.shape)
    return result, *torch.autograd.grad(result, (x, layer.bias), upstream.to(result))


@pytest.mark.parametrize("kind", ["nf4", "fp4"])
@pytest.mark.parametrize(
    ("shape", "block_size", "storage"),
    [((40, 192), 64, torch.uint8), ((7, 45), 128, torch.float32)],
)
def test_4bit_codes_are_the_librarys(kind, shape, block_size, storage):
    weights = torch.randn(shape).bfloat16()

    def there_and_back(weights):
        codes, state = functional.quantize_4bit(
            weights, blocksize=block_size, quant_type=kind, quant_storage=storage
        )
        into = functional.dequantize_4bit(codes, state)
        return codes.view(torch.uint8), state.absmax, into

    with torch.compiler.set_stance("force_eager"):  # the library would compile its CPU path
        want = there_and_back(weights)
    assert_matches(there_and_back(weights.keel()), want, tolerance=(0, 0))


def test_8bit_codes_are_as_near_as_the_librarys():
    values = torch.randn(5000)
    codes, state = functional.quantize_blockwise(values.keel(), blocksize=256)
    got = functional.dequantize_blockwise(codes, state, out=torch.empty(5000, device="keel"))
    want = functional.dequantize_blockwise(*functional.quantize_blockwise(values, blocksize=256))
    assert ((got.cpu() - values).abs() <= (want - values).abs() + 1e-6).all()


@pytest.mark.parametrize("rows", [1, 20])
@pytest.mark.parametrize(("kind", "nested"), [("nf4", True), ("fp4", False)])
def test_a_4bit_layer_from_the_cpu(kind, nested, rows):
    layer = bnb.nn.Linear4bit(192, 136, compress_statistics=nested, quant_type=kind).to("cpu")
    x = torch.randn(1, rows, 192)
    want = with_gradients(layer, x)
    layer.to("keel")
    assert_matches(with_gradients(layer, x.keel()), want)
    weights = layer.weight.t()
    got = functional.gemv_4bit(x.keel(), weights, state=layer.weight.quant_state) + layer.bias
    assert_matches(got, want[0])
    layer.compile(fullgraph=True)
    assert_matches(with_gradients(layer, x.keel()), want)
    with torch.autocast("keel", torch.bfloat16):
        assert bnb.matmul_4bit(x.keel(), weights, layer.weight.quant_state).dtype == torch.bfloat16
        assert_matches(with_gradients(layer, x.keel()), want, tolerance=(2e-2, 2e-2))


def test_a_4bit_layer_makes_no_full_size_copy():
    layer = bnb.nn.Linear4bit(2048, 2048, quant_type="nf4").to("keel")
    x = torch.randn(16, 2048, device="keel")
    before = torch.keel.memory_allocated()
    torch.keel.reset_peak_memory_stats()
    with_gradients(layer, x)
    assert torch.keel.max_memory_allocated() - before < layer.weight.nbytes


def test_a_second_derivative_through_a_4bit_layer():
    layer = bnb.nn.Linear4bit(64, 32).to("cpu")
    values = torch.randn(20, 64)

    def penalty_gradient(x):
        (slope,) = torch.autograd.grad(layer(x.requires_grad_()).sin().sum(), x, create_graph=True)
        return torch.autograd.grad(slope.square().sum(), x)

    want = penalty_gradient(values.clone())
    layer.to("keel")
    assert_matches(penalty_gradient(values.keel()), want)


@pytest.fixture
def cpu_rounds_activations(monkeypatch):
    """In training, the library multiplies by dequantized weights on the CPU and on no GPU."""
    monkeypatch.setattr(bnb.autograd._functions, "MatMul8bitFp", MatMul8bitLt)


@pytest.mark.parametrize("threshold", [0.0, 3.0])
def test_an_int8_layer(threshold, cpu_rounds_activations):
    layer = bnb.nn.Linear8bitLt(96, 40, has_fp16_weights=False, threshold=threshold)
    on_keel, x = copy.deepcopy(layer).to("keel"), torch.randn(2, 10, 96)
    x[0, 0] = 0
    want = with_gradients(layer.to("cpu"), x)
    assert_matches(on_keel.weight.data, layer.weight.data)
    assert_matches(with_gradients(on_keel, x.keel()), want)


def small_smol(device, **quantization):
    return AutoModelForCausalLM.from_pretrained(
        SMOL,
        num_hidden_layers=2,
        quantization_config=BitsAndBytesConfig(**quantization),
        dtype=torch.float32,
        device_map=device,
    )


def test_an_int8_model_has_the_loss_of_the_cpus_int8_kernels():
    tokens = torch.randint(1000, (1, 12))
    got, want = (
        model(tokens.to(model.device), labels=tokens.to(model.device)).loss
        for model in (
            small_smol("keel", load_in_8bit=True).train(),
            small_smol("cpu", load_in_8bit=True).eval(),
        )
    )
    assert_matches(got, want, tolerance=(1e-4, 0))


def test_compiled_qlora_with_checkpointing_has_the_cpus_gradients():
    batches = torch.randint(1000, (5, 1, 12))

    def gradients(device):
        nf4 = {"bnb_4bit_quant_type": "nf4", "bnb_4bit_use_double_quant": True}
        base = small_smol("cpu", load_in_4bit=True, **nf4)
        base.enable_input_require_grads()
        torch.manual_seed(0)
        adapters = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
        model = peft.get_peft_model(base, adapters).to(device).train()
        if device == "keel":
            for layer in base.model.layers:
                compiled = torch.compile(layer.forward, fullgraph=True)
                layer.forward = partial(checkpoint, compiled, use_reentrant=False)
        trained = [p for p in model.parameters() if p.requires_grad]
        for tokens in batches.to(device):  # the later calls are replayed
            loss = base.model(tokens, use_cache=False).last_hidden_state.sin().mean()
            yield torch.cat([each.flatten() for each in torch.autograd.grad(loss, trained)]).cpu()

    for got, want in zip(gradients("keel"), gradients("cpu"), strict=True):
        assert (got - want).norm() < 1e-4 * want.norm()


def test_int8_weights_that_train():
    layer = bnb.nn.Linear8bitLt(96, 96, bias=False, threshold=3.0).half().to("keel")
    x = torch.randn(96, 96).half()
    layer(x.keel()).sum().backward()
    want = x.float().sum(0).expand(96, -1)
    assert (layer.weight.grad.cpu() - want).norm() < 0.02 * want.norm()


OPTIMIZERS = {
    "PagedAdamW8bit": {},
    "PagedAdamW32bit": {},
    "Adam8bit": {"weight_decay": 0.1},
    "PagedLion8bit": {"weight_decay": 0.1},
    "PagedAdEMAMix8bit": {},
    "AdEMAMix32bit": {"t_alpha": 5, "t_beta3": 5},
    "SGD8bit": {"momentum": 0.9, "weight_decay": 0.1},
    "RMSprop8bit": {},
    "Adagrad8bit": {"weight_decay": 0.1},
    "LAMB": {},
    "LARS": {"momentum": 0.9},
}


@pytest.mark.filterwarnings("ignore:Paged optimizers are not supported on cpu")
@pytest.mark.filterwarnings("error:Paged optimizers are not supported on keel")
@pytest.mark.parametrize("name", OPTIMIZERS)
def test_an_optimizer_steps_as_on_the_cpu_from_the_cpus_checkpoint(name):
    def make(parameters):
        return getattr(bnb.optim, name)(parameters, lr=0.01, **OPTIMIZERS[name])

    channels_last = torch.randn(23, 3, 3, 24).permute(0, 3, 1, 2)
    parameters = [torch.randn(70, 71), torch.randn(9), channels_last]
    theirs = make(parameters)
    for step in range(3):
        copies = [p.keel() for p in parameters]
        ours = make(copies)
        if step:
            ours.load_state_dict(theirs.state_dict())
        for p, other in zip(parameters, copies, strict=True):
            p.grad = torch.randn_like(p)
            other.grad = p.grad.keel()
        theirs.step()
        ours.step()
        assert_matches(copies, parameters)
        for key, want in theirs.state[parameters[0]].items():
            got = ours.state[copies[0]][key]
            if isinstance(want, torch.Tensor) and want.dtype == torch.uint8:
                assert_nearly_the_same_values(got.cpu(), want, theirs.state[parameters[0]], key)
            else:
                assert_matches(got, want)


def assert_nearly_the_same_values(got, want, state, key):
    """The CPU's kernel rounds a scaled value to 16 bits before it looks for its code."""
    table = state[key.replace("state", "qmap")]
    apart = (table[got.long()] - table[want.long()]).abs()
    assert ((apart < 2**-14) | ((got.int() - want).abs() == 1)).all()
    assert (apart > 2**-14).float().mean() < 0.02


@pytest.mark.parametrize(
    "imports",
    [
        "import torch_keel, bitsandbytes",
        "import bitsandbytes, torch_keel",
        "import torch_keel; torch_keel.dropin.enable(); import bitsandbytes",
    ],
)
def test_any_order_of_imports(imports):
    program = f"""{imports}; import torch
assert "keel" in bitsandbytes.supported_torch_devices
assert torch._C._dispatch_has_kernel_for_dispatch_key("bitsandbytes::gemm_4bit", "PrivateUse1")
assert hasattr(bitsandbytes.cextension.lib._lib, "cquantize_blockwise_cpu_fp32")
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_entry_point_loads_keel_into_no_other_program():
    program = """import sys, bitsandbytes
from importlib.metadata import entry_points
assert "keel" in entry_points(group="bitsandbytes.backends").names
assert "torch_keel" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_the_entry_point_is_enough():
    program = """from torch_keel._hooks import imports
del imports._waiting["bitsandbytes"]
import bitsandbytes
assert "keel" in bitsandbytes.supported_torch_devices
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_qlora_through_trl_follows_the_cpu(run_job):
    want, got = (run_job(route, "qlora.py") for route in ("cpu", "keel run"))
    assert got["losses"][-1] < 0.9 * got["losses"][0]
    assert got["losses"] == pytest.approx(want["losses"], rel=2e-3)
    largest = max(map(abs, want["outputs"]))
    assert got["outputs"] == pytest.approx(want["outputs"], abs=1e-2 * largest)


def test_the_example_trains_and_saves_its_adapters(launch, tmp_path, monkeypatch):
    AutoModelForCausalLM.from_pretrained(SMOL, num_hidden_layers=2).save_pretrained(tmp_path)
    AutoTokenizer.from_pretrained(SMOL).save_pretrained(tmp_path)
    (tmp_path / "text.txt").write_text("But soft, what light through yonder window breaks?\n" * 9)
    examples = Path(__file__).parents[2] / "examples"
    monkeypatch.setenv("PYTHONPATH", str(examples))
    sizes = ("--steps", 2, "--context", 16, "--sample", 2)
    inputs = ("--model", tmp_path, "--data", tmp_path / "text.txt")
    monkeypatch.setenv("TORCH_LOGS", "graph_code")
    folder = launch("import", examples / "qlora.py", *sizes, *inputs)
    assert "gemm_4bit" in (folder / "stderr.txt").read_text()  # the layers were compiled
    adapters = load_file(folder / "adapter/adapter_model.safetensors")
    assert len(adapters) == 2 * 7 * 2 and all(weight.any() for weight in adapters.values())
