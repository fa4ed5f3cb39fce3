import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.corpora.mosei import read
from scmm.pipeline.targets.sentiment import MOSEI_SCALE
from tests.pipeline.formats.samples import cut, mosei, precomputed, vectors, write_csd, write_text


def test_rows_are_in_order_of_time_with_one_emotion(workspace, capsys):
    mosei(workspace)
    rows = workspace.run("prepare").manifest.utterances
    assert {row.dialogue: row.split for row in rows} == {"-a_b_": "train", "1234": "dev", "xyz": "test"}
    assert [(row.id, row.turn, row.text, row.labels) for row in rows[:3]] == [
        ("-a_b_[1]", 0, "It's a café.", {"emotion": "happy", "sentiment": "positive"}),
        ("-a_b_[2]", 1, "Fill in _____ here", {"sentiment": "neutral"}),
        ("-a_b_[0]", 2, "Last.", {"emotion": "anger", "sentiment": "negative"}),
    ]
    assert workspace.problems("corpus") == []
    said = capsys.readouterr().out
    assert "test: 1 videos and 3 utterances, 2 with an emotion. The SCMM paper's Table 1 has 675 and 4,640." in said
    assert "the first is taken: 3 utterances" in said
    assert "left out: stray" in said


def test_media_is_found_by_the_videos_name(workspace):
    root = mosei(workspace)
    for name in ("Audio/Full/WAV_16000/xyz.wav", "Videos/Full/Combined/xyz.mp4", "Videos/Full/Combined/1234.mp4"):
        write_text(root / "Raw" / name, name)
    rows = workspace.run("prepare").rows
    assert {name: (clip.file, clip.span) for name, clip in rows["xyz[1]"].clips.items()} == {
        "audio": ("Raw/Audio/Full/WAV_16000/xyz.wav", Span(0, 2)),
        "video": ("Raw/Videos/Full/Combined/xyz.mp4", Span(0, 2)),
    }
    assert rows["1234[0]"].clips["audio"].file == "Raw/Videos/Full/Combined/1234.mp4"
    assert {problem.cause for problem in workspace.problems("corpus")} == {
        "-a_b_.wav is missing",
        "-a_b_.mp4 is missing",
    }


@pytest.mark.parametrize(
    ("pooling", "first", "second"),
    [("mean", [2, 15], [6, 0]), ("max", [3, 20], [7, 0]), ("mean_std", [2, 15, 1, 5], [6, 0, 1, 0])],
)
def test_frames_are_pooled_over_each_interval(workspace, pooling, first, second):
    frames = [[1, 10], [3, 20], [5, -np.inf], [7, np.nan]], [[0, 1], [1, 2], [2, 3], [3, 4]]
    file = write_csd(mosei(workspace) / "Facet.csd", "FACET 4.2", {"xyz": frames, "1234": ([], []), "other": frames})
    workspace.set({**precomputed("video", file), "video.pooling": pooling}).run("prepare", "extract_video")
    found = vectors(workspace, "video")
    assert (found["xyz[1]"], found["xyz[2]"], found["xyz[0]"], found["1234[0]"]) == (first, second, None, None)
    causes = {problem.id: problem.cause for problem in workspace.problems("video")}
    assert len(causes) == 8
    assert causes["xyz[2]"] == "Facet.csd: 2 of 4 values are not finite, and were left out"


def test_an_aligned_file_is_joined_by_id(workspace):
    frames = [[1], [2]], [[0, 1], [1, 2]]  # by their times, they would be xyz[1]'s
    file = write_csd(mosei(workspace) / "aligned.csd", "COVAREP", {"xyz[0]": frames})
    workspace.set(precomputed("audio", file)).run("prepare", "extract_audio")
    assert vectors(workspace, "audio")["xyz[0]"] == [1.5]


@pytest.mark.parametrize(
    ("name", "damage", "message"),
    [
        ("*.csd", cut, "Labels.csd is cut off"),
        ("*.csd", lambda file: file.unlink(), "has no CMU_MOSEI_Labels.csd"),
        ("*.py", lambda file: cut(file, 0.95), "std_folds.py is cut off"),
        ("*.py", lambda file: file.write_text("standard_train_fold = ['xyz']"), "no list standard_valid_fold"),
        ("*.py", lambda file: file.unlink(), "https://.*/CMU_MOSEI/cmu_mosei_std_folds.py"),
        ("xyz.txt", lambda file: cut(file, 0.1), "xyz.txt, line 1"),
    ],
)
def test_damaged_files_are_named(workspace, name, damage, message):
    damage(next(mosei(workspace).rglob(name)))
    with pytest.raises(ScmmError, match=message):
        workspace.run("prepare")


def test_the_score_and_the_set_of_emotions_are_read_when_named(workspace):
    root = mosei(workspace)
    scores = [[-5 / 3, 0, 1 / 3, 2, 0, 0, 1], [-0.0, 0, 0, 0, 0, 0, 0], [np.nan] * 7]
    write_csd(root / "labels/CMU_MOSEI_Labels.csd", "All Labels", {"xyz": (scores, [[0, 2], [2, 4], [4, 5.5]])})
    corpus = read(Source(root, ("emotions", "sentiment_score")))
    assert corpus.kinds == {"sentiment_score": MOSEI_SCALE, "emotions": "multilabel"}
    assert corpus.classes["emotions"] == ("happy", "sad", "anger", "surprise", "disgust", "fear")
    assert corpus.classes["sentiment_score"] == ()
    assert [row.labels for row in corpus.utterances] == [
        {"sentiment": "negative", "emotion": "anger", "sentiment_score": "-1.666667", "emotions": "sad; anger; fear"},
        {"sentiment": "neutral", "sentiment_score": "0.0", "emotions": "none"},
        {},
    ]
    assert list(read(Source(root, ("emotion",))).classes) == ["emotion", "sentiment"]
    with pytest.raises(ScmmError, match="emotion, sentiment, sentiment_score, emotions"):
        workspace.set({"train.tasks": ["score"]}).run("prepare")
