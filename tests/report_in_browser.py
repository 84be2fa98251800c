"""Checks a report in headless Chromium, on a phone's screen and as a PDF. Usage: report_in_browser.py PAGE"""

import io
import shutil
import sys
from collections import Counter
from pathlib import Path

import pdfplumber
from playwright.sync_api import Page, sync_playwright

PHONE = 390

# What lies past the screen's edge, other than in a box that scrolls.
OVERFLOWING = """() => [...document.querySelectorAll('body *')]
    .filter(it => !it.closest('.scroll > *') && it.getBoundingClientRect().right > innerWidth + 0.5)
    .map(it => it.outerHTML.slice(0, 80))"""
# The labels of a chart that leave it, are tiny, or lie on one another.
BAD_LABELS = """() => [...document.querySelectorAll('svg.chart')].flatMap(chart => {
    const frame = chart.getBoundingClientRect();
    const labels = [...chart.querySelectorAll('text')].map(it => [it.textContent, it.getBoundingClientRect()]);
    const collide = (a, b) => a !== b && a.left < b.right && b.left < a.right && Math.abs(a.bottom - b.bottom) < 9;
    const leaves = box => box.left < frame.left - 1 || box.right > frame.right + 1 || box.bottom > frame.bottom + 1;
    const isBad = box => leaves(box) || box.height < 10 || labels.some(([, other]) => collide(box, other));
    return labels.filter(([text, box]) => text && isBad(box)).map(([text]) => text);
})"""
# All text that is printed, folded or not.
PRINTED = """() => [...document.querySelectorAll('h1, h2, h3, p, li, pre, summary, dt, dd, td, tbody th, figcaption')]
    .filter(it => !it.querySelector('summary')).map(it => it.textContent)"""


def letters(text: str) -> str:
    return "".join(letter for letter in text if letter.isascii() and letter.isalnum())


def check_phone(page: Page) -> None:
    for fold in page.locator("details:not([open]) > summary").element_handles():
        fold.evaluate("it => it.click()")
    assert page.locator(".fold:not(:visible)").count() == 0, "a fold does not open"
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE, "the page scrolls sideways"
    assert page.evaluate(OVERFLOWING) == [], page.evaluate(OVERFLOWING)
    assert page.evaluate(BAD_LABELS) == [], page.evaluate(BAD_LABELS)
    assert page.evaluate("[...document.images].every(it => it.naturalWidth > 0)"), "a picture is broken"


def check_print(page: Page) -> None:
    assert page.locator(".fold:not(:visible)").count() > 0, "no fold is shut, so none is tested"
    wanted = Counter(letters("".join(page.evaluate(PRINTED))))
    # Chromium shrinks a page that is too wide, and so would hide the fault.
    page.emulate_media(media="print")
    page.set_viewport_size({"width": 688, "height": 1000})
    assert page.evaluate("document.documentElement.scrollWidth") <= 688, "the page is wider than A4"
    assert page.locator(".fold:not(:visible)").count() == 0, "a fold is shut in print"
    rasters = page.locator("figure:has(img:not([src^='data:image/svg'])) figcaption").all_text_contents()
    printed: Counter[str] = Counter()
    with pdfplumber.open(io.BytesIO(page.pdf(format="A4"))) as pdf:
        for sheet in pdf.pages:
            text = letters(sheet.extract_text(use_text_flow=True))
            printed.update(text)
            assert all(char["x1"] <= sheet.width - 30 for char in sheet.chars), "text runs off the page"
            for _ in sheet.images:
                caption = rasters.pop(0)
                assert letters(caption) in text, f"{caption} is not on its picture's page"
    assert rasters == [], f"not printed: {rasters}"
    assert not wanted - printed, f"letters that were not printed: {wanted - printed}"


def main() -> None:
    address = Path(sys.argv[1]).resolve().as_uri()
    faults: list[str] = []
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        for check in [check_phone, check_print]:
            page = browser.new_page(viewport={"width": PHONE, "height": 800})
            page.on("console", lambda message: faults.append(message.text))
            page.on("dialog", lambda dialog: faults.append(dialog.message))
            page.on("request", lambda request: faults.append(request.url) if request.url != address else None)
            page.goto(address)
            assert page.locator("script").count() == 0
            check(page)
    assert faults == [], faults


if __name__ == "__main__":
    main()
