"""Successive halving beside a search that trains every trial to the end, on a small network and real digits.

pip install numpy scikit-learn
PIPE=target/release/pipe python3 benches/halving.py
"""

import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import numpy as np
from measure import PIPE, row, run
from sklearn.datasets import load_digits

EPOCHS = 27
SEEDS = 5
MANIFEST = """
params.seed = 0
[stage.fit]
run = ["{python}", "network.py", "{{{{ trial.rate }}}}", "{{{{ trial.decay }}}}", "{{{{ trial.width }}}}",
    "{{{{ trial.batch }}}}", "{{{{ trial.epochs }}}}", "{{{{ inputs.previous }}}}"]
files = ["network.py", "digits.npz"]
outputs = {{ metrics = "metrics.json", model = "model.npz" }}
[stage.fit.search]
maximize = "metrics.acc"
trials = {trials}
seed = "{{{{ params.seed }}}}"
space = {{ rate.log = [1e-4, 3], decay.log = [1e-6, 0.1], width.int = [8, 128], batch = [16, 64, 256] }}
halving = {{ name = "epochs", budgets = {budgets}, keep = 0.33, carry = "model" }}
"""


def search(folder: Path, seed: int, trials: int, budgets: list[int]) -> tuple[float, int]:
    """Gives the best accuracy, and how many epochs were trained."""
    (folder / "p.toml").write_text(MANIFEST.format(python=sys.executable, trials=trials, budgets=budgets))
    run([PIPE, "run", "p.toml", "--set", f"seed={seed}"], folder)
    rows = json.loads((folder / "outputs/p/fit/trials.json").read_text())
    best = max(trial["objective"] for trial in rows if trial["status"] == "done")
    return best, sum(trial["values"]["epochs"] for trial in rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        images, labels = load_digits(return_X_y=True)
        order = np.random.default_rng(0).permutation(len(labels))
        np.savez(folder / "digits.npz", images=images[order] / 16, labels=labels[order])
        shutil.copy(Path(__file__).with_name("network.py"), folder)
        row("Search", "Epochs", "Median accuracy", "Each seed")
        for title, trials, budgets in (("30 trials", 30, [EPOCHS]), ("45 trials, halving", 45, [3, 9, EPOCHS])):
            bests, epochs = zip(*(search(folder, seed, trials, budgets) for seed in range(SEEDS)), strict=True)
            row(title, max(epochs), f"{statistics.median(bests):.4f}", " ".join(f"{best:.3f}" for best in bests))


if __name__ == "__main__":
    main()
