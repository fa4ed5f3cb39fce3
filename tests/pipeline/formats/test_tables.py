import csv
import datetime
import io
import zipfile

import openpyxl
import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.pipeline.formats import tables
from scmm.pipeline.formats.tables import read_table
from scmm.pipeline.formats.values import parse_time
from tests.pipeline.corpora.reading import read_corpus
from tests.workspace import text_rows

COLUMNS = ["Speaker", "Text", "Start_Time"]
WESTERN = [["Zoë", "Well, it’s a café; très bien", "1,5"], ["José", 'She said "no" to the crème brûlée', "2.5"]]
CHINESE = [["张伟", "我觉得这件事情很有意思，你说呢", "1"], ["李娜", "今天的天气真好，我们出去走走吧", "2"]]
LOOK_ALIKES = ["NA", "None", "null", "nan", "N/A", "=1+1", "-", "+1 to that", "@home", "007", "1e5", "TRUE", "1/2"]


def as_text(rows, separator=",", **options):
    text = io.StringIO()
    csv.writer(text, delimiter=separator, **options).writerows(rows)
    return text.getvalue()


def saved(folder, content, encoding="utf-8"):
    (folder / "t.csv").write_bytes(content.encode(encoding))
    return folder / "t.csv"


def workbook(folder, *sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(folder / "t.xlsx")
    return folder / "t.xlsx"


def cells(path):
    return [[row[column] for column in COLUMNS] for row in read_table(path, COLUMNS).rows]


@pytest.mark.parametrize(
    ("rows", "encoding"),
    [
        *((WESTERN, name) for name in ("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "cp1252", "mac-roman")),
        *((CHINESE, name) for name in ("utf-8", "utf-16", "gb18030")),
    ],
)
def test_encodings(tmp_path, rows, encoding):
    assert cells(saved(tmp_path, as_text([COLUMNS, *rows * 5]), encoding)) == rows * 5


def test_one_accent_far_down_a_long_table(tmp_path):
    rows = [["Ann", "plain words " * 200, "1"]] * 120 + WESTERN
    assert cells(saved(tmp_path, as_text([COLUMNS, *rows])))[-2:] == WESTERN


@pytest.mark.parametrize("ending", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize("separator", ",;\t|")
def test_separators_and_line_endings(tmp_path, separator, ending):
    assert cells(saved(tmp_path, as_text([COLUMNS, *WESTERN], separator, lineterminator=ending))) == WESTERN


def test_title_rows_empty_rows_and_a_repeated_header_keep_the_row_numbers(tmp_path):
    rows = [["sep=;"], ["Study 2, by speaker"], [], COLUMNS, WESTERN[0], ["", " ", ""], [], COLUMNS, WESTERN[1], []]
    for path in (saved(tmp_path, as_text(rows, ";")), workbook(tmp_path, rows)):
        assert cells(path) == WESTERN
        assert [row.origin for row in read_table(path, COLUMNS).rows] == [f"{path.name}, row {n}" for n in (5, 9)]


def test_case_spaces_and_order_in_a_header(tmp_path):
    table = read_table(saved(tmp_path, ",start time , TEXT,ｓｐｅａｋｅｒ,My  Notes,,\n0,1,Hi,Ann,x,,\n"), COLUMNS)
    assert table.rows[0].cells == {"Start_Time": "1", "Text": "Hi", "Speaker": "Ann", "my notes": "x"}


def test_case_spaces_and_width_in_labels_and_decimal_commas_in_times(tmp_path):
    (tmp_path / "a.wav").write_bytes(b"sound")
    labels = ["Very Happy", " very  happy ", "ＶＥＲＹ　ｈａｐｐｙ", "very\xa0happy\u200b", "1", "1,0", "NA"]
    rows = [[" Train", label, "a.wav", "0,5", "1,250"] for label in labels]
    (tmp_path / "utterances.csv").write_text(
        as_text([["Split", "EMOTION ", "media", "start", "end"], *rows], ";"), "utf-8"
    )
    found = read_corpus(tmp_path)[0].utterances
    assert [row.labels.get("emotion") for row in found] == ["very happy"] * 4 + ["1", "1", None]
    assert {(row.clips["audio"].span.start, row.clips["audio"].span.end) for row in found} == {(0.5, 1.25)}


@pytest.mark.parametrize(
    ("line", "text"),
    [
        ('Ann, "Yes, please" , 1', "Yes, please"),
        ('Ann,"Yes" she said,1', '"Yes" she said'),
        ('Ann,a 5" nail,1', 'a 5" nail'),
        ('Ann,"one\r\ntwo",1', "one\ntwo"),
        ("Ann,itâ€™s,1", "it’s"),
        ("Ann,👨\u200d💻,1", "👨\u200d💻"),
    ],
)
def test_rows_as_people_and_other_programs_write_them(tmp_path, line, text):
    assert cells(saved(tmp_path, f"Speaker,Text,Start_Time\n{line}\n")) == [["Ann", text, "1"]]


def test_padding_and_colour_codes_are_removed(tmp_path):
    # In a file of a few dozen bytes, one NUL would pass for UTF-16.
    file = saved(tmp_path, "Speaker,Text,Start_Time\nAnn\0,\x1b[32mHi\x1b[0m,1\n" + "Bob,Hello there,2\n" * 10)
    assert cells(file)[0] == ["Ann", "Hi", "1"]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("", "t.csv has no header row"),
        ("Speaker,Text,Start_Time\n", "t.csv has a header, but no rows"),
        ("Speaker,Words,Start_Time\na,b,1", "row 1: there is no column Text. The header has: Speaker, words"),
        ("Speaker,Text,Start_Time,text\na,b,1,c", "row 1: the column Text appears twice"),
        ("Speaker,Text,Start_Time\na,Yes, please,1", "row 2: there are more cells than the header's 3"),
        ('Speaker,Text,Start_Time\na,b,1\na,"Yes,1\na,b,2', "row 3: the row cannot be read.*Close each quote"),
        (
            'Speaker\tText\tStart_Time\na\t"To be\t1\na\tor not"\t2',
            "row 2: a quote opens here and closes in a later row",
        ),
    ],
)
def test_a_broken_table_is_refused_with_the_cause(tmp_path, content, message):
    with pytest.raises(ScmmError, match=message):
        cells(saved(tmp_path, content))


def test_a_workbook_with_a_cover_sheet_and_typed_cells(tmp_path):
    times = [83.5, datetime.time(0, 1, 23, 500_000), datetime.timedelta(seconds=83.5), "0:01:23,5"]
    found = cells(workbook(tmp_path, [["Speaker", "notes"]], [COLUMNS, *([7.0, "你好", time] for time in times)]))
    assert [(speaker, text, parse_time(time)) for speaker, text, time in found] == [("7", "你好", 83.5)] * 4


def test_a_damaged_workbook(tmp_path):
    path = workbook(tmp_path, [COLUMNS, *WESTERN * 200])
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in members.items():
            archive.writestr(name, content[:-500] if name.endswith("sheet2.xml") else content)
    for content in (path.read_bytes(), path.read_bytes()[:500], b"Speaker,Text"):
        path.write_bytes(content)
        with pytest.raises(ScmmError, match=r"t.xlsx is damaged.*Save it again"):
            cells(path)


def test_the_size_limit_counts_a_workbook_unpacked(tmp_path, monkeypatch):
    rows = [COLUMNS, *WESTERN * 300]
    monkeypatch.setattr(tables, "LARGEST_TABLE", 25_000)
    with pytest.raises(ScmmError, match="is larger than the limit"):
        cells(saved(tmp_path, as_text(rows)))
    with pytest.raises(ScmmError, match="unpacks to more than the limit"):
        cells(workbook(tmp_path, rows))


def test_text_that_looks_like_something_else_stays_text(tmp_path):
    rows = [["Ann", text, "1"] for text in LOOK_ALIKES]
    assert cells(saved(tmp_path, as_text([COLUMNS, *rows]))) == cells(workbook(tmp_path, [COLUMNS, *rows])) == rows


def test_such_text_stays_text_in_the_results(workspace):
    rows = text_rows(16)
    for row, text in zip([row for row in rows if row["split"] == "test"], LOOK_ALIKES, strict=False):
        row["text"] = text
    workspace.table(rows).run()
    assert [row.text for row in workspace.manifest.utterances] == [row["text"] for row in rows]
    written = [line["text"] for line in workspace.predictions if line["split"] == "test"]
    # The apostrophe keeps a spreadsheet from running the cell.
    assert written[: len(LOOK_ALIKES)] == [f"'{text}" if text[0] in "=+-@" else text for text in LOOK_ALIKES]


TEXTS = st.text("abAB 01,;|\"'=+-~{}\\#\né你😀", max_size=12).map(str.strip)
ROWS = st.lists(
    st.tuples(st.just("Ann"), TEXTS, TEXTS.map(lambda name: name.lstrip("' \n"))).map(list), min_size=1, max_size=5
)


@given(
    ROWS,
    st.sampled_from(",;\t|"),
    st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]),
    st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
)
def test_what_a_csv_writer_wrote_is_read_back(tmp_path_factory, rows, separator, encoding, quoting):
    # Such a cell can be the very bytes of two rows with stray quotes, which are refused.
    assume(not any("\n" in cell and cell.count(separator) > 1 for row in rows for cell in row))
    content = as_text([COLUMNS, *rows], separator, quoting=quoting)
    assert cells(saved(tmp_path_factory.getbasetemp(), content, encoding)) == rows


@settings(max_examples=15)
@given(ROWS)
def test_what_a_workbook_holds_is_read_back(tmp_path_factory, rows):
    assert cells(workbook(tmp_path_factory.getbasetemp(), [COLUMNS, *rows])) == rows


def test_rows_spread_over_sheets_are_refused_rather_than_dropped(tmp_path):
    with pytest.raises(ScmmError, match='rows on the sheets "Sheet1" and "Sheet2"'):
        read_table(workbook(tmp_path, [COLUMNS, *WESTERN], [COLUMNS, *CHINESE]), COLUMNS)


def test_a_plus_before_a_word_is_not_taken_for_utf_7(tmp_path):
    path = saved(tmp_path, as_text([COLUMNS, *[["Ann", "the +Shipping fee, thanks +Jennifer x", "1"]] * 40]))
    assert read_table(path, COLUMNS).rows[0]["Text"] == "the +Shipping fee, thanks +Jennifer x"
