"""Export models that differ only in size, for `compile_time.py`. Needs PyTorch and 1 GB of disk.

python benches/scale_models.py FOLDER && python benches/compile_time.py FOLDER/*
"""

import sys
from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn


class Block(nn.Module):
    def __init__(self, channels: int) -> None:
        super().__init__()
        self.body = nn.Sequential(
            nn.Conv2d(channels, channels, 3, padding=1), nn.BatchNorm2d(channels), nn.SiLU()
        )

    def forward(self, x: Tensor) -> Tensor:
        return x + 0.01 * self.body(x)


def save(folder: Path, model: nn.Module, shape: tuple[int, ...], samples: int = 0) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model.eval(), (torch.randn(shape),)), folder / "model.pt2")
    if samples:
        np.savez(folder / "calibration.npz", torch.randn(samples, *shape))


def blocks(count: int, channels: int) -> nn.Module:
    return nn.Sequential(*(Block(channels) for _ in range(count)))


def main() -> None:
    torch.manual_seed(0)
    root = Path(sys.argv[1])
    for depth in (50, 500):
        save(root / f"depth-{depth}-int8", blocks(depth, 16), (1, 16, 16, 16), samples=16)
    for samples in (100, 1000):
        save(root / f"samples-{samples}-int8", blocks(1, 8), (1, 8, 96, 96), samples)
    save(root / "large-convolutions-float", blocks(42, 512), (1, 512, 8, 8))
    save(root / "large-linear-float", nn.Sequential(*(nn.Linear(5000, 5000) for _ in range(4))), (1, 5000))


if __name__ == "__main__":
    main()
