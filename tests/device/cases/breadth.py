"""Ordinary PyTorch that leaves dense real tensors. Each must run on the device itself.

A docstring names the public report that the case started from, where there is one.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn


def _leaf(device: str, *shape: int, dtype: torch.dtype = torch.float32) -> Tensor:
    return torch.randn(shape, dtype=dtype).to(device).requires_grad_()


def case_spectrogram_and_back(device: str) -> object:
    """pytorch#126649. 400 is not a power of two."""
    wave, window = _leaf(device, 2, 4000), torch.hann_window(400).to(device)
    spectrum = torch.stft(wave, 400, 160, window=window, return_complex=True)
    again = torch.istft(spectrum * 0.5, 400, 160, window=window, length=4000)
    (spectrum.abs().mean() + again.square().mean()).backward()
    return again, wave.grad


def case_spectral_layer_trains(device: str) -> object:
    """neuraloperator#289. The parameter is complex."""
    weight, field = (
        _leaf(device, 3, 5, 12, 6, dtype=torch.complex64),
        torch.randn(2, 3, 12, 10).to(device),
    )
    optimizer = torch.optim.Adam([weight], 1e-2)
    for _ in range(2):
        optimizer.zero_grad()
        out = torch.fft.irfft2(
            torch.einsum("bixy,ioxy->boxy", torch.fft.rfft2(field), weight), s=(12, 10)
        )
        out.square().mean().backward()
        optimizer.step()
    return out, torch.view_as_real(weight)


def case_rotary_embedding_in_double(device: str) -> object:
    """diffusers#10986."""
    angles = torch.outer(
        torch.arange(300, device=device).double(),
        1e4 ** -torch.linspace(0, 1, 8, device=device, dtype=torch.float64),
    )
    pairs = torch.view_as_complex(torch.randn(300, 8, 2).to(device).double())
    return torch.view_as_real(pairs * torch.polar(torch.ones_like(angles), angles))


def case_gaussian_likelihood(device: str) -> object:
    """gpytorch#2209."""
    points, values = _leaf(device, 40, 3), torch.randn(40, 1).to(device)
    kernel = (-(points[:, None] - points).square().sum(-1)).exp() + torch.eye(40, device=device)
    factor = torch.linalg.cholesky(kernel)
    loss = (values * torch.cholesky_solve(values, factor)).sum() / 2 + factor.diagonal().log().sum()
    loss.backward()
    return loss, points.grad


def case_decompositions(device: str) -> object:
    """What optimizers, flows and initialisers call. Signs are free, so products are compared."""
    matrix = torch.randn(3, 12, 12).to(device) / 4 + 2 * torch.eye(12, device=device)
    q, r = torch.linalg.qr(matrix)
    u, s, vh = torch.linalg.svd(matrix)
    return (
        q @ r,
        s,
        u @ vh,
        torch.linalg.eigvalsh(matrix @ matrix.mT),
        torch.linalg.inv(matrix),
        matrix.slogdet()[1],
    )


def case_fourier_and_cholesky_under_autocast(device: str) -> object:
    signal, weight = torch.ones(4, 8).to(device), torch.eye(8).to(device)
    with torch.autocast(device, torch.bfloat16):
        hidden = signal @ weight
        return torch.fft.rfft(hidden).abs(), torch.linalg.cholesky(weight @ weight)


def case_weights_kept_in_float8(device: str) -> object:
    """pytorch#148420."""
    weight = torch.randn(16, 32).to(device)
    return [weight.to(kind).to(torch.bfloat16) for kind in (torch.float8_e4m3fn, torch.float8_e5m2)]


def case_tokens_kept_in_uint16(device: str) -> object:
    """pytorch#159076."""
    tokens = torch.arange(0, 65000, 500).to(torch.uint16).to(device)
    return (
        tokens[3:90].long(),
        torch.stack([tokens[:8], tokens[8:16]]).int(),
        (tokens == 64500).sum(),
    )


def case_nested_tensor(device: str) -> object:
    """pytorch#127743."""
    nested = torch.nested.nested_tensor([torch.randn(2, 4), torch.randn(5, 4)], device=device)
    return torch.nested.to_padded_tensor(F.relu(nested), 0.0)


def case_encoder_subclass_with_padding(device: str) -> object:
    """In eval mode PyTorch's encoder makes nested tensors by itself."""

    class Layer(nn.TransformerEncoderLayer):
        def forward(self, *args: object, **options: object) -> Tensor:
            return super().forward(*args, **options)

    encoder = nn.TransformerEncoder(Layer(16, 2, 32, batch_first=True), 2).to(device).eval()
    encoder.layers[0].register_forward_hook(lambda *_: None)
    padding = (torch.arange(6) >= torch.tensor([[6], [3]])).to(device)
    with torch.no_grad():
        return encoder(torch.randn(2, 6, 16).to(device), src_key_padding_mask=padding)[~padding]


def case_flex_attention(device: str) -> object:
    """Ascend/pytorch#147."""
    from torch.nn.attention.flex_attention import flex_attention

    query, key, value = torch.randn(3, 1, 2, 32, 16).to(device)
    return flex_attention(
        query,
        key,
        value,
        lambda score, batch, head, row, column: score - 0.1 * (row - column).abs(),
    )


def case_sparse_buffer_in_a_module(device: str) -> object:
    """pytorch#141711."""
    module = nn.Linear(6, 4)
    module.register_buffer("adjacency", (torch.rand(9, 9) < 0.3).float().to_sparse())
    module.to(device)
    out = torch.sparse.mm(module.adjacency, module(torch.randn(9, 6).to(device)))
    out.square().sum().backward()
    return out, module.weight.grad


def case_sparse_embedding_gradient(device: str) -> object:
    """xla#8719."""
    table = nn.Embedding(50, 4, sparse=True).to(device)
    optimizer = torch.optim.SparseAdam(table.parameters(), 0.1)
    table(torch.tensor([3, 3, 41, 7], device=device)).square().sum().backward()
    optimizer.step()
    return table.weight


def case_dlpack_round_trip(device: str) -> object:
    """pytorch#153789."""
    original = torch.arange(6.0).to(device)
    torch.from_dlpack(original).add_(1)
    return original


def case_gradient_penalty_through_attention(device: str) -> object:
    tokens = _leaf(device, 1, 2, 8, 16)
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        out = F.scaled_dot_product_attention(tokens, tokens, tokens)
    (slope,) = torch.autograd.grad(out.sum(), tokens, create_graph=True)
    return torch.autograd.grad(slope.square().mean(), tokens)


def case_forward_mode_through_gru(device: str) -> object:
    gru, sequence = nn.GRU(4, 6).to(device), torch.randn(5, 2, 4).to(device)
    return torch.func.jvp(lambda x: gru(x)[0], (sequence,), (torch.ones_like(sequence),))
