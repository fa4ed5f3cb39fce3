"""Tables under their own headers and names, read through corpus.columns, files and split.names."""

from collections import Counter

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scmm import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.corpora.mapping import _joined
from tests.pipeline.corpora.reading import read_corpus, read_rows


def lines(count=4, **cells):
    """Rows whose cells are constants, or a list's items in turn."""
    cells = {"split": "train", "emotion": ["joy", "fear"]} | cells
    return [
        {
            name: cell[n % len(cell)] if isinstance(cell, list) else cell
            for name, cell in cells.items()
            if cell is not None
        }
        for n in range(count)
    ]


def read(root, rows, **settings):
    return read_rows(root, rows, **settings)[0].utterances


def splits(manifest):
    counts = Counter(row.split for row in manifest.utterances)
    return [counts[split] for split in ("train", "dev", "test")]


@pytest.mark.slow
def test_a_published_corpus_in_three_tables(shared):
    columns = {"text": "Utterance", "dialogue": "Dialogue_ID", "turn": "Utterance_ID", "id": "dia{dialogue}_utt{turn}"}
    files = {split: f"{split}_sent_emo.csv" for split in ("train", "dev", "test")}
    mapped = read_corpus(shared / "meld-labels", files=files, columns=columns)[0]
    assert splits(mapped) == [9_989, 1_109, 2_610]
    theirs = pd.read_csv(shared / "meld-labels/dev_sent_emo.csv")
    assert {row.id: (row.speaker, row.labels["emotion"]) for row in mapped.utterances if row.split == "dev"} == {
        f"dev/dia{row.Dialogue_ID}_utt{row.Utterance_ID}": (row.Speaker, row.Emotion) for row in theirs.itertuples()
    }


def test_columns_lists_and_patterns_fill_fields_tasks_and_further_columns(tmp_path):
    (tmp_path / "train").mkdir()
    (tmp_path / "train/007_b.mp4").touch()
    rows = lines(2, emotion=None, **{"Gold Label": ["joy", "fear"], "Clip No.": "007", "#": ["a", "b"], "Part": [3, 4]})
    columns = {"media": "{split}/{id}.mp4", "id": ["clip no", "#"], "Emotion": "Gold Label", "fold": "Part"}
    rows += [rows[0] | {"split": "dev", "#": "c"}]
    first, second, _ = read(tmp_path, rows, columns=columns | {"text": ["#", "Clip No."]})
    assert (second.id, second.text, second.labels) == ("007_b", "b 007", {"emotion": "fear"})
    assert second.clips["video"].file == "train/007_b.mp4" and not first.clips
    assert second.extra == {"clip no.": "007", "#": "b", "fold": "4"}


def test_a_name_is_the_tables_own_column_before_it_is_a_field(tmp_path):
    rows = lines(id=["a", "b", "c", "d"], text="said", speaker="who", crop="wheat")
    found = read(tmp_path, rows, columns={"text": "speaker", "speaker": "text", "id": "x{id}", "crop": None})
    assert (found[0].id, found[0].text, found[0].speaker, found[0].extra) == ("xa", "who", "said", {})


@pytest.mark.parametrize("name", ["id.__class__", "id[0]", "id!r", "id:>9", "__import__('os')"])
def test_a_pattern_only_fills_in_cells(tmp_path, name):
    rows = lines(id=["{emotion}", "{0}", "{}", "%s"])
    with pytest.raises(ScmmError, match="There is no column"):
        read(tmp_path, rows, columns={"text": f"{{{name}}}"})
    assert [row.text for row in read(tmp_path, rows, columns={"text": "{id}!"})] == [f"{row['id']}!" for row in rows]


@settings(max_examples=60, derandomize=True, deadline=None)
@given(st.lists(st.tuples(*[st.text("1_%5F", max_size=3)] * 2), min_size=1))
def test_joined_columns_never_collide(pairs):
    pairs += [(first + "_" + second, "1") for first, second in pairs] + [(a, b + "_1") for a, b in pairs]
    assert len(set(_joined("dialogue", list(zip(*pairs, strict=True))))) == len(set(pairs))


def test_a_pattern_that_makes_two_dialogues_one_is_refused(tmp_path):
    rows = lines(a=[1, 11], b=[11.0, 1.0])
    assert {row.dialogue for row in read(tmp_path, rows, columns={"dialogue": ["a", "b"]})} == {"1_11", "11_1"}
    with pytest.raises(ScmmError, match=r'gives "111" for both .*row 2 and .*row 3'):
        read(tmp_path, rows, columns={"dialogue": "{a}{b}"})


