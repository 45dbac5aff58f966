"""What the examples share: their options, and how they report."""

import argparse
from pathlib import Path

_parser = argparse.ArgumentParser()
_parser.add_argument("--quick", action="store_true", help="a few steps only, to see that it runs")
_parser.add_argument("--plots", type=Path, default=Path("plots"), help="the folder for pictures")
OPTIONS = _parser.parse_args()


def steps(count, quick=3):
    return quick if OPTIONS.quick else count


def report(name, value):
    print(f"{name}: {value:.4g}")


def new_figure(*grid, **options):
    from matplotlib.figure import Figure

    figure = Figure(layout="constrained", **options)
    return figure, figure.subplots(*grid)


def save(figure, name):
    OPTIONS.plots.mkdir(exist_ok=True)
    figure.savefig(OPTIONS.plots / f"{name}.png")


def descend(optimizer, loss):
    optimizer.zero_grad()
    loss.backward()
    optimizer.step()
