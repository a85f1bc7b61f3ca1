"""Trains torchaudio's Conformer with CTC, on features that its transforms make on the device."""

import torch
import torch.nn.functional as F
from reporting import DEVICE, report, train
from torchaudio import models, transforms

torch.manual_seed(0)
tones = torch.sin(torch.arange(8000) * torch.tensor([[0.1], [0.3]])) + 0.1 * torch.randn(2, 8000)
features = torch.nn.Sequential(
    transforms.Resample(16000, 8000),
    transforms.MFCC(8000, 16, melkwargs={"n_fft": 256, "n_mels": 24}),
    transforms.ComputeDeltas(),
).to(DEVICE)(tones.to(DEVICE))
model = models.Conformer(16, 2, 32, 1, depthwise_conv_kernel_size=3).to(DEVICE)
lengths = torch.tensor([features.size(-1), 20], device=DEVICE)
labels = torch.tensor([[1, 2, 3], [3, 3, 4]], device=DEVICE)


def loss():
    scores, _ = model(features.mT, lengths)
    return F.ctc_loss(scores.log_softmax(-1).transpose(0, 1), labels, lengths, lengths * 0 + 3)


losses = train(model, loss)
with torch.inference_mode():
    report(features.device, losses, model.eval()(features.mT, lengths)[0][0])
