"""`pipe results` beside MLflow on SQLite, and what recording runs costs: results.py [mlflow|recording|scale]...

Each result has 10 parameters and 20 values, and comes from a real task. MLflow logs one run through its API, and the
rest are copies of its rows with their own values, since logging them takes minutes. Every query is a fresh process.
PIPE_BEFORE names a `pipe` that keeps no record of runs. RESULTS, a multiple of 100, is their number.
"""

import csv
import os
import random
import shutil
import sqlite3
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

from measure import PIPE, Cost, median, row, run

COUNT = int(os.environ.get("RESULTS", 10_000))
SHARED = dict(optimiser="adamw", batch=64, decay=0.01, warmup=500, schedule="cosine", dropout=0.1, clip=1.0)
# A result's values are spread evenly, and have 15 digits.
LOW, SPREAD = 10**14, 899_999_999_999_963
FACTORS = [random.Random(index).randrange(10**13, 9 * 10**13) for index in range(20)]

RUN = ["run", "p.toml", "-j", "2"]
ALL = [PIPE, "results", "train", "--format", "csv"]
TOP = [*ALL, "--where", "metrics.m1 > 0.5 and params.optimiser == 'adamw'"]
TOP += ["--sort", "metrics.m0", "--descending", "--limit", "20"]

CONNECT = "import mlflow, sys; mlflow.set_tracking_uri('sqlite:///mlflow.db')\n"
SEARCH = CONNECT + "mlflow.search_runs(['0'], {}).to_csv(sys.stdout)"
MLFLOW_ALL = [sys.executable, "-c", SEARCH.format("")]
MLFLOW_FILTER = "\"metrics.m1 > 0.5 and params.optimiser = 'adamw'\", order_by=['metrics.m0 DESC'], max_results=20"
MLFLOW_TOP = [sys.executable, "-c", SEARCH.format(MLFLOW_FILTER)]


