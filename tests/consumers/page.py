"""Opens report.html, large.html and fleet.html, from this folder, in headless Chromium."""

import os
import shutil
import subprocess
from pathlib import Path

from playwright.sync_api import expect, sync_playwright

small, large, fleet = (Path(name).resolve().as_uri() for name in ("report.html", "large.html", "fleet.html"))


def printed_pages() -> list[str]:
    page.pdf(path="report.pdf")
    return subprocess.run(["pdftotext", "report.pdf", "-"], check=True, capture_output=True, text=True).stdout.split("\f")[:-1]


with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"), chromium_sandbox=os.geteuid() != 0)
    page, events = browser.new_page(), []
    for event in ("dialog", "pageerror", "console"):
        page.on(event, lambda found: events.append(found))
    page.on("request", lambda request: request.url in (small, large, fleet) or events.append(request))

    page.goto(small)
    assert page.locator("img, i").count() == 0 and page.locator("script").count() == 1
    expect(page.locator(".chain > .fail")).to_contain_text("libdemo.so.1: mismatch")
    colours = set()
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        colours.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
    assert len(colours) == 2
    page.set_viewport_size({"width": 400, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    printed = "".join(printed_pages())
    assert all(words in printed for words in ("FAIL", "Not covered", "/opt/app/server", "Trust assumptions"))

    page.set_viewport_size({"width": 1200, "height": 800})
    page.goto(large)
    assert page.locator(".files tbody tr").count() == 50_000
    pages = printed_pages()
    assert len(pages) <= 6 and "This print leaves out" in "".join(pages) and "libdemo.so.1" in "".join(pages), len(pages)
    shown = page.locator(".part:not([hidden]) tbody tr:not([hidden])")
    page.fill("input[type=search]", "DATA/49999.bin")
    expect(shown).to_have_count(1)
    expect(page.locator(".count")).to_have_text("Filtered: 1 of 50000 shown")
    page.fill("input[type=search]", "")
    page.select_option("select", "mismatch")
    expect(shown).to_contain_text("libdemo.so.1")

    page.goto(fleet)
    assert page.locator(".calendar rect.missed").bounding_box()["width"] > 2
    assert len(printed_pages()) <= 5 and "archive/0:" not in "".join(printed_pages()).split()
    page.check(".print-all input")
    assert "archive/0:" in "".join(printed_pages()).split()
    page.fill("input[type=search]", "archive/79")
    expect(shown).to_have_count(1)
    assert not events, events

    plain = browser.new_context(java_script_enabled=False).new_page()
    plain.goto(small)
    expect(plain.locator("tr.mismatch")).to_be_visible()
    expect(plain.locator("input")).to_be_hidden()
print("the page works")
