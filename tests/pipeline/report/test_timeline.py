import pytest

from scmm.pipeline.prediction.answers import Prediction
from scmm.pipeline.prediction.outputs import write_output
from scmm.pipeline.report.timeline import track_of


@pytest.mark.slow
def test_a_timeline_of_all_kinds(tmp_path, open_page):
    shares = {"mood": {"good": 0.75, "bad": 0.25}, "valence": {}, "tags": {"<b>": 0.9, "好": 0.4, "rare": 0.1}}
    answers = [
        Prediction("", "a.webm", n, n + 1, "", "", {"mood": "good", "valence": value, "tags": tags}, shares, ())
        for n, (value, tags) in enumerate([(-1.0, ("<b>", "好")), (3.0, ()), (0.0, ("好",))])
    ]
    write_output(tmp_path / "a.html", answers, tmp_path / "a.webm")
    page = open_page(tmp_path / "a.html")
    assert page.locator("li").first.locator(".key").all_inner_texts() == [
        "mood: good 75%",
        "valence: -1",
        "tags: <b> 90% + 好 40%",
    ]
    assert "tags: none" in page.locator("li").nth(1).inner_text()

    _, valence, tags = page.locator("section").all()
    assert valence.locator(".lane span").all_inner_texts() == ["3", "-1"]
    depths = valence.locator("button").evaluate_all("all => all.map(one => getComputedStyle(one).backgroundPositionY)")
    assert depths == ["100%", "0%", "75%"]
    lanes = {
        lane.locator("small").inner_text(): [mark.get_attribute("data-line") for mark in lane.locator("button").all()]
        for lane in tags.locator(".lane").all()
    }
    assert lanes == {"<b>": ["0"], "好": ["0", "2"]} and "Never predicted: rare" in tags.inner_text()
    assert len({track.bounding_box()["x"] for track in page.locator(".track").all()}) == 1  # one time for all


def test_a_constant_value_is_halfway_up():
    assert [mark.level for mark in track_of([2.0, 2.0], [{}, {}]).lanes[0].marks] == [0.5, 0.5]
