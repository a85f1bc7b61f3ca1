"""The tutorial's model and loops: a 784-512-512-10 MLP, SGD, batches of 64."""

from collections.abc import Iterable
from typing import NamedTuple

import torch
from torch import Tensor, nn

BATCH_SIZE = 64

Batches = Iterable[list[Tensor]]


class Recipe(NamedTuple):
    epochs: int
    learning_rate: float
    accuracy: float  # roughly what it reaches


TUTORIAL = Recipe(epochs=5, learning_rate=1e-3, accuracy=0.65)
# The sample has a fortieth of the images, so the tutorial's small steps would get nowhere.
FOR_THE_SAMPLE = Recipe(epochs=12, learning_rate=0.1, accuracy=0.8)


class Trainer:
    def __init__(self, device: torch.device, seed: int, learning_rate: float) -> None:
        torch.manual_seed(seed)
        self.device = device
        self.model = nn.Sequential(
            nn.Flatten(),
            nn.Linear(28 * 28, 512),
            nn.ReLU(),
            nn.Linear(512, 512),
            nn.ReLU(),
            nn.Linear(512, 10),
        ).to(device)
        self.loss = nn.CrossEntropyLoss()
        self.optimizer = torch.optim.SGD(self.model.parameters(), lr=learning_rate)

    def train(self, batches: Batches) -> None:
        self.model.train()
        for images, labels in batches:
            self.loss(self.model(images.to(self.device)), labels.to(self.device)).backward()
            self.optimizer.step()
            self.optimizer.zero_grad()

    @torch.no_grad()
    def evaluate(self, batches: Batches) -> tuple[float, float]:
        """Return the mean loss and the accuracy."""
        self.model.eval()
        loss, correct, seen = 0.0, 0.0, 0
        for images, labels in batches:
            logits, labels = self.model(images.to(self.device)), labels.to(self.device)
            loss += self.loss(logits, labels).item() * len(labels)
            correct += (logits.argmax(1) == labels).sum().item()
            seen += len(labels)
        return loss / seen, correct / seen
