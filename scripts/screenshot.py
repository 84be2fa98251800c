"""Makes docs/ui.png again, from examples/spirals. It needs Chromium, playwright, and `pipe` on PATH or in $PIPE."""

import shutil
import sys
import tempfile
from pathlib import Path

REPOSITORY = Path(__file__).resolve().parent.parent
sys.path.insert(0, str(REPOSITORY / "benches"))

from browser import chromium, served  # noqa: E402
from measure import PIPE, run  # noqa: E402

with tempfile.TemporaryDirectory() as scratch:
    project = Path(shutil.copytree(REPOSITORY / "examples/spirals", Path(scratch, "spirals")))
    for lr, width in [(0.01, 16), (0.1, 6), (0.03, 16), (0.1, 16)]:
        run([PIPE, "run", "spirals.toml", "train", "--set", f"lr={lr}", "--set", f"width={width}"], project)
    with served(project) as address, chromium() as browser:
        page = browser.new_page(viewport={"width": 1320, "height": 690})
        page.goto(f"{address}#results?stage=train&over=matrix.seed")
        page.get_by_label("Choose all").check()
        page.locator(".tray").get_by_text("Compare").click()
        for part in [".charts .chart", ".table", ".scatter .chart"]:
            page.locator(part).first.wait_for()
        page.mouse.move(0, 0)
        page.screenshot(path=REPOSITORY / "docs/ui.png")
