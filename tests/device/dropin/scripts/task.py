"""What the training scripts share. None of the files in this folder knows what it runs on."""

import torch
from torch import nn
from torch.utils.data import DataLoader, TensorDataset


def model_and_batches(**loader_options):
    torch.manual_seed(0)
    inputs = torch.randn(64, 8)
    data = TensorDataset(inputs, (inputs[:, 0] > 0).long())
    model = nn.Sequential(nn.Linear(8, 16), nn.ReLU(), nn.Linear(16, 2))
    return model, DataLoader(data, batch_size=16, **loader_options)
