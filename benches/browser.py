"""`pipe ui` and headless Chromium, for the page's benchmark, tests and screenshot."""

import shutil
import subprocess
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

from measure import PIPE
from playwright.sync_api import Browser, sync_playwright


@contextmanager
def served(project: Path) -> Iterator[str]:
    """Gives the page's address."""
    with subprocess.Popen([PIPE, "ui"], cwd=project, stdout=subprocess.PIPE, text=True) as server:
        try:
            assert server.stdout
            yield server.stdout.readline().strip()
        finally:
            server.terminate()


@contextmanager
def chromium() -> Iterator[Browser]:
    """The one on PATH. It can look up no name."""
    with sync_playwright() as playwright:
        offline = "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=[offline, "--disable-quic"])
