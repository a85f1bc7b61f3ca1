"""torch.fft, stft and istft."""

import pytest
import torch
from oracle import assert_matches, check, gapped
from overrides import tuned
from torch import fft


def relative_error(got, exact):
    return ((got.cpu() - exact).abs().square().mean() / exact.abs().square().mean()).sqrt().item()


# Powers of two, mixed radices, small primes, Bluestein's method, and each of those in stages.
@pytest.mark.parametrize("length", [1, 2, 8, 400, 1024, 2 * 7 * 61, 67, 1009, 65536, 3**9, 10007])
def test_transforms_are_as_accurate_as_the_cpus(length):
    x = torch.randn(3, length, dtype=torch.complex64)
    exact = fft.fft(x.to(torch.complex128))
    allowed = max(2 * relative_error(fft.fft(x), exact), 2**-23)
    assert relative_error(fft.fft(x.to("keel")), exact) <= allowed


@pytest.mark.modes
@pytest.mark.parametrize("length", [1, 30, 45, 67])
@pytest.mark.parametrize("capacity", [16, None])
def test_each_kind_with_its_gradient(length, capacity):
    real = gapped(torch.randn(2, length, 3)).requires_grad_()
    with tuned(fft_capacity=capacity):
        for function in (fft.fft, fft.rfft, fft.ihfft):
            check(function, real, dim=1, norm="ortho")
        pairs = torch.randn(2, length, 3, dtype=torch.complex64, requires_grad=True)
        for function in (fft.ifft, fft.irfft, fft.hfft):
            check(function, pairs, n=length, dim=1, norm="ortho")


@pytest.mark.parametrize("function", [fft.fftn, fft.ifftn, fft.rfftn, fft.irfftn, fft.hfftn])
def test_several_dimensions(function):
    x = torch.randn(4, 3, 6, 5).permute(2, 0, 3, 1).requires_grad_()
    check(function, x, s=(5, 8, 3), dim=(2, 0, 1), norm="ortho")


def test_a_nan_stays_in_its_own_transform():
    x = torch.randn(4, 16)
    x[1, 3] = torch.nan
    check(lambda x: fft.rfft(x)[[0, 2, 3]], x)


@pytest.mark.parametrize("length", [12, 67])
def test_double_precision(length):
    x = torch.randn(2, length, dtype=torch.float64)
    check(lambda x: fft.irfft(fft.rfft(x), length), x, tolerance=(0, 1e-14))
    check(fft.rfft, x, tolerance=(0, 1e-13))


def test_a_spectrogram_and_back():
    def both_ways(wave, window):
        spectrum = torch.stft(wave, 40, 16, window=window, return_complex=True)
        return spectrum.abs(), torch.istft(spectrum * 0.5, 40, 16, window=window, length=400)

    check(both_ways, torch.randn(2, 400, requires_grad=True), torch.hann_window(40))


def test_an_empty_batch_and_a_given_output():
    assert fft.rfft(torch.empty(0, 8, device="keel")).shape == (0, 5)
    check(fft.rfft, torch.randn(3, 8), out=gapped(torch.zeros(3, 5, dtype=torch.complex64)))


def test_autocast_widens_transforms():
    x = torch.randn(4, 8).bfloat16()
    with torch.autocast("keel", torch.bfloat16):
        assert_matches(fft.rfft(x.to("keel")), fft.rfft(x.float()))
