"""A small transformer on the bytes of Python's help topics, distilled into a smaller one. This is plain torch."""

from pydoc_data.topics import topics

import torch
from common import descend, report, steps
from torch import nn
from torch.nn import functional

LENGTH = 64
torch.manual_seed(0)
# Some topics repeat others, and the test text must be new.
text = torch.tensor(list("\n".join(dict.fromkeys("\n".join(topics.values()).split("\n"))).encode("ascii", "ignore")))
train, test = text[:-20_000].unfold(0, LENGTH + 1, 1), text[-20_000:].unfold(0, LENGTH + 1, LENGTH)


class Transformer(nn.Module):
    def __init__(self, width, depth):
        super().__init__()
        self.tokens, self.places = nn.Embedding(128, width), nn.Parameter(torch.randn(LENGTH, width))
        options = {"dropout": 0.05, "batch_first": True, "norm_first": True}
        self.layers = nn.ModuleList(
            nn.TransformerEncoderLayer(width, width // 32, 4 * width, **options) for _ in range(depth)
        )
        self.head = nn.Sequential(nn.LayerNorm(width), nn.Linear(width, 128))

    def forward(self, windows):
        x, mask = self.tokens(windows[:, :-1]) + self.places, nn.Transformer.generate_square_subsequent_mask(LENGTH)
        for layer in self.layers:
            x = layer(x, mask, is_causal=True)
        return self.head(x).flatten(0, 1)


def trained(name, model, count, targets_of):
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 8e-3, total_steps=count)
    for batch in torch.randint(len(train), (steps(count), 32)):
        descend(optimizer, functional.cross_entropy(model(train[batch]), targets_of(train[batch])))
        schedule.step()
    with torch.no_grad():
        report(f"{name}: perplexity of a byte", functional.cross_entropy(model.eval()(test), next_bytes(test)).exp())
    return model


def next_bytes(windows):
    return windows[:, 1:].flatten()


teacher = trained("teacher", Transformer(128, 2), 700, next_bytes)
trained("student, from the text", Transformer(64, 1), 500, next_bytes)
trained(
    "student, from the teacher", Transformer(64, 1), 500, torch.no_grad()(lambda windows: teacher(windows).softmax(1))
)
