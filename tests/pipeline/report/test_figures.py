import re
from dataclasses import replace
from io import BytesIO
from urllib.request import urlopen
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from scmm.pipeline.report import inline_svg as inlining
from scmm.pipeline.report.figure_files import save_figure
from scmm.pipeline.report.figures import figure_of, house_style
from scmm.pipeline.targets.charts import Curve, Curves, Embedding, Groups
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ("_first", r"$\nothing$", "</svg><b>", "高兴", 'url(#a) id="b"', "#1d2430 1.23456")
POINTS = np.random.default_rng(0).normal(size=(60, 2))


def inline_svg(chart, name):
    with house_style():
        figure_of(chart).savefig(saved := BytesIO(), format="svg")
    return inlining.inline_svg(saved.getvalue(), chart.title, name)


def texts(chart):
    return [one.text for one in ElementTree.fromstring(inline_svg(chart, "a")).iter("text")]


def test_names_stay_text_whatever_the_users_settings():
    chart = Embedding('"><', "", "", POINTS, Groups((*NAMES, "a\x0b\nb"), np.arange(60) % 7))
    plain = inline_svg(chart, "a")
    with matplotlib.rc_context({"text.usetex": True, "font.size": 30}):
        assert texts(chart) == [*NAMES, "a  b"] and inline_svg(chart, "a") == plain
        assert matplotlib.rcParams["font.size"] == 30


def test_a_figure_refers_to_its_own_ids_alone():
    svg = inline_svg(Curves("t", "x", "y", [Curve("a", 0, [3.0], 1)], has_legend=True), "own")
    ids, references = set(re.findall(r' id="(.*?)"', svg)), set(re.findall(r'(?:href="|url\()#([\w-]+)', svg))
    assert ids == references and ids and all(one.startswith("own-") for one in ids) and "<style" not in svg


def test_a_long_curve_keeps_its_dot():
    with house_style():
        figure = figure_of(Curves("t", "x", "y", [Curve("a", 0, np.arange(5_000.0), 1_234)], has_legend=False))
        figure.savefig(pdf := BytesIO(), format="pdf")
    (line,) = figure.axes[0].lines
    assert line.get_xydata()[line.get_markevery()].tolist() == [[1_234, 1_233]] and len(line.get_xdata()) <= 201
    assert pdf.getvalue().startswith(b"%PDF")


def test_the_commonest_groups_get_the_colours():
    numbers = np.array([-1, 0, 1, *np.arange(57) % 10 + 2])
    chart = Embedding("t", "", "", POINTS, Groups("abcdefghijkl", numbers))
    assert texts(chart) == [*"cdefghijkl", "(others or unlabelled)"]


def test_a_confusions_rows_add_up_where_there_is_no_room_for_every_class():
    labels, predicted = np.random.default_rng(0).integers(4, size=(2, 90))
    (chart,) = SingleLabel("t", tuple("abcd")).charts(labels, predicted, ["a", "c"])
    merged = np.array([0, 2, 1, 2])
    assert (
        chart.names == ["a", "c", "(others)"]
        and (chart.counts == confusion_matrix(merged[labels], merged[predicted])).all()
    )
    assert chart.members[1, 0] == np.flatnonzero((labels == 2) & (predicted == 0)).tolist()


@pytest.mark.slow
def test_a_saved_figure_stands_alone_with_its_legend_its_fonts_and_its_data(tmp_path):
    chart = Curves("t", "Epoch", "Loss", [Curve("seed 0", 0, [3.0, 2.5], 2), Curve("seed 1", 1, [4.0], 1)], False)
    saved, pdf = save_figure(chart, tmp_path / "a"), (tmp_path / "a.pdf").read_bytes()
    root = ElementTree.parse(tmp_path / "a.svg").getroot()
    assert (
        root.tag == "{http://www.w3.org/2000/svg}svg" and "seed 1" in root.itertext() and "seed 1" not in saved.inline
    )
    assert b"/FontFile2" in pdf and b"/Type3" not in pdf and b"CreationDate" not in pdf
    assert (tmp_path / "a.csv").read_text().split("\n")[:3] == [
        "run,epoch,Loss,kept",
        "seed 0,1,3.0,0",
        "seed 0,2,2.5,1",
    ]
    assert urlopen(saved.downloads["a.pdf"]).read() == pdf and not saved.undrawn
    assert save_figure(replace(chart, x_label="\U000e0101\U0010fffd"), tmp_path / "b").undrawn.endswith("\U0010fffd")


def test_the_largest_error_is_the_strongest_and_the_saved_matrix_has_a_key():
    labels, predicted = np.repeat([(0, 0), (0, 1), (1, 0), (1, 1), (2, 0)], [900, 40, 2, 3, 50], 0).T
    (chart,) = SingleLabel("t", tuple("abc")).charts(labels, predicted, ["a", "b"])
    assert chart.shades == pytest.approx(np.array([[1, 0.8, 0], [0.04, 1 / 300, 0], [1, 0, 0]]))
    assert chart.most_confused == (0, 1)  # "(others)" is no class
    assert {"right: up to 900", "wrong: up to 50"} < set(texts(chart))
    assert SingleLabel("t", tuple("abc")).charts(labels, labels, ["a", "b"])[0].most_confused is None


def test_missed_labels_pair_with_wrong_ones():
    task = MultiLabel("t", ("a", "b"))
    (chart,) = task.charts(task.encode(["a; b", "a", "none"]), task.encode(["a", "b", "b"]), task.classes)
    assert (chart.names, chart.counts.tolist()) == (["a", "b", "none"], [[1, 1, 0], [0, 0, 1], [0, 1, 0]])


def test_errors_count_every_row_and_dots_a_sample():
    labels = np.arange(3_000.0)
    dots, errors = Continuous("t").charts(labels, labels + 2, [])
    assert len(dots.labels) == 1_000 and (dots.predicted == dots.labels + 2).all()
    assert (errors.counts[-1], errors.edges[-1]) == (3_000, 2)


@pytest.mark.slow
@pytest.mark.parametrize("value", [0.0, 1e15, np.nan])
def test_values_without_a_range_are_drawn(value):
    task, values = Continuous("t"), np.full(60, value)
    assert ElementTree.fromstring(inline_svg(Embedding("t", "", "", POINTS, task.colouring(values)), "a"))[0].tag == "g"
    for chart in [] if np.isnan(value) else task.charts(values, values, []):
        assert chart.x_label in texts(chart)
