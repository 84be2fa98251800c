"""Joining, fitting, applying and measuring four detectors, beside Polars and pandas: scores.py [ROWS...]

Each side reads four CSV files and writes the fused table and a submission. pipe also checks the files, stores and
hashes each step, and writes the joined table and the constants.
"""

import argparse
import importlib
import itertools
import json
import os
import shutil
import sys
import tempfile
from pathlib import Path
from typing import TYPE_CHECKING

from measure import PIPE, median, row, run

if TYPE_CHECKING:
    from polars import DataFrame

DETECTORS = ["a", "b", "c", "d"]
GENERATE = (
    "[stage.g]\nuses = 'score.generate'\nwith = {{ rows = {}, detectors = {{ a = 3, b = 2.5, c = 2, d = 1.5 }} }}"
)
FUSE = """
source.scores = { path = "scores", snapshot = false }
defaults.resources.cpus = "all"
stage.join = { uses = "score.table", inputs.scores = "scores" }
stage.fit = { uses = "fuse.fit", inputs.table = "join.table" }
stage.apply = { uses = "fuse.apply", inputs = { table = "join.table", constants = "fit.constants" } }
[stage.metrics]
uses = "score.metrics"
inputs.table = "apply.table"
with.costs.even = { prior = 0.5, miss = 1, false_alarm = 1 }
"""
Report = dict[str, dict[str, float]]