def test_a_cell_is_taken_apart(tmp_path):
    rows, columns = (
        lines(emotion=None, name=["01_joy_a_b.wav", "02_fear_c.WAV"]),
        {"{speaker}_{emotion}_{x}.wav": "name"},
    )
    found = read(tmp_path, rows, columns=columns)
    assert [(row.speaker, row.labels["emotion"], row.extra["x"]) for row in found[:2]] == [
        ("01", "joy", "a_b"),
        ("02", "fear", "c"),
    ]
    with pytest.raises(ScmmError, match=r'row 6: "joy.wav" does not fit'):
        read(tmp_path, [*rows, {"split": "dev", "name": "joy.wav"}], columns=columns)


def test_mapped_times_keep_their_headers_unit_and_null_rules_them_out(tmp_path):
    (tmp_path / "a.wav").touch()
    rows = lines(media="a.wav", text=list("abcd"), **{"t0 (ms)": 500, "t1": 1500, "start": 7, "end": 8})
    for columns, span in [
        ({"start": "t0 (ms)", "end": "{t1} ms"}, Span(0.5, 1.5)),
        ({"start": "t0 (ms)", "end": None}, Span(0.5, None)),
        ({"start": None}, Span()),
    ]:
        assert read(tmp_path, rows, columns=columns)[0].clips["audio"].span == span


@pytest.mark.parametrize("header", ["", "clip;text;score;mode\n"])
def test_columns_by_number(tmp_path, header):
    (tmp_path / "a.csv").write_text(header + "01;Well, yes;0.5;train\n02;No;1;valid\n03;So;2;test\n04;Oh;0;train\n")
    mapping = {"files": "a.csv", "columns": {"id": "c{1}", "text": 2, "score": 3, "split": 4}}
    found = read_corpus(tmp_path, tasks=("score",), targets={"score": "continuous"}, **mapping)[0].utterances
    assert [(row.id, row.text, row.split) for row in found[:2]] == [("c01", "Well, yes", "train"), ("c02", "No", "dev")]
    assert len(found) == 4


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a,joy\nb,c,fear\nd,joy\n", "row 2: there are 3 cells"),
        ('"a,joy\nb",fear\nd,joy\n', "row 1: a quote opens here"),
        ("words,emotion\na,joy\nb,fear\n", "row 1 may be a header"),
    ],
)
def test_a_doubtful_table_without_a_header_is_refused(tmp_path, content, message):
    (tmp_path / "utterances.csv").write_text(content)
    with pytest.raises(ScmmError, match=message):
        read_corpus(tmp_path, columns={"text": 1, "emotion": 2})


def test_split_names(tmp_path):
    rows = lines(8, split=["0", "0", "1.0", "Test1", "TEST2", "", "train", "train"])
    manifest, notes = read_rows(
        tmp_path, rows, split={"names": {0: "train", 1: "dev", "test1": "test", "Test2": None, "": None}}
    )
    assert splits(manifest) == [4, 1, 1] and 'leaves out the 2 rows of "", "TEST2"' in notes


def save(root, *names, **cells):
    for name in names:
        frame = pd.DataFrame(lines(**{"split": None, "text": [f"{name} {n}" for n in range(4)]} | cells))
        (path := root / name).parent.mkdir(parents=True, exist_ok=True)
        match path.suffix:
            case ".parquet":
                frame.to_parquet(path)
            case ".jsonl":
                frame.to_json(path, orient="records", lines=True)
            case _:
                frame.to_csv(path, index=False)


SHARDS = [f"data/test-0000{n}-of-00002.parquet" for n in range(2)]


@pytest.mark.parametrize(
    ("names", "counts"),
    [
        (["train.csv", "validation.jsonl", "test.csv", "latest.csv", "old/train.csv"], [4, 4, 4]),
        (["data/train-00000-of-00001-0a1b.parquet", "data/my_val.csv", *SHARDS], [4, 4, 8]),
        (["train/metadata.csv", "dev/metadata.csv", "test/metadata.csv"], [4, 4, 4]),
    ],
)
def test_tables_named_after_their_split(tmp_path, names, counts):
    save(tmp_path, *names)
    manifest = read_corpus(tmp_path)[0]
    assert splits(manifest) == counts and len({row.origin for row in manifest.utterances}) == sum(counts)
    assert all("test" in row.text for row in manifest.utterances if row.split == "test")


@pytest.mark.parametrize(
    ("names", "files", "message"),
    [
        (["train.csv", "test1.csv", "test2.csv"], None, "test split could be test1.csv, test2.csv"),
        (["train_and_test.csv"], None, "corpus.files"),
        (["data/train.csv", SHARDS[1]], None, "is one of 2 shards"),
        (["all.csv"], None, "files: all.csv"),
        (["a.csv"], "b.csv", "no table b.csv. Its tables are: a.csv"),
        (["a.csv"], {"train": "a.csv", "test": "a.csv"}, "both train and test"),
    ],
)
def test_which_tables_are_meant_is_not_guessed(tmp_path, names, files, message):
    save(tmp_path, *names)
    with pytest.raises(ScmmError, match=message):
        read_corpus(tmp_path, files=files)


