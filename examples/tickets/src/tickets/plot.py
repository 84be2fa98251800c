"""plot OUT METRICS...: draws each team's recall, for each seed."""

import json
import sys
from pathlib import Path

from matplotlib.figure import Figure


def main() -> None:
    out, *paths = sys.argv[1:]
    figure = Figure(figsize=(4, 3), layout="constrained")
    axes = figure.subplots()
    for path in paths:
        run = json.loads(Path(path).read_text())
        axes.plot(list(run["recall"]), list(run["recall"].values()), "o", alpha=0.6, label=f"seed {run['seed']}")
    axes.set(ylabel="recall", ylim=(0, 1.05))
    axes.legend()
    figure.savefig(out)
