from collections import Counter

import pytest

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.iemocap import read
from tests.pipeline.formats.samples import cut, iemocap, write_dialogue, write_text


def test_turns_are_in_order_of_time_and_other_labels_are_context(workspace):
    iemocap(workspace)
    rows = [row for row in workspace.run("prepare").manifest.utterances if row.split == "test"]
    assert [row.id[-4:] for row in rows] == ["F000", "M000", "F001", "M001", "F002", "M002", "F003", "M003"]
    six = ("happy", "sad", "neutral", "angry", "excited", "frustrated")
    assert workspace.manifest.classes == {"emotion": six}
    assert [row.labels.get("emotion") for row in rows] == [*six, None, None]
    row = rows[1]
    assert (row.id, row.dialogue, row.turn) == ("Ses05M_script01_1b_M000", "Ses05M_script01_1b", 1)
    assert (row.speaker, row.text, row.extra) == ("Ses05_M", "It's sad, [LAUGHTER] 1.", {"session": "5"})


def test_dev_is_12_of_120_dialogues(workspace):
    root = iemocap(workspace)
    for number in range(116):
        write_dialogue(root, f"Ses0{number % 4 + 1}F_impro{100 + number}", ["hap"])
    dialogues = {(row.split, row.dialogue) for row in workspace.run("prepare").manifest.utterances}
    assert Counter(split for split, _ in dialogues) == {"train": 108, "dev": 12, "test": 1}


@pytest.mark.parametrize(("excited", "happy"), [(None, 1), ("happy", 2)])
def test_four_classes(workspace, excited, happy):
    iemocap(workspace)
    manifest = (
        workspace.set({"corpus.relabel.emotion": {"excited": excited, "frustrated": None}}).run("prepare").manifest
    )
    assert manifest.classes["emotion"] == ("happy", "sad", "neutral", "angry")
    counts = Counter(row.labels.get("emotion") for row in manifest.utterances if row.split == "test")
    assert counts == {"happy": happy, "sad": 1, "neutral": 1, "angry": 1, None: 5 - happy}


def test_each_session_is_a_fold(workspace):
    iemocap(workspace)
    rows = workspace.set({"corpus.split": {"by": "session", "folds": 5}}).run("prepare").manifest.utterances
    tested = {(row.extra["session"], row.folds.index("test")) for row in rows}
    assert len(tested) == len({fold for _, fold in tested}) == 5


def test_media_is_the_sentence_or_a_cut_and_the_speakers_side(workspace):
    root = iemocap(workspace)
    sentence = "Session1/sentences/wav/Ses01F_impro01/Ses01F_impro01_F000.wav"
    whole = "Session1/dialog/wav/Ses01F_impro01.wav"
    films = "Session1/dialog/avi/DivX/Ses01F_impro01.avi", "Session2/dialog/avi/DivX/Ses02M_impro08a.avi"
    for name in (sentence, whole, *films, "Session1/dialog/EmoEvaluation/._Ses01F_impro01.txt"):
        write_text(root / name, name)
    rows = workspace.run("prepare").rows

    def clip(name, modality):
        return rows[name].clips[modality].file, rows[name].clips[modality].span

    assert clip("Ses01F_impro01_F000", "audio") == (sentence, Span())
    assert clip("Ses01F_impro01_M000", "audio") == (whole, Span(1, 1.9))
    assert clip("Ses01F_impro01_F001", "video") == (films[0], Span(2, 2.9, crop=(0, 0, 0.5, 1)))
    assert clip("Ses01F_impro01_M000", "video") == (films[0], Span(1, 1.9, crop=(0.5, 0, 0.5, 1)))
    assert clip("Ses02M_impro08a_M000", "video") == (films[1], Span(1, 1.9, crop=(0, 0, 0.5, 1)))
    assert workspace.problems("corpus")[0].cause == "Ses02M_impro08a/Ses02M_impro08a_F000.wav is missing"


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_files_saved_on_windows(workspace, encoding):
    root = iemocap(workspace)
    before = workspace.run("prepare").rows
    for file in write_dialogue(root, "Ses01F_impro01"):
        file.write_text(file.read_text(), encoding=encoding, newline="\r\n")
    assert workspace.run("prepare").rows == before


@pytest.mark.parametrize(
    ("which", "damage", "message"),
    [
        (0, lambda file: file.write_text(file.read_text()[:80]), r"impro01.txt, line 3: .* cut off"),
        (0, lambda file: file.write_text(file.read_text().replace("hap", "joy")), 'line 3: the emotion is "joy"'),
        (0, lambda file: file.write_text(file.read_text().replace("[1.0", '"[1.0')), r"line 19: .* is not `\[start"),
        (0, lambda file: file.write_text(""), "EmoEvaluation/Ses01F_impro01.txt seems cut off"),
        (1, cut, "transcriptions/Ses01F_impro01.txt seems cut off"),
        (0, lambda file: file.unlink(), "lacks Session1/dialog/EmoEvaluation/Ses01F_impro01.txt"),
    ],
)
def test_damaged_files_are_named(workspace, which, damage, message):
    damage(write_dialogue(iemocap(workspace), "Ses01F_impro01")[which])
    with pytest.raises(ScmmError, match=message):
        workspace.run("prepare")


def test_the_session_column_gives_folds_in_order(workspace):
    iemocap(workspace)
    rows = workspace.set({"corpus.split.column": "session"}).run("prepare").manifest.utterances
    assert {(row.id[:5], row.folds.index("test")) for row in rows} == {(f"Ses0{n + 1}", n) for n in range(5)}


def test_ratings_are_read_when_named_even_without_an_agreed_emotion(workspace):
    root = iemocap(workspace)
    file = write_dialogue(root, "Ses01F_impro01")[0]
    file.write_text(file.read_text().replace("xxx\t[2.5000, 2.5000, 2.5000]", "xxx\t[1.5000, 4.0000, 3.3333]"))
    corpus = read(Source(root, ("dominance", "valence", "arousal")))
    assert corpus.utterances[6].labels == {"emotion": "", "valence": "1.5", "arousal": "4.0", "dominance": "3.3333"}
    corpus = read(Source(root, ("emotion", "arousal")))
    assert (corpus.kinds, corpus.classes["arousal"]) == ({"arousal": "continuous"}, ())
    assert corpus.utterances[0].labels == {"emotion": "happy", "arousal": "2.5"}
    file.write_text(file.read_text().replace(", 3.3333", ""))
    assert not read(Source(root, ("emotion",))).kinds
    with pytest.raises(ScmmError, match=r'line 15: "\[1.5000, 4.0000\]" should be three ratings'):
        read(Source(root, ("valence",)))


def test_an_unknown_task_is_told_of_the_ratings(workspace):
    iemocap(workspace)
    with pytest.raises(ScmmError, match="emotion, valence, arousal, dominance"):
        workspace.set({"train.tasks": ["activation"]}).run("prepare")
