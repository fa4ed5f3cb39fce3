"""An hour's recording with 30 classes and two tasks of each kind, of which the video has the first seconds."""

from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from threading import Thread

import numpy as np
import pytest
from playwright.sync_api import expect

from scmm.pipeline.artifacts.training_corpus import TRAINED_ON_DEMO
from scmm.pipeline.prediction.answers import Prediction
from scmm.pipeline.prediction.outputs import write_output
from scmm.pipeline.report.palette import class_colours
from scmm.pipeline.report.timeline import speaker_lanes
from tests.media import clock_frames, clock_sound, write_media
from tests.pages import LOOKS, assert_readable_in_both_colours, is_in_view, tab_to

EMOTIONS = ["anger", "joy", "neutral", *(f"feeling {number}" for number in range(27))]
BOB = '"><i>Bob'
IS_PLAYING = "!document.querySelector('video').paused"


@pytest.fixture(scope="module")
def hour(tmp_path_factory):
    folder = tmp_path_factory.mktemp("hour")
    video = write_media(
        folder / "a b#1.webm", clock_frames(12), clock_sound(12, 48_000), rate=48_000, video_codec="libvpx"
    )
    answers = []
    for n, start in enumerate([*np.arange(0, 12, 0.5).tolist(), *range(12, 3_600, 3)]):
        emotion = dict.fromkeys(EMOTIONS, 0.0) | {
            EMOTIONS[n % 30]: 0.6,
            EMOTIONS[n % 30 - 1]: 0.3,
            EMOTIONS[n % 30 - 2]: 0.1,
        }
        shares = {"emotion": emotion, "mood": {"neutral": 0.75, "good": 0.25}, "valence": {}, "arousal": {}}
        shares |= {"tags": {"<b>": 0.9, "好": 0.4, "rare": 0.1}, "topics": {"x": 0.2}}
        labels = {"emotion": EMOTIONS[n % 30], "mood": "neutral", "valence": (-1.0, 3.0, 0.0)[n % 3], "arousal": 2.0}
        labels |= {"tags": (("<b>", "好"), (), ("好",))[n % 3], "topics": ()}
        speaker, text = ("Ann", BOB)[n % 2], f"</script> Some words of line {n}"
        where = (video.name, start, start + 0.9)
        answers.append(Prediction(f"u{n}", *where, speaker, text, labels, shares, ("text",), TRAINED_ON_DEMO))
    write_output(folder / "page/a.html", answers, video)
    write_output(folder / "beside.html", [*answers[:15], answers[622]], video)
    write_output(folder / "lost.html", answers, folder / "moved" / video.name)
    return folder


@pytest.mark.slow
def test_the_tracks_the_legend_and_the_lines(hour, open_page):
    page = open_page(hour / "page/a.html")
    assert page.locator("li").first.locator(".key").all_inner_texts() == [
        "emotion: anger 60% · feeling 26 30%, feeling 25 10%",
        "mood: neutral 75% · good 25%",
        "valence: -1",
        "arousal: 2",
        "tags: <b> 90% + 好 40% · rare 10%",
        "topics: none · x 20%",
    ]
    assert page.locator("#trained-on.caveat").inner_text() == TRAINED_ON_DEMO
    assert page.locator("#axis span").all_inner_texts()[:3] == ["0:00", "10:00", "20:00"]
    emotion, _, valence, *_ = page.locator("section").all()
    assert emotion.locator(".lane small").all_inner_texts() == [
        "Ann",
        BOB,
    ] and "Never predicted: rare" in page.inner_text("#keys")
    depths = valence.locator(".mark").evaluate_all(
        "all => all.slice(0, 3).map(one => getComputedStyle(one).backgroundPositionY)"
    )
    assert depths == ["100%", "75%", "0%"]  # Ann has the lines 0, 2 and 4
    colours = page.locator(".legend i").evaluate_all("all => all.map(one => one.style.background)")
    assert len(set(colours)) + 1 == len(colours) == 33  # both neutrals are grey

    page.locator("#zoom").fill("1")
    ann, bob = (lane.locator(".mark").first.bounding_box() for lane in emotion.locator(".lane").all())
    assert ann["x"] < bob["x"] < ann["x"] + ann["width"] and ann["y"] + ann["height"] <= bob["y"]
    page.get_by_role("button", name="anger").click()
    assert page.locator("li:visible").count() == 41 == emotion.locator(".mark:not(.filtered)").count()
    page.get_by_role("button", name="好").press("Enter")
    page.get_by_role("button", name="joy").click()
    assert page.locator("#count").inner_text() == "41 of 1,220 utterances"  # no line of joy has that tag


