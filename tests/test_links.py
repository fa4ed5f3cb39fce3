"""The links between the pages, and the pages that the source names."""

import re
from pathlib import Path

import pytest

CHECKOUT = Path(__file__).parents[1]
PAGES = [*CHECKOUT.glob("*.md"), *CHECKOUT.glob("docs/*.md"), CHECKOUT / "data/README.md"]
SOURCE = ("scmm", "pipeline", "extractors", "models", "benchmarks", "tests")


def prose(page):
    return re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)


def anchors(page):
    """As GitHub makes them from headings."""
    headings = re.findall(r"^#+ (.*)", prose(page), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}


def resolves(link, origin):
    name, _, anchor = link.partition("#")
    target = origin.parent / name if name else origin
    return target.exists() and (not anchor or anchor in anchors(target))


@pytest.mark.parametrize("page", sorted(PAGES), ids=lambda page: str(page.relative_to(CHECKOUT)))
def test_a_pages_links_resolve(page):
    links = re.findall(r'(?:\]\(|src=")([^)"\s]+)', prose(page))
    assert [link for link in links if "://" not in link and not resolves(link, page)] == []


def test_the_pages_that_the_source_names_exist():
    files = [
        file for name in SOURCE for kind in ("py", "yaml", "html") for file in CHECKOUT.glob(f"{name}/**/*.{kind}")
    ]
    named = {
        (link, file)
        for file in [*files, CHECKOUT / "params.yaml", CHECKOUT / "Makefile"]
        for link in re.findall(r"docs/[\w-]+\.md(?:#[\w-]+)?", file.read_text(encoding="utf-8"))
    }
    assert named
    assert [(link, file) for link, file in named if not resolves(link, CHECKOUT / "README.md")] == []
