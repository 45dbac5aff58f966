"""Ordinary scripts, timed whole, imports included. Each prints its scores, which must agree."""

import os
import statistics
import subprocess
import sys
import time
from pathlib import Path

import pytest

from .conftest import duration

ROOT = Path(__file__).parents[1]
STOCK, OURS, INTELEX = [], ["-m", "mlkernels"], ["-m", "sklearnex"]
# With how far a score may differ from stock's.
SKLEARN = {
    "svc_grid": 0.002,
    "forest_importance": 0.01,
    "boosting_cv": 0.002,
    "choose_k": 0.001,
    "text": 0.005,
    "outliers": 0.0001,
    "iris": 0.014,
}
TORCH = {"cnn": 0.025, "gpt": 0.02, "gru": 0.002, "resnet": 1e-4, "embeddings": 1e-4, "generation": 0}
BRIEF_SECONDS = 5  # a script that is quicker is run three times


def run(launcher, script):
    command, start = [sys.executable, *launcher, f"bench/scripts/{script}.py"], time.perf_counter()
    done = subprocess.run(command, cwd=ROOT, env=os.environ | {"PYTHONPATH": str(ROOT)}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return time.perf_counter() - start, [float(word) for word in done.stdout.split()]


def race(scripts, launchers):
    ratios = []
    for script, tolerance in scripts.items():
        runs = [run(launcher, script) for launcher in launchers]
        for _ in range(2 if runs[1][0] < BRIEF_SECONDS else 0):
            runs = [min(best, run(launcher, script)) for best, launcher in zip(runs, launchers, strict=True)]
        (ours, scores), *others = runs
        ratios.append([seconds / ours for seconds, _ in others])
        cells = [f"{duration(seconds)} | {seconds / ours:.2f}" for seconds, _ in others]
        print(f"\n| {script} | {duration(ours)} | {' | '.join(cells)} |", *(found[:6] for _, found in runs), sep="\n")
        assert scores == pytest.approx(others[0][1], abs=tolerance)
    print("| geometric mean | |", *(f"| {statistics.geometric_mean(each):.2f} |" for each in zip(*ratios, strict=True)))


def test_scikit_learn():
    race(SKLEARN, [OURS, STOCK, INTELEX])


def test_torch():
    race(TORCH, [OURS, STOCK])


def test_tiny_tensors():
    race({"tiny_tensors": 0}, [OURS, STOCK])


@pytest.mark.parametrize("name", ["model_selection", "retrieval", "generative", "language_model", "reinforcement"])
def test_examples(name, tmp_path):
    seconds = []
    for launcher in OURS, STOCK:
        start = time.perf_counter()
        subprocess.run([sys.executable, *launcher, f"examples/{name}.py", "--plots", tmp_path], cwd=ROOT, check=True)
        seconds.append(time.perf_counter() - start)
    print(f"| {name} | {duration(seconds[0])} | {duration(seconds[1])} | {seconds[1] / seconds[0]:.2f} |")
