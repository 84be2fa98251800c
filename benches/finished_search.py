"""How long a finished search takes to be found to have nothing to do: finished_search.py [TRIALS]."""

import sys
import tempfile
from pathlib import Path

from measure import PIPE, median, row, run

MANIFEST = """
[stage.fit]
run = '''echo '{"loss": {{ abs(log(trial.a) + 4) + abs(trial.b - trial.c) + abs(trial.d - 5) + trial.e }} }' > m.json'''
outputs.metrics = "m.json"
[stage.fit.search]
minimize = "metrics.loss"
trials = TRIALS
space = { a.log = [1e-4, 1], b.range = [0, 1], c.range = [0, 1], d.int = [2, 8], e = [0, 1, 2] }
"""
SEAL = """
[stage.decision]
uses = "seal"
inputs.best = "fit[trial=best].metrics"
gates.found = "best.loss < 100"
"""


def main() -> None:
    trials = sys.argv[1] if len(sys.argv) > 1 else "1000"
    with tempfile.TemporaryDirectory() as name:
        for title, rest in (("alone", ""), ("under a seal", SEAL)):
            Path(name, "p.toml").write_text(MANIFEST.replace("TRIALS", trials) + rest)
            costs = [run([PIPE, "run", "p.toml"], Path(name)) for _ in range(8)]
            row(f"{trials} trials {title}, nothing to do", median(costs[1:]))


if __name__ == "__main__":
    main()
