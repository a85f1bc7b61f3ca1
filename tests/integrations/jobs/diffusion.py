"""Trains a small U-Net to denoise, saves it as a pipeline, and samples from that."""

import torch
import torch.nn.functional as F
from diffusers import DDIMPipeline, DDIMScheduler, DiffusionPipeline, UNet2DModel
from reporting import DEVICE, report, train

torch.manual_seed(0)
model = UNet2DModel(
    sample_size=8,
    layers_per_block=1,
    block_out_channels=(16, 16),
    norm_num_groups=4,
    down_block_types=("DownBlock2D", "AttnDownBlock2D"),
    up_block_types=("AttnUpBlock2D", "UpBlock2D"),
).to(DEVICE)
scheduler = DDIMScheduler(num_train_timesteps=100)
images, noise = torch.randn(2, 4, 3, 8, 8).to(DEVICE)
times = torch.tensor([5, 30, 60, 90], device=DEVICE)
noisy = scheduler.add_noise(images, noise, times)
losses = train(model, lambda: F.mse_loss(model(noisy, times).sample, noise))

DDIMPipeline(model, scheduler).save_pretrained("pipeline")
pipeline = DiffusionPipeline.from_pretrained("pipeline", device_map=DEVICE)
sample = pipeline(generator=torch.manual_seed(1), num_inference_steps=3, output_type="np")
report(pipeline.device, losses, sample.images)
