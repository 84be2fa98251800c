"""Compares converted DVC projects with DVC itself: dvc_projects.py FOLDER, with a project in each of its folders.

It needs a Python that has DVC. A project needs only its dvc.yaml files and its parameters: a missing dependency
becomes an empty file, and each program is replaced by a recorder. DVC runs the commands first. Under `pipe`, the
recorder writes a stage's outputs only if it is called as DVC called it, and finds that stage's dependencies from its
working folder. A project agrees if that run succeeds with the same calls, and the graphs have the same edges.
"""

import importlib
import json
import logging
import os
import re
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measure import PIPE

Edge = tuple[str, str]

# These stay real, since `pipe` or the converted script needs them. Every other name on PATH is the recorder.
REAL_PROGRAMS = ["bash", "mkdir", "printenv"]
RECORDER = """
import json, os, pathlib, sys
tools = pathlib.Path(sys.argv[0]).parent.parent
call = [os.path.basename(sys.argv[0]), *sys.argv[1:]]
with open(tools / "calls", "a") as calls:
    print(json.dumps(call), file=calls)
for stage in json.loads((tools / "stages").read_text()):
    if call in stage["calls"] and all(map(os.path.exists, stage["deps"])):
        for out in map(pathlib.Path, stage["outs"]):
            out.parent.mkdir(parents=True, exist_ok=True)
            out.write_text(str(out))
"""


@dataclass
class Recorder:
    folder: Path

    def install(self, commands: list[str]) -> dict[str, str]:
        """Gives the variables under which commands are recorded."""
        programs = self.folder / "bin"
        programs.mkdir(parents=True)
        for name in REAL_PROGRAMS:
            (programs / name).symlink_to(shutil.which(name) or name)
        script = self.folder / "record"
        script.write_text(f"#!{sys.executable} -IS\n{RECORDER}")
        script.chmod(0o755)
        for name in set(re.findall(r"[A-Za-z][\w.-]*", "\n".join(commands))) - set(REAL_PROGRAMS):
            (programs / name).symlink_to(script)
        self.expect([])
        return {"PATH": str(programs), "SHELL": str(programs / "bash")}

    def expect(self, stages: list[dict[str, object]]) -> None:
        (self.folder / "stages").write_text(json.dumps(stages))

    def take_calls(self) -> list[list[str]]:
        log = self.folder / "calls"
        calls = [json.loads(line) for line in log.read_text().splitlines()] if log.exists() else []
        log.unlink(missing_ok=True)
        return calls


def is_in(path: str, folder: str) -> bool:
    return Path(path).is_relative_to(folder)


def add_placeholders(root: Path, stages: list[Any], commands: list[str]) -> None:
    outs = [out.fs_path for stage in stages for out in stage.outs]
    deps = {dep.fs_path for stage in stages for dep in stage.deps if is_in(dep.fs_path, str(root))}
    for dep in sorted(deps, reverse=True):
        if not os.path.exists(dep) and not any(is_in(dep, out) or is_in(out, dep) for out in outs):
            Path(dep).parent.mkdir(parents=True, exist_ok=True)
            Path(dep).touch()
    # Bash is real, so a script that it runs must call the recorder.
    for name in re.findall(r"\bbash ([\w/-]+\.sh)\b", "\n".join(commands)):
        script = root / name.lstrip("/")
        script.parent.mkdir(parents=True, exist_ok=True)
        script.write_text('sh "$0" "$@"\n')


def run_dvc(stages: list[Any], recorder: Recorder, variables: dict[str, str]) -> list[list[str]]:
    """Runs each stage's commands by DVC's own code, and tells the recorder what to expect of `pipe`."""
    deps = {dep.fs_path for stage in stages for dep in stage.deps}
    expected: list[dict[str, object]] = []
    all_calls = []
    for stage in stages:
        os.makedirs(stage.wdir, exist_ok=True)
        importlib.import_module("dvc.stage.run").cmd_run(stage, run_env=variables)
        calls = recorder.take_calls()
        all_calls += calls
        # An output is a folder where another stage reads inside it.
        files = []
        for out in stage.outs:
            files += [dep for dep in deps if dep != out.fs_path and is_in(dep, out.fs_path)] or [out.fs_path]
        expected.append(
            {
                "calls": calls,
                "deps": [os.path.relpath(dep.fs_path, stage.wdir) for dep in stage.deps],
                "outs": [os.path.relpath(file, stage.wdir) for file in files],
            }
        )
    recorder.expect(expected)
    return all_calls


def pipe(root: Path, variables: dict[str, str], *arguments: str) -> str:
    done = subprocess.run([PIPE, *arguments], cwd=root, env=os.environ | variables, capture_output=True, text=True)
    if done.returncode:
        raise RuntimeError(f"pipe {arguments[0]}: {done.stdout}{done.stderr}")
    return done.stdout


def pipe_edges(root: Path) -> set[Edge]:
    manifest = (root / "pipeline.toml").read_text()
    addresses = {name: address for address, name in re.findall(r"^# (.*)\n\[stage\.(\w+)\]", manifest, re.MULTILINE)}
    graph = json.loads(pipe(root, {}, "graph", "pipeline.toml", "--json"))
    names = [addresses.get(node["name"], "") for node in graph["nodes"]]
    return {(names[edge["from"]], names[edge["to"]]) for edge in graph["edges"] if names[edge["from"]]}


def difference(project: Path, scratch: Path) -> str | None:
    root = shutil.copytree(project, scratch / "project")
    os.chdir(root)
    repository = importlib.import_module("dvc.repo").Repo.init(str(root), no_scm=True, force=True)
    stages = [stage for stage in repository.index.stages if stage.cmd]
    edges = {(maker.addressing, user.addressing) for user, maker in repository.index.graph.edges if maker.cmd}
    commands = [stage.cmd if isinstance(stage.cmd, str) else "\n".join(stage.cmd) for stage in stages]
    recorder = Recorder(scratch / "tools")
    variables = recorder.install([*commands, "sh"])
    add_placeholders(root, stages, commands)
    os.environ["SHELL"] = variables["SHELL"]
    theirs = run_dvc(stages, recorder, variables)
    try:
        pipe(root, {}, "init", "--from", ".")
        pipe(root, variables, "run", "pipeline.toml")
        if (ours := pipe_edges(root)) != edges:
            return f"the edges {sorted(ours ^ edges)} differ"
    except RuntimeError as error:
        return str(error)
    calls = recorder.take_calls()
    return None if sorted(calls) == sorted(theirs) else f"DVC called {theirs}, and pipe {calls}"


def main() -> None:
    os.environ.update(DVC_NO_ANALYTICS="1", CI="1")
    logging.disable(logging.INFO)
    projects = sorted(path for path in Path(sys.argv[1]).resolve().iterdir() if path.is_dir())
    agreed = 0
    for project in projects:
        with tempfile.TemporaryDirectory() as scratch:
            found = difference(project, Path(scratch).resolve())
            os.chdir(project)
        print(f"{project.name}: {found or 'agrees'}", flush=True)
        agreed += found is None
    print(f"{agreed} of {len(projects)} agree")


if __name__ == "__main__":
    main()
