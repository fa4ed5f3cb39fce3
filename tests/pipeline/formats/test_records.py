import json
from collections import Counter

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from scmm import ScmmError
from scmm.pipeline.formats import tables
from scmm.pipeline.formats.tables import read_table
from tests.pipeline.corpora.reading import read_corpus

ROWS = [
    {"id": "007", "text": "Très bien\u2028!", "emotion": "joy", "turn": 0},
    {"id": "1e3", "text": "NA", "emotion": None, "turn": None},
    {"id": "9007199254740993", "text": 'Say "no",\nthen', "emotion": "anger", "turn": 2},
]
CELLS = [{name: str(cell) for name, cell in row.items() if cell is not None} for row in ROWS]
FRAME = pd.DataFrame(ROWS)  # its turns are floats
LINES = [json.dumps(row, ensure_ascii=False) for row in ROWS]


def read(path, *further):
    return read_table(path, ["emotion"], ["id", "split", "text", "turn", "speaker", "audio", "start", *further])


def cells(path, *further):
    return [row.cells for row in read(path, *further).rows]


def saved(folder, content, name="t.json"):
    text = content if isinstance(content, str | bytes) else json.dumps(content)
    (folder / name).write_bytes(text.encode() if isinstance(text, str) else text)
    return folder / name


def parquet(folder, table, **features):
    described = {"huggingface": json.dumps({"info": {"features": features}})}
    pq.write_table(pa.table(table).replace_schema_metadata(described), folder / "t.parquet")
    return folder / "t.parquet"


