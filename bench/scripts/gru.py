"""Trains a two-layer GRU on the bytes of source code."""

import torch
from torch import nn
from torch.nn import functional

from bench.datasets import source_bytes

torch.manual_seed(0)
text = torch.tensor(source_bytes()).unfold(0, 101, 61)
embed, gru, head = model = nn.ModuleList(
    [nn.Embedding(256, 64), nn.GRU(64, 256, 2, batch_first=True), nn.Linear(256, 256)]
)
optimizer, losses = torch.optim.Adam(model.parameters(), 3e-3), []
for batch in torch.randint(len(text), (80, 32)):
    loss = functional.cross_entropy(head(gru(embed(text[batch, :-1]))[0]).flatten(0, 1), text[batch, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    nn.utils.clip_grad_norm_(model.parameters(), 1)
    optimizer.step()
    losses.append(loss.item())
print(sum(losses[:10]) / 10, sum(losses[-10:]) / 10)
