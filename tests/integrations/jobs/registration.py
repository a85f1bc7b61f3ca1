"""Aligns two images with Kornia's differentiable warp, blur, colours and SSIM."""

import kornia
import torch
from reporting import DEVICE, report, train

torch.manual_seed(0)
image = kornia.filters.gaussian_blur2d(torch.rand(1, 3, 32, 32).to(DEVICE), (7, 7), (2.0, 2.0))
target = kornia.geometry.rotate(image, torch.tensor([5.0], device=DEVICE))
model = kornia.geometry.transform.Similarity().to(DEVICE)


def warped():
    return kornia.geometry.homography_warp(image, model(), (32, 32))


losses = train(model, lambda: kornia.losses.ssim_loss(warped(), target, 5), lr=0.01)
edges = kornia.filters.sobel(kornia.color.rgb_to_grayscale(warped()))
report(edges.device, losses, edges)