def test_tables_must_agree_with_each_other_and_with_their_names(tmp_path):
    save(tmp_path, "train.csv", split=["train", "train", "dev", "test"])
    assert splits(read_corpus(tmp_path)[0]) == [2, 1, 1]
    save(tmp_path, "test.csv", split="test")
    with pytest.raises(ScmmError, match=r'train.csv, row 4: split is "dev"'):
        read_corpus(tmp_path)
    assert splits(read_corpus(tmp_path, columns={"split": "split"})[0]) == [2, 1, 5]
    assert splits(read_corpus(tmp_path, columns={"split": None})[0]) == [3, 1, 4]
    save(tmp_path, "test.csv", text=None, words="Hi")
    with pytest.raises(ScmmError, match=r"test.csv has no column text"):
        read_corpus(tmp_path, columns={"split": None})


@pytest.mark.parametrize(
    ("corpus", "message"),
    [
        ({"format": "meld", "columns": {"text": "a"}}, "meld has a layout of its own, and does not read columns"),
        ({"format": "pickle", "split": {"names": {"a": "dev"}}}, "does not read split.names"),
        ({"columns": {"media": {"id": None}}}, "columns.media: put a pattern in quotes"),
        ({"columns": {"media": "{id.mp4"}}, "a brace that holds no column"),
        ({"columns": {"id": []}}, "give a column"),
        ({"columns": {"{a}{b}": "c"}}, "needs a mark between"),
        ({"files": {"valid": "a.csv"}}, '"valid" is not a split'),
    ],
)
def test_mistaken_settings(corpus, message):
    with pytest.raises(ScmmError, match=message):
        make_config({"corpus": {"format": "table"} | corpus})


def test_annotators_rows_are_merged_after_they_are_mapped(shared):
    root = shared.parent / "cases/corpora/row-an-annotator/corpus"
    with pytest.raises(ScmmError, match=r"corpus.columns.annotator"):
        read_corpus(root)
    manifest, notes = read_corpus(root, columns={"annotator": "annotator"})
    assert len(manifest.utterances) == 20 and "Krippendorff" in notes


@pytest.mark.parametrize(
    "names",
    [
        ["meldTrain.csv", "meldDev.csv", "meldTest.csv"],
        ["en/train/0000.parquet", "en/train/0001.parquet", "en/validation/0000.parquet", "en/test/0000.parquet"],
    ],
)
def test_other_names_of_splits_and_shards_are_read_whole(tmp_path, names):
    save(tmp_path, *names, "labels_tr.csv")
    assert splits(read_corpus(tmp_path)[0]) == [4 * (len(names) - 2), 4, 4]


@pytest.mark.parametrize(
    "names",
    [
        ["train.csv", "devel.csv", "test.csv"],
        ["train.csv", "eval.csv", "test.csv"],
        ["trn.csv", "dev.csv", "tst.csv"],
        ["train.csv", "dev.csv", "test/labels.csv"],
    ],
)
def test_a_table_that_may_hold_a_missing_split_is_not_passed_over(tmp_path, names):
    save(tmp_path, *names)
    with pytest.raises(ScmmError, match=r"corpus\.files") as refusal:
        read_corpus(tmp_path)
    assert all(
        f"{split}: {name}" in str(refusal.value) for split, name in zip(("train", "dev", "test"), names, strict=True)
    )


def test_a_header_may_be_spelt_differently_in_each_table(tmp_path):
    for split, header in {"train": "Dialogue_ID", "dev": "Dialogue ID", "test": "DialogueID"}.items():
        save(tmp_path, f"{split}.csv", **{header: [0, 0, 1, 1]})
    assert [row.turn for row in read_corpus(tmp_path)[0].utterances] == [0, 1] * 6


def test_a_gap_in_a_part_of_the_dialogue_is_refused(tmp_path):
    rows = lines(season=[1, ""], scene=[1, 1, 2, 2])
    with pytest.raises(ScmmError, match=r'row 3: season is empty.*"{season}_{scene}"'):
        read(tmp_path, rows, columns={"dialogue": ["season", "scene"]})
    assert len(read(tmp_path, rows, columns={"dialogue": "{season}_{scene}"})) == 4


def test_a_file_of_results_is_no_split(tmp_path):
    save(tmp_path, "train.csv", "test.csv")
    (tmp_path / "eval_results.json").write_text("{}")
    assert splits(read_corpus(tmp_path)[0]) == [3, 1, 4]