FORMS = {
    "lines": "\n".join(LINES),
    "bom and blank lines": "\ufeff" + "\r\n\r\n".join(LINES) + "\r\n",
    "utf-16": "\n".join(LINES).encode("utf-16"),
    "indented objects": "\n".join(json.dumps(row, indent=2) for row in ROWS),
    "wrapped": {"id": "mine", "about": {"id": 3}, "version": 1, "data": ROWS},
    "keyed": {row["id"]: {name: row[name] for name in list(row)[1:]} for row in ROWS},
    "lists": {name: [row[name] for row in ROWS] for name in ROWS[0]},
    "header first": [list(ROWS[0]), *(list(row.values()) for row in ROWS)],
    **{orient: FRAME.to_json(orient=orient) for orient in ("records", "columns", "index", "split", "table")},
    **{f"{one} by id": FRAME.set_index("id").to_json(orient=one) for one in ("columns", "index", "split", "table")},
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("name", ["t.json", "t.NDJSON"])
def test_json_as_people_save_it(tmp_path, form, name):
    assert cells(saved(tmp_path, FORMS[form], name)) == CELLS


@pytest.mark.parametrize(
    "frame",
    [
        FRAME,
        FRAME.set_axis([7, 2, 7]),
        FRAME.set_index("id"),
        FRAME.set_index("id").rename_axis(None),
        FRAME.astype({"emotion": "category"}),
    ],
)
def test_parquet_as_pandas_saves_it(tmp_path, frame):
    frame.to_parquet(tmp_path / "t.parquet", row_group_size=2)
    assert cells(tmp_path / "t.parquet") == CELLS


def test_row_numbers_left_by_a_filter_are_no_ids(tmp_path):
    pd.DataFrame({"emotion": list("abc"), "a.b": 1}, [7, 2, 7]).to_parquet(tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet") == [{"emotion": name, "a.b": "1"} for name in "abc"]


def test_an_index_of_evenly_spaced_numbers_is_a_column(tmp_path):
    pd.DataFrame({"emotion": ["a", "b"]}, pd.RangeIndex(5, 9, 2, name="id")).to_parquet(tmp_path / "t.parquet")
    assert [row["id"] for row in cells(tmp_path / "t.parquet")] == ["5", "7"]


def test_typed_values_keep_their_meaning(tmp_path):
    frame = pd.DataFrame({"id": pd.array([2**63 - 1, None]), "start": pd.to_timedelta([61.5, None], "s")})
    frame["emotion"] = [["joy", "é"], []]
    expected = [{"id": str(2**63 - 1), "start": "61.5", "emotion": '["joy", "é"]'}, {"emotion": "[]"}]
    assert cells(saved(tmp_path, frame.to_json(orient="records", date_format="iso"))) == expected
    frame.assign(level=np.float32([0.1, np.nan])).to_parquet(tmp_path / "t.parquet")
    assert cells(tmp_path / "t.parquet") == [expected[0] | {"level": "0.1"}, expected[1]]


def test_keys_and_wrappers_that_name_the_split(tmp_path):
    both = {"train": ROWS[:2], "test": ROWS[2:]}
    assert [row["split"] for row in cells(saved(tmp_path, both))] == ["train", "train", "test"]
    assert [row["split"] for row in cells(saved(tmp_path, {"split": "test", "rows": ROWS}))] == ["test"] * 3


def test_objects_are_columns_unless_asked_for_whole(tmp_path):
    row = {"emotion": {"joy": 2}, "speaker": {"name": "Ann"}, "meta": {"a": {"b": 1}}, "audio": {"path": "a.wav"}}
    expected = {"emotion": '{"joy": 2}', "speaker.name": "Ann", "meta.a.b": "1", "audio": "a.wav"}
    assert cells(saved(tmp_path, [row]), "speaker.name") == [expected]


def test_hugging_face_classes_and_audio(tmp_path, capsys):
    classes = {"_type": "ClassLabel", "names": ["joy", "fear"]}
    sounds = [{"bytes": b"\xff", "path": "a.wav"}, {"bytes": None, "path": "b.wav"}]
    table = {"emotion": [1, -1], "all": [[0, 1], []], "audio": sounds}
    path = parquet(tmp_path, table, emotion=classes, all={"_type": "Sequence", "feature": classes})
    assert cells(path) == [
        {"emotion": "fear", "all": '["joy", "fear"]', "audio": "a.wav"},
        {"all": "[]", "audio": "b.wav"},
    ]
    assert "of audio, only the path is read" in capsys.readouterr().out
    with pytest.raises(ScmmError, match="row 2: there is no class 2 among joy, fear"):
        read(parquet(tmp_path, {"emotion": [0, 2]}, emotion=classes))


def test_label_studio_export_has_a_row_an_annotation(tmp_path):
    def annotation(who, name, **more):
        return {"completed_by": who, "result": [{"from_name": "emotion", "value": {"choices": [name]}}], **more}

    answers = [annotation(1, "joy"), annotation({"id": 2}, "fear"), annotation(3, "joy", was_cancelled=True)]
    tasks = [{"id": 7, "data": {"text": "a"}, "annotations": answers}, {"id": 8, "data": {}, "annotations": []}]
    assert cells(saved(tmp_path, tasks)) == [
        {"id": "7", "text": "a", "annotator": "1", "emotion": '[{"choices": ["joy"]}]'},
        {"id": "7", "text": "a", "annotator": "2", "emotion": '[{"choices": ["fear"]}]'},
        {"id": "8"},
    ]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (f"{LINES[0]}\n\n{LINES[1][:-1]}\n{LINES[2]}", "line 3: this is not valid JSON"),
        ("[\n{'emotion': 1}]", "line 2: this is not valid JSON"),
        (f"{LINES[0]}\n\n3", "row 3: 3 names no columns"),
        (FRAME.to_json(orient="values"), "row 1: .* names no columns"),
        ('{"a": {"emotion": 1}, "a": {"emotion": 2}}', '"a" is twice in one object'),
        ([{"emotion": "a", "Emotion": "b"}], "row 1: the column emotion appears twice"),
        ({"d1": ROWS, "d2": ROWS}, "has rows under d1, d2"),
        ({"text": ["a", "b"], "emotion": ["a"]}, "text has 2, emotion has 1"),
        ({"text": {"emotion": "a"}}, "could be its rows or its columns"),
        ({"columns": ["text", "emotion"], "data": [["a"]]}, "row 1: this is not a list of 2 cells"),
        ([{"text": ["Hi.", "Bye."], "emotion": [1, 2]}], "row 1: text is .* where one value is needed"),
        ('[{"text": "\\ud83d", "emotion": 1}]', "row 1: text has half of a character"),
        ([{"text": "a", "label": 1}], "there is no column emotion. The header has: text, label"),
        ("", "has no rows"),
        pytest.param("[" * 100_000, "from line 1", id="deep"),
    ],
)
def test_what_is_ambiguous_or_broken_is_refused(tmp_path, content, message):
    with pytest.raises(ScmmError, match=message):
        read(saved(tmp_path, content))


def test_a_damaged_parquet_file_is_refused(tmp_path):
    whole = parquet(tmp_path, {"emotion": ["a"]}).read_bytes()
    with pytest.raises(ScmmError, match="damaged, or not Parquet"):
        read(saved(tmp_path, whole[:-9], "t.parquet"))


@pytest.mark.parametrize("texts", [["a" * 2**21], ["a" * 2**12] * 2**9, pd.Categorical(["a" * 2**12] * 2**9)])
def test_the_limit_holds_for_parquet_once_unpacked(tmp_path, monkeypatch, texts):
    monkeypatch.setattr(tables, "LARGEST_TABLE", 2**20)
    with pytest.raises(ScmmError, match="unpacks to more than the limit of 1 MB"):
        read(parquet(tmp_path, {"emotion": texts}))


def test_a_corpus_in_json_lines(shared):
    manifest, _ = read_corpus(shared.parent / "cases/corpora/json-lines/corpus")
    assert Counter(row.split for row in manifest.utterances) == {"train": 6, "dev": 3, "test": 3}


def test_json_beside_a_table_of_the_same_name_is_left_alone(tmp_path):
    saved(tmp_path, "split,text,emotion\ntrain,a,joy\ndev,b,joy\ntest,c,joy", "utterances.csv")
    saved(tmp_path, {"licence": "CC0"}, "utterances.json")
    assert [row.text for row in read_corpus(tmp_path)[0].utterances] == list("abc")