@pytest.mark.slow
def test_it_plays_and_follows_under_the_pointer_on_a_narrow_screen(hour, open_page):
    page = open_page(hour / "page/a.html")
    page.set_viewport_size({"width": 600, "height": 800})
    page.locator("li").nth(2).scroll_into_view_if_needed()
    words = page.locator("li p").first.bounding_box()
    page.mouse.move(words["x"] + 5, words["y"] + 10), page.mouse.down()
    page.mouse.move(words["x"] + 150, words["y"] + 10), page.mouse.up()
    assert page.evaluate("String(getSelection())") and not page.evaluate(IS_PLAYING)
    page.locator("li p").nth(2).dblclick(position={"x": 120, "y": 10})
    page.wait_for_timeout(400)
    assert page.evaluate("document.querySelector('video').played.length") == 0

    page.reload()
    page.locator("li").first.hover()
    page.keyboard.press("Space")
    page.wait_for_function("document.querySelector('video').currentTime > 3.2")
    page.keyboard.press("Space")
    assert not page.evaluate(IS_PLAYING) and page.is_hidden("#unplayable")
    assert is_in_view(page, page.locator("li.now").last) and is_in_view(page, page.locator("video"))
    assert page.evaluate("document.documentElement.scrollWidth") <= 600

    page.locator("li").first.focus()
    page.keyboard.press("ArrowDown"), page.keyboard.press("ArrowDown"), page.keyboard.press("Enter")
    page.wait_for_function(f"{IS_PLAYING} && document.querySelector('video').currentTime < 2.5")


@pytest.mark.slow
def test_without_its_video_it_still_works_and_takes_another_file(hour, open_page):
    page = open_page(hour / "lost.html")
    expect(page.locator("#unplayable")).to_contain_text("a b#1.webm was not found at moved/a b#1.webm")
    page.locator("li").nth(622).click()  # at 1,806 s
    assert page.locator("li.now").count() == 1 and page.locator(".mark.now").count() == 6
    axis, playhead = (page.locator(name).bounding_box() for name in ("#axis .track", "#playhead"))
    assert (playhead["x"] - axis["x"]) / axis["width"] == pytest.approx(0.502, abs=0.005)
    page.locator("#file").set_input_files(hour / "a b#1.webm")
    page.wait_for_function("document.querySelector('video').readyState && !byId('unplayable').hidden")
    assert "This file ends at 0:12" in page.inner_text("#unplayable")
    page.locator("li").nth(14).click()
    page.wait_for_function(f"{IS_PLAYING} && document.querySelector('video').currentTime > 7")
    assert page.is_hidden("#unplayable")


@pytest.mark.slow
def test_the_list_and_the_tracks_follow_a_click_at_once(hour, open_page):
    page = open_page(hour / "lost.html")
    page.locator("#zoom").fill("1")
    page.locator("li").nth(622).locator("small").click()
    playhead, tracks = (page.locator(name).bounding_box() for name in ("#playhead", "#tracks"))
    assert tracks["x"] < playhead["x"] < tracks["x"] + tracks["width"]

    page.locator("#zoom").fill("0")
    page.locator("li").first.scroll_into_view_if_needed()
    page.locator("#zoom").fill("1")
    mark = page.locator(".mark.now").first.bounding_box()
    page.mouse.click(mark["x"] + 2 * mark["width"], mark["y"] + 5)  # in the pause after it
    assert page.locator("li.now").count() == 0 and is_in_view(page, page.locator("li").nth(623))


@pytest.mark.slow
def test_a_plain_server_plays_from_the_row_and_a_short_video_says_so(hour, open_page):
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=hour)) as server:
        Thread(target=server.serve_forever, daemon=True).start()
        page = open_page(f"http://127.0.0.1:{server.server_port}/beside.html")
        page.wait_for_function("document.querySelector('video').readyState")
        page.locator("li").nth(14).press("Enter")
        page.wait_for_function("document.querySelector('video').played.length")
        server.shutdown()
    assert page.evaluate("document.querySelector('video').played.start(0)") == pytest.approx(7, abs=0.1)
    assert page.is_hidden("#unplayable")
    page.locator("li").last.press("Enter")
    expect(page.locator("#unplayable")).to_contain_text("ends at 0:12, so it cannot play from 30:06")
    assert not page.evaluate(IS_PLAYING) and page.locator("li.now p").inner_text().endswith("line 622")
    page.locator("li").nth(2).press("Enter")
    expect(page.locator("#unplayable")).to_be_hidden()


