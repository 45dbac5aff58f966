"""Sentence embeddings of padded batches, by all-MiniLM-L6-v2."""

import torch
from transformers import AutoModel, AutoTokenizer

from bench.datasets import passages

NAME = "sentence-transformers/all-MiniLM-L6-v2"
tokenizer, model, found = AutoTokenizer.from_pretrained(NAME), AutoModel.from_pretrained(NAME).eval(), []
texts = [text[: 80 + number * 37 % 320] for number, text in enumerate(next(passages(1024)))]
for first in range(0, len(texts), 32):
    batch = tokenizer(texts[first : first + 32], padding=True, truncation=True, max_length=128, return_tensors="pt")
    with torch.no_grad():
        states, mask = model(**batch).last_hidden_state, batch["attention_mask"][..., None]
    found.append((states * mask).sum(1) / mask.sum(1))
print(*torch.cat(found).flatten()[::997].tolist())
