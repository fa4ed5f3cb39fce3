import shutil

import pytest
from playwright.sync_api import expect

from scmm.pipeline.artifacts.manifest import Clip, Manifest, Utterance
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.page import write_audit_page
from scmm.pipeline.audit.running import Audited
from scmm.pipeline.audit.verdicts import Judgement
from scmm.pipeline.speech.words import Word
from tests.media import clock_frames, write_media
from tests.pages import LOOKS, assert_readable_in_both_colours, is_in_view, tab_to
from tests.pipeline.audit.conftest import audit

pytestmark = pytest.mark.slow


def ids(page):
    return page.locator("#rows .id").all_inner_texts()


def written(folder, audited):
    about = dict.fromkeys(("corpus", "model", "table", "frames"), "")
    write_audit_page(folder, Manifest([one.row for one in audited], {}), audited, folder, about)
    return folder / "index.html"


def test_the_page_shows_the_worst_first_and_filters_and_plays(clips, open_page):
    clips.turns[0]["speaker"] = clips.turns[-2]["speaker"] = "<img src=x onerror=alert(1)>"
    clips.turns[3]["text"] = "Don’t</script>"
    clips.table(clips.turns, {})
    audit()
    page = open_page(clips.root / "audit/index.html")
    assert "model-labelled" in page.locator(".caveat").first.inner_text()
    assert page.locator(".tile b").all_inner_texts()[:4] == ["30.0%", "20.0%", "50.0%", "0%"]
    assert page.inner_text("pre").endswith("dvc exp run -S corpus.corrections=audit/corrections.csv")
    assert ids(page)[:5] == ["other", "silent", "cut", "faint", "wordless"]
    assert "<img src=x" in page.locator("#speakers").text_content()

    page.get_by_role("button", name="with a repair").press("Enter")
    assert ids(page) == ["cut"] and page.locator("#count").inner_text() == "1 of 10"
    assert (
        page.locator("mark").all_inner_texts() == ["babies"]
        and page.locator(".repair .words").inner_text() == "women love babies"
    )
    page.wait_for_function("document.querySelector('#rows img').naturalWidth === 5 * 130 - 2")
    page.locator(".repair .listen").click()
    page.wait_for_function("document.querySelector('audio').currentTime > 0")
    assert page.evaluate("document.querySelector('audio').duration") == pytest.approx(1.6, abs=0.15)
    page.locator(".repair img").scroll_into_view_if_needed()
    page.wait_for_function("document.querySelector('.repair img').naturalWidth")
    assert page.get_attribute(".repair img", "src") != page.get_attribute(".clip img", "src")
    assert page.inner_text(".repair .length") == "1.5 s"
    page.locator(".repair .watch").click()
    page.wait_for_function("document.querySelector('video').currentTime > 0 && !document.querySelector('audio')")
    assert "host%20%231.webm#t=0." in page.locator("video").get_attribute("src")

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


@pytest.mark.parametrize("look", LOOKS)
def test_tiles_filters_and_search_by_keyboard(tmp_path, open_page, look):
    audited, file = [], write_media(tmp_path / "v.webm", clock_frames(2), video_codec="libvpx")
    for number in range(120):
        row = Utterance(f"row{number}", "test" if number < 40 else "train", "", number, "Ann", "<img src=x>")
        row.clips |= {"audio": Clip(f"sound{number}.wav"), "video": Clip(file.name)}
        judgement = Judgement("mismatch" if number % 60 < 30 else "match", "the reason")
        audited.append(Audited(row, judgement, Inspection(seconds=0.083), None, [], None))
    page = open_page(written(tmp_path, audited), **look)
    first, tile = page.locator("#rows li").first, page.locator(".tile").first
    assert_readable_in_both_colours(page)
    assert tile.inner_text().split("\n") == ["50.0%", "mismatch", "60 of 120 rows"] and not page.locator("img").count()
    assert first.locator(".length").inner_text() == "0.08 s, very short"

    tab_to(page, ".tile"), page.keyboard.press("Enter")
    tab_to(page, "[name=split]")
    page.locator("#rows li").nth(30).scroll_into_view_if_needed()
    page.keyboard.press("End")
    assert tile.inner_text().split("\n") == ["75.0%", "mismatch", "30 of 40 rows"] and is_in_view(page, first)
    page.reload()
    assert page.url.endswith("?show=mismatch&split=test") and len(ids(page)) == 30
    page.go_back()
    expect(page.locator("#count")).to_have_text("60 of 120")

    for query, found in (("row1", ["row1"]), ("sound12.wav", ["row12"]), ("the reason", [])):
        page.fill("#search", query)
        assert ids(page) == found
    assert is_in_view(page, page.locator(".nothing"))
    tab_to(page, ".nothing button"), page.keyboard.press("Enter")
    page.locator(".watch").nth(9).evaluate("one => one.scrollIntoView({block: 'end'})")
    page.locator(".watch").nth(9).press("Enter")
    box = page.locator("video").bounding_box()
    assert is_in_view(page, page.locator("video")) and box["y"] + box["height"] <= 721


def test_of_14000_rows_only_those_that_are_scrolled_to_are_drawn(tmp_path, open_page):
    rows = [
        Utterance(f"row{number}", "train", "", number, "Ann", f"Some words of row {number}.")
        for number in range(14_000)
    ]
    judgement = Judgement("match", "the clip has its words", [Word(" word", 0, 1, 1)] * 8)
    audited = [Audited(row, judgement, None, None, [], None) for row in rows]
    page = open_page(written(tmp_path, audited))
    assert len(ids(page)) == 40 and page.locator("#count").inner_text() == "14,000 of 14,000"
    page.keyboard.press("End")
    expect(page.locator("#rows li")).to_have_count(80)
    page.get_by_label("Search").fill("row 13999.")
    assert ids(page) == ["row13999"] and page.locator("#more").is_hidden()
