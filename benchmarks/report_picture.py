"""Takes the README's screenshot of a report. It measures nothing.

fyke demo --out demo && python benchmarks/report_picture.py demo/report.html docs/report.png

Data sets: none.
"""

import shutil
import sys
from pathlib import Path

from playwright.sync_api import sync_playwright

report, picture = map(Path, sys.argv[1:])
with sync_playwright() as playwright:
    browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
    page = browser.new_page(viewport={"width": 1280, "height": 860})
    page.goto(report.resolve().as_uri())
    page.screenshot(path=picture)
