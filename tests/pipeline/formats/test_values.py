import datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.formats.tables import Row
from scmm.pipeline.formats.values import (
    channel_in,
    crop_in,
    parse_number,
    parse_time,
    refuse_doubtful_times,
    time_in,
    whole_number_in,
)


def cell(text):
    return Row("t.csv, row 7", {"x": text})


@pytest.mark.parametrize(
    "text",
    [
        *("83.5", "83,5", " +83.50 ", "8.35E+01", "８３．５", "83.5s", "83,5 sec", "83500 ms"),
        *("1:23.5", "01:23,500", "0:01:23.5", "00:01:23,500", "00:01:23:500", "０：０１：２３．５", "12:01:23.5 AM"),
        *("1m23.5s", "1 min 23.5 seconds", "0h 1m 23s 500ms", "PT1M23.5S"),
    ],
)
def test_spellings_of_a_time(text):
    assert parse_time(text) == 83.5


# The fourth field of 00:01:23:12 counts frames, at a rate that the table does not give.
@pytest.mark.parametrize(
    "text", ["", "soon", "-1", "inf", "1e999", "1:60", "1:60:00", "00:01:23:12", "1.2.3", "1:23 PM"]
)
def test_what_is_no_time(text):
    assert parse_time(text) is None


@given(st.integers(0, 86_399_999))
def test_every_spelling_of_a_moment_gives_that_moment(milliseconds):
    delta, seconds = datetime.timedelta(milliseconds=milliseconds), milliseconds / 1000
    clock, minutes = datetime.datetime.min + delta, milliseconds // 60_000
    rest = f"{milliseconds % 60_000 / 1000:06.3f}"
    spellings = [
        *(str(seconds), str(seconds).replace(".", ","), f"{seconds:,.3f}", f"{milliseconds}ms", str(delta)),
        *(f"{clock:%H:%M:%S,%f}"[:-3], f"{clock:%I:%M:%S.%f %p}", f"{minutes}:{rest}", f"{minutes}m {rest}s"),
    ]
    assert [parse_time(text) for text in spellings] == [seconds] * len(spellings)


@given(st.text("0123456789:.,-+e hmsapt'", max_size=14))
def test_any_text_is_a_time_from_zero_or_none(text):
    assert (seconds := parse_time(text)) is None or 0 <= seconds < float("inf")


@pytest.mark.parametrize("text", ["1,204.5", "1.204,5", "1 204,5", "1\u202f204.5", "1'204.5"])
def test_thousands_that_are_beyond_doubt(text):
    assert parse_number(text) == 1204.5


@pytest.mark.parametrize("times", [("0.5", "1,204"), ("900", "1,204"), ("0,5", "1.204"), ("1.204,5", "1.300")])
def test_a_time_that_could_be_thousands_is_refused(times):
    with pytest.raises(ScmmError, match=rf'row 7: x is "{times[1]}".*write {times[1]}0 or 1\d\d\d\.'):
        refuse_doubtful_times(map(cell, times), ["x"])


@pytest.mark.parametrize("times", [("0,5", "1,204"), ("0.5", "1.204"), ("1", "1.204"), ("0:00:00,500", "1.204")])
def test_the_other_times_settle_the_decimal_mark(times):
    refuse_doubtful_times(map(cell, times), ["x"])
    assert time_in(cell(times[1]), "x") == 1.204


@pytest.mark.parametrize(
    ("read", "text", "value"),
    [
        *((time_in, blank, None) for blank in ("", "NA", "n/a", "NaN", "-")),
        *((whole_number_in, text, 12) for text in ("12", "012", "12.0", "12,0", "１２")),
        *((channel_in, text, value) for text, value in {"Left": 0, "R": 1, "0": 0, "5": 5, "": None}.items()),
        (crop_in, "Right", (0.5, 0, 0.5, 1)),
        (crop_in, "(10, 20, 300, 400)", (10, 20, 300, 400)),
        (crop_in, "10,20,300,400", (10, 20, 300, 400)),
        (crop_in, "0,5 0 0,5 1", (0.5, 0, 0.5, 1)),
    ],
)
def test_cells(read, text, value):
    assert read(cell(text), "x") == value


@pytest.mark.parametrize(
    ("read", "text"),
    [
        (time_in, "#DIV/0!"),
        *((whole_number_in, text) for text in ("1.5", "-1", "1,000", "1.000", "one")),
        *((channel_in, text) for text in ("centre", "-1")),
        *((crop_in, text) for text in ("middle", "0 0 10", "0 0 0 10", "0.6 0 0.6 1", "-1 0 5 5")),
    ],
)
def test_a_bad_cell_is_refused_with_its_row_and_value(read, text):
    with pytest.raises(ScmmError) as refusal:
        read(cell(text), "x")
    assert str(refusal.value).startswith(f't.csv, row 7: x is "{text}". ')