@pytest.mark.slow
@pytest.mark.parametrize("look", LOOKS)
def test_filters_by_keyboard_are_kept_in_the_address(tmp_path, open_page, look):
    classes = {"emotion": EMOTIONS[:7], "sentiment": ["negative", "neutral", "positive"]}
    answers = []
    for n in range(60):
        labels = {task: names[n % len(names)] for task, names in classes.items()}
        shares = {task: dict.fromkeys(names, 1 / len(names)) for task, names in classes.items()}
        speaker = (BOB, *"BCDEF")[n % 6]
        answers.append(Prediction(f"u{n}", f"c{n}.mp4", None, None, speaker, "<img src=x>", labels, shares, ()))
    write_output(tmp_path / "a.html", answers, tmp_path)
    page = open_page(tmp_path / "a.html", **look)
    shown = page.locator("li:visible")
    assert_readable_in_both_colours(page)
    assert all(is_in_view(page, key) for key in page.locator("#keys button").all()) and not page.locator("img").count()

    tab_to(page, "[value='1.1']"), page.keyboard.press("Space")
    assert shown.count() == 20
    shown.last.scroll_into_view_if_needed()
    tab_to(page, "[name=speaker]"), page.keyboard.press("ArrowDown"), page.keyboard.press("ArrowDown")
    assert shown.locator("p b").all_inner_texts() == ["B "] * 10 and is_in_view(page, shown.first)
    assert page.reload() and shown.count() == 10
    page.press("[name=speaker]", "ArrowUp")  # he is never neutral
    assert shown.count() == 0 and page.is_visible(".nothing")
    page.go_back()
    expect(shown).to_have_count(10)
    page.go_forward()
    tab_to(page, ".nothing button"), page.keyboard.press("Enter")
    for query, count in (("", 60), ("u1", 1), ("c12.mp4", 1), ("<I>bob", 10), ("neutral", 0)):
        page.fill("#search", query)
        assert shown.count() == count


@pytest.mark.slow
def test_a_folders_axis_counts_clips_and_namesakes_are_not_mixed_up(hour, tmp_path, open_page):
    files, said = ["a/a b#1.webm", "b/a b#1.webm", ""], ({"mood": "good"}, {"mood": {"good": 1.0}}, ())
    write_output(tmp_path / "a.html", [Prediction("", file, None, None, "", "Hi", *said) for file in files], tmp_path)
    page = open_page(tmp_path / "a.html")
    assert page.locator("#axis span").all_inner_texts() == ["clip 1", "clip 2", "clip 3"]
    assert page.locator("li small").last.inner_text() == "3 · context alone"
    page.locator("#file").set_input_files(hour / "a b#1.webm")
    expect(page.locator("#another")).to_be_visible()
    page.get_by_label("Follow").click()
    page.keyboard.press("Space")
    page.wait_for_function(IS_PLAYING)
    page.locator(".mark").nth(1).click()
    expect(page.locator("#unplayable")).to_contain_text("b/a b#1.webm was not found")


def test_one_speakers_overlapping_utterances_get_rows_and_rare_speakers_share_a_lane():
    assert speaker_lanes(["", "", ""], [(0, 2), (1, 3), (2, 4)]) == ([("", 2)], [(0, 0), (0, 1), (0, 0)])
    speakers = [*"abcdefghijk" * 2, "y", "z"]
    lanes, places = speaker_lanes(speakers, [(n, n + 1) for n in range(24)])
    assert [name for name, _ in lanes] == [*"abcdefghijk", "(others)"] and places[-2:] == [(11, 0)] * 2


def test_an_emotion_has_one_colour_in_every_model_and_only_neutrals_is_given_twice():
    sentiment, meld = class_colours([("negative", "neutral", "positive"), ("anger", "joy", "neutral")])
    (iemocap,) = class_colours([("Happy", "sad", "neutral", "angry")])
    assert (meld["joy"], meld["anger"], meld["neutral"]) == (iemocap["Happy"], iemocap["angry"], iemocap["neutral"])
    assert len({*sentiment.values(), *meld.values()}) == 5 and sentiment["neutral"] == meld["neutral"]
    assert len({colour for own in class_colours([EMOTIONS] * 12) for colour in own.values()}) == 360 - 11
