"""Maps and LVQ as plain loops over rows and units."""

import itertools

import numpy as np
from scipy.spatial.distance import cdist

METRICS = {"euclidean": "euclidean", "manhattan": "cityblock", "cosine": "cosine"}


def grid_distances(shape, topology, toroidal):
    places = np.array(list(itertools.product(*map(range, shape))), float)
    periods = np.array(shape, float)
    if topology == "hexagonal" and len(shape) > 1:
        places[:, -1] += places[:, -2] % 2 / 2
        places[:, -2] *= 3**0.5 / 2
        periods[-2] *= 3**0.5 / 2
    copies = itertools.product((-1, 0, 1) if toroidal else (0,), repeat=len(shape))
    return np.min([cdist(places, places + periods * copy) for copy in copies], axis=0)


def closeness(distances, sigma, neighborhood):
    return 1.0 * (distances <= sigma + 1e-12) if neighborhood == "bubble" else np.exp(-(distances**2) / (2 * sigma**2))


def som(X, weights, units, distances, algorithm, n_epochs, sigmas, rate, neighborhood, metric):
    units, n_steps = units.copy(), n_epochs * len(X)
    X = X / np.linalg.norm(X, axis=1, keepdims=True) if metric == "cosine" else X
    for sigma in np.geomspace(*sigmas, n_epochs) if algorithm == "batch" else ():
        shares = closeness(distances, sigma, neighborhood)[:, cdist(X, units, METRICS[metric]).argmin(axis=1)] * weights
        is_used = shares.any(axis=1)
        units[is_used] = shares[is_used] @ X / shares[is_used].sum(axis=1, keepdims=True)
    for step in range(n_steps if algorithm == "online" else 0):
        x, weight, done = X[step % len(X)], weights[step % len(X)] / weights.mean(), step / n_steps
        winner, sigma = cdist([x], units, METRICS[metric]).argmin(), sigmas[0] * (sigmas[1] / sigmas[0]) ** done
        units += (
            min(1, rate * (1 - done) * weight)
            * closeness(distances[winner], sigma, neighborhood)[:, None]
            * (x - units)
        )
    return units


def lvq(X, y, weights, units, labels, algorithm, n_epochs, rate, metric, conscience=0):
    """(prototypes, omega), with a window of 0.3, an epsilon of 0.1 and a relevance rate of 0.02."""
    units, own_rates, wins = units.copy(), np.full(len(units), rate), np.zeros(len(units))
    omega, n_steps = np.eye(X.shape[1]) / X.shape[1] ** 0.5, n_epochs * len(X)
    for step in range(n_steps):
        row = step % len(X)
        weight, apart = weights[row] / weights.mean(), X[row] - units
        alpha = min(1, rate * (1 - step / n_steps) * weight)
        distances = np.linalg.norm(
            apart @ omega.T if algorithm == "gmlvq" else apart, 1 + (metric == "euclidean"), axis=1
        )
        first, second = np.argsort(distances * (1 + wins) ** conscience, kind="stable")[:2]
        signs = np.ones(len(units)) if y is None else np.where(labels == y[row], 1, -1)
        wins[first] += weight
        if algorithm == "lvq1":
            units[first] += signs[first] * alpha * apart[first]
        elif algorithm == "olvq1":
            units[first] += signs[first] * own_rates[first] * weight * apart[first]
            own_rates[first] = min(rate, own_rates[first] / (1 + signs[first] * own_rates[first] * weight))
        elif algorithm in ("lvq2.1", "lvq3"):
            pair = [first, second]
            if signs[first] != signs[second] and distances[first] / distances[second] > 0.7 / 1.3:
                units[pair] += alpha * signs[pair, None] * apart[pair]
            elif algorithm == "lvq3" and signs[first] == signs[second] == 1:
                units[pair] += 0.1 * alpha * apart[pair]
        else:
            pair = [np.where(signs == sign, distances, np.inf).argmin() for sign in (1, -1)]
            right, wrong = distances[pair] ** (1 + (metric == "euclidean"))
            sigmoid = 1 / (1 + np.exp(-4 * (right - wrong) / (right + wrong)))
            pulls = alpha * 4 * sigmoid * (1 - sigmoid) * np.array([[wrong], [-right]]) / (right + wrong) * apart[pair]
            units[pair] += pulls @ omega.T @ omega if algorithm == "gmlvq" else pulls
            omega = omega - 0.02 * omega @ pulls.T @ apart[pair] / (right + wrong)
            omega /= np.linalg.norm(omega)
    return units, omega
