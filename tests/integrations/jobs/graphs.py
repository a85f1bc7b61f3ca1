"""Classifies small graphs with PyTorch Geometric's convolution, attention and pooling."""

import torch
import torch.nn.functional as F
from reporting import DEVICE, report, train
from torch_geometric import nn
from torch_geometric.data import Data
from torch_geometric.loader import DataLoader

torch.manual_seed(0)
graphs = [
    Data(torch.randn(size, 8), torch.randint(size, (2, 3 * size)), y=torch.tensor([size % 2]))
    for size in range(5, 13)
]
batch = next(iter(DataLoader(graphs, batch_size=8))).to(DEVICE)
edges = "x, edge_index -> x"
layers = [(nn.GCNConv(8, 16), edges), torch.nn.ReLU(), (nn.GATConv(16, 8, heads=2), edges)]
layers += [(nn.SAGEConv(16, 16), edges), (nn.global_max_pool, "x, batch -> x"), nn.Linear(16, 2)]
model = nn.Sequential("x, edge_index, batch", layers).to(DEVICE)
inputs = batch.x, batch.edge_index, batch.batch
losses = train(model, lambda: F.cross_entropy(model(*inputs), batch.y))
report(batch.x.device, losses, model.eval()(*inputs))
