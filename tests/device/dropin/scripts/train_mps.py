import torch
import torch.nn.functional as F
from task import model_and_batches


def train():
    assert torch.backends.mps.is_built() and torch.backends.mps.is_available()
    model, batches = model_and_batches()
    torch.mps.manual_seed(0)
    model.to("mps")
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    losses = torch.zeros(len(batches), device="mps")
    for step, (inputs, labels) in enumerate(batches):
        loss = F.cross_entropy(model(inputs.to("mps")), labels.to(torch.device("mps")))
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        losses[step] = loss.detach()
    torch.mps.synchronize()
    torch.mps.empty_cache()
    assert loss.is_mps and loss.device.type == "mps" and torch.mps.current_allocated_memory() > 0
    return loss.device, losses.tolist()
