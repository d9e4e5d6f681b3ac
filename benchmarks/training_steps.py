"""A repro that trains a network for a few steps. On a sound device, watching it must find nothing.

    mpsrepro run --watch-once benchmarks/training_steps.py -- DEVICE NETWORK DTYPE [autocast]

NETWORK is convolutional, transformer or recurrent.
"""

import sys

import torch
import torch.nn.functional as F
from torch import nn

CLASSES = 100


class Residual(nn.Sequential):
    def forward(self, x):
        return F.relu(x + super().forward(x))


def convolutional():
    def block(inputs, outputs, stride=1):
        return nn.Conv2d(inputs, outputs, 3, stride, 1), nn.BatchNorm2d(outputs)

    layers = [*block(3, 64), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    for width in (64, 128):
        layers += [
            Residual(*block(width, width), nn.ReLU(), *block(width, width)),
            *block(width, 2 * width, 2),
        ]
    head = [
        nn.GroupNorm(8, 256),
        nn.AdaptiveAvgPool2d(1),
        nn.Flatten(),
        nn.Dropout(),
        nn.Linear(256, CLASSES),
    ]
    return nn.Sequential(*layers, *head), lambda: torch.randn(16, 3, 32, 32)


class Sequence(nn.Module):
    def __init__(self, middle):
        super().__init__()
        self.embedding, self.middle = nn.Embedding(CLASSES, 128), middle
        self.head = nn.Sequential(nn.LayerNorm(128), nn.Linear(128, CLASSES))

    def forward(self, tokens):
        mixed = self.middle(self.embedding(tokens))
        return self.head(mixed[0] if isinstance(mixed, tuple) else mixed).mean(1)


def transformer():
    layers = [
        nn.TransformerEncoderLayer(128, 4, 512, dropout, activation, batch_first=True)
        for dropout, activation in ((0.0, "gelu"), (0.1, "relu"), (0.0, "relu"))
    ]
    return Sequence(nn.Sequential(*layers)), lambda: torch.randint(CLASSES, (16, 64))


def recurrent():
    return Sequence(nn.LSTM(128, 128, 2, batch_first=True)), lambda: torch.randint(CLASSES, (16, 64))


def main(device, network, dtype, autocast=""):
    dtype = getattr(torch, dtype)
    stored = torch.float32 if autocast else dtype
    model, draw = {f.__name__: f for f in (convolutional, transformer, recurrent)}[network]()
    model.to(device, stored)
    optimiser = torch.optim.AdamW(model.parameters(), eps=1e-4)
    for step in range(4):
        batch = draw().to(device)
        model.train(step < 3 or network == "recurrent")  # cuDNN has no gradient for those in eval mode
        with torch.autocast(device, dtype if autocast else None, enabled=bool(autocast)):
            logits = model(batch.to(stored) if batch.is_floating_point() else batch)
            loss = F.cross_entropy(logits, torch.randint(CLASSES, (len(batch),), device=device))
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        print(loss.item())


main(*sys.argv[1:])
