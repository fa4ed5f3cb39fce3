"""Tables that were pasted together or edited by hand give the clean result, or a message with the row."""

import csv
import re
from contextlib import suppress

import openpyxl
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.formats.tables import Row, Table, read_table
from scmm.pipeline.formats.text import mended, read_text
from scmm.pipeline.formats.time_columns import with_times
from scmm.pipeline.formats.values import channel_in, crop_in, parse_number, time_in, whole_number_in
from scmm.pipeline.storage.files import write_csv
from tests.pipeline.formats.test_tables import as_text, saved, workbook

HEADER = ["split", "speaker", "text", "emotion"]
ROWS = [["train", "Ann", f"Line {n}", ("joy", "fear")[n % 2]] for n in range(4)]
GERMAN, CHINESE = "Schön – Grüße aus Köln", "我觉得这件事情很有意思，你说呢"


def read(path):
    return [[row[name] for name in HEADER] for row in read_table(path, ["emotion"], HEADER).rows]


def pasted(folder, text, encoding, other_text, other_encoding):
    lines = [f"train,Ann,{text},joy\n".encode(encoding)] * 20
    lines[10] = f"train,Ann,{other_text},joy\n".encode(other_encoding)
    (folder / "t.csv").write_bytes(b"split,speaker,text,emotion\n" + b"".join(lines))
    return folder / "t.csv"


@pytest.mark.parametrize(
    "mix",
    [
        (GERMAN, "utf-8", "Tschüß", "latin-1"),
        (CHINESE, "utf-8", "今天天气真好", "gb18030"),
        (CHINESE, "gb18030", "café", "cp1252"),
        (CHINESE, "gb18030", "你好吗", "utf-8"),
    ],
)
def test_a_row_in_another_encoding_among_others_is_named(tmp_path, mix):
    with pytest.raises(ScmmError, match="row 12: this is not in the encoding of the rest"):
        read(pasted(tmp_path, *mix))
    with pytest.raises(ScmmError, match="line 12: this is not in the encoding of the rest"):
        read_text(tmp_path / "t.csv")


@pytest.mark.parametrize(
    "mix",
    [
        (GERMAN, "cp1252", "Tschüß", "utf-8"),
        ("Привет как у тебя дела сегодня", "cp1251", "Хорошо", "utf-8"),
        (CHINESE, "gb18030", "谢谢", "gb18030"),  # these two are valid UTF-8 by chance
        (GERMAN, "cp1252", "Ein Gruß“ sagte er", "cp1252"),
    ],
)
def test_a_row_that_is_valid_utf_8_in_a_legacy_file(tmp_path, mix):
    assert [row[2] for row in read(pasted(tmp_path, *mix))] == [mix[0]] * 10 + [mix[2]] + [mix[0]] * 9


@pytest.mark.parametrize("mix", [(GERMAN, "cp1252", CHINESE, "utf-8"), (CHINESE, "gb18030", "今天天气真好", "utf-8")])
def test_a_row_that_passes_for_the_files_encoding_harms_no_other(tmp_path, mix):
    texts = [row[2] for row in read(pasted(tmp_path, *mix))]
    assert texts[:10] + texts[11:] == [mix[0]] * 19


def test_only_text_with_loose_accents_changes():
    assert mended("e\u0301te\u0301") == "été"
    assert [mended(text) for text in ("été", "\u09df", "\uf900", "ｆﬁ²")] == ["été", "\u09df", "\uf900", "ｆﬁ²"]


@pytest.mark.parametrize(
    ("lines", "cause"),
    [
        ('train,Ann,"Well,joy\ntrain,Bob,no,joy\ntrain,Ann,fine",joy', "a quote opens"),
        ('train,Ann,"Well, you, see,joy\n\ntrain,Ann,a nail of 5",fear', "a quote opens"),
        ('train,"Ann,Well,joy\ntrain,Ann,fine",joy', "a quote opens"),
        ("train,Ann,joy", '"joy" is under text, though other rows have it under emotion'),
        ("train,joy\ntrain,joy", '"joy" is under speaker'),
        ("Ann,Hello,sad", '"Ann" is under split'),
        ("speaker,split,text,emotion", "a second header"),
    ],
)
def test_a_row_out_of_step_is_refused(tmp_path, lines, cause):
    with pytest.raises(ScmmError, match=f"row 6: .*{cause}"):
        read(saved(tmp_path, as_text([HEADER, *ROWS]) + lines))


def test_a_stray_quote_in_two_columns(tmp_path):
    with pytest.raises(ScmmError, match="row 3: a quote opens"):
        read(saved(tmp_path, 'text,emotion\nHi,joy\n"To be,joy\nor not",fear\n'))


def test_a_comma_without_quotes_that_an_empty_last_cell_hides(tmp_path):
    with pytest.raises(ScmmError, match=r'row 3: .*"joy" is under notes'):
        read(saved(tmp_path, "text,emotion,notes\nHi,joy,\nYes, please,joy,\n"))


def test_cells_left_out_at_the_end_and_line_breaks_in_a_cell_are_fine(tmp_path, capsys):
    more = [["train", "Bob", "No label"], ["train", "Bob", "Well, yes,\nAnn, I do, too", "joy"]]
    assert read(saved(tmp_path, as_text([HEADER, *ROWS, *more]))) == [*ROWS, [*more[0], ""], more[1]]
    assert "read as empty: t.csv, row 6." in capsys.readouterr().out


