import shutil

import pytest
from playwright.sync_api import expect

from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.audit.page import write_audit_page
from scmm.pipeline.audit.running import Audited
from scmm.pipeline.audit.verdicts import Judgement
from scmm.pipeline.speech.words import Word
from tests.pipeline.audit.conftest import audit

pytestmark = pytest.mark.slow


def ids(page):
    return page.locator("#rows .id").all_inner_texts()


def test_the_page_shows_the_worst_first_and_filters_and_plays(clips, open_page):
    clips.turns[0]["speaker"] = clips.turns[-2]["speaker"] = "<img src=x onerror=alert(1)>"
    clips.turns[3]["text"] = "Don’t</script>"
    clips.table(clips.turns, {})
    audit()
    page = open_page(clips.root / "audit/index.html")
    assert "model-labelled" in page.locator(".caveat").first.inner_text()
    assert page.locator(".tile b").all_inner_texts()[:4] == ["3", "2", "5", "1"]
    assert ids(page)[:5] == ["other", "silent", "cut", "faint", "wordless"]
    assert "<img src=x" in page.locator("#speakers").text_content()

    page.get_by_role("button", name="with a repair").press("Enter")
    assert ids(page) == ["cut"] and page.locator("#count").inner_text() == "1 of 10"
    assert (
        page.locator("mark").all_inner_texts() == ["babies"]
        and page.locator(".words").inner_text() == "women love babies"
    )
    page.wait_for_function("document.querySelector('#rows img').naturalWidth === 5 * 130 - 2")
    page.locator(".repair .listen").click()
    page.wait_for_function("document.querySelector('audio').currentTime > 0")
    assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(1.6, abs=0.15)
    page.get_by_role("button", name="Watch").click()
    page.wait_for_function("document.querySelector('video').currentTime > 0 && !document.querySelector('audio')")

    page.reload()
    assert ids(page) == ["cut"]
    page.get_by_label("Show").select_option("frozen")
    assert ids(page) == ["good"]
    page.get_by_label("Show").select_option("")
    page.get_by_label("Search").fill("DON'T</")
    assert ids(page) == ["faint"]
    page.get_by_label("Search").fill("")
    page.locator("[name=split]").select_option("test")
    assert ids(page) == ["test"]

    shutil.rmtree(clips.root / "corpus")
    page.get_by_role("button", name="Watch").click()
    expect(page.locator(".fault")).to_contain_text("The corpus has moved")
    page.set_viewport_size({"width": 360, "height": 700})
    assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_of_14000_rows_only_those_that_are_scrolled_to_are_drawn(tmp_path, open_page):
    rows = [
        Utterance(f"row{number}", "train", "", number, "Ann", f"Some words of row {number}.")
        for number in range(14_000)
    ]
    judgement = Judgement("match", "the clip has its words", [Word(" word", 0, 1, 1)] * 8)
    audited = [Audited(row, judgement, None, None, [], None) for row in rows]
    write_audit_page(
        tmp_path, Manifest(rows, {}), audited, tmp_path, dict.fromkeys(("corpus", "model", "table", "frames"), "")
    )
    page = open_page(tmp_path / "index.html")
    assert len(ids(page)) == 40 and page.locator("#count").inner_text() == "14,000 of 14,000"
    page.keyboard.press("End")
    expect(page.locator("#rows li")).to_have_count(80)
    page.get_by_label("Search").fill("row 13999.")
    assert ids(page) == ["row13999"] and page.locator("#more").is_hidden()
