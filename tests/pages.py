"""What every page must do for its reader, checked in a browser."""

import pytest

# For `open_page`.
LOOKS = [pytest.param({"width": 360, "dark": True}, id="dark phone"), pytest.param({"width": 1_280}, id="desk")]
_FAULTS = """async () => {
  for (let frame = 0; frame < 3; frame++) await new Promise(requestAnimationFrame);
  const faults = [];
  const all = (selector) => [...document.querySelectorAll(selector)].filter((one) => one.checkVisibility());
  if (document.documentElement.scrollWidth > innerWidth) faults.push("the page scrolls sideways");
  for (const table of all("table")) {
    const box = table.closest(".scroll"), name = table.querySelector("tbody tr:last-child > *");
    const what = table.innerText.slice(0, 40);
    if (table.getBoundingClientRect().right <= (box?.getBoundingClientRect().right ?? innerWidth) + 1) continue;
    if (!box || getComputedStyle(box, "::before").content === "none" || box.tabIndex) faults.push(`no hint: ${what}`);
    box?.scrollTo(9999, 0);
    if (name.getBoundingClientRect().left < 0) faults.push(`no row names: ${what}`);
    box?.scrollTo(0, 0);
  }
  const weights = [0.2126, 0.7152, 0.0722];
  const luminance = (colour) => colour.match(/[\\d.]+/g).slice(0, 3)
    .reduce((sum, value, place) => sum + weights[place] * ((value / 255 + 0.055) / 1.055) ** 2.4, 0.05);
  const paper = luminance(getComputedStyle(document.body).backgroundColor);
  if (paper < 0.5 !== matchMedia("(prefers-color-scheme: dark)").matches) faults.push("not in the reader's colours");
  for (const part of all("h1, h2, h3, p, a, b, th, td, small, label, dt, dd").slice(0, 2000)) {
    const ink = luminance(getComputedStyle(part).color);
    if (Math.max(ink / paper, paper / ink) < 4.5) faults.push(`too faint: ${part.innerText.slice(0, 40)}`);
  }
  return faults;
}"""


def assert_readable(page):
    """It fits the window, a wide table says so and keeps its row names, and text has WCAG's contrast."""
    assert page.evaluate(_FAULTS) == []


def assert_readable_in_both_colours(page):
    for scheme in ("light", "dark"):
        page.emulate_media(color_scheme=scheme)
        assert_readable(page)


def is_in_view(page, locator):
    """Whether its start is in the window, with nothing over it."""
    box, size = locator.bounding_box(), page.viewport_size
    x, y = box["x"] + min(20, box["width"] / 2), box["y"] + min(20, box["height"] / 2)
    return 0 <= box["y"] < size["height"] and locator.evaluate(
        f"one => one.contains(document.elementFromPoint({x}, {y}))"
    )


def tab_to(page, selector):
    """Presses Tab until the focus is there."""
    for _ in range(200):
        page.keyboard.press("Tab")
        if page.evaluate("selector => document.activeElement.matches(selector)", selector):
            return
    raise AssertionError(f"Tab never reaches {selector}")
