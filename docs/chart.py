"""Draws docs/speed.png from the README's table."""

import re
from pathlib import Path

from matplotlib.figure import Figure

DOCS = Path(__file__).parent
rows = re.findall(r"^\| ([^|]+) \| ([\d.]+) \|", (DOCS.parent / "README.md").read_text(), re.MULTILINE)
names, ratios = zip(*((name, float(ratio)) for name, ratio in reversed(rows)), strict=True)

figure = Figure(figsize=(7.5, 4.4), layout="constrained")
ax = figure.subplots()
ax.bar_label(ax.barh(names, ratios, color="#3b6ea5"), padding=3)
ax.axvline(1, color="black", linewidth=0.8)
ax.set_xlabel("times as fast as the fastest peer (geometric mean)")
ax.spines[["top", "right"]].set_visible(False)
figure.savefig(DOCS / "speed.png", dpi=100)
