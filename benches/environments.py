"""What a built uv environment of 100 packages adds to a run: environments.py. It needs uv.

The packages are made here. Each has 40 wheels in the lock, as a compiled package has on PyPI.
"""

import base64
import hashlib
import os
import tempfile
import zipfile
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from threading import Thread

from measure import PIPE, median, row, run

PACKAGES, TASKS, TURNS = 100, 200, 21
SYSTEMS = ["manylinux_2_17_aarch64", "musllinux_1_2_aarch64", "macosx_11_0_arm64", "macosx_10_9_x86_64", "win_amd64"]
SYSTEMS += ["win32", "win_arm64", "manylinux_2_17_s390x"]
TAGS = ["py3-none-any", *[f"cp3{minor}-cp3{minor}-{system}" for minor in range(11, 16) for system in SYSTEMS][1:]]
RUN = [PIPE, "run", "p.toml", "-j", "1"]


def publish(index: Path, name: str) -> None:
    (index / name).mkdir(parents=True)
    links = []
    for tag in TAGS:
        wheel = index / name / f"{name}-1.0-{tag}.whl"
        info = f"{name}-1.0.dist-info"
        files = {
            f"{name}.py": "",
            f"{info}/METADATA": f"Metadata-Version: 2.1\nName: {name}\nVersion: 1.0\n",
            f"{info}/WHEEL": f"Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: {tag}\n",
        }
        with zipfile.ZipFile(wheel, "w") as archive:
            record = f"{info}/RECORD,,\n"
            for path, text in files.items():
                archive.writestr(path, text)
                digest = base64.urlsafe_b64encode(hashlib.sha256(text.encode()).digest()).decode().rstrip("=")
                record += f"{path},sha256={digest},{len(text)}\n"
            archive.writestr(f"{info}/RECORD", record)
        links.append(f'<a href="{wheel.name}#sha256={hashlib.sha256(wheel.read_bytes()).hexdigest()}"></a>')
    (index / name / "index.html").write_text("\n".join(links))


def lay_out(folder: Path, index: str | None, tasks: int) -> Path:
    folder.mkdir()
    manifest = f"params.n = 0\n[stage.s]\nmatrix.i = {list(range(tasks))}\n"
    manifest += "run = ['true', '{{ matrix.i }}', '{{ params.n }}']\n"
    if index:
        manifest += "environment = 'py'\n[environment.py]\nuv = 'uv.lock'\n"
        names = [f"package{number}" for number in range(PACKAGES)]
        project = f"[project]\nname = 'p'\nversion = '1'\nrequires-python = '>=3.11'\ndependencies = {names}\n"
        (folder / "pyproject.toml").write_text(project)
        run(["uv", "lock", "--default-index", index], folder)
    (folder / "p.toml").write_text(manifest)
    run(RUN, folder)
    return folder


class Quiet(SimpleHTTPRequestHandler):
    def log_message(self, format: str, *args: object) -> None:
        pass


def main(top: Path) -> None:
    for number in range(PACKAGES):
        publish(top / "index", f"package{number}")
    server = ThreadingHTTPServer(("127.0.0.1", 0), partial(Quiet, directory=str(top / "index")))
    Thread(target=server.serve_forever, daemon=True).start()
    index = f"http://127.0.0.1:{server.server_port}"
    one = [lay_out(top / "one", index, 1), lay_out(top / "one-plain", None, 1)]
    many = [lay_out(top / "many", index, TASKS), lay_out(top / "many-plain", None, TASKS)]
    print(f"uv.lock has {(one[0] / 'uv.lock').stat().st_size // 1024} KiB")

    # From here on, a run that starts uv leaves a trace.
    (top / "bin").mkdir()
    (top / "bin/uv").write_text(f"#!/bin/sh\ntouch {top}/started\n")
    (top / "bin/uv").chmod(0o755)
    os.environ["PATH"] = f"{top}/bin:{os.environ['PATH']}"
    for work, sides, turns, changes in [
        ("1 task, nothing to do", one, TURNS, False),
        (f"{TASKS} tasks, nothing to do", many, TURNS, False),
        ("1 task, run", one, TURNS, True),
        (f"{TASKS} tasks, run", many, 5, True),
    ]:
        commands = [[*RUN, f"--set=n={turn + 1}"] if changes else RUN for turn in range(turns)]
        costs = [[run(command, side) for side in sides] for command in commands]
        row(work, *(median(turn[side] for turn in costs) for side in range(2)))
    print("uv was started" if (top / "started").exists() else "no tool was started")


with tempfile.TemporaryDirectory() as scratch:
    main(Path(scratch))
