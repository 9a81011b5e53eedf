"""Train a small classifier of handwritten digits, and save the files that tosaic's examples use.

The data is "Optical Recognition of Handwritten Digits" by E. Alpaydin and C. Kaynak (UCI Machine Learning
Repository, CC BY 4.0), as scikit-learn provides it: 1,797 images of 8x8 pixels.

    pip install torch scikit-learn
    python examples/digits/train.py
"""

from pathlib import Path

import numpy as np
import torch
from sklearn.datasets import load_digits
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
HELD_OUT = 360
CALIBRATION = 128
EPOCHS = 30
BATCH = 64


class Block(nn.Module):
    """MobileNet's inverted residual."""

    def __init__(self, channels: int, hidden: int) -> None:
        super().__init__()
        self.expand = nn.Sequential(nn.Conv2d(channels, hidden, 1), nn.BatchNorm2d(hidden), nn.ReLU6())
        self.depthwise = nn.Sequential(
            nn.Conv2d(hidden, hidden, 3, padding=1, groups=hidden), nn.BatchNorm2d(hidden), nn.Hardswish()
        )
        self.project = nn.Sequential(nn.Conv2d(hidden, channels, 1), nn.BatchNorm2d(channels))

    def forward(self, x: Tensor) -> Tensor:
        branch: Tensor = self.project(self.depthwise(self.expand(x)))
        return x + branch


class Digits(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.stem = nn.Sequential(nn.Conv2d(1, 16, 3, padding=1), nn.BatchNorm2d(16), nn.ReLU())
        self.block = Block(16, 32)
        self.pool = nn.MaxPool2d(2)
        self.classifier = nn.Linear(16 * 4 * 4, 10)

    def forward(self, image: Tensor) -> Tensor:
        features = self.pool(self.block(self.stem(image)))
        logits: Tensor = self.classifier(features.flatten(1))
        return logits


def train(images: Tensor, labels: Tensor) -> Digits:
    model = Digits()
    optimizer = torch.optim.AdamW(model.parameters(), lr=3e-3)
    for _ in range(EPOCHS):
        for batch in torch.randperm(len(images)).split(BATCH):
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(images[batch]), labels[batch]).backward()
            optimizer.step()
    return model.eval()


def export(model: Digits, example: Tensor) -> None:
    program = torch.export.export(model, (example,))
    # The recorded source lines name files by their full paths, which mean nothing on another machine.
    for node in program.graph.nodes:
        if trace := node.meta.get("stack_trace"):
            for folder in (HERE.parents[1], Path(torch.__file__).parents[1]):
                trace = trace.replace(f"{folder}/", "")
            node.meta["stack_trace"] = trace
    torch.export.save(program, HERE / "model.pt2")


def main() -> None:
    torch.manual_seed(0)
    digits = load_digits()
    order = torch.randperm(len(digits.target))
    images = torch.tensor(digits.images / 16, dtype=torch.float32)[order, None]
    labels = torch.tensor(digits.target)[order]

    model = train(images[HELD_OUT:], labels[HELD_OUT:])
    export(model, images[:1].clone())
    with torch.no_grad():
        logits = model(images[:HELD_OUT])
    np.savez_compressed(HERE / "calibration.npz", image=images[-CALIBRATION:])
    np.savez_compressed(HERE / "test.npz", image=images[:HELD_OUT], label=labels[:HELD_OUT], logits=logits)
    print(f"{(logits.argmax(1) == labels[:HELD_OUT]).sum()} of {HELD_OUT} held-out digits are right")


if __name__ == "__main__":
    main()
