from collections import Counter, defaultdict

import pytest

from scmm import ScmmError
from scmm.pipeline.config.corpus_section import SplitOptions
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.splitting import assign_splits
from scmm.pipeline.corpora.table import read
from tests.pipeline.corpora.reading import read_rows
from tests.workspace import text_rows


def unsplit(dialogues=40):
    """Ten speakers and ten rooms, each with whole dialogues."""
    rows = [{name: cell for name, cell in row.items() if name != "split"} for row in text_rows(dialogues, 2)]
    return [row | {"speaker": f"s{n // 2 % 10}", "room": f"r{n // 8}"} for n, row in enumerate(rows)]


def sides(groups, splits):
    """Each group's split, which must be a single one."""
    found = defaultdict(set)
    for group, split in zip(groups, splits, strict=True):
        found[group].add(split)
    assert all(len(some) == 1 for some in found.values())
    return {group: some.pop() for group, some in found.items()}


@pytest.mark.parametrize(("by", "sizes"), [("dialogue", (28, 4, 8)), ("speaker", (7, 1, 2)), ("Room", (7, 1, 2))])
def test_groups_stay_whole_and_get_their_shares(tmp_path, by, sizes):
    rows = unsplit()
    manifest = read_rows(tmp_path, rows, split={"by": by})[0]
    counts = Counter(sides([row[by.lower()] for row in rows], manifest.splits(0)).values())
    assert (counts["train"], counts["dev"], counts["test"]) == sizes


def test_the_split_follows_the_seed_and_not_the_order_of_rows(tmp_path):
    def split_of(rows, seed):
        return {row.text: row.split for row in read_rows(tmp_path, rows, split={"seed": seed})[0].utterances}

    assert split_of(unsplit(), 0) == split_of(unsplit()[::-1], 0) != split_of(unsplit(), 1)


def test_three_groups_give_three_splits_and_two_are_refused(tmp_path):
    assert set(read_rows(tmp_path, unsplit(3), split={"test": 0.8})[0].splits(0)) == {"train", "dev", "test"}
    with pytest.raises(ScmmError, match="needs 3 groups by dialogue, and there are 2"):
        read_rows(tmp_path, unsplit(2))


def test_a_speaker_in_two_letter_cases_is_one_group(tmp_path):
    rows = [row | {"speaker": row["speaker"].upper()} if n % 2 else row for n, row in enumerate(unsplit())]
    manifest = read_rows(tmp_path, rows, split={"by": "speaker"})[0]
    assert len(sides([row["speaker"].lower() for row in rows], manifest.splits(0))) == 10


def test_a_dialogue_across_splits_lends_no_context(tmp_path):
    rows = [row | {"speaker": f"s{n % 5}"} for n, row in enumerate(unsplit())]
    manifest, notes = read_rows(tmp_path, rows, split={"by": "speaker"})
    sides([row.dialogue for row in manifest.utterances], manifest.splits(0))
    assert "dialogues span splits" in notes


def test_a_given_split_is_kept_and_a_missing_dev_comes_from_train(tmp_path):
    assert read_rows(tmp_path, text_rows())[0].splits(0) == [row["split"] for row in text_rows()]
    rows = [row | {"split": "train" if n < 60 else "test"} for n, row in enumerate(unsplit())]
    splits = read_rows(tmp_path, rows)[0].splits(0)
    assert Counter(splits[:60]) == {"train": 54, "dev": 6} and splits[60:] == ["test"] * 20


@pytest.mark.parametrize(("folds", "sizes"), [(2, (4, 1, 5)), (5, (7, 1, 2)), (10, (8, 1, 1))])
def test_each_group_is_tested_once_and_each_fold_has_its_own_dev(tmp_path, folds, sizes):
    rows = [row | {"split": "train"} for row in unsplit()]
    manifest = read_rows(tmp_path, rows, split={"by": "speaker", "folds": folds})[0]
    assert manifest.fold_count == folds
    assert all(row.folds.count("test") == 1 for row in manifest.utterances)
    for fold in range(folds):
        counts = Counter(sides([row["speaker"] for row in rows], manifest.splits(fold)).values())
        assert (counts["train"], counts["dev"], counts["test"]) == sizes


def test_relabel_merges_and_drops_classes_but_keeps_the_rows(tmp_path):
    rows = text_rows()
    manifest = read_rows(tmp_path, rows, relabel={"Emotion": {"Anger": "upset", "fear": None}})[0]
    expected = {"joy": "joy", "anger": "upset", "fear": None}
    assert [row.labels.get("emotion") for row in manifest.utterances] == [expected[row["emotion"]] for row in rows]
    assert manifest.classes == {"emotion": ("upset", "joy")}
    merged = read_rows(tmp_path, rows, relabel={"emotion": {"fear": "anger"}})[0]
    assert Counter(merged.labels("emotion")) == {0: 32, 1: 16}


