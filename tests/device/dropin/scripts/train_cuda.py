import torch
import torch.nn.functional as F
from task import model_and_batches


def train():
    assert torch.cuda.is_available() and torch.cuda.device_count() >= 1
    device = torch.device("cuda:0")
    torch.cuda.set_device(device)
    torch.backends.cudnn.benchmark = True
    model, batches = model_and_batches(pin_memory=True, num_workers=1)
    torch.cuda.manual_seed_all(0)
    model = torch.nn.DataParallel(model.cuda(), device_ids=[0])
    optimizer = torch.optim.SGD(model.parameters(), lr=0.5)
    scaler = torch.amp.GradScaler("cuda", init_scale=256, enabled=device.type == "cuda")
    losses = []
    for inputs, labels in batches:
        assert inputs.is_pinned()
        inputs, labels = inputs.cuda(non_blocking=True), labels.to(device)
        with torch.autocast("cuda", dtype=torch.float16):
            logits = model(inputs)
            loss = F.cross_entropy(logits, labels)
        assert logits.dtype == torch.float16 and logits.is_cuda and logits.device == device
        optimizer.zero_grad()
        scaler.scale(loss).backward()
        scaler.step(optimizer)
        scaler.update()
        losses.append(loss.item())
    torch.cuda.synchronize()
    assert scaler.get_scale() == 256 and torch.cuda.max_memory_allocated() > 0
    torch.save({"model": model.state_dict(), "type": device.type}, "model.pt")
    model.load_state_dict(torch.load("model.pt", map_location="cuda")["model"])
    return loss.device, losses
