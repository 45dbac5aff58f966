"""Trains a network of a few dozen weights: all overhead."""

import torch
from torch import nn

torch.manual_seed(0)
x, model = torch.randn(16, 4), nn.Sequential(nn.Linear(4, 8), nn.Tanh(), nn.Linear(8, 1))
optimizer = torch.optim.SGD(model.parameters(), 0.01)
for _ in range(10_000):
    loss = (model(x) - x[:, :1] * x[:, 1:2]).square().mean()
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
print(loss.item())