def platt(table: "DataFrame") -> tuple[float, float]:
    """Class-balanced logistic regression by Newton's method, which is quicker than importing scikit-learn."""
    np = importlib.import_module("numpy")
    fused, label, line = table["fused"].to_numpy(), table["label"].to_numpy(), np.zeros(2)
    classes = [(fused[label == truth], truth) for truth in (0, 1)]
    for _ in range(50):
        gradient, hessian = np.array([line[0], 0.0]), np.diag([1.0, 0.0])
        for scores, truth in classes:
            weight = len(fused) / (2 * len(scores))
            # Pieces keep the temporary arrays in the cache.
            for x in np.array_split(scores, len(scores) // 16384 + 1):
                p = 1 / (1 + np.exp(-line[0] * x - line[1]))
                error, curve = p - truth, p * (1 - p)
                moment = curve * x
                gradient += weight * np.array([(error * x).sum(), error.sum()])
                hessian += weight * np.array([[(moment * x).sum(), moment.sum()], [moment.sum(), curve.sum()]])
        step = np.linalg.solve(hessian, gradient)
        line -= step
        if abs(step).sum() < 1e-9 * (1 + abs(line).sum()):
            break
    return line[0], line[1]


def measure_with_polars(table: "DataFrame", name: str) -> dict[str, float]:
    pl = importlib.import_module("polars")
    # Sorting each class's values and merging them takes half the time of sorting rows.
    negatives, positives = (
        table.lazy().filter(label=truth).select((-pl.col(name)).sort().alias("key"), "label") for truth in (0, 1)
    )
    key, hits, called, hit, alarm = map(pl.col, ["key", "hits", "called", "hit", "alarm"])
    curve = (
        negatives.merge_sorted(positives, key="key")
        .select(key, hits=pl.col("label").cum_sum(), called=pl.int_range(1, pl.len() + 1))
        .filter(key.ne_missing(key.shift(-1)))
        .select(hit=hits / hits.last(), alarm=(called - hits) / (called - hits).last(), precision=hits / called)
    )
    hit_before, alarm_before = hit.shift(fill_value=0), alarm.shift(fill_value=0)
    figures = curve.select(
        auroc=((alarm - alarm_before) * (hit + hit_before)).sum() / 2,
        auprc=((hit - hit_before) * pl.col("precision")).sum(),
        eer=(1 - hit + alarm).get((1 - hit - alarm).abs().arg_min()) / 2,
        min_dcf=(1 - hit + alarm).min(),
    )
    return dict(figures.collect(engine="in-memory").row(0, named=True))


def with_polars() -> Report:
    pl = importlib.import_module("polars")
    table = pl.read_csv("scores/a.csv", schema_overrides=dict(label=pl.Int8)).rename(dict(score="a"))
    for name in DETECTORS[1:]:
        other = pl.read_csv(f"scores/{name}.csv", columns=["id", "score"]).rename(dict(score=name))
        # Like pipe, it needs no join where the ids are in the same order.
        if other["id"].equals(table["id"]):
            table = table.with_columns(other[name])
        else:
            table = table.join(other, on="id", how="left", maintain_order="left")
    table = table.with_columns(fused=sum(0.25 * ((pl.col(name).rank("min") - 1) / pl.len()) for name in DETECTORS))
    a, b = platt(table)
    table = table.with_columns(probability=0.001 + 0.999 / (1 + (-a * pl.col("fused") - b).exp()))
    table.write_csv("table.csv")
    table.select("id", "probability").write_csv("submission.tsv", separator="\t")
    return {name: measure_with_polars(table, name) for name in [*DETECTORS, "fused", "probability"]}


def with_pandas() -> Report:
    np, pd, linear, metrics = map(
        importlib.import_module, ["numpy", "pandas", "sklearn.linear_model", "sklearn.metrics"]
    )
    table = pd.read_csv("scores/a.csv").rename(columns=dict(score="a"))
    for name in DETECTORS[1:]:
        other = pd.read_csv(f"scores/{name}.csv", usecols=["id", "score"])
        table = table.merge(other.rename(columns=dict(score=name)), on="id", how="left")
    table["fused"] = sum(0.25 * (np.searchsorted(np.sort(table[name]), table[name]) / len(table)) for name in DETECTORS)
    fused = table[["fused"]].to_numpy()
    model = linear.LogisticRegression(class_weight="balanced", solver="newton-cholesky", tol=1e-8).fit(
        fused, table["label"]
    )
    table["probability"] = 0.001 + 0.999 * model.predict_proba(fused)[:, 1]
    report = {}
    for name in [*DETECTORS, "fused", "probability"]:
        alarm, hit, _ = metrics.roc_curve(table["label"], table[name], drop_intermediate=False)
        closest = np.abs(1 - hit - alarm).argmin()
        report[name] = dict(
            auroc=metrics.auc(alarm, hit),
            auprc=metrics.average_precision_score(table["label"], table[name]),
            eer=(1 - hit[closest] + alarm[closest]) / 2,
            min_dcf=(1 - hit + alarm).min(),
        )
    table.to_csv("table.csv", index=False)
    table[["id", "probability"]].to_csv("submission.tsv", sep="\t", index=False)
    return report


PEERS = dict(polars=with_polars, pandas=with_pandas)


def generate(rows: int, folder: Path, shuffle: bool) -> None:
    (folder / "generate.toml").write_text(GENERATE.format(rows))
    run([PIPE, "run", "generate.toml"], folder)
    (folder / "scores").mkdir()
    for seed, name in enumerate(DETECTORS):
        made, place = folder / f"outputs/generate/g/scores/{name}.csv", folder / f"scores/{name}.csv"
        if shuffle:
            table = importlib.import_module("polars").read_csv(made, infer_schema=False)
            table.sample(fraction=1, shuffle=True, seed=seed).write_csv(place)
        else:
            shutil.copyfile(made, place)
    (folder / "fuse.toml").write_text(FUSE)


def check_agreement(folder: Path, expected: Report) -> None:
    found = json.loads((folder / "outputs/fuse/metrics/report.json").read_text())["detectors"]
    for name in [*DETECTORS, "fused"]:
        figures = found[name] | dict(min_dcf=found[name]["min_dcf"]["even"])
        assert all(abs(figures[figure] - value) < 1e-9 for figure, value in expected[name].items()), name
    with (folder / "outputs/fuse/apply/submission.tsv").open() as ours, (folder / "submission.tsv").open() as theirs:
        for one, other in itertools.islice(zip(ours, theirs, strict=True), 1, 1000):
            assert abs(float(one.split()[1]) - float(other.split()[1])) < 1e-6


def compare(rows: int, folder: Path, peer: str, turns: int) -> None:
    costs = []
    for _ in range(turns):
        for made in (".pipe", "outputs"):
            shutil.rmtree(folder / made)
        # Neither side is to wait for what the other wrote.
        os.sync()
        ours = run([PIPE, "run", "fuse.toml"], folder)
        theirs = run([sys.executable, Path(__file__).resolve(), "--as", peer], folder)
        check_agreement(folder, json.loads(theirs.output))
        costs.append((ours, theirs))
    ours, theirs = map(median, zip(*costs, strict=True))
    row(f"{rows:,} rows", ours, peer, theirs, f"{theirs.cpu / ours.cpu:.3g} × as fast by CPU")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, default=[1_000_000, 10_000_000])
    parser.add_argument("--peers", nargs="+", choices=PEERS, default=list(PEERS))
    parser.add_argument("--shuffle", action="store_true", help="give each file's rows an order of their own")
    parser.add_argument("--turns", type=int, default=1, help="report the median of this many runs")
    parser.add_argument("--as", dest="side", choices=PEERS, help=argparse.SUPPRESS)
    arguments = parser.parse_args()
    if arguments.side:
        print(json.dumps(PEERS[arguments.side]()))
        return
    for rows in arguments.rows:
        with tempfile.TemporaryDirectory() as scratch:
            generate(rows, Path(scratch), arguments.shuffle)
            for peer in arguments.peers:
                compare(rows, Path(scratch), peer, arguments.turns)


if __name__ == "__main__":
    main()
