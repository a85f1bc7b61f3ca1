"""Fine-tunes timm's pretrained ResNet-18 on striped images, with timm's own training tools."""

import json
import sys
from pathlib import Path

import timm
import torch
from timm.loss import LabelSmoothingCrossEntropy
from timm.optim import create_optimizer_v2
from timm.utils import ModelEmaV3, accuracy

device, dtype = torch.device(sys.argv[1]), getattr(torch, sys.argv[2])
torch.manual_seed(0)
labels = torch.arange(8) % 4
stripes = torch.sin(torch.arange(64.0) * (1 + labels.view(-1, 1, 1, 1)) / 4)
images = stripes + 0.3 * torch.randn(8, 3, 64, 64)
images, labels = images.to(device, dtype, memory_format=torch.channels_last), labels.to(device)

model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=4)
model.to(device, dtype, memory_format=torch.channels_last)
average = ModelEmaV3(model, decay=0.5)
optimizer = create_optimizer_v2(model, "sgd", lr=0.002, weight_decay=1e-4)
criterion = LabelSmoothingCrossEntropy(0.1)
losses = []
for _ in range(4):
    logits = model(images)
    loss = criterion(logits, labels)
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    average.update(model)
    losses.append(loss.item())

with torch.inference_mode():
    result = {
        "device": loss.device.type,
        "losses": losses,
        "accuracy": accuracy(logits, labels)[0].item(),
        "evaluation": criterion(average.module(images), labels).item(),
    }
Path("result.json").write_text(json.dumps(result))
