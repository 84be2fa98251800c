"""Headless Chromium drives `pipe ui`: PIPE=target/debug/pipe PYTHONPATH=benches pytest tests/browser"""

import csv
import json
import re
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

import pytest
from browser import chromium, served
from measure import PIPE
from playwright.sync_api import Browser, Locator, Page, expect

expect.set_options(timeout=30_000)

MANIFEST = """
params.lr = 0.1

[stage.data]
run = "echo 1 > data.txt"
outputs.data = "data.txt"

[stage.train]
matrix.seed = [1, 2]
run = "bash train.sh {{ params.lr }} {{ matrix.seed }}"
files = ["train.sh"]
inputs.data = "data.data"
outputs = { metrics = "metrics.json", curve = "curve.csv", picture = "picture.svg" }

[stage.decision]
uses = "seal"
inputs.runs = "train.metrics"
gates.accurate = "min(runs.acc) > 0"
"""
TRAIN = """echo "training with lr $1 and seed $2"
[ $1 != 0.9 ] || { echo "it diverged"; exit 1; }
echo "{\\"acc\\": $1$2}" > metrics.json
printf "step,loss\\n0,9\\n1,$1\\n2,0.0$2\\n" > curve.csv
echo "<svg xmlns='http://www.w3.org/2000/svg' width='9' height='9'><desc>$1 $2</desc></svg>" > picture.svg
"""
MARKUP = "<img src=x onerror=alert(1)>"


def pipe(project: Path, *words: str, exits: int = 0) -> None:
    done = subprocess.run([PIPE, *words], cwd=project, capture_output=True, text=True)
    assert done.returncode == exits, done.stderr


@pytest.fixture(scope="module")
def browser() -> Iterator[Browser]:
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser: Browser) -> Iterator[Page]:
    """It may throw nothing, open no dialog, break no policy and ask no other host."""
    faults: list[str] = []
    with browser.new_context() as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(str(error)))
        page.on("dialog", lambda dialog: faults.append(dialog.message))
        page.on("console", lambda line: faults.append(line.text) if "Security Policy" in line.text else None)
        page.on("request", lambda sent: None if sent.url.startswith("http://127.0.0.1:") else faults.append(sent.url))
        yield page
    assert not faults


@pytest.fixture(scope="module")
def day(tmp_path_factory: pytest.TempPathFactory) -> Iterator[str]:
    """The address of a project with six results, a failure, an edit and a seal."""
    project = tmp_path_factory.mktemp("day")
    (project / "p.toml").write_text(MANIFEST)
    (project / "train.sh").write_text(TRAIN)
    pipe(project, "run", "p.toml", "train", "--set", "lr=0.3")
    pipe(project, "run", "p.toml", "train", "--set", "lr=0.5")
    pipe(project, "run", "p.toml", "train[seed=1]", "--set", "lr=0.9", exits=1)
    (project / "train.sh").write_text(TRAIN + "echo tidied up\n")
    pipe(project, "run", "p.toml")
    with served(project) as address:
        yield address


def accuracies(page: Page) -> Locator:
    return page.locator("tr[aria-rowindex] td.value")


def expect_points(line: Locator, count: int) -> None:
    expect(line).to_have_attribute("d", re.compile(rf"^M\S+( \S+){{{count - 1}}}$"))


def test_a_running_tasks_curve_and_log_grow(page: Page, tmp_path: Path) -> None:
    # The task logs a step whenever the test has made a file in its folder.
    (tmp_path / "train.py").write_text("""
import os, time
from tensorboardX.record_writer import RecordWriter
from tensorboardX.proto.event_pb2 import Event
from tensorboardX.summary import scalar
os.mkdir("events")
writer = RecordWriter("events/events.out.tfevents.1.test")
for step in range(4):
    while step > 1 and not os.path.exists(f"go{step}"):
        time.sleep(0.05)
    writer.write(Event(step=step, summary=scalar("loss", 4.0 - step)).SerializeToString())
    writer.flush()
    print("finished step", step, flush=True)
""")
    (tmp_path / "p.toml").write_text(f"""
[stage.train]
run = "{sys.executable} train.py"
files = ["train.py"]
outputs.events = "events"
[stage.judge]
run = "touch done"
inputs.events = "train.events"
outputs.done = "done"
""")
    with served(tmp_path) as address:
        page.goto(address)
        expect(page.get_by_text("No run yet")).to_be_visible()
        with subprocess.Popen([PIPE, "run", "p.toml"], cwd=tmp_path) as run:
            try:
                line, log = page.locator(".charts [data-series='0'] path").first, page.get_by_label("Log")
                expect_points(line, 2)
                expect(log).to_contain_text("finished step 1")
                expect(page.locator(".graph .detail")).to_have_text(["1 running", "1 waiting"])
                [work] = (folder for folder in tmp_path.glob(".pipe/work/*") if folder.is_dir())
                (work / "go2").touch()
                expect_points(line, 3)
                expect(log).to_contain_text("finished step 2")
                (work / "go3").touch()
                expect(page.locator(".graph .detail")).to_have_text(["1 ran", "1 ran"])
                expect_points(line, 4)
                assert run.wait() == 0
            finally:
                run.terminate()


