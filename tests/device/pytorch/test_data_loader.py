import time

import pytest
import torch
from torch.utils.data import DataLoader, TensorDataset


@pytest.mark.filterwarnings("ignore:This process .* is multi-threaded")
def test_workers_and_pinned_batches():
    data = torch.arange(64.0).view(32, 2)
    inherited = torch.ones(3, device="keel")
    loader = DataLoader(TensorDataset(data), batch_size=8, num_workers=2, pin_memory=True)
    for _ in range(2):
        batches = [batch for (batch,) in loader]
        assert all(batch.is_pinned() for batch in batches)
        uploaded = [batch.to("keel", non_blocking=True) for batch in batches]
        assert torch.equal(torch.cat([batch.cpu() for batch in uploaded]), data)
    assert inherited.tolist() == [1, 1, 1]


def loader_over(device, rows):
    images = torch.arange(rows * 784.0).view(rows, 1, 28, 28).to(device)
    return DataLoader(TensorDataset(images, torch.arange(rows).to(device)), 64, shuffle=True)


def test_a_dataset_on_the_device_needs_few_dispatches():
    loader = loader_over("keel", 640)
    before = torch.keel.stats()
    batches = list(loader)
    after = torch.keel.stats()
    assert after["dispatches"] - before["dispatches"] <= 4 * len(batches)
    assert after["submits"] - before["submits"] <= len(batches)
    for images, labels in batches:
        assert torch.equal(images[:, 0, 0, 0].cpu(), labels.cpu() * 784.0)


@pytest.mark.gpu
def test_a_dataset_on_the_device_is_about_as_quick_as_on_the_cpu():
    def epoch_seconds(loader):
        start = time.perf_counter()
        for _ in loader:
            pass
        torch.keel.synchronize()
        return time.perf_counter() - start

    loaders = [loader_over(device, 6400) for device in ("keel", "cpu")]
    epochs = [[epoch_seconds(loader) for loader in loaders] for _ in range(7)]
    keel, cpu = map(min, zip(*epochs, strict=True))
    assert keel <= 1.5 * cpu
