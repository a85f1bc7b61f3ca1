"""Trains a small CNN with Lightning's Trainer, resumes from its checkpoint, and validates."""

import argparse
import json
from pathlib import Path

import lightning
import torch
from lightning.pytorch.callbacks import DeviceStatsMonitor, ModelCheckpoint
from torch import nn
from torch.utils.data import DataLoader, TensorDataset
from torchmetrics.classification import MulticlassAccuracy


class Classifier(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.layers = nn.Sequential(
            nn.Conv2d(1, 8, 3), nn.BatchNorm2d(8), nn.GELU(), nn.Flatten(), nn.Linear(8 * 36, 4)
        )
        self.accuracy = MulticlassAccuracy(4)
        self.losses = []

    def training_step(self, batch):
        logits = self.layers(batch[0])
        loss = nn.functional.cross_entropy(logits, batch[1])
        self.log("loss", loss, on_epoch=True, sync_dist=True)
        self.losses.append(loss.item())
        self.seen = {"device": logits.device.type, "dtype": str(logits.dtype)}
        return loss

    def validation_step(self, batch):
        self.accuracy(self.layers(batch[0]), batch[1])
        self.log("accuracy", self.accuracy)

    def configure_optimizers(self):
        optimizer = torch.optim.AdamW(self.parameters(), lr=3e-3)
        return [optimizer], [torch.optim.lr_scheduler.StepLR(optimizer, 1, 0.8)]


def make_trainer(epochs):
    return lightning.Trainer(
        **vars(options),
        max_epochs=epochs,
        gradient_clip_val=1.0,
        log_every_n_steps=1,
        callbacks=[ModelCheckpoint("saved", monitor="accuracy", mode="max"), DeviceStatsMonitor()],
    )


parser = argparse.ArgumentParser()
parser.add_argument("--accelerator", default="auto")
parser.add_argument("--precision", default="32-true")
parser.add_argument("--devices", default="1")
options = parser.parse_args()

lightning.seed_everything(0)
labels = torch.arange(64) % 4
images = torch.randn(4, 1, 8, 8)[labels] + torch.randn(64, 1, 8, 8)
data = TensorDataset(images, labels)
loaders = DataLoader(data, 16, shuffle=True, pin_memory=True), DataLoader(data, 32)

model = Classifier()
trainer = make_trainer(epochs=1)
trainer.fit(model, *loaders)
trainer.save_checkpoint("first.ckpt")
resumed = Classifier.load_from_checkpoint("first.ckpt")
trainer = make_trainer(epochs=2)
trainer.fit(resumed, *loaders, ckpt_path="first.ckpt")
(metrics,) = trainer.validate(resumed, loaders[1])
result = resumed.seen | metrics | {"losses": model.losses + resumed.losses}
if trainer.is_global_zero:
    Path("result.json").write_text(json.dumps(result | {"processes": trainer.world_size}))
