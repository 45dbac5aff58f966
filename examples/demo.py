"""Runs each family on data that ships with scikit-learn, beside the stock library, and compares the answers."""

import time

import numpy as np
import torch
from sklearn.cluster import KMeans
from sklearn.datasets import load_digits, load_sample_image
from sklearn.ensemble import HistGradientBoostingRegressor, RandomForestRegressor
from sklearn.feature_extraction.image import extract_patches_2d
from sklearn.linear_model import LogisticRegression
from sklearn.mixture import GaussianMixture
from sklearn.neighbors import KNeighborsClassifier, NearestNeighbors
from sklearn.svm import SVC
from torch.nn import functional

import mlkernels
import mlkernels.sklearn
import mlkernels.torch


def patches(photograph, count):
    found = extract_patches_2d(load_sample_image(photograph), (8, 8), max_patches=count, random_state=0)
    return found.reshape(count, -1) / np.float32(255)


def timed(call):
    time.sleep(0.2)  # the other library's idle threads spin for a while
    seconds = []
    for _ in range(3):
        start, answer = time.perf_counter(), call()
        seconds.append(time.perf_counter() - start)
    return min(seconds), answer


def show(task, ours, stock, tolerance):
    (our_time, our_answer), (stock_time, stock_answer) = timed(ours), timed(stock)
    difference = np.max(abs(our_answer - stock_answer))
    verdict = "identical" if difference == 0 else f"within {difference:.0e}"
    print(f"{task:52}{our_time * 1e3:8.1f} ms{stock_time * 1e3:9.1f} ms{stock_time / our_time:7.1f}x  {verdict}")
    if not difference <= tolerance:
        raise SystemExit(f"the answers differ by more than {tolerance}")


def half_score(model, X, y):
    return model.set_params(random_state=0).fit(X[::2], y[::2]).score(X[1::2], y[1::2])


def numpy_som(X, units, sigmas):
    """There is no stock library: a batch map as people write it."""
    places = np.indices((15, 15)).reshape(2, -1).T
    for sigma in sigmas:
        winners = ((units**2).sum(axis=1) - 2 * X @ units.T).argmin(axis=1)
        shares = np.exp(-((places[:, None] - places) ** 2).sum(axis=2) / (2 * sigma**2))[:, winners]
        units = shares @ X / shares.sum(axis=1, keepdims=True)
    return units


def numpy_lvq1(X, y, prototypes, labels):
    prototypes = prototypes.copy()
    for step, (row, label) in enumerate(zip(X, y, strict=True)):
        winner = ((prototypes - row) ** 2).sum(axis=1).argmin()
        rate = 0.05 * (1 - step / len(X)) * (1 if labels[winner] == label else -1)
        prototypes[winner] += rate * (row - prototypes[winner])
    return prototypes


