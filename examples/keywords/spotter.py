"""Train a small keyword spotter that takes a waveform, and save the files that docs/audio.md uses.

No one spoke these words. They are synthesised here: the harmonics of a voice, shaped by two formants that
glide from one vowel to another, over hiss. The clips' levels span 30 dB.

    pip install torch
    python examples/keywords/spotter.py
"""

from pathlib import Path

import numpy as np
import torch
from torch import Tensor, nn

HERE = Path(__file__).resolve().parent
RATE = 8000
SAMPLES = 4000
FRAME = 256
HOP = 128
BANDS = 24
TRAINING = 1200
CALIBRATION = 16
HELD_OUT = 30
STEPS = 400
BATCH = 32

# The first two formants, in hertz.
VOWELS = {"a": (730, 1090), "e": (530, 1840), "i": (270, 2290), "o": (570, 840), "u": (300, 870)}
WORDS = {"eye": "ai", "ow": "au", "oy": "oi", "you": "iu", "we": "ui", "yeah": "ie"}


def uniform(low: float, high: float) -> float:
    return low + (high - low) * float(torch.rand(()))


def say(vowels: str) -> Tensor:
    """Half a second of 16-bit sound."""
    time = torch.arange(SAMPLES) / RATE
    progress = ((time - uniform(0, 0.15)) / uniform(0.25, 0.35)).clamp(0, 1)
    pitch = uniform(100, 220) * (1 - 0.15 * progress)
    numbers = torch.arange(1, 36)[:, None]
    hertz = numbers * pitch
    first, last = (torch.tensor(VOWELS[vowel]) * uniform(0.92, 1.08) for vowel in vowels)
    formants = torch.lerp(first[:, None], last[:, None], progress)
    gains = (1 / (1 + ((hertz - formants[:, None]) / 90) ** 2)).sum(0) * (hertz < RATE / 2)
    voice = (gains * torch.sin(2 * torch.pi * hertz.cumsum(1) / RATE)).sum(0) * torch.sin(torch.pi * progress)
    sound = (0.8 * voice / voice.abs().max() + 0.004 * torch.randn(SAMPLES)) * 10 ** uniform(-1.5, 0)
    rounded: Tensor = torch.round(sound * 32768) / 32768
    return rounded


class LogMel(nn.Module):
    window: Tensor
    bands: Tensor

    def __init__(self) -> None:
        super().__init__()
        edges = 700 * torch.expm1(torch.linspace(0.1, float(np.log1p(RATE / 2 / 700)), BANDS + 2))
        hertz = torch.fft.rfftfreq(FRAME, 1 / RATE)[:, None]
        rising = (hertz - edges[:-2]) / (edges[1:-1] - edges[:-2])
        falling = (edges[2:] - hertz) / (edges[2:] - edges[1:-1])
        self.register_buffer("window", torch.hann_window(FRAME))
        self.register_buffer("bands", torch.minimum(rising, falling).relu())

    def forward(self, sound: Tensor) -> Tensor:
        spectrum = torch.stft(sound, FRAME, HOP, window=self.window, center=False, return_complex=True)
        return torch.log(spectrum.abs().square().mT @ self.bands + 1e-6)


class Spotter(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.front = LogMel()
        self.network = nn.Sequential(
            nn.Conv1d(BANDS, 32, 5, stride=2),
            nn.BatchNorm1d(32),
            nn.ReLU(),
            nn.Conv1d(32, 32, 5, stride=2),
            nn.BatchNorm1d(32),
            nn.ReLU(),
            nn.AdaptiveAvgPool1d(1),
            nn.Flatten(),
            nn.Linear(32, len(WORDS)),
        )

    def forward(self, sound: Tensor) -> Tensor:
        logits: Tensor = self.network(self.front(sound).mT)
        return logits


def clips(count: int) -> tuple[Tensor, Tensor]:
    labels = torch.arange(count) % len(WORDS)
    return torch.stack([say(list(WORDS.values())[int(label)]) for label in labels]), labels


def train(sounds: Tensor, labels: Tensor) -> Spotter:
    model = Spotter()
    features = model.front(sounds).mT
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for _ in range(STEPS):
        batch = torch.randint(len(sounds), (BATCH,))
        optimizer.zero_grad()
        nn.functional.cross_entropy(model.network(features[batch]), labels[batch]).backward()
        optimizer.step()
    return model.eval()


def main() -> None:
    torch.manual_seed(0)
    sounds, labels = clips(TRAINING)
    model = train(sounds, labels)
    program = torch.export.export(model, (sounds[:1].clone(),))
    # Source lines would name files by their full paths, which mean nothing on another machine.
    for node in program.graph.nodes:
        node.meta.pop("stack_trace", None)
    torch.export.save(program, HERE / "model.pt2")

    np.savez_compressed(HERE / "calibration.npz", sound=sounds[:CALIBRATION])
    sounds, labels = clips(HELD_OUT)
    with torch.no_grad():
        logits = model(sounds)
    np.savez_compressed(HERE / "test.npz", sound=sounds, labels=labels, logits=logits)
    print(f"{(logits.argmax(1) == labels).sum()} of {HELD_OUT} held-out clips are right")


if __name__ == "__main__":
    main()
