"""Export the public architectures that the docs measure, each to a folder that the other benchmarks take.

    pip install torch torchvision timm transformers
    python benches/architectures.py FOLDER [NAME...] && python benches/cycles.py FOLDER/*

Weights and inputs are random, so cycles and memory come near the docs' figures, and accuracy does not.
"""

import argparse
import zlib
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor, nn

CALIBRATION_SAMPLES = 32
TEST_SAMPLES = 4


class Architecture(NamedTuple):
    build: Callable[[], nn.Module]
    shape: tuple[int, ...]
    # The input is token ids below this, and not floats.
    vocabulary: int | None = None

    def samples(self, count: int) -> Tensor:
        size = (count, *self.shape)
        return torch.randint(self.vocabulary, size) if self.vocabulary else torch.randn(size)


class Picked(nn.Module):
    """One entry of a model's results."""

    def __init__(self, model: nn.Module, key: int | str) -> None:
        super().__init__()
        self.model, self.key = model, key

    def forward(self, x: Tensor) -> Tensor:
        return self.model(x)[self.key]


def normed(inputs: int, outputs: int, kernel: Any, stride: int = 1, **options: Any) -> list[nn.Module]:
    options.setdefault("padding", kernel // 2 if isinstance(kernel, int) else 0)
    return [nn.Conv2d(inputs, outputs, kernel, stride, **options), nn.BatchNorm2d(outputs), nn.ReLU()]


def separable(inputs: int, outputs: int, stride: int = 1) -> list[nn.Module]:
    return normed(inputs, inputs, 3, stride, groups=inputs) + normed(inputs, outputs, 1)


def classifier(channels: int, classes: int) -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(channels, classes), nn.Softmax(1)]


def ds_cnn() -> nn.Module:
    blocks = [layer for _ in range(4) for layer in separable(64, 64)]
    return nn.Sequential(*normed(1, 64, (10, 4), 2, padding=(5, 1)), *blocks, *classifier(64, 12))


class Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int, stride: int) -> None:
        super().__init__()
        self.body = nn.Sequential(*normed(inputs, outputs, 3, stride), *normed(outputs, outputs, 3)[:-1])
        self.shortcut = nn.Conv2d(inputs, outputs, 1, stride) if stride > 1 else nn.Identity()

    def forward(self, x: Tensor) -> Tensor:
        return torch.relu(self.body(x) + self.shortcut(x))


def resnet8() -> nn.Module:
    stacks = Residual(16, 16, 1), Residual(16, 32, 2), Residual(32, 64, 2)
    return nn.Sequential(*normed(3, 16, 3), *stacks, *classifier(64, 10))


def mobilenet_v1_025() -> nn.Module:
    layers, channels = normed(3, 8, 3, 2), 8
    for width in (16, 32, 32, 64, 64, 128, 128, 128, 128, 128, 128, 256, 256):
        layers += separable(channels, width, 2 if width > max(channels, 16) else 1)
        channels = width
    return nn.Sequential(*layers, *classifier(channels, 2))


def autoencoder() -> nn.Module:
    widths = [640, 128, 128, 128, 128, 8, 128, 128, 128, 128]
    hidden = [
        nn.Sequential(nn.Linear(inputs, outputs), nn.BatchNorm1d(outputs), nn.ReLU())
        for inputs, outputs in zip(widths, widths[1:], strict=False)
    ]
    return nn.Sequential(*hidden, nn.Linear(128, 640))


class SpeechMask(nn.Module):
    """Dilated 1-D convolutions that give a gain for each bin of a spectrogram."""

    def __init__(self, bins: int = 64) -> None:
        super().__init__()
        blocks = (
            nn.Sequential(nn.Conv1d(bins, bins, 3, padding=d, dilation=d), nn.ReLU()) for d in (1, 2, 4)
        )
        self.mask = nn.Sequential(*blocks, nn.Conv1d(bins, bins, 1), nn.Sigmoid())

    def forward(self, x: Tensor) -> Tensor:
        return x * self.mask(torch.log1p(x.abs()))


