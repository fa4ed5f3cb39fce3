"""One report with 30 classes, folds, two modalities and two tasks of each kind, used in a browser."""

import re

import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from tests.pipeline.formats.samples import precomputed
from tests.workspace import Workspace, read_csv, text_rows

pytestmark = pytest.mark.slow
CLASSES = [f"feeling {number:02}" for number in range(30)]


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    workspace, rows = Workspace(tmp_path_factory.mktemp("crowded")), text_rows(45, 8)
    for n, row in enumerate(rows):
        row |= {"emotion": CLASSES[n % 30], "text": f"word{n % 30} turn{n}", "valence": n % 30 / 7, "arousal": n % 5}
        row |= {"tags": ("a; b", "none", "b")[n % 3], "topics": ("x", "y; z")[n % 2], "id": f"row{n}"}
    np.savez(workspace.root / "audio.npz", ids=[row["id"] for row in rows], audio=np.ones((len(rows), 2)))
    kinds = {"valence": "continuous", "arousal": "continuous", "tags": "multilabel", "topics": "multilabel"}
    train = {"tasks": ["emotion", "mood", *kinds], "learning_rate": 0.05, "averaging": 0, "epochs": 4}
    train["screen_modalities"] = False  # which would leave out the constant sound
    workspace.table(rows).set(precomputed("audio", str(workspace.root / "audio.npz")))
    return workspace.set({"corpus": {"targets": kinds, "split.folds": 3}, "model.name": "linear", "train": train}).run(
        charts=True
    )


def test_every_cell_counts_its_utterances_and_opens_them_in_their_dialogues(crowded, open_page):
    page = open_page(crowded.folders.results / "report.html")
    lines = [line for line in crowded.predictions if (line["split"], line["task"]) == ("test", "emotion")]
    expected = confusion_matrix(
        *zip(*((line["label"], line["prediction"]) for line in lines), strict=True), labels=CLASSES
    )
    matrix = page.locator(".confusion").first
    cells = matrix.locator("tbody td").evaluate_all("all => all.map(one => Number(one.textContent))")
    assert np.reshape(cells, (30, 31)).tolist() == np.c_[expected, expected.sum(1)].tolist()
    saved = read_csv(crowded.folders.results / "figures/01-emotion-confusions.csv")
    assert [[int(line[name]) for name in CLASSES] for line in saved] == expected.tolist()

    label, answer = np.argwhere(expected * (1 - np.eye(30)))[-1]
    (button := matrix.locator(f"[data-cell='0:{label},{answer}']")).press("Enter")
    ids = {line["id"] for line in lines if (line["label"], line["prediction"]) == (CLASSES[label], CLASSES[answer])}
    assert set(page.locator(".found th small").all_inner_texts()) == ids
    assert page.locator(".dialogue tbody tr").count() == 8 * page.locator(".dialogue").count()
    assert 0 <= page.locator("#filters").bounding_box()["y"] < 40
    page.go_back()
    page.wait_for_function("document.getElementById('found').value === '360 utterances'")
    assert button.is_visible() and page.is_hidden("#chosen-cell")

    (several := page.locator("td [data-cell^='4:']").first).click()  # of a multi-label task
    assert page.locator("#found").inner_text().split()[0] == several.inner_text()


def test_the_page_fits_a_phone_and_a_printer_and_saves_its_figures(crowded, open_page, tmp_path):
    (tmp_path / "alone.html").write_bytes((crowded.folders.results / "report.html").read_bytes())
    page = open_page(tmp_path / "alone.html")
    assert re.match(
        "For emotion on test: Text helps. Audio has no clear effect", page.locator(".answer").first.inner_text()
    )
    assert page.locator("figure").count() == len(list((crowded.folders.results / "figures").glob("*.pdf"))) > 20
    with page.expect_download() as saving:
        page.locator("#curves a", has_text="PDF").first.click()
    assert (
        saving.value.path().read_bytes()
        == (crowded.folders.results / "figures" / saving.value.suggested_filename).read_bytes()
    )

    page.set_viewport_size({"width": 500, "height": 800})
    assert page.evaluate("document.documentElement.scrollWidth") <= 500
    assert min(page.locator("svg text").evaluate_all("all => all.map(one => one.getBoundingClientRect().height)")) >= 10
    page.get_by_role("link", name="Unusable inputs").click()
    x, y, _, height = page.locator("#problems").bounding_box().values()
    assert page.evaluate(f"document.elementFromPoint({x + 5}, {y + height / 2}).id") == "problems"

    page.set_viewport_size({"width": 700, "height": 1_000})  # A4, less its margins
    page.emulate_media(media="print", color_scheme="dark")
    page.evaluate("dispatchEvent(new Event('beforeprint'))")
    assert page.locator(".dialogue tbody tr").count() == 360
    is_cut = "one => getComputedStyle(one).overflow !== 'visible' || one.scrollWidth > 701"
    assert not any(page.locator(".scroll, #dialogue-list").evaluate_all(f"all => all.map({is_cut})"))
    assert page.evaluate("[document.documentElement.scrollWidth, getComputedStyle(document.body).color]") == [
        700,
        "rgb(29, 36, 48)",
    ]
