"""Trains with the optimizer's state on the host, by torchao's CPUOffloadOptimizer."""

import json
import sys
from pathlib import Path

import torch
from torchao.optim import CPUOffloadOptimizer

device = torch.device(sys.argv[1])
torch.manual_seed(0)
model = torch.nn.Sequential(*[torch.nn.Linear(512, 512) for _ in range(4)]).to(device)
x = torch.randn(8, 512).to(device)
if device.type == "cpu":
    optimizer = torch.optim.AdamW(model.parameters(), 1e-4)
else:
    optimizer = CPUOffloadOptimizer(model.parameters(), offload_gradients=True, lr=1e-4)

losses = []
for _ in range(5):
    loss = (model(x) - x).square().mean()
    loss.backward()
    optimizer.step()
    optimizer.zero_grad()
    losses.append(loss.item())
held = 0 if device.type == "cpu" else torch.accelerator.max_memory_allocated()
weights = sum(weight.nbytes for weight in model.parameters())
result = {"device": str.__str__(x.device.type), "losses": losses, "copies": held / weights}
Path("result.json").write_text(json.dumps(result))