def test_sorting_filtering_and_grouping_are_in_the_address(page: Page, day: str) -> None:
    page.goto(day)
    page.get_by_role("link", name="Results", exact=True).click()
    page.get_by_title("metrics.acc").click()
    expect(accuracies(page)).to_have_text(["0.5200", "0.5100", "0.3200", "0.3100", "0.1200", "0.1100", "–"])
    page.get_by_label("Filter").fill("metrics.acc > 0.2")
    page.keyboard.press("Enter")
    expect(page.get_by_text("1 row left out")).to_be_visible()
    page.get_by_title("metrics.acc").click()
    expect(accuracies(page)).to_have_text(["0.3100", "0.3200", "0.5100", "0.5200"])
    page.reload()
    expect(accuracies(page)).to_have_text(["0.3100", "0.3200", "0.5100", "0.5200"])
    with page.expect_download() as download:
        page.get_by_text("Download CSV").click()
    rows = csv.DictReader(download.value.path().read_text().splitlines())
    assert [row["metrics.acc"] for row in rows] == ["0.31", "0.32", "0.51", "0.52"]

    page.get_by_label("Group over").select_option("matrix.seed")
    expect(accuracies(page)).to_have_text(["0.3150 ± 0.0071", "0.5150 ± 0.0071"])
    page.go_back()
    page.get_by_text("Columns", exact=True).click()
    page.get_by_label("Add a column").fill("max(curve.loss)")
    page.keyboard.press("Enter")
    expect(accuracies(page).first).to_have_text("9")
    page.get_by_label("Filter").fill("metrics.acc >")
    page.keyboard.press("Enter")
    expect(page.get_by_role("alert")).to_contain_text("metrics.acc >")


def test_chosen_rows_are_compared(page: Page, day: str) -> None:
    page.goto(f"{day}#results?sort=metrics.acc")
    ticks = page.locator("tr[aria-rowindex] input")
    ticks.nth(0).click()
    ticks.nth(3).click(modifiers=["Shift"])
    page.locator(".tray").get_by_text("Compare").click()
    expect(page.locator("h1")).to_have_text("Compare 4 results")
    expect(page.locator(".charts figure")).to_have_count(1)
    expect(page.locator(".charts [data-series] > text")).to_have_count(4)
    expect(page.locator("th.setting")).to_have_text(["paramslr", "matrixseed"])
    expect(page.locator(".patch .added")).to_have_text(["+echo tidied up"])
    expect(page.locator(".scatter .chart")).to_have_attribute("aria-label", re.compile("metrics.acc against params.lr"))
    expect(page.locator(".tile img")).to_have_count(4)
    page.locator(".tile img").first.scroll_into_view_if_needed()
    expect(page.locator(".tile img").first).to_have_js_property("naturalWidth", 9)

    page.locator(".charts .plot").hover(position={"x": 70, "y": 100})
    expect(page.locator(".charts .tip b")).to_have_text(["9"] * 4)
    page.mouse.down()
    page.locator(".charts .plot").hover(position={"x": 900, "y": 100})
    page.mouse.up()
    expect(page.locator(".charts .chart")).to_contain_text("Zoomed in: 8 points not drawn")
    page.get_by_text("Reset zoom").click()
    page.get_by_label("Group over").select_option("matrix.seed")
    expect(page.locator(".charts .band")).to_have_count(2)


def test_a_result_leads_to_its_log_and_lineage(page: Page, day: str) -> None:
    page.goto(f"{day}#results?sort=metrics.acc&descending=1")
    page.locator("tr[aria-rowindex] a").first.click()
    expect(page.get_by_label("Log")).to_have_text("training with lr 0.5 and seed 2")
    expect(page.get_by_text(re.compile(r"^pipe get \w{12} metrics metrics.json$"))).to_be_visible()
    page.locator(".graph [data-name='data']").click()
    expect(page.locator("h1")).to_have_text("data")

    page.goto(f"{day}#results?where=status=='failed'")
    page.locator("tr[aria-rowindex] a").click()
    expect(page.get_by_label("Log")).to_contain_text("it diverged")
    expect(page.locator(".problem")).to_contain_text("exited with status 1")


def test_a_seal_shows_its_report(page: Page, day: str) -> None:
    page.goto(f"{day}#seals")
    expect(page.locator(".seal .pill")).to_have_text("pass")
    expect(page.frame_locator("iframe").locator("body")).to_contain_text("min(runs.acc)")


def test_every_view_fits_a_phone(page: Page, day: str) -> None:
    page.set_viewport_size({"width": 390, "height": 800})
    page.goto(f"{day}#results")
    page.get_by_label("Choose all").check()
    compare = page.locator(".tray a").get_attribute("href")
    result = page.locator("tr[aria-rowindex] a").first.get_attribute("href")
    views = {"#results": ".table", compare: ".tile", "#now": ".chart", result: ".chart", "#seals": "iframe"}
    for view, part in views.items():
        page.goto(f"{day}{view}")
        expect(page.locator(part).first).to_be_visible()
        assert page.evaluate("document.documentElement.scrollWidth") == 390, view


