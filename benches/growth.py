"""What ten times as much costs: growth.py [seals|stages_of_seals|freezes|late_stages|after]...

Each part lays out a project at two sizes, and times the commands that could grow faster than it does.
"""

import json
import sys
import tempfile
from collections.abc import Callable
from pathlib import Path

from measure import PIPE, Cost, median, row, run

Commands = list[list[str]]
REPORT = "source.r.path = 'r.json'\nsource.names.path = 'names.json'\n"
EVERYDAY = [["run", "p.toml"], ["status", "p.toml"], ["check", "p.toml"]]
WHOLE_STORE = [["log"], ["verify", "--all", "--no-replay"], ["fsck"], ["gc", "--dry-run"]]


def pipe(folder: Path, *words: str) -> Cost:
    return run([PIPE, *words], folder)


def seal_and_freeze(folder: Path, manifest: str) -> Commands:
    (folder / "p.toml").write_text(REPORT + manifest)
    pipe(folder, "freeze", "p.toml")
    pipe(folder, "run", "p.toml")
    return EVERYDAY + WHOLE_STORE


def seals(folder: Path, count: int) -> Commands:
    (folder / "names.json").write_text(json.dumps(list(range(count))))
    return seal_and_freeze(
        folder, "[stage.d]\nuses = 'seal'\nmatrix.i.from = 'names'\ninputs.r = 'r'\ngates.g = 'r > -matrix.i'\n"
    )


def stages_of_seals(folder: Path, count: int) -> Commands:
    stages = (f"[stage.d{index}]\nuses = 'seal'\ninputs.r = 'r'\ngates.g = 'r > -{index}'\n" for index in range(count))
    return seal_and_freeze(folder, "".join(stages))


def freezes(folder: Path, count: int) -> Commands:
    manifest = "params.n = 0\n[stage.d]\nuses = 'seal'\ninputs.r = 'r'\ngates.g = 'r > -params.n'\n"
    (folder / "p.toml").write_text(REPORT + manifest)
    for index in range(1, count):
        pipe(folder, "freeze", "p.toml", "--set", f"n={index}")
    return [*seal_and_freeze(folder, manifest), ["freeze", "p.toml"]]


def late_stages(folder: Path, count: int) -> Commands:
    (folder / "names.json").write_text("[1]")
    stage = "[stage.s{0}]\nmatrix.i.from = 'names'\nrun = 'echo {{{{ matrix.i }}}} > o'\noutputs.o = 'o'\n"
    inputs = "".join(f"inputs.i{index} = 's{index}.o'\n" for index in range(count))
    seal = f"[stage.d]\nuses = 'seal'\n{inputs}gates.g = 'min(i0) > 0'\n"
    return seal_and_freeze(folder, "".join(stage.format(index) for index in range(count)) + seal)


def after(folder: Path, count: int) -> Commands:
    matrix = f"matrix.i = {list(range(count))}\nrun = ['true', '{{{{ matrix.i }}}}']\n"
    seal = "[stage.d]\nuses = 'seal'\ninputs.r = 'r'\nafter = 'b'\ngates.g = 'r > 0'\n"
    return seal_and_freeze(folder, f"[stage.a]\n{matrix}[stage.b]\n{matrix}after = 'a'\n{seal}")


def costs(part: Callable[[Path, int], Commands], count: int) -> dict[str, Cost]:
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        (folder / ".git").mkdir()
        (folder / "r.json").write_text("1")
        (folder / "names.json").write_text("[]")
        return {words[0]: median(pipe(folder, *words) for _ in range(3)) for words in part(folder, count)}


if __name__ == "__main__":
    parts = {part.__name__: part for part in [seals, stages_of_seals, freezes, late_stages, after]}
    for name in sys.argv[1:] or parts:
        small, large = costs(parts[name], 100), costs(parts[name], 1_000)
        for command, cost in large.items():
            row(f"1,000 {name}, {command}", cost, "100", small[command], f"{cost.cpu / small[command].cpu:.1f} × CPU")
