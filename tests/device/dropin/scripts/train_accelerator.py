import torch
import torch.nn.functional as F
from task import model_and_batches


def train():
    available = torch.accelerator.is_available()
    device = torch.accelerator.current_accelerator().type if available else "cpu"
    model, batches = model_and_batches(pin_memory=available)
    model.to(device)
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = []
    for inputs, labels in batches:
        loss = F.cross_entropy(model(inputs.to(device)), labels.to(device))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses.append(loss.item())
    torch.accelerator.synchronize()
    return loss.device, losses
