"""Remotes beside DVC, and Slurm at scale: tests/services/with python3 benches/services.py [small|large|slurm]..."""

import os
import sys
import tempfile
from pathlib import Path

from measure import PIPE, row, run

SMALL_FILES = "mkdir d; head -c 10240000 /dev/urandom | split -b 1024 -a 4 - d/"


def project(folder: Path, manifest: str = "") -> Path:
    folder.mkdir()
    (folder / "p.toml").write_text(manifest)
    return folder


def push_and_pull(root: Path, manifest: str) -> tuple[Path, Path]:
    os.environ.pop("PIPE_REMOTE", None)
    here, there = project(root / "here", manifest), project(root / "there", manifest)
    run([PIPE, "run", "p.toml"], here)
    os.environ["PIPE_REMOTE"] = f"s3://pipe/{root.name}/pipe"
    return here, there


def small(root: Path) -> None:
    here, there = push_and_pull(root, f"stage.s = {{ run = '{SMALL_FILES}', outputs.d = 'd' }}")
    # The run lays the files out, as `dvc pull` does.
    ours = run([PIPE, "push"], here) + run([PIPE, "pull"], there) + run([PIPE, "run", "p.toml"], there)
    run(["diff", "-r", here / "outputs/p/s", there / "outputs/p/s"])

    here, there = project(root / "dvc-here"), project(root / "dvc-there")
    for folder in (here, there):
        run(["dvc", "init", "--no-scm"], folder)
        run(["dvc", "config", "core.check_update", "false"], folder)
        run(["dvc", "remote", "add", "-d", "lab", f"s3://pipe/{root.name}/dvc"], folder)
        run(["dvc", "remote", "modify", "lab", "endpointurl", os.environ["AWS_ENDPOINT_URL"]], folder)
    run(["bash", "-c", f"{SMALL_FILES}; dvc add d; cp d.dvc {there}"], here)
    theirs = run(["dvc", "push"], here) + run(["dvc", "pull"], there)
    row(
        "10,000 files of 1 KiB, pushed and pulled", ours, "DVC", theirs, f"{theirs.cpu / ours.cpu:.3g} × as fast by CPU"
    )


def large(root: Path) -> None:
    here, there = push_and_pull(root, "stage.s = { run = 'yes $RANDOM | head -c 1G > o || true', outputs.o = 'o' }")
    row("one object of 1 GiB", "push", run([PIPE, "push"], here), "pull", run([PIPE, "pull"], there))
    run([PIPE, "fsck"], there)


def slurm(root: Path) -> None:
    os.environ.pop("PIPE_REMOTE", None)
    folder = project(
        root / "p",
        f"stage.s = {{ matrix.n = {list(range(1500))}, run = 'echo {{{{ matrix.n }}}} > o', outputs.o = 'o' }}",
    )
    (root / "sbatch").write_text(f'#!/bin/sh\necho >> {root}/calls\nPATH=${{PATH#*:}} exec sbatch "$@"\n')
    (root / "sbatch").chmod(0o755)
    cost = run(["env", f"PATH={root}:{os.environ['PATH']}", PIPE, "run", "p.toml", "--executor", "slurm"], folder)
    row("1,500 cells", cost.output.strip(), cost, f"{len((root / 'calls').read_text())} sbatch calls")


if __name__ == "__main__":
    os.environ.update(
        AWS_ENDPOINT_URL=os.environ["PIPE_TEST_S3"], AWS_ACCESS_KEY_ID="test-key", AWS_SECRET_ACCESS_KEY="test-secret"
    )
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_DEFAULT_REGION="us-east-1", DVC_NO_ANALYTICS="1", NO_PROXY="127.0.0.1"
    )
    parts = dict(small=small, large=large, slurm=slurm)
    for part in sys.argv[1:] or parts:
        with tempfile.TemporaryDirectory() as scratch:
            parts[part](Path(scratch))
