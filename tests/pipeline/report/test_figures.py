import re
from io import BytesIO
from xml.etree import ElementTree

import matplotlib
import numpy as np
import pytest
from sklearn.metrics import confusion_matrix

from scmm.pipeline.report.figures import figure_of, house_style
from scmm.pipeline.report.inline_svg import inline_svg
from scmm.pipeline.targets.charts import Curve, Curves, Embedding, Groups
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.multi_label import MultiLabel
from scmm.pipeline.targets.single_label import SingleLabel

pytestmark = pytest.mark.filterwarnings("error")

NAMES = ("_first", r"$\nothing$", "</svg><b>", "高兴", 'url(#a) id="b"', "#1d2430 1.23456")
POINTS = np.random.default_rng(0).normal(size=(60, 2))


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


def test_a_confusion_is_the_mean_over_seeds_of_the_classes_shown():
    labels, *by_seed = np.random.default_rng(0).integers(4, size=(3, 90))
    (chart,) = SingleLabel("t", tuple("abcd")).charts([(labels, one) for one in by_seed], ["a", "c"])
    whole = np.mean([confusion_matrix(labels, one) for one in by_seed], axis=0)
    assert (chart.counts == whole[np.ix_([0, 2], [0, 2])]).all() and (chart.row_totals == whole.sum(1)[[0, 2]]).all()


def test_missed_labels_pair_with_wrong_ones():
    task = MultiLabel("t", ("a", "b"))
    (chart,) = task.charts([(task.encode(["a; b", "a", "none"]), task.encode(["a", "b", "b"]))], task.classes)
    assert (chart.names, chart.counts.tolist()) == (["a", "b", "none"], [[1, 1, 0], [0, 0, 1], [0, 1, 0]])


def test_errors_count_every_row_and_dots_a_sample():
    labels = np.arange(3_000.0)
    dots, errors = Continuous("t").charts([(labels, labels + 2)], [])
    assert len(dots.labels) == 1_000 and (dots.predicted == dots.labels + 2).all()
    assert (errors.counts[-1], errors.edges[-1]) == (3_000, 2)


@pytest.mark.slow
@pytest.mark.parametrize("value", [0.0, 1e15, np.nan])
def test_values_without_a_range_are_drawn(value):
    task, values = Continuous("t"), np.full(60, value)
    assert ElementTree.fromstring(inline_svg(Embedding("t", "", "", POINTS, task.colouring(values)), "a"))[0].tag == "g"
    for chart in [] if np.isnan(value) else task.charts([(values, values)], []):
        assert chart.x_label in texts(chart)
