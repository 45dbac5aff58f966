"""Trains a CNN with batch norm, skip connections and Adam on Fashion-MNIST."""

import torch
from torch import nn
from torch.nn import functional

from bench.datasets import fashion, fashion_labels


def unit(n_in, n_out):
    return nn.Sequential(nn.Conv2d(n_in, n_out, 3, padding=1, bias=False), nn.BatchNorm2d(n_out), nn.ReLU())


class Residual(nn.Module):
    def __init__(self, width):
        super().__init__()
        self.body = nn.Sequential(unit(width, width), unit(width, width))

    def forward(self, x):
        return x + self.body(x)


torch.manual_seed(0)
images, labels = torch.from_numpy(fashion("t10k")).view(-1, 1, 28, 28), torch.from_numpy(fashion_labels("t10k"))
stages = unit(1, 32), nn.MaxPool2d(2), Residual(32), unit(32, 64), nn.MaxPool2d(2), Residual(64)
model = nn.Sequential(*stages, nn.Flatten(), nn.Dropout(0.25), nn.Linear(64 * 7 * 7, 10))
optimizer = torch.optim.Adam(model.parameters(), 5e-4)
for _ in range(4):
    for batch in torch.randperm(8000).split(128):
        optimizer.zero_grad()
        functional.cross_entropy(model(images[batch]), labels[batch]).backward()
        optimizer.step()
with torch.no_grad():
    guesses = torch.cat([model.eval()(batch).argmax(1) for batch in images[8000:].split(250)])
print((guesses == labels[8000:]).float().mean().item())