@pytest.mark.parametrize("sheet", [[HEADER[1:], ["Bob", "Hi", "sad"]], [[*HEADER, "notes"], *ROWS], ROWS])
def test_a_hidden_sheet_with_more_rows_is_refused(tmp_path, sheet):
    book = openpyxl.load_workbook(path := workbook(tmp_path, [HEADER, *ROWS], sheet))
    book["Sheet2"].sheet_state = "hidden"
    book.save(path)
    with pytest.raises(ScmmError, match=r'sheets "Sheet1" and "Sheet2" \(hidden\)'):
        read(path)


def test_a_sheet_of_something_else_is_named(tmp_path, capsys):
    assert read(workbook(tmp_path, [["speaker", "age"], ["Ann", 30]], [HEADER, *ROWS])) == ROWS
    assert 'the sheet "Sheet2" is read, and not "Sheet1"' in capsys.readouterr().out


@pytest.mark.parametrize(
    "cells",
    [
        {"start_time": "1.5", "end_time": "0:02.25"},
        {"begin": "1,5", "stop": "2,25"},
        {"onset": "1.5", "offset": "2.25"},
        {"offset": "1.5", "duration": "0.75"},
        {"start": "1.5", "dur_ms": "750"},
        {"start (s)": "1.5", "end (s)": "2.25", "duration": "9", "to": "Bob"},
        {"start_ms": "1500", "end_ms": "2.25 s", "start_frame": "45"},
        {"begin time - hh:mm:ss.ms": "00:00:01.500", "begin time - msec": "1500", "end time - ss.msec": "2.25"},
    ],
)
def test_times_under_other_headers(cells):
    (row,) = with_times(Table(tuple(cells), [Row("row 2", cells)])).rows
    assert (time_in(row, "start"), time_in(row, "end")) == (1.5, 2.25)


def test_an_offset_alone_is_no_time():
    for cells in ({"offset": "0.2"}, {"start": "10", "offset": "0.2"}):
        assert with_times(Table(tuple(cells), [Row("row 2", cells)])).rows[0].cells == cells


NAMES = ["-3g5yACwYnA[0]", "--qXJuDtHPw[5]", "-_a", "+", "-", "--", "-1", "+2", "@ann", "-a/b c.mp4", "'tis"]
FORMULAS = ["=cmd|' /C calc'!A0", "-2+3+cmd|' /C calc'!A0", "@SUM(1,2)", "+SUM (A1)", "=A1", "-[b.xlsx]S!A1"]


def test_names_join_and_formulas_do_not_run(tmp_path):
    write_csv(tmp_path / "t.csv", ("id", "text"), [(name, "-Hello") for name in NAMES + FORMULAS])
    found = pd.read_csv(tmp_path / "t.csv")
    assert found["id"].tolist() == NAMES + [f"'{formula}" for formula in FORMULAS]
    assert set(found["text"]) == {"'-Hello"}
    assert [row["id"] for row in read_table(tmp_path / "t.csv", ["id", "text"]).rows] == NAMES + FORMULAS


@given(st.lists(st.text("-+=@'\"(|!,a1 _[", min_size=1, max_size=6).map(str.strip).filter(bool), min_size=1))
def test_any_name_comes_back_and_none_can_call_anything(tmp_path_factory, names):
    write_csv(path := tmp_path_factory.getbasetemp() / "t.csv", ("id", "turn"), [(name, 0) for name in names])
    assert [row["id"] for row in read_table(path, ["id", "turn"]).rows] == names
    assert not any(re.match(r"=|[-+@].*[(|!]", cells[0]) for cells in csv.reader(path.read_text().splitlines()))


@given(st.lists(st.text('ab ,"', max_size=5), min_size=1, max_size=6), st.sampled_from(",;\t"))
def test_text_typed_without_quoting_loses_no_row(tmp_path_factory, texts, separator):
    lines = [HEADER, *ROWS, *(["train", f"s{n}", text, "joy"] for n, text in enumerate(texts))]
    path = saved(tmp_path_factory.getbasetemp(), "\n".join(map(separator.join, lines)))
    with suppress(ScmmError):
        assert [(row[1], row[3]) for row in read(path)] == [(line[1], line[3]) for line in lines[1:]]


PIECES = [b",", b";", b"\t", b'"', b"\n", b"\r", b"\0", b"text", b"emotion", b"joy", b"'", b"\xfc", "é".encode()]


@given(st.lists(st.sampled_from(PIECES) | st.binary(max_size=3), max_size=30), st.sampled_from([".csv", ".xlsx"]))
def test_any_bytes_give_rows_or_a_message(tmp_path_factory, pieces, suffix):
    (path := tmp_path_factory.getbasetemp() / f"t{suffix}").write_bytes(b"text,emotion" + b"".join(pieces))
    with suppress(ScmmError):
        assert all(cell.encode() for row in read_table(path, ["emotion"], HEADER).rows for cell in row.cells.values())


@given(st.text() | st.text("0123456789٣²:.,-+e ", max_size=12) | st.just("9" * 400))
def test_any_cell_gives_a_finite_value_or_a_message(text):
    assert abs(parse_number(text) or 0) < float("inf")
    for parser in (time_in, whole_number_in, channel_in, crop_in):
        with suppress(ScmmError):
            assert "inf" not in str(parser(Row("row 2", {"x": text}), "x"))
    with suppress(ScmmError):
        assert "inf" not in str(with_times(Table(("onset",), [Row("row 2", {"onset": text})])).rows[0]["start"])


@given(st.integers(-(10**9), 10**9))
def test_every_spelling_of_a_number_gives_that_number(cents):
    english = f"{cents / 100:,.2f}"
    for text in (english, english.replace(",", ""), english.translate(str.maketrans(",.", ".,"))):
        assert parse_number(text) == cents / 100
