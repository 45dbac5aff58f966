"""Trains a small GPT with dropout on the bytes of source code."""

import torch
from torch import nn
from torch.nn import functional

from bench.datasets import source_bytes

WIDTH, HEADS, LENGTH, DROPOUT = 192, 6, 128, 0.1


class Block(nn.Module):
    def __init__(self):
        super().__init__()
        self.qkv, self.out = nn.Sequential(nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 3 * WIDTH)), nn.Linear(WIDTH, WIDTH)
        self.mlp = nn.Sequential(
            nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 4 * WIDTH), nn.GELU(), nn.Linear(4 * WIDTH, WIDTH)
        )
        self.drop = nn.Dropout(DROPOUT)

    def forward(self, x):
        q, k, v = (part.unflatten(2, (HEADS, -1)).transpose(1, 2) for part in self.qkv(x).chunk(3, 2))
        mixed = functional.scaled_dot_product_attention(q, k, v, dropout_p=DROPOUT, is_causal=True)
        x = x + self.drop(self.out(mixed.transpose(1, 2).flatten(2)))
        return x + self.drop(self.mlp(x))


torch.manual_seed(0)
text = torch.tensor(source_bytes()).unfold(0, LENGTH + 1, 61)
batches = torch.randint(len(text), (50, 16))
tokens, places = nn.Embedding(256, WIDTH), nn.Parameter(torch.randn(LENGTH, WIDTH) / 10)
body = nn.Sequential(*(Block() for _ in range(4)), nn.LayerNorm(WIDTH), nn.Linear(WIDTH, 256))
optimizer, losses = torch.optim.AdamW([places, *tokens.parameters(), *body.parameters()], 1e-3), []
for batch in batches:
    loss = functional.cross_entropy(body(tokens(text[batch, :-1]) + places).flatten(0, 1), text[batch, 1:].flatten())
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
    losses.append(loss.item())
print(sum(losses[:10]) / 10, sum(losses[-10:]) / 10)
