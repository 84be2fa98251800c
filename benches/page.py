"""How soon `pipe ui` shows a large table and long curves: page.py [RESULTS CURVES POINTS]

A time runs from asking Chromium to open the address until it has painted what was asked for. Each is taken with a new
server and a new browser profile. The first opening of the table also builds the index.
"""

import json
import statistics
import sys
import tempfile
import time
from pathlib import Path

from browser import chromium, served
from measure import PIPE, row, run
from playwright.sync_api import Browser

REPEATS = 3
PAINTED = "new Promise((done) => requestAnimationFrame(() => requestAnimationFrame(done)))"


def many_results(folder: Path, count: int) -> None:
    """Ten parameters and twenty values each."""
    params = "".join(f"params.p{index} = {index}\n" for index in range(9))
    reads = " ".join(f"{{{{ params.p{index} }}}}" for index in range(9))
    fields = ", ".join(f'"v{index}": 0.%05d' for index in range(20))
    script = f": {reads}; RANDOM={{{{ matrix.trial }}}}; printf '{{{fields}}}' {'$RANDOM ' * 20}> metrics.json"
    stage = f"matrix.trial = {list(range(count))}\nrun = {json.dumps(script)}\noutputs.metrics = 'metrics.json'\n"
    (folder / "p.toml").write_text(f"{params}[stage.train]\n{stage}")
    run([PIPE, "run", "p.toml"], folder)


def long_curves(folder: Path, count: int, points: int) -> list[str]:
    """Gives their keys. Each is a noisy descent at a rate of its own."""
    loss = f"0.1 * rand() + exp(-(2 + trial / 20) * step / {points})"
    line = f'printf "{{\\"step\\": %d, \\"loss\\": %.12f}}\\n", step, {loss}'
    (folder / "curve.awk").write_text(f"BEGIN {{ srand(trial); for (step = 0; step < {points}; step++) {line} }}")
    stage = f"matrix.trial = {list(range(count))}\nfiles = ['curve.awk']\noutputs.curve = 'curve.jsonl'\n"
    script = "awk -v trial={{ matrix.trial }} -f curve.awk > curve.jsonl"
    (folder / "p.toml").write_text(f"[stage.train]\n{stage}run = '{script}'\n")
    return [task["key"][:12] for task in json.loads(run([PIPE, "run", "p.toml", "--json"], folder).output)["tasks"]]


def seconds_until(browser: Browser, folder: Path, view: str, *selectors: str) -> float:
    with served(folder) as address, browser.new_context(viewport={"width": 1440, "height": 900}) as context:
        page = context.new_page()
        time.sleep(1)  # A new profile is busy at first, which a browser in use is not.
        began = time.perf_counter()
        page.goto(f"{address}#{view}", wait_until="commit")
        for selector in selectors:
            # A locator would look only twice a second.
            page.wait_for_function("(part) => document.querySelector(part)", arg=selector, timeout=120_000)
        page.evaluate(PAINTED)
        return time.perf_counter() - began


def report(work: str, aim: int, times: list[float]) -> None:
    row(work, f"{times[0]:.2f} s", f"{statistics.median(times[1:]):.2f} s", f"{aim} s")


def main() -> None:
    results, curves, points = map(int, sys.argv[1:] or ["10000", "100", "100000"])
    row("Work", "First", f"Median of {REPEATS} more", "Aim")
    row(*["---"] * 4)
    with chromium() as browser, tempfile.TemporaryDirectory() as one, tempfile.TemporaryDirectory() as other:
        many_results(Path(one), results)
        shown = ["tr[aria-rowindex]", f"table[aria-rowcount='{results + 1}']"]
        times = [seconds_until(browser, Path(one), "results", *shown) for _ in range(1 + REPEATS)]
        report(f"the table of {results:,} results", 1, times)

        view = "compare?key=" + "&key=".join(long_curves(Path(other), curves, points))
        last = f".charts [data-series='{curves - 1}'] path"
        times = [seconds_until(browser, Path(other), view, last) for _ in range(1 + REPEATS)]
        report(f"{curves} curves of {points:,} points", 3, times)


if __name__ == "__main__":
    main()