def settings(number: int) -> dict[str, object]:
    return dict(trial=number // 100, width=number // 10 % 10, seed=number % 10, **SHARED)


def values(number: int) -> dict[str, float]:
    return {f"m{index}": float(f"0.{LOW + number * factor % SPREAD}") for index, factor in enumerate(FACTORS)}


def make_project(folder: Path, count: int) -> Path:
    folder.mkdir()
    fields = ", ".join(f'\\"m{index}\\": 0.$(({LOW} + n * {k} % {SPREAD}))' for index, k in enumerate(FACTORS))
    (folder / "train.sh").write_text(f'n=$(($1 * 100 + $2 * 10 + $3))\necho "{{{fields}}}" > metrics.json\n')
    names = [f"params.{name}" if name in SHARED else f"matrix.{name}" for name in settings(0)]
    command = ["sh", "train.sh", *(f"{{{{ {name} }}}}" for name in names)]
    manifest = [
        *(f"params.{name} = {value!r}" for name, value in dict(SHARED, other=0).items()),
        "stage.other.run = 'echo {{ params.other }}'",
        f"[stage.train]\nrun = {command}\nfiles = ['train.sh']\noutputs.metrics = 'metrics.json'",
        f"matrix = {{ trial = {list(range(count // 100))}, width = {list(range(10))}, seed = {list(range(10))} }}",
    ]
    (folder / "p.toml").write_text("\n".join(manifest) + "\n")
    git = ["git", "-c", "user.name=bench", "-c", "user.email=bench@example.org"]
    for words in (["init"], ["add", "."], ["commit", "-m", "Start"]):
        run([*git, *words], folder)
    run([PIPE, *RUN], folder)
    os.sync()
    row(f"{count:,} results, the first query, which builds the index", run(TOP, folder))
    return folder


def make_tracker(folder: Path) -> Path:
    folder.mkdir()
    log = f"mlflow.start_run(); mlflow.log_params({settings(0)}); mlflow.log_metrics({values(0)}); mlflow.end_run()"
    run([sys.executable, "-c", CONNECT + log], folder)
    database = sqlite3.connect(folder / "mlflow.db")
    database.row_factory = sqlite3.Row
    own_values: dict[str, Callable[[int], dict[str, float] | dict[str, object]]]
    own_values = dict(params=settings, metrics=values, latest_metrics=values)
    for table in ("runs", "tags", *own_values):
        logged = [dict(found) for found in database.execute(f"SELECT * FROM {table}")]
        insert = f"INSERT INTO {table} VALUES ({', '.join('?' * len(logged[0]))})"
        for number in range(1, COUNT):
            identity = random.Random(number).randbytes(16).hex()
            copies = [dict(original, run_uuid=identity) for original in logged]
            if table in own_values:
                own = own_values[table](number)
                copies = [dict(copy, value=own[copy["key"]]) for copy in copies]
            database.executemany(insert, (list(copy.values()) for copy in copies))
    database.execute("ANALYZE")
    database.commit()
    database.close()
    return folder


Side = tuple[Sequence[str], Path]


def in_turns(turns: int, *sides: Side) -> list[Cost]:
    """The sides take turns, so that a slow spell of the machine falls on all."""
    costs = [[run(*side) for side in sides] for _ in range(turns)]
    return [median(of_side) for of_side in zip(*costs, strict=True)]


def report(work: str, ours: Cost, peer: str, theirs: Cost, aim: str) -> None:
    row(
        work,
        ours,
        peer,
        theirs,
        f"{theirs.wall / ours.wall:.3g} × as fast by wall, {theirs.cpu / ours.cpu:.3g} × as fast by CPU",
        aim,
    )


def column(cost: Cost, name: str) -> list[float]:
    return [float(found[name]) for found in csv.DictReader(cost.output.splitlines())]


def mlflow(project: Path) -> None:
    tracker = make_tracker(project.with_name("tracker"))
    best = column(run(TOP, project), "metrics.m0")
    assert len(best) == 20 and best == column(run(MLFLOW_TOP, tracker), "metrics.m0")
    ours, theirs = in_turns(5, (TOP, project), (MLFLOW_TOP, tracker))
    report("the top 20 under a filter", ours, "MLflow", theirs, "10")
    ours, theirs = run(ALL, project), run(MLFLOW_ALL, tracker)
    assert sorted(column(ours, "metrics.m19")) == sorted(column(theirs, "metrics.m19"))
    assert len(column(ours, "metrics.m19")) == COUNT
    report("all rows as CSV", ours, "MLflow", theirs, "20")
    ours, idle = in_turns(15, (TOP, project), ([PIPE, *RUN], project))
    report("the top 20 under a filter", ours, "a run with nothing to do", idle, "0.33")


def store_bytes(project: Path) -> int:
    return int(run(["du", "-sb", ".pipe"], project).output.split()[0])


def recording(project: Path) -> None:
    before, copy = os.path.abspath(os.environ["PIPE_BEFORE"]), project.with_name("before")
    run(["cp", "-a", project, copy])
    assert "every result exists" in run([before, *RUN], copy).output
    ours, theirs = in_turns(31, ([PIPE, *RUN], project), ([before, *RUN], copy))
    report("a run with nothing to do", ours, "with no record", theirs, "0.95")
    for work, changes in [("nothing to do", [0] * 5), ("one new task", list(range(1, 6)))]:
        start = store_bytes(project)
        for other in changes:
            run([PIPE, *RUN, "--set", f"other={other}"], project)
        row(f"the store's growth in a run with {work}", f"{(store_bytes(project) - start) / len(changes):.0f} bytes")


def scale(project: Path) -> None:
    large = make_project(project.with_name("large"), 10 * COUNT)
    for work, command in [("the top 20 under a filter", TOP), ("all rows as CSV", ALL), ("as JSON", [*ALL, "--json"])]:
        ours, small = in_turns(3, (command, large), (command, project))
        report(f"{10 * COUNT:,} results, {work}", ours, f"{COUNT:,}", small, "0.083, in 500 MiB")


if __name__ == "__main__":
    os.environ["MLFLOW_DISABLE_TELEMETRY"] = "true"
    parts = dict(mlflow=mlflow, recording=recording, scale=scale)
    chosen = [parts[part] for part in sys.argv[1:] or parts]
    if recording in chosen and not shutil.which(os.environ.get("PIPE_BEFORE", "")):
        sys.exit("`recording` needs PIPE_BEFORE, the path of a `pipe` that keeps no record of runs")
    with tempfile.TemporaryDirectory() as scratch:
        shared_project = make_project(Path(scratch) / "project", COUNT)
        for part in chosen:
            part(shared_project)
