"""What makes Keel compile its kernels at real sizes. compilers.py runs this on each driver.

To cover a new kernel, add a function with @case. It takes a dtype, and tensors are made on Keel
by default. Nothing is computed and a read gives any value, so it must not depend on values.
"""

import os
import re
import runpy
import sys
import traceback
from contextlib import suppress
from dataclasses import replace
from functools import partial

import torch
import torch.nn.functional as F
import torch_keel
from torch import nn
from torch_keel.bench import workloads

DTYPES = {"fp32": torch.float32, "fp16": torch.float16, "bf16": torch.bfloat16}
CASES = {}


def case(function, *, name=None, dtypes=DTYPES):
    for label in dtypes:
        CASES[f"{name or function.__name__}.{label}"] = partial(function, DTYPES[label])
    return function


fp32_case = partial(case, dtypes=["fp32"])


def tensor(dtype, *sizes, layout=torch.contiguous_format):
    return torch.empty(sizes, dtype=dtype, memory_format=layout).requires_grad_()


def backward(result):
    result.backward(torch.empty_like(result))
    torch.keel.synchronize()


def layer(dtype, module, *sizes, layout=torch.contiguous_format):
    module.to(dtype=dtype, memory_format=layout)
    backward(module(tensor(dtype, *sizes, layout=layout)))


def autocast(dtype):
    return torch.autocast("keel", dtype, enabled=dtype != torch.float32)


# --- Each family by itself, at the sizes that select its different kernels ---


@case
def product(dtype):
    backward(tensor(dtype, 4096, 4096) @ tensor(dtype, 4096, 4096))


@case
def product_shapes(dtype):
    layer(dtype, nn.Linear(768, 3072), 8192, 768)
    layer(dtype, nn.Linear(784, 512), 64, 784)
    layer(dtype, nn.Linear(512, 10), 64, 512)
    backward(tensor(dtype, 96, 197, 64) @ tensor(dtype, 96, 197, 64).mT)


@case
def product_few_rows(dtype):
    for rows in (1, 8):
        layer(dtype, nn.Linear(4096, 4096), rows, 4096)


@case
def product_grouped(dtype):
    ends = torch.empty(8, dtype=torch.int32)
    backward(torch._grouped_mm(tensor(dtype, 8192, 1024), tensor(dtype, 8, 512, 1024).mT, ends))


def codes(*sizes, dtype=torch.uint8):
    return torch.empty(sizes, dtype=dtype)