def test_declared_classes_set_the_order_and_may_be_absent_from_train(tmp_path):
    rows = text_rows()
    rows[-1]["emotion"] = "NA"
    manifest = read_rows(tmp_path, rows, classes={"emotion": ["joy", "fear", "anger", "NA"]})[0]
    assert manifest.classes["emotion"] == ("joy", "fear", "anger", "na")
    assert manifest.labels("emotion")[-1] == 3


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"split": {"by": "rooms"}}, r'corpus.split.by: there is no column "rooms".*room'),
        ({"split": {"by": "speaker"}}, r"row 3: speaker is empty"),
        ({"split": {"by": "room", "folds": 11}}, r"needs 11 groups by room, and there are 10"),
        ({"relabel": {"emotion": {"angry": "joy"}}}, r'corpus.relabel.emotion: there is no "angry".*anger'),
        ({"relabel": {"feeling": {}}}, r'corpus.relabel: the corpus has no task "feeling"'),
        ({"classes": {"emotion": ["joy", "anger"]}}, r'row 5: emotion is "fear", which is not a class'),
    ],
)
def test_settings_that_do_not_fit_the_corpus(tmp_path, settings, message):
    rows = unsplit()
    rows[1]["speaker"] = ""
    with pytest.raises(ScmmError, match=message):
        read_rows(tmp_path, rows, **settings)


def in_folds(*names):
    """The speakers take the folds in turn."""
    return [row | {"fold": names[int(row["speaker"][1:]) % len(names)]} for row in unsplit()]


@pytest.mark.parametrize(
    ("names", "numbers"),
    [
        (("10", "2", "1", "1.0", "01"), (2, 1, 0, 0, 0)),
        (("Part10", "part2", "PART2", "a", "A"), (2, 1, 1, 0, 0)),
        (("0", "-1", "0,0", "10.0", "00"), (1, 0, 1, 2, 1)),
    ],
)
def test_a_column_gives_the_folds_in_natural_order(tmp_path, names, numbers):
    rows = [row | {"split": "train"} for row in in_folds(*names)]
    manifest, notes = read_rows(tmp_path, rows, split={"column": "Fold", "by": "speaker", "dev": 0.9})
    assert manifest.fold_count == 3 and "unseen" not in notes and "several folds" not in notes
    for fold in range(3):
        splits = manifest.splits(fold)
        assert [split == "test" for split in splits] == [numbers[names.index(row["fold"])] == fold for row in rows]
        assert set(sides([row["speaker"] for row in rows], splits).values()) == {"train", "dev", "test"}


def test_a_folds_dev_follows_the_seed_and_not_the_order_of_rows(tmp_path):
    def folds_of(rows, seed):
        manifest = read_rows(tmp_path, rows, split={"column": "fold", "seed": seed})[0]
        return {row.text: row.folds for row in manifest.utterances}

    rows = in_folds("a", "b")
    assert folds_of(rows, 0) == folds_of(rows[::-1], 0) != folds_of(rows, 1)


def test_leaving_one_speaker_out_says_that_dev_knows_its_speakers(tmp_path):
    manifest, notes = read_rows(tmp_path, unsplit(), split={"column": "speaker"})
    assert all(row.folds.index("test") == int(row.speaker[1:]) for row in manifest.utterances)
    assert "set corpus.split.by to speaker" in notes


def test_the_column_decides_where_a_group_spans_folds(tmp_path):
    rows = unsplit()
    manifest, notes = read_rows(tmp_path, rows, split={"column": "room", "by": "speaker"})
    assert "Groups by speaker that room puts in several folds" in notes and "unseen" not in notes
    for fold in range(10):
        pairs = list(zip(rows, manifest.splits(fold), strict=True))
        assert all((split == "test") == (row["room"] == f"r{fold}") for row, split in pairs)
        sides(*zip(*((row["speaker"], split) for row, split in pairs if split != "test"), strict=True))


@pytest.mark.parametrize(
    ("rows", "split", "message"),
    [
        (in_folds("1", ""), {}, "row 4: fold is empty, but corpus.split.column"),
        (in_folds("1", "2", "NA"), {}, "row 6: fold is empty"),
        (in_folds("1", "1.0"), {}, "2 to 100 folds, and fold gives 1: 1"),
        (unsplit(101), {"column": "dialogue"}, "dialogue gives 101: d0, d1, d2"),
        (in_folds("1", "2"), {"column": "folds"}, 'corpus.split.column: there is no column "folds". Did you mean'),
        (in_folds("1", "2"), {"by": "fold"}, "without fold 1 there is one group by fold"),
    ],
)
def test_a_column_that_gives_no_folds(tmp_path, rows, split, message):
    with pytest.raises(ScmmError, match=message):
        read_rows(tmp_path, rows, split={"column": "fold"} | split)


def test_folds_are_drawn_or_read_but_not_both(workspace):
    with pytest.raises(ScmmError, match=r"corpus\.split: .*Set folds to 0, or column to null"):
        workspace.set({"corpus.split": {"column": "fold", "folds": 5}})


def test_ravdess_actors_stay_apart_in_its_published_folds(shared):
    rows = read(Source(shared / "ravdess", ("emotion",))).utterances
    assign_splits(rows, SplitOptions(column="fold", by="speaker"))
    for fold in range(5):
        actors = sides([row.speaker for row in rows], [row.folds[fold] for row in rows])
        assert Counter(actors.values())["dev"] == 2
        assert all((row.folds[fold] == "test") == (row.extra["fold"] == str(fold)) for row in rows)