def test_markup_stays_text_and_never_runs(page: Page, tmp_path: Path) -> None:
    script = "<script>document.documentElement.id = 'ran'</script>"
    files = {
        "metrics.json": json.dumps({MARKUP: MARKUP, "seed": 2**63 - 1, "acc": 0.9999999}),
        "curve.jsonl": "".join(json.dumps({"step": step, MARKUP: step}) + "\n" for step in range(3)),
        "page.html": f"<p>mine</p>{script}",
        "picture.svg": f"<svg xmlns='http://www.w3.org/2000/svg'>{script}</svg>",
    }
    for name, text in files.items():
        (tmp_path / f"in-{name}").write_text(text)
    outputs = "".join(f"outputs.{name.split('.')[0]} = '{name}'\n" for name in files)
    copies = "; ".join(f"cp in-{name} {name}" for name in files)
    stage = f"matrix.name = ['{MARKUP}']\nfiles = ['in-*']\nrun = 'echo {{{{ matrix.name }}}}; {copies}'\n"
    (tmp_path / "p.toml").write_text(f"[stage.train]\n{stage}{outputs}")
    pipe(tmp_path, "run", "p.toml")
    with served(tmp_path) as address:
        page.goto(address)
        expect(page.locator(".chart")).to_contain_text(MARKUP)
        page.goto(f"{address}#results")
        expect(accuracies(page)).to_have_text([MARKUP, "9223372036854775807", "0.9999999"])
        page.locator("tr[aria-rowindex] a").click()
        expect(page.get_by_label("Log")).to_have_text(MARKUP)
        expect(page.locator("img[src='x']")).to_have_count(0)
        for name in ["page.html", "picture.svg"]:
            with page.expect_popup() as opened:
                page.locator(".output header").get_by_role("link", name=name).click()
            opened.value.wait_for_load_state()
            assert opened.value.evaluate("[origin, document.documentElement.id]") == ["null", ""]


def test_bad_input_is_counted_in_place(page: Page, tmp_path: Path) -> None:
    files = {
        "wide.json": json.dumps({f"v{index}": index for index in range(10_000)}).encode(),
        "wide.csv": "\n".join(",".join(f"{start}{index}" for index in range(10_000)) for start in "c12").encode(),
        "odd.jsonl": b'{"step": 0, "loss": 3}\n{"step": 1, "loss": "oops"}\n{"step": 2, "loss": NaN}\n'
        b'\xff\xfe\n{"step": 1, "loss": 2}\n{"step": 3, "loss": 1}\n{"step": 4, "lo',
        "noise.json": bytes(range(256)),
    }
    for name, data in files.items():
        (tmp_path / f"in-{name}").write_bytes(data)
    outputs = "".join(f"outputs.{name.replace('.', '_')} = '{name}'\n" for name in reversed(files))
    copies = "".join(f"cp in-{name} {name}\n" for name in files)
    noisy = r"seq 300000; printf 'a\377b\n\033[31mred\033[0m\n1%%\r99%%\n'"
    (tmp_path / "p.toml").write_text(f"[stage.train]\nfiles = ['in-*']\nrun = '''{copies}{noisy} '''\n{outputs}")
    pipe(tmp_path, "run", "p.toml")
    with served(tmp_path) as address:
        page.goto(f"{address}#results")
        expect(page.get_by_text("9850 columns not shown")).to_be_visible()
        expect(page.get_by_text(re.compile("noise.json .* not JSON"))).to_be_visible()
        page.locator("tr[aria-rowindex] a").click()
        expect(page.get_by_label("Log")).to_contain_text("300000\na\ufffdb\nred\n99%")
        expect(page.get_by_text("1.8 MiB before this")).to_be_visible()
        expect(page.get_by_text("more curves")).to_be_visible()
        for said in ["marks NaN", "goes back 1 time", "2 lines"]:
            expect(page.locator("section", has=page.locator(".charts"))).to_contain_text(said)


def test_a_long_table_scrolls_to_its_end(page: Page, tmp_path: Path) -> None:
    stage = f"matrix.i = {list(range(300))}\nrun = 'echo {{{{ matrix.i }}}} > i.json'\noutputs.i = 'i.json'\n"
    (tmp_path / "p.toml").write_text(f"[stage.count]\n{stage}")
    pipe(tmp_path, "run", "p.toml")
    with served(tmp_path) as address:
        page.goto(f"{address}#results?sort=i")
        expect(accuracies(page).first).to_have_text("0")
        assert accuracies(page).count() < 100
        page.locator(".table").evaluate("(table) => table.scrollTo(0, 1e6)")
        expect(accuracies(page).last).to_have_text("299")
        expect(accuracies(page).last).to_be_in_viewport()
