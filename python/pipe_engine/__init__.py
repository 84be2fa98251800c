"""The results of the `pipe` project around the current folder, as rows that `pandas.DataFrame` takes."""

import json
import os
import re
import shutil
import subprocess
import sysconfig
import warnings
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

__all__ = ["PipeError", "PipeWarning", "curve", "path", "results"]

Row = dict[str, Any]
Folder = str | os.PathLike[str] | None

_FACTS = ("key", "task", "status", "started", "seconds", "commit", "n")
# Strict JSON has no other way to write these.
_NOT_FINITE = {word: float(word) for word in ("NaN", "Infinity", "-Infinity")}
_PLAIN_NAME = re.compile("[A-Za-z_][A-Za-z0-9_]*")


class PipeError(RuntimeError):
    """`pipe` rejected the request or failed. `code` is its exit code."""

    def __init__(self, message: str, code: int = 1) -> None:
        super().__init__(message)
        self.code = code


class PipeWarning(UserWarning):
    """Rows were left out, or a file could not be read."""


def _ask(command: str, options: Sequence[str], names: Sequence[str], project: Folder) -> Any:  # noqa: ANN401
    # A notebook's kernel often runs without its environment on PATH.
    program = shutil.which("pipe", path=sysconfig.get_path("scripts")) or shutil.which("pipe")
    if program is None:
        raise PipeError("there is no `pipe` in this environment or on PATH: install the wheel pipe-engine")
    words = [os.path.abspath(program), command, "--json", *options, "--", *names]
    done = subprocess.run(words, cwd=project, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8")
    if done.returncode != 0:
        try:
            message = json.loads(done.stdout)["error"]["message"]
        except (ValueError, KeyError):
            message = done.stderr.strip() or f"pipe ended with status {done.returncode}"
        raise PipeError(message, done.returncode)
    if done.stderr:
        warnings.warn(done.stderr.strip(), PipeWarning, stacklevel=3)
    return json.loads(done.stdout)


def _restored(value: object) -> object:
    if isinstance(value, list):
        return [_restored(item) for item in value]
    return _NOT_FINITE.get(value, value) if isinstance(value, str) else value


def _leaves(name: str, value: object) -> Iterator[tuple[str, object]]:
    """Each leaf, after the expression that reads it."""
    if not isinstance(value, dict):
        yield name, _restored(value)
        return
    for key, inner in value.items():
        step = f".{key}" if _PLAIN_NAME.fullmatch(key) else f"[{json.dumps(key, ensure_ascii=False)}]"
        yield from _leaves(name + step, inner)


def _flat(row: Row) -> Row:
    flat = {name: row[name] for name in _FACTS if name in row}
    flat.update(_leaves("params", row["params"]))
    flat.update(_leaves("trial", row.get("trial", {})))
    flat.update(_leaves("matrix", row["matrix"]))
    for expression, value in row["columns"].items():
        flat.update(_leaves(expression, value))
    if not row["columns"]:
        for output, value in row["values"].items():
            is_taken = output in (*_FACTS, "params", "trial", "matrix")
            flat.update(_leaves(f"outputs.{output}" if is_taken else output, value))
    return flat


def results(
    stage: str | None = None,
    where: str | None = None,
    *,
    sort: str | None = None,
    descending: bool = False,
    limit: int | None = None,
    columns: Sequence[str] = (),
    over: str | None = None,
    since: str | None = None,
    pipeline: str | os.PathLike[str] | None = None,
    project: Folder = None,
) -> list[Row]:
    """One flat row for each result, with names such as `key`, `params.lr` and `metrics.val_acc`.

    The arguments are the flags of `pipe results`. `project` is the project's folder, if not the current one.
    """
    manifest = None if pipeline is None else os.fspath(pipeline)
    flags = dict(where=where, sort=sort, limit=limit, over=over, since=since, pipeline=manifest)
    options = [f"--{flag}={value}" for flag, value in flags.items() if value is not None]
    options += [f"--column={column}" for column in ([columns] if isinstance(columns, str) else columns)]
    options += ["--descending"] if descending else []
    return [_flat(row) for row in _ask("results", options, [] if stage is None else [stage], project)["rows"]]


def curve(key: str, output: str, *, project: Folder = None) -> list[Row]:
    """One row for each line of a log, or each step of a folder of event files. Missing values are left out.

    `key` is a result's key, a unique prefix of it, or a task's name.
    """
    log = _ask("curve", [], [key, output], project)
    return [
        {name: _restored(cell) for name, cell in zip(log["columns"], cells, strict=True) if cell is not None}
        for cells in log["rows"]
    ]


def path(key: str, output: str, *, project: Folder = None) -> Path:
    """The path of an output, valid until the next `pipe gc`. It is read-only, and its name is a hash."""
    return Path(_ask("path", [], [key, output], project)["path"])
