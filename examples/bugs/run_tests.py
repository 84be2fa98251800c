"""Runs a bug's own tests on a version of its code: run_tests.py BUG ORIGINAL CANDIDATE REPORT

pytest runs in a folder that holds only the original's tests, and imports from the candidate's tree. So a patch may add
modules, but one to the tests, a conftest.py or pytest's settings has no effect. The code itself runs inside pytest, so
this stops careless patches and not hostile ones.
"""

import os
import resource
import shlex
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path
from xml.etree import ElementTree

# A busy machine does not change the CPU time that the tests take, so the same patches run out of it in a replay.
CPU_SECONDS = 4
# For a patch that waits for ever, and so uses no CPU.
WALL_SECONDS = 120


def limit_cpu() -> None:
    resource.setrlimit(resource.RLIMIT_CPU, (CPU_SECONDS, CPU_SECONDS))


def run_pytest(folder: Path, candidate: Path, report: Path) -> bool:
    """Whether pytest came to its own end, with any verdict."""
    command = [sys.executable, "-B", "-P", "-m", "pytest", "-q", "--noconftest", "-c", os.devnull, "--rootdir", "."]
    command += ["-p", "no:cacheprovider", f"--junitxml={report}"]
    command += ["-o", f"pythonpath={shlex.quote(str(candidate.resolve()))}"]
    # Otherwise a package's metadata in the candidate's tree could name a plugin.
    environment = os.environ | {"PYTEST_DISABLE_PLUGIN_AUTOLOAD": "1"}
    try:
        done = subprocess.run(command, cwd=folder, env=environment, timeout=WALL_SECONDS, preexec_fn=limit_cpu)
    except subprocess.TimeoutExpired:
        return False
    return done.returncode >= 0 and report.is_file()


def without_noise(report: Path) -> bytes:
    """Drops the times, the host and the tracebacks, so that a replay gives the same bytes. The log has the details."""
    root = ElementTree.parse(report).getroot()
    for element in root.iter():
        element.text = None
        for name in ("time", "timestamp", "hostname"):
            element.attrib.pop(name, None)
        # patch.grade knows a module that pytest could not import by its message.
        if not element.get("message", "").startswith("collection "):
            element.attrib.pop("message", None)
    return bytes(ElementTree.tostring(root))


def main() -> None:
    bug = sys.argv[1]
    original, candidate, output = map(Path, sys.argv[2:])
    with tempfile.TemporaryDirectory() as scratch:
        folder, report = Path(scratch, "work"), Path(scratch, "report.xml")
        folder.mkdir()
        shutil.copy(original / f"test_{bug}.py", folder)
        # An empty report is graded `no_report`, so a patch that hangs stays in the cohort.
        output.write_bytes(without_noise(report) if run_pytest(folder, candidate, report) else b"")


if __name__ == "__main__":
    main()