@case
def quantized_products(dtype):
    side, blocks = 4096, 4096 * 4096 // 64
    nf4 = (codes(side * side // 2), (side, side), codes(blocks), torch.empty(16), 64)
    nested = (torch.empty(blocks // 256), torch.empty(256), torch.empty(()))
    int8 = (codes(side, side, dtype=torch.int8), torch.empty(side, dtype=dtype))
    packed = torch._convert_weight_to_int4pack(codes(side, side // 2), 8)
    for rows in (1, 8, 32, 3072):
        x = torch.empty(rows, side, dtype=dtype)
        results = [torch._weight_int4pack_mm(x, packed, 128, x.new_empty(side // 128, side, 2))]
        for transposed in (True, False) if rows == 3072 else (True,):
            results.append(torch.ops.keel._multiply_4bit(x, *nf4, transposed, None, *nested))
            results.append(torch.ops.keel._multiply_8bit(x, *int8, transposed))
        torch.keel.synchronize()


@case
def quantized_blocks(dtype):
    values = torch.empty(2**24, dtype=dtype)
    for table, block_size in ((torch.empty(16), 64), (torch.empty(256), 256)):
        blocks = torch.ops.keel._quantize_blocks(values, table, block_size)
        values = torch.ops.keel._dequantize_blocks(*blocks, table, block_size, values.shape, dtype)
    for rule, count in (("adam", 2), ("ademamix", 3), ("lion", 1)):
        states = [codes(2**24) for _ in range(count)], [torch.empty(2**16) for _ in range(count)]
        numbers = ((0.9, 0.99, 0.999), 5.0, 1e-8, 1e-3, 0.01, 1.0, 1)
        gradient = torch.empty_like(values)
        torch.ops.keel._blockwise_step(rule, values, gradient, *states, [table] * count, *numbers)
    torch.keel.synchronize()


@fp32_case
def quantized_integers(dtype):
    a = codes(4096, 4096, dtype=torch.int8)
    results = [torch._int_mm(a, b) for b in (a, a.T)]
    torch.keel.synchronize()
    return results


@fp32_case
def product_in_pairs(dtype):
    torch.set_float32_matmul_precision("high")
    try:
        product(dtype)
    finally:
        torch.set_float32_matmul_precision("highest")


@case
def convolution(dtype):
    layer(dtype, nn.Conv2d(128, 256, 3, stride=2, padding=1), 64, 128, 28, 28)
    layer(dtype, nn.Conv2d(128, 128, 3, padding=1), 64, 128, 28, 28)
    layer(dtype, nn.Conv2d(3, 64, 7, stride=2, padding=3), 32, 3, 224, 224)


@case
def convolution_channels_last(dtype):
    last = torch.channels_last
    layer(dtype, nn.Conv2d(128, 128, 3, padding=1), 64, 128, 28, 28, layout=last)
    layer(dtype, nn.Conv2d(256, 1024, 1), 64, 256, 14, 14, layout=last)


@case
def convolution_depthwise(dtype):
    layer(dtype, nn.Conv2d(96, 96, 3, padding=1, groups=96), 32, 96, 56, 56)
    layer(dtype, nn.Conv2d(96, 96, 7, padding=3, groups=96), 32, 96, 56, 56)


@case
def convolution_thin(dtype):
    layer(dtype, nn.Conv2d(128, 3, 3, padding=1), 32, 128, 64, 64)
    layer(dtype, nn.Conv1d(64, 64, 31, padding=15, groups=64), 32, 64, 1000)
    layer(dtype, nn.Conv3d(4, 32, 3, padding=1), 2, 4, 64, 64, 64)


def attend(dtype, head, **options):
    operands = (tensor(dtype, 4, 8, 1024, head) for _ in range(3))
    backward(F.scaled_dot_product_attention(*operands, **options))


for size in (48, 64, 128, 256):
    case(partial(attend, head=size, is_causal=True), name=f"attention_{size}")


@case
def attention_masked(dtype):
    attend(dtype, 64, attn_mask=torch.empty(4, 1, 1024, 1024, dtype=dtype), dropout_p=0.1)


@case
def attention_packed(dtype):
    offsets = torch.empty(9, dtype=torch.int32)
    for head, cap in ((64, 0.0), (128, 0.0), (256, 50.0)):
        operands = (tensor(dtype, 4096, 8, head) for _ in "qkv")
        options = offsets, offsets, 1024, 0.0, None, 512, 0, cap, None
        backward(torch.ops.keel._packed_attention(*operands, *options)[0])


@case
@torch.no_grad()
def attention_decoding(dtype):
    keys = tensor(dtype, 1, 8, 8192, 128)
    F.scaled_dot_product_attention(tensor(dtype, 1, 32, 1, 128), keys, keys, enable_gqa=True)


@case
def recurrent(dtype):
    """Each form of step."""
    for kind, batch, units in ((nn.LSTM, 8, 64), (nn.GRU, 16, 256), (nn.LSTM, 512, 1024)):
        module = kind(units, units, bidirectional=True).to(dtype)
        backward(module(tensor(dtype, 8, batch, units))[0])


@case
def scatter(dtype):
    rows = torch.empty(100_000, dtype=torch.int64)
    backward(tensor(dtype, 10_000, 256).index_add(0, rows, tensor(dtype, 100_000, 256)))


@case
def attention_flex(dtype):
    from torch.nn.attention.flex_attention import create_block_mask, flex_attention

    slopes = torch.empty(16)
    blocks = create_block_mask(
        lambda b, h, q, k: (q - k).abs() < 256, None, None, 2048, 2048, "keel"
    )
    for head, modify in (
        (64, lambda score, b, h, q, k: score + slopes[h] * (k - q)),
        (64, lambda score, b, h, q, k: 50 * torch.tanh(score / 50)),
        (128, lambda score, b, h, q, k: 50 * torch.tanh(score / 50)),
    ):
        backward(flex_attention(*(tensor(dtype, 2, 16, 2048, head) for _ in "qkv"), modify, blocks))


@case
def norm(dtype):
    layer(dtype, nn.LayerNorm(768), 8192, 768)
    layer(dtype, nn.RMSNorm(4096), 2048, 4096)
    layer(dtype, nn.BatchNorm2d(128), 64, 128, 28, 28)
    layer(dtype, nn.GroupNorm(32, 128), 32, 128, 64, 64)


@case
def softmax(dtype):
    backward(tensor(dtype, 8192, 1024).softmax(-1))
    backward(F.cross_entropy(tensor(dtype, 1024, 50257), torch.empty(1024, dtype=torch.int64)))
    backward(tensor(dtype, 2, 1024).softmax(-1))
    backward(F.layer_norm(tensor(dtype, 1, 4096), (4096,), tensor(dtype, 4096)))


@case
def chunked_loss(dtype):
    target, losses, share = torch.empty(256, dtype=torch.int64), torch.empty(256), torch.empty(())
    for classes in (1000, 50257, 256_000):
        logits = tensor(dtype, 256, classes).detach()
        for cap in (None, 30.0):
            in_place = torch.ops.keel._cross_entropy_in_place
            in_place(logits, losses, target, share, classes, -100, 1.0, cap)


# --- The reference workloads ---


def train(dtype, model, loss):
    """One step, as a user of that dtype takes it: under autocast, and with a scaler for fp16."""
    optimizer = torch.optim.AdamW(p for p in model.parameters() if p.requires_grad)
    scaler = torch.amp.GradScaler("keel", enabled=dtype == torch.float16)
    with autocast(dtype):
        value = loss()
    scaler.scale(value).backward()
    scaler.step(optimizer)
    scaler.update()


def vision_workload(name, dtype):
    with torch.device("cpu"):
        job = workloads.WORKLOADS[name]("keel", "full")
        batch = job.batch(0)
    job.loss = autocast(dtype)(job.loss)
    job.step(*batch)


for name in ("quickstart", "autoencoder", "mnist_cnn", "resnet10"):
    case(partial(vision_workload, name), name=f"workload_{name}")


class BlankDecoder(workloads.Decoder):
    def _initialise(self):
        """Weights that nothing reads need no values."""


def decoder_workload(config, dtype):
    """One of its equal layers, and at most 4,096 tokens, which select the same kernels."""
    config = replace(config, layers=1, batch=min(config.batch, 4096 // config.seq))
    config = replace(config, vocab=min(config.vocab, 64_000))
    model = BlankDecoder(config, "keel", dtype if config.gemma else torch.float32)
    tokens = torch.empty(config.batch, config.seq, dtype=torch.int64)
    with autocast(torch.float32 if config.gemma else dtype):
        loss = F.cross_entropy(model(tokens).flatten(0, 1).float(), tokens.flatten())
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1.0)
    torch.optim.AdamW(model.parameters()).step()


case(partial(decoder_workload, workloads.LLAMA_15M), name="workload_llama15m")
case(partial(decoder_workload, workloads.LLAMA_110M), name="workload_llama110m")
case(partial(decoder_workload, workloads.GEMMA_2B), name="workload_gemma2b")


@case
def workload_maskrcnn(dtype):
    """Its parts, since the whole chooses boxes by their values."""
    from torchvision import ops
    from torchvision.models.detection import maskrcnn_resnet50_fpn

    model = maskrcnn_resnet50_fpn(weights=None, weights_backbone=None, num_classes=2)
    heads = model.roi_heads

    def loss():
        levels = list(model.backbone(torch.empty(2, 3, 800, 1088)).values())
        with suppress(torch.OutOfMemoryError):  # it reads the size of its result
            ops.nms(torch.empty(4000, 4), torch.empty(4000), 0.7)
        boxes = ops.roi_align(levels[0], torch.empty(1024, 5), 7, sampling_ratio=2)
        masks = ops.roi_align(levels[0], torch.empty(64, 5), 14, sampling_ratio=2)
        scores, offsets = model.rpn.head(levels)
        results = [*scores, *offsets, *heads.box_predictor(heads.box_head(boxes))]
        results.append(heads.mask_predictor(heads.mask_head(masks)))
        return sum(each.float().mean() for each in results)

    train(dtype, model, loss)


# --- Everyday models ---


def classify(name, dtype, layout=torch.contiguous_format):
    from torchvision.models import get_model

    with torch.device("meta"):  # some initialisers draw until the values suit them
        model = get_model(name)
    model.to_empty(device="keel").to(memory_format=layout)
    images = torch.empty(32, 3, 224, 224, memory_format=layout)
    labels = torch.empty(32, dtype=torch.int64)
    train(dtype, model, lambda: F.cross_entropy(model(images), labels))


case(partial(classify, "resnet50", layout=torch.channels_last), name="model_resnet50")
case(partial(classify, "mobilenet_v3_large"), name="model_mobilenet")
case(partial(classify, "convnext_tiny"), name="model_convnext")
case(partial(classify, "vit_b_16"), name="model_vit")


def encode(dtype, batch, length, words, **masks):
    embed, head = nn.Embedding(words, 768), nn.Linear(768, words)
    block = nn.TransformerEncoderLayer(768, 12, 3072, activation="gelu", batch_first=True)
    ids = torch.empty(batch, length, dtype=torch.int64)
    train(
        dtype,
        nn.ModuleList([embed, block, head]),
        lambda: F.cross_entropy(head(block(embed(ids), **masks)).flatten(0, 1), ids.flatten()),
    )


@case
def model_bert(dtype):
    encode(dtype, 16, 256, 30522, src_key_padding_mask=torch.empty(16, 256, dtype=torch.bool))


@case
def model_gpt2(dtype):
    encode(dtype, 4, 1024, 50257, src_mask=torch.empty(1024, 1024), is_causal=True)


@case
def model_lora(dtype):
    frozen = nn.Linear(960, 2560, bias=False).requires_grad_(False)
    adapter = nn.Sequential(nn.Linear(960, 16, bias=False), nn.Linear(16, 2560, bias=False))
    x = tensor(dtype, 4096, 960)
    train(dtype, adapter, lambda: F.silu(frozen(x) + adapter(x) * 0.5).mean())


@case
@torch.no_grad()
def model_generation(dtype):
    """A token of a model with a cache of keys, and nucleus sampling."""
    query = F.linear(F.rms_norm(tensor(dtype, 1, 1, 960), (960,)), tensor(dtype, 960, 960))
    keys = torch.cat([tensor(dtype, 1, 5, 95, 64), tensor(dtype, 1, 5, 1, 64)], 2)
    seen = F.scaled_dot_product_attention(query.view(1, 15, 1, 64), keys, keys, enable_gqa=True)
    logits = F.linear(seen.view(1, 960), tensor(dtype, 49152, 960)).float()
    ranked, order = logits.sort()
    dropped = ranked.softmax(-1).cumsum(-1) <= 0.1
    odds = logits.masked_fill(dropped.scatter(1, order, dropped), -torch.inf).softmax(-1)
    (odds / torch.empty_like(odds).exponential_()).argmax(), logits.topk(50)


@case
def model_lstm(dtype):
    model = nn.LSTM(650, 650, 2)
    train(dtype, model, lambda: model(torch.empty(70, 64, 650))[0].mean())


@case
def model_diffusion(dtype):
    def block(inputs, outputs):
        return nn.GroupNorm(32, inputs), nn.SiLU(), nn.Conv2d(inputs, outputs, 3, padding=1)

    model = nn.Sequential(nn.Conv2d(3, 128, 3, padding=1), *block(128, 128), nn.AvgPool2d(2))
    model.extend([*block(128, 256), nn.Upsample(scale_factor=2.0), *block(256, 3)])
    images = torch.empty(32, 3, 64, 64)
    train(dtype, model, lambda: F.mse_loss(model(images), images))


@case
def model_graph(dtype):
    model = nn.Linear(128, 256)
    sources, targets = torch.empty(2, 600_000, dtype=torch.int64)

    def loss():
        nodes = model(torch.empty(170_000, 128))
        sent = nodes.index_select(0, sources) * torch.empty(len(sources), 1, dtype=nodes.dtype)
        summed = torch.zeros_like(nodes).scatter_add(0, targets[:, None].expand_as(sent), sent)
        return summed.relu().mean()

    train(dtype, model, loss)


@case
def model_policy(dtype):
    model = nn.Sequential(nn.Linear(8, 64), nn.Tanh(), nn.Linear(64, 4))
    action = torch.empty(1, dtype=torch.int64)
    train(dtype, model, lambda: model(torch.empty(8)).log_softmax(-1).gather(0, action).sum())


@fp32_case
def model_fourier(dtype):
    x, weight = tensor(dtype, 32, 32, 64, 64), tensor(torch.complex64, 32, 32, 12, 12)
    modes = torch.einsum("bixy,ioxy->boxy", torch.fft.rfft2(x)[..., :12, :12], weight)
    backward(F.gelu(torch.fft.irfft2(modes, s=(64, 64))))


@fp32_case
def transforms(dtype):
    for length in (16, 400, 1024, 1009, 7 * 64, 65536):
        torch.fft.fft(tensor(torch.complex64, 64, length))
    torch.stft(tensor(dtype, 8, 16000), 400, window=tensor(dtype, 400), return_complex=True)


@fp32_case
def model_gaussian_process(dtype):
    points, y = tensor(dtype, 2048, 8), torch.empty(2048, 1)
    factor, _ = torch.linalg.cholesky_ex((points @ points.T).exp())
    backward(torch.cholesky_solve(y, factor).sum() + factor.diagonal().log().sum())


def note(line):
    with open(os.environ["RECORDER_JOURNAL"], "a") as journal:
        journal.write(line + "\n")


def main(pattern, script=None):
    if script:
        CASES.clear()
        case(lambda dtype: runpy.run_path(script, {"dtype": dtype}), name="script")
    torch_keel._C.set_tuned("fusion.at_once", 1)
    for name in filter(re.compile(pattern).search, CASES):
        note(f"case {name}")
        try:
            with torch.device("keel"):
                CASES[name]()
            torch.keel.synchronize()
        except Exception as error:
            traceback.print_exc()
            note(f"error {name}: {error!r:.300}")


if __name__ == "__main__":
    main(*sys.argv[1:])
