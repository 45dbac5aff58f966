"""Retrieval for question answering: embed the summaries of the standard library's functions, then `knn`."""

import importlib
import inspect

import torch
from common import report, steps
from transformers import AutoModel, AutoTokenizer

import mlkernels

MODEL = "sentence-transformers/all-MiniLM-L6-v2"
MODULES = (
    "math statistics shutil textwrap heapq random os os.path itertools functools json time calendar operator inspect"
)
QUESTIONS = {
    "How do I find the largest number that divides two others?": "math.gcd",
    "What gives the middle value of my measurements?": "statistics.median",
    "How can I remove a folder with everything in it?": "shutil.rmtree",
    "How do I strip the indentation that all lines share?": "textwrap.dedent",
    "How much room is left on the drive?": "shutil.disk_usage",
    "How do I put a list in random order?": "random.shuffle",
    "Which function pauses the program for a while?": "time.sleep",
    "Does this year have 366 days?": "calendar.isleap",
}
tokenizer, model = AutoTokenizer.from_pretrained(MODEL), AutoModel.from_pretrained(MODEL)


@torch.no_grad()
def embed(texts):
    batch = tokenizer(texts, padding=True, truncation=True, max_length=64, return_tensors="pt")
    return (model(**batch).last_hidden_state * batch["attention_mask"][..., None]).sum(1)


passages = {
    f"{module}.{name}": function.__doc__
    for module in MODULES.split()[: steps(99, 2)]
    for name, function in inspect.getmembers(importlib.import_module(module), inspect.isroutine)
    if function.__doc__ and not name.startswith("_")
}
names, texts = list(passages), list(passages.values())
vectors = torch.cat([embed(texts[first : first + 64]) for first in range(0, len(texts), 64)])
nearest = mlkernels.knn(vectors, embed(list(QUESTIONS)), 3, metric="cosine")[1]
hits = [answer in [names[row] for row in rows] for answer, rows in zip(QUESTIONS.values(), nearest, strict=True)]
report(f"share of questions answered in the best 3 of {len(names)} passages", sum(hits) / len(hits))
