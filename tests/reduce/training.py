"""Train a small sequence tagger on made-up data, with the usual trimmings."""

import argparse
import math
import random
from dataclasses import dataclass

import torch
import torch.nn.functional as F
from torch import nn
from torch.utils.data import DataLoader, Dataset


@dataclass
class Config:
    vocabulary: int = 50
    tags: int = 5
    width: int = 32
    heads: int = 4
    layers: int = 2
    length: int = 12
    batch: int = 8
    epochs: int = 2
    rate: float = 3e-3
    warmup: int = 4


class Sentences(Dataset):
    def __init__(self, config, count):
        self.tokens = torch.randint(1, config.vocabulary, (count, config.length))
        for row in self.tokens:
            row[random.randint(config.length // 2, config.length) :] = 0
        self.tags = self.tokens % config.tags

    def __len__(self):
        return len(self.tokens)

    def __getitem__(self, index):
        return self.tokens[index], self.tags[index]


class Attention(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.heads = config.heads
        self.project = nn.Linear(config.width, 3 * config.width)
        self.output = nn.Linear(config.width, config.width)

    def forward(self, x, mask):
        batch, length, width = x.shape
        parts = self.project(x).view(batch, length, 3, self.heads, -1)
        query, key, value = parts.permute(2, 0, 3, 1, 4)
        scores = query @ key.transpose(-1, -2) / math.sqrt(query.shape[-1])
        scores = scores.masked_fill(~mask[:, None, None, :], -1e4)
        mixed = scores.softmax(-1) @ value
        return self.output(mixed.transpose(1, 2).reshape(batch, length, width))


class Block(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.attention = Attention(config)
        self.first_norm = nn.LayerNorm(config.width)
        self.second_norm = nn.LayerNorm(config.width)
        self.widen = nn.Linear(config.width, 2 * config.width)
        self.narrow = nn.Linear(2 * config.width, config.width)

    def forward(self, x, mask):
        x = x + self.attention(self.first_norm(x), mask)
        return x + self.narrow(F.gelu(self.widen(self.second_norm(x))))


class Tagger(nn.Module):
    def __init__(self, config):
        super().__init__()
        self.words = nn.Embedding(config.vocabulary, config.width)
        self.places = nn.Embedding(config.length, config.width)
        self.blocks = nn.ModuleList(Block(config) for _ in range(config.layers))
        self.head = nn.Linear(config.width, config.tags)

    def forward(self, tokens):
        mask = tokens != 0
        x = self.words(tokens) + self.places(torch.arange(tokens.shape[1], device=tokens.device))
        for block in self.blocks:
            x = block(x, mask)
        return self.head(x)


def rate_at(step, config, total):
    if step < config.warmup:
        return (step + 1) / config.warmup
    return 0.5 * (1 + math.cos(math.pi * step / total))


def train_epoch(model, loader, optimiser, schedule, device):
    model.train()
    losses = []
    for tokens, tags in loader:
        tokens, tags = tokens.to(device), tags.to(device)
        logits = model(tokens)
        loss = F.cross_entropy(logits.flatten(0, 1), tags.flatten())
        optimiser.zero_grad()
        loss.backward()
        nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimiser.step()
        schedule.step()
        losses.append(loss.item())
    return sum(losses) / len(losses)


@torch.no_grad()
def evaluate(model, loader, device):
    model.eval()
    right = total = streak = 0
    for tokens, tags in loader:
        tokens, tags = tokens.to(device), tags.to(device)
        hits = (model(tokens).argmax(-1) == tags) & (tokens != 0)
        right += hits.sum().item()
        total += (tokens != 0).sum().item()
        streak = max(streak, hits.int()[:, ::2].cumsum(1).max().item())
    return right / total, streak


def parse_arguments():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--device", default="mps")
    return parser.parse_args()


def main():
    arguments, config = parse_arguments(), Config()
    random.seed(arguments.seed)
    torch.manual_seed(arguments.seed)
    device = torch.device(arguments.device)
    training = DataLoader(Sentences(config, 16), config.batch, shuffle=True)
    validation = DataLoader(Sentences(config, 8), config.batch)
    model = Tagger(config).to(device)
    optimiser = torch.optim.AdamW(model.parameters(), config.rate)
    total = config.epochs * len(training)
    schedule = torch.optim.lr_scheduler.LambdaLR(optimiser, lambda step: rate_at(step, config, total))
    for epoch in range(config.epochs):
        loss = train_epoch(model, training, optimiser, schedule, device)
        accuracy, streak = evaluate(model, validation, device)
        print(f"epoch {epoch}: loss {loss:.3f}, accuracy {accuracy:.1%}, best streak {streak}")


if __name__ == "__main__":
    main()
