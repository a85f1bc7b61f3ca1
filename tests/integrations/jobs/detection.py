"""Trains Ultralytics' smallest YOLO on bright squares, validates it and predicts."""

import os
from pathlib import Path

import numpy as np
import torch
from PIL import Image
from reporting import report

# It would otherwise send statistics, and download a font.
os.environ.update(YOLO_OFFLINE="true", YOLO_AUTOINSTALL="false", YOLO_CONFIG_DIR=os.getcwd())
import ultralytics

ultralytics.settings.update(sync=False)
(ultralytics.utils.USER_CONFIG_DIR / "Arial.ttf").touch()

for folder in ("images", "labels"):
    Path(folder).mkdir()
for index, pixels in enumerate(np.random.default_rng(0).integers(0, 99, (4, 64, 64, 3), "uint8")):
    corner = 8 + 4 * index
    pixels[corner : corner + 32, corner : corner + 32] += 150
    Image.fromarray(pixels).save(f"images/{index}.png")
    middle = (corner + 16) / 64
    Path(f"labels/{index}.txt").write_text(f"0 {middle} {middle} 0.5 0.5")
Path("data.yaml").write_text(f"path: {os.getcwd()}\ntrain: images\nval: images\nnames: [square]")

torch.manual_seed(0)
model, losses = ultralytics.YOLO("yolov8n.yaml"), []
model.add_callback("on_train_batch_end", lambda trainer: losses.append(trainer.loss.item()))
options = {"imgsz": 64, "batch": 4, "workers": 0, "amp": False, "plots": False}
model.train(data="data.yaml", epochs=2, project=os.getcwd(), **options)
(found,) = model.predict("images/0.png", imgsz=64, conf=1e-6, max_det=3)
report(found.boxes.conf.device, losses, found.boxes.conf)
