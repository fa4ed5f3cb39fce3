"""Writes report.png, the first screen of the report that is named. `make picture` runs it on the demo's."""

import shutil
import sys
from pathlib import Path

from PIL import Image
from playwright.sync_api import sync_playwright

PICTURE = Path(__file__).with_name("report.png")

with sync_playwright() as playwright, playwright.chromium.launch(executable_path=shutil.which("chromium")) as browser:
    page = browser.new_page(viewport={"width": 920, "height": 840}, color_scheme="light")
    page.goto(Path(sys.argv[1]).resolve().as_uri())
    page.screenshot(path=PICTURE)
Image.open(PICTURE).convert("RGB").quantize(128).save(PICTURE, optimize=True)
