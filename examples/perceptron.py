"""A multilayer perceptron on the kernels of `mlkernels.nn` alone, with backpropagation by hand."""

import itertools

import numpy as np
from common import report, steps
from sklearn.datasets import load_digits

from mlkernels import nn

rng, (X, y) = np.random.default_rng(0), load_digits(return_X_y=True)
X = np.float32(X / 16)
layers = [
    (rng.standard_normal((n_out, n_in), np.float32) * (2 / n_in) ** 0.5, np.zeros(n_out, np.float32))
    for n_in, n_out in itertools.pairwise([64, 256, 128, 10])
]
activations = ["relu", "relu", None]
averages = [[(np.zeros_like(array), np.zeros_like(array)) for array in layer] for layer in layers]


def forward(x):
    """Each layer's input, and last the logits."""
    values = [x]
    for layer, activation in zip(layers, activations, strict=True):
        values.append(nn.linear(values[-1], *layer, activation=activation))
    return values


for step, batch in enumerate(rng.integers(1400, size=(steps(1500), 64)), 1):
    *inputs, logits = forward(X[batch])
    slope = nn.cross_entropy_backward(1, logits, y[batch])
    for number in reversed(range(len(layers))):
        slope, *gradients = nn.linear_backward(slope, inputs[number], *layers[number], activation=activations[number])
        for array, gradient, state in zip(layers[number], gradients, averages[number], strict=True):
            nn.adam_step(array, gradient, *state, step)

report("accuracy on other writers' digits", np.mean(forward(X[1400:])[-1].argmax(axis=1) == y[1400:]))