def main():
    digits, labels = load_digits(return_X_y=True)
    china, flower = patches("china.jpg", 50_000), patches("flower.jpg", 2000)
    pixels = load_sample_image("china.jpg").reshape(-1, 3) / 255

    mlkernels.show_config()
    print(f"\n{'':52}{'mlkernels':>11}{'stock':>12}{'gain':>8}  answers")
    show(
        "kNN: classify 797 digits from 1,000",
        lambda: mlkernels.sklearn.KNeighborsClassifier(1).fit(digits[:1000], labels[:1000]).predict(digits[1000:]),
        lambda: KNeighborsClassifier(1).fit(digits[:1000], labels[:1000]).predict(digits[1000:]),
        tolerance=0,
    )
    show(
        "kNN: 10 of 50,000 photo patches, for 2,000 others",
        lambda: mlkernels.knn(china, flower, 10)[0],
        lambda: NearestNeighbors().fit(china).kneighbors(flower, 10)[0],
        tolerance=1e-4,
    )
    show(
        "kNN: 10 of 273,280 pixel colours, for every tenth",
        lambda: mlkernels.knn(pixels, pixels[::10], 10)[0],
        lambda: NearestNeighbors(n_jobs=-1).fit(pixels).kneighbors(pixels[::10], 10)[0],
        tolerance=1e-12,
    )
    palette = np.unique(pixels[::997], axis=0)[::4][:64] + np.random.default_rng(0).normal(0, 1e-4, (64, 3))
    show(
        "k-means: reduce a photograph to 64 colours",
        lambda: mlkernels.kmeans(pixels, 64, init=palette).centers,
        lambda: KMeans(64, init=palette).fit(pixels).cluster_centers_,
        tolerance=1e-9,
    )
    show(
        "EM: 8 Gaussians on every tenth pixel's colour",
        lambda: mlkernels.gaussian_mixture(pixels[::10], 8, init="random_from_data", random_state=0).means,
        lambda: GaussianMixture(8, init_params="random_from_data", random_state=0).fit(pixels[::10]).means_,
        tolerance=1e-3,
    )
    show(
        "SVM: fit 1,400 digits, and classify the other 397",
        lambda: mlkernels.sklearn.SVC(C=10).fit(digits[:1400], labels[:1400]).predict(digits[1400:]),
        lambda: SVC(C=10).fit(digits[:1400], labels[:1400]).predict(digits[1400:]),
        tolerance=0,
    )
    colours, brightness = china[:20_000, :24], china[:20_000, 100]
    show(
        "forest: R² of 10 trees that predict a patch's centre",
        lambda: half_score(mlkernels.sklearn.RandomForestRegressor(10, n_jobs=-1), colours, brightness),
        lambda: half_score(RandomForestRegressor(10, n_jobs=-1), colours, brightness),
        tolerance=0.01,
    )
    show(
        "boosting: R² of 100 rounds on the same",
        lambda: half_score(mlkernels.sklearn.HistGradientBoostingRegressor(), colours, brightness),
        lambda: half_score(HistGradientBoostingRegressor(), colours, brightness),
        tolerance=0.01,
    )
    wide, start = china[:20_000].astype(np.float64), flower[:225].astype(np.float64)
    show(
        "SOM: 15x15 units on 20,000 patches, beside NumPy",
        lambda: mlkernels.fit_som(wide, (15, 15), init=start, sigma=(4, 1)).centers,
        lambda: numpy_som(wide, start, np.geomspace(4, 1, 10)),
        tolerance=1e-9,
    )
    firsts = np.concatenate([np.flatnonzero(labels == digit)[:5] for digit in range(10)])
    show(
        "LVQ: a pass over 1,797 digits, beside NumPy",
        lambda: mlkernels.fit_lvq(digits, labels, 5, init=digits[firsts], max_iter=1, shuffle=False).prototypes,
        lambda: numpy_lvq1(digits, labels, digits[firsts], labels[firsts]),
        tolerance=1e-9,
    )
    show(
        "logistic regression: 1,797 digits",
        lambda: mlkernels.fit_linear(digits / 16, labels, tol=1e-6).predict_proba(digits / 16),
        lambda: LogisticRegression(tol=1e-6, max_iter=1000).fit(digits / 16, labels).predict_proba(digits / 16),
        tolerance=0.02,
    )
    rng = np.random.default_rng(0)
    features = torch.from_numpy(china[: 4 * 56 * 56, :64].reshape(4, 56, 56, 64)).permute(0, 3, 1, 2).contiguous()
    filters = torch.from_numpy(rng.standard_normal((64, 64, 3, 3), np.float32) / 24)
    show(
        "convolution: 3x3 on 64 channels of photo patches",
        lambda: mlkernels.torch.conv2d(features, filters, padding=1).numpy(),
        lambda: functional.conv2d(features, filters, padding=1).numpy(),
        tolerance=1e-4,
    )
    tokens = torch.from_numpy(china[: 12 * 1024, :64].reshape(1, 12, 1024, 64) - 0.5)
    show(
        "attention: causal, 12 heads of 1,024 photo patches",
        lambda: mlkernels.torch.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True).numpy(),
        lambda: functional.scaled_dot_product_attention(tokens, tokens, tokens, is_causal=True).numpy(),
        tolerance=1e-5,
    )
    show(
        "matmul: 50,000 photo patches on 32 others",
        lambda: mlkernels.matmul(china, flower[:32].T),
        lambda: china @ flower[:32].T,
        tolerance=1e-3,
    )


if __name__ == "__main__":
    main()
