"""Runs 900 tasks that each load LLVM's OpenMP, 16 at a time: openmp.py. It needs micromamba and conda-forge.

That library names a file in /dev/shm after its process id, and aborts where another process seems to hold it.
"""

import json
import tempfile
from pathlib import Path

from measure import PIPE, run

TASKS, JOBS = 900, 16
MANIFEST = f"""
environment.omp.conda = "lock.txt"
[stage.load]
environment = "omp"
matrix.i = {list(range(TASKS))}
files = ["load.py"]
run = "python -S load.py {{{{ matrix.i }}}}"
"""
LOAD = """
import ctypes, os, time
library = ctypes.CDLL(os.environ["CONDA_PREFIX"] + "/lib/libomp.so")
assert library.omp_get_max_threads() >= 1
registered = [name for name in os.listdir("/dev/shm") if name.startswith(f"__KMP_REGISTERED_LIB_{os.getpid()}_")]
assert registered, "this OpenMP names no file in /dev/shm"
time.sleep(0.1)
"""

with tempfile.TemporaryDirectory() as scratch:
    project, made = Path(scratch, "project"), Path(scratch, "made")
    project.mkdir()
    run(["micromamba", "create", "-y", "--override-channels", "-c", "conda-forge", "-p", made, "llvm-openmp", "python"])
    (project / "lock.txt").write_text(run(["micromamba", "env", "export", "-p", made, "--explicit"]).output)
    (project / "p.toml").write_text(MANIFEST)
    (project / "load.py").write_text(LOAD)
    cost = run([PIPE, "run", "p.toml", "-j", str(JOBS), "--json"], project)
    passed = sum(task["status"] == "ran" for task in json.loads(cost.output)["tasks"])
    print(f"{passed} of {TASKS} tasks passed: {cost}")
    raise SystemExit(passed != TASKS)
