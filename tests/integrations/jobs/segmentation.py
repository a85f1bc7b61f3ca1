"""Trains MONAI's 3-D U-Net with the Dice loss, and infers with a sliding window."""

import torch
from monai.inferers import sliding_window_inference
from monai.losses import DiceCELoss
from monai.networks.nets import UNet
from reporting import DEVICE, report, train

torch.manual_seed(0)
volumes = torch.randn(2, 1, 12, 12, 12).to(DEVICE)
patches = volumes[..., :8, :8, :8]
model = UNet(3, 1, 2, channels=(4, 8), strides=(2,), num_res_units=1).to(DEVICE)
criterion = DiceCELoss(to_onehot_y=True, softmax=True)
losses = train(model, lambda: criterion(model(patches), (patches > 0).long()))
with torch.no_grad():
    scores = sliding_window_inference(volumes[:1], (8, 8, 8), 4, model.eval(), mode="gaussian")
report(scores.device, losses, scores)