def vision(name: str, **options: Any) -> nn.Module:
    import torchvision

    return torchvision.models.get_model(name, weights=None, **options)


def deit_tiny() -> nn.Module:
    import timm

    return timm.create_model("deit_tiny_patch16_224")


def minilm() -> nn.Module:
    from transformers import BertConfig, BertModel

    config = BertConfig(hidden_size=384, num_hidden_layers=6, num_attention_heads=12, intermediate_size=1536)
    return Picked(BertModel(config, add_pooling_layer=False), 0)


def llama() -> nn.Module:
    from transformers import LlamaConfig, LlamaForCausalLM

    sizes = {"hidden_size": 128, "intermediate_size": 256, "num_hidden_layers": 2, "num_attention_heads": 4}
    return Picked(LlamaForCausalLM(LlamaConfig(vocab_size=512, use_cache=False, **sizes)), 0)


IMAGE = (1, 3, 224, 224)
ARCHITECTURES = {
    "ds_cnn": Architecture(ds_cnn, (1, 1, 49, 10)),
    "resnet8": Architecture(resnet8, (1, 3, 32, 32)),
    "mobilenet_v1_025": Architecture(mobilenet_v1_025, (1, 3, 96, 96)),
    "autoencoder": Architecture(autoencoder, (1, 640)),
    "lstm": Architecture(lambda: Picked(nn.LSTM(40, 64, batch_first=True), 0), (1, 16, 40)),
    "speech_mask": Architecture(SpeechMask, (1, 64, 100)),
    "mobilenet_v2": Architecture(lambda: vision("mobilenet_v2"), IMAGE),
    "mobilenet_v3_small": Architecture(lambda: vision("mobilenet_v3_small"), IMAGE),
    "efficientnet_b0": Architecture(lambda: vision("efficientnet_b0"), IMAGE),
    "resnet18": Architecture(lambda: vision("resnet18"), IMAGE),
    "lraspp": Architecture(
        lambda: Picked(vision("lraspp_mobilenet_v3_large", weights_backbone=None), "out"), (1, 3, 128, 128)
    ),
    "deit_tiny": Architecture(deit_tiny, IMAGE),
    "minilm": Architecture(minilm, (1, 32), vocabulary=30522),
    "llama": Architecture(llama, (1, 16), vocabulary=512),
}


def settle_batch_norms(model: nn.Module, batch: Tensor) -> None:
    """With their first statistics, a deep model's values would shrink to nothing."""
    norms = [module for module in model.modules() if isinstance(module, nn.BatchNorm1d | nn.BatchNorm2d)]
    for norm in norms:
        norm.train().momentum = 1.0
    if norms:
        model(batch)
    model.eval()


@torch.no_grad()
def export(architecture: Architecture, folder: Path) -> None:
    model, calibration = architecture.build().eval(), architecture.samples(CALIBRATION_SAMPLES)
    settle_batch_norms(model, calibration.flatten(0, 1))
    folder.mkdir(parents=True, exist_ok=True)
    torch.export.save(torch.export.export(model, (calibration[0].clone(),)), folder / "model.pt2")
    np.savez(folder / "calibration.npz", calibration.numpy())
    np.savez(folder / "test.npz", architecture.samples(TEST_SAMPLES).numpy())


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", help=f"default: {' '.join(ARCHITECTURES)}")
    options = parser.parse_args()
    if unknown := set(options.names) - set(ARCHITECTURES):
        parser.error(f"no architecture is named {', '.join(sorted(unknown))}")
    for name in options.names or ARCHITECTURES:
        torch.manual_seed(zlib.crc32(name.encode()))
        export(ARCHITECTURES[name], options.folder / name)


if __name__ == "__main__":
    main()
