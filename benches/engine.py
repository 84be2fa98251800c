"""The engine beside ninja, Snakemake, DVC and b3sum: engine.py [stages|peers|scale|files|hash]...

Stages are trivial, in ten chains, at two jobs. Each chain carries its own bytes and each stage its own
command, so that no two tasks share a key. Isolation and durability are on.
"""

import json
import os
import sys
import tempfile
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from measure import PIPE, Cost, median, row, run

RUN = [PIPE, "run", "p.toml", "-j", "2"]
Side = tuple[Sequence[str], Path]


def links(count: int) -> Iterator[tuple[str, str]]:
    """Each stage's output, and its input."""
    return ((f"s{index}", f"s{index - 10}" if index >= 10 else f"in{index}") for index in range(count))


def lay_out(folder: Path, count: int) -> Path:
    folder.mkdir()
    manifest = [f"source.in{index}.path = 'in{index}'" for index in range(min(count, 10))]
    ninja = ["rule cat\n  command = cat $in > $out"]
    snakemake = [f"rule all:\n  input: {[f's{index}' for index in range(max(count - 10, 0), count)]}"]
    dvc = {}
    for index in range(10):
        (folder / f"in{index}").write_text(f"{index}\n")
    for out, source in links(count):
        reference = source if source.startswith("in") else f"{source}.o"
        command = f"['sh', '-c', 'cat {{{{ inputs.i }}}} > {out}']"
        manifest.append(f"[stage.{out}]\nrun = {command}\ninputs.i = '{reference}'\noutputs.o = '{out}'")
        ninja.append(f"build {out}: cat {source}")
        snakemake.append(f"rule {out}:\n  input: '{source}'\n  output: '{out}'\n  shell: 'cat {{input}} > {{output}}'")
        dvc[out] = dict(cmd=f"cat {source} > {out}", deps=[source], outs=[out])
    for name, lines in [
        ("p.toml", manifest),
        ("build.ninja", ninja),
        ("Snakefile", snakemake),
        ("dvc.yaml", [json.dumps(dict(stages=dvc))]),
    ]:
        (folder / name).write_text("\n".join(lines) + "\n")
    return folder


def report(work: str, ours: Cost, peer: str, theirs: Cost) -> None:
    row(work, ours, peer, theirs, f"{theirs.cpu / ours.cpu:.3g} × as fast by CPU")


def race(work: str, ours: Side, peer: str, theirs: Side, turns: int) -> None:
    """The two take turns, so that a slow spell of the machine falls on both."""
    costs = [(run(*ours), run(*theirs)) for _ in range(turns)]
    report(work, median(first for first, _ in costs), peer, median(second for _, second in costs))


def stages(root: Path) -> None:
    one = lay_out(root / "one", 1)
    run(RUN, one)
    row("1 stage, nothing to do", median(run(RUN, one) for _ in range(31)))
    folder, ninja = lay_out(root / "many", 10_000), ["ninja", "-j", "2"]
    report("10,000 stages, cold", run(RUN, folder), "ninja", run(ninja, folder))
    race("10,000 stages, nothing to do", (RUN, folder), "ninja", (ninja, folder), 31)


def peers(root: Path) -> None:
    folder, snakemake = lay_out(root / "peers", 1_000), ["snakemake", "-j", "2", "-q"]
    run(RUN, folder)
    run(snakemake, folder)
    race("1,000 stages, nothing to do", (RUN, folder), "Snakemake", (snakemake, folder), 15)
    # DVC would take many minutes to run them, so its lock file is written from Snakemake's outputs.
    os.environ["DVC_NO_ANALYTICS"] = "1"
    run(["dvc", "init", "--no-scm"], folder)
    run(["dvc", "config", "core.check_update", "false"], folder)
    run([sys.executable, "-c", LOCK_DVC], folder)
    first = run(["dvc", "repro"], folder)
    assert "Running stage" not in first.output
    race("1,000 stages, nothing to do", (RUN, folder), "DVC", (["dvc", "repro"], folder), 3)


LOCK_DVC = """
import hashlib, json, os
cache = ".dvc/cache/files/md5"
def entry(path):
    data = open(path, "rb").read()
    md5 = hashlib.md5(data).hexdigest()
    os.makedirs(f"{cache}/{md5[:2]}", exist_ok=True)
    open(f"{cache}/{md5[:2]}/{md5[2:]}", "wb").write(data)
    return dict(path=path, hash="md5", md5=md5, size=len(data))
stages = json.load(open("dvc.yaml"))["stages"]
locked = {n: dict(cmd=s["cmd"], deps=[entry(s["deps"][0])], outs=[entry(n)]) for n, s in stages.items()}
json.dump(dict(schema="2.0", stages=locked), open("dvc.lock", "w"))
"""


def scale(root: Path) -> None:
    small, large = lay_out(root / "small", 10_000), lay_out(root / "large", 100_000)
    report("100,000 stages, cold", run(RUN, large), "10,000", run(RUN, small))
    race("100,000 stages, nothing to do", (RUN, large), "10,000", (RUN, small), 7)


def source(folder: Path) -> list[str]:
    """Writes a manifest that reads `data` in place, and gives the command that hashes it."""
    (folder / "p.toml").write_text(
        "source.d = { path = 'data', snapshot = false }\nstage.s = { run = 'true', inputs.d = 'd' }\n"
    )
    return [PIPE, "status", "p.toml"]


def files(root: Path) -> None:
    folder = root / "files"
    for index in range(100_000):
        path = folder / "data" / str(index % 100) / str(index)
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_text(str(index))
    status, costs = source(folder), []
    time.sleep(0.1)
    run(RUN, folder)
    for edit in range(5):
        (folder / "data/7/7").write_text(f"edit {edit}")
        costs.append(run(status, folder))
        assert "pending" in costs[-1].output
    row("100,000 files, one edited", median(costs))


def hashing(root: Path) -> None:
    folder = root / "hash"
    folder.mkdir()
    with (folder / "data").open("wb") as file:
        for _ in range(64):
            file.write(os.urandom(1 << 20) * 64)
    os.sync()
    # With no store, nothing remembers the hash.
    race("4 GiB in place", (source(folder), folder), "b3sum", (["b3sum", "data"], folder), 7)


if __name__ == "__main__":
    parts = dict(stages=stages, peers=peers, scale=scale, files=files, hash=hashing)
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
