"""Precomputed frames come in as steps."""

import pickle
from pathlib import Path

import h5py
import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.corpora import pickle as pickle_corpus
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.targets.sentiment import MOSEI_SCALE
from tests.pipeline.formats.samples import precomputed
from tests.workspace import steps_by_row, text_rows

pytestmark = pytest.mark.slow
IDS = ["-3g$_$10", "-3g$_$2", "b$_$0", "c$_$0"]
A, B, C, O = [1.0, 2], [3.0, 4], [5.0, 6], [0.0, 0]  # noqa: E741


@pytest.fixture(autouse=True)
def _corpus(workspace):
    workspace.table(
        [row | {"id": name, "emotion": "ab"[name == IDS[0]]} for row, name in zip(text_rows(4, 1), IDS, strict=True)]
    ).run("prepare")


def steps(workspace, file, modality="audio", most=5, **block):
    settings = {"extractor": "precomputed", "precomputed": {"file": file, **block}, "steps": most}
    workspace.set(precomputed("audio", file)).set({modality: settings}).run(f"extract_{modality}")
    return [some.tolist() for some in steps_by_row(workspace.features(modality))]


def write_mmsa(protocol=4, **changes):
    """Laid out as MMSA's README and data_loader.py say. The first two clips are train's."""
    fields = {
        "id": np.array(IDS),
        "raw_text": np.array(["Later.", "First.", "Été", "Last."]),
        "text": np.array([[A, B, C, C]] * 4, np.float32),
        "text_bert": np.array([[[101] * 4, [1] * n + [0] * (4 - n), [0] * 4] for n in (2, 3, 4, 3)]),
        "audio": np.array([[O, A, O, O], [O, A, B, C], [A, [-np.inf, 9], B, O], [O, O, O, O]]),
        "vision": np.array([[A, B, C, O, O], [O, O, O, A, B], [O, A, O, O, O], [O] * 5]),
        "regression_labels": np.array([0.6, -3, 0, np.nan], np.float32),
        **changes,
    }
    splits = {"train": slice(2), "valid": slice(2, 3), "test": slice(3, 4)}
    content = {
        split: {key: one[rows] for key, one in fields.items() if one is not None} for split, rows in splits.items()
    }
    Path("m.pkl").write_bytes(pickle.dumps(content, protocol))


@pytest.mark.parametrize("protocol", [2, 5])
def test_mmsa_padding_is_no_step(workspace, protocol):
    write_mmsa(protocol, vision_lengths=[2, 2, 3, 1])
    assert steps(workspace, "m.pkl", "text") == [[A, B], [A, B, C], [A, B, C, C], [A, B, C]]
    assert workspace.features("text").vectors[0].tolist() == [2, 3]
    assert steps(workspace, "m.pkl") == [[A], [A, B, C], [A, [2, 9], B], []]
    workspace.set({"video.max_unusable": 1})
    assert steps(workspace, "m.pkl", "video") == [[A, B], [A, B], [O, A, O], []]


def test_mmsa_as_a_corpus(workspace):
    write_mmsa()
    corpus = pickle_corpus.read(Source(workspace.root, ("sentiment_score",)))
    assert [
        (row.id, row.split, row.dialogue, row.turn, row.text, *row.labels.values()) for row in corpus.utterances
    ] == [
        ("-3g$_$10", "train", "-3g", 10, "Later.", "0.6", "positive"),
        ("-3g$_$2", "train", "-3g", 2, "First.", "-3.0", "negative"),
        ("b$_$0", "dev", "b", 0, "Été", "0.0", "neutral"),
        ("c$_$0", "test", "c", 0, "Last."),
    ]
    assert corpus.kinds == {"sentiment_score": MOSEI_SCALE} and corpus.classes["sentiment_score"] == ()


def test_mult_learns_a_sentiment_score_from_the_order_of_an_mmsa_files_frames(workspace):
    random, content = np.random.default_rng(0), {}
    for split, count in (("train", 96), ("valid", 24), ("test", 24)):
        signs = random.choice([-1.0, 1], count)
        frames = signs[:, None, None] * np.linspace(-1, 1, 6)[:, None] + random.normal(0, 0.1, (count, 6, 2))
        ids = np.array([f"{split}{number // 2}$_${number % 2}" for number in range(count)])
        content[split] = {"id": ids, "audio": frames, "regression_labels": 2 * signs}
    Path("m.pkl").write_bytes(pickle.dumps(content))
    workspace.set({"audio": {"extractor": "precomputed", "steps": 6}, "model.name": "mult"})
    workspace.set({"corpus": {"format": "pickle", "root": "."}, "text.extractor": "none", "video.extractor": "none"})
    workspace.set({"train": {"tasks": ["sentiment_score"], "epochs": 12, "learning_rate": 0.005}})
    scores = workspace.run().metrics["test"]["sentiment_score"]
    assert scores["acc2"] == 1 and scores["pearson"] > 0.9


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"id": None}, '"id" is needed'),
        ({"audio": None}, 'has no "audio" in train.*text, video'),
        ({"audio_lengths": [1]}, "2 ids, but 1 entries in audio_lengths"),
        ({"audio_lengths": ["a"] * 4}, "one number a clip"),
        ({"audio_lengths": [-1] * 4}, "a count of frames"),
        ({"text_bert": [1] * 4}, "clips × 3 × tokens"),
    ],
)
def test_mistakes_in_an_mmsa_file(workspace, changes, message):
    write_mmsa(**changes)
    with pytest.raises(ScmmError, match=f"m.pkl.*{message}"):
        steps(workspace, "m.pkl")


def test_frames_in_numpys_files_and_a_csd(workspace):
    clips = {IDS[0]: [A, B, C, C], IDS[2]: [B]}
    padded, ragged = np.array([[A, B, C, C], [B, O, O, O]]), np.array([A, B, C, C, B])
    np.savez("each.npz", **clips)
    np.savez("padded.npz", ids=list(clips), mine=padded)
    np.savez("lengths.npz", ids=list(clips), mine=np.where(padded, padded, 9), mine_lengths=[4, 1])
    for name, layout in {"ragged.npz": ragged, "columns.npz": np.asfortranarray(ragged)}.items():
        np.savez_compressed(name, ids=list(clips), mine=[A, B], mine_steps=layout, mine_lengths=[4, 1])
    Path("folder").mkdir()
    with h5py.File("a.csd", "w") as file:
        for name, frames in clips.items():
            np.save(f"folder/{name}.npy", frames)
            file[f"a/data/{name}/features"], file[f"a/data/{name}/intervals"] = frames, np.ones((len(frames), 2))
    for file in ("each.npz", "padded.npz", "lengths.npz", "ragged.npz", "columns.npz", "folder", "a.csd"):
        assert steps(workspace, file, most=2) == [[[2, 3], C], [], [B], []], file


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"a": [A], "a_steps": [A]}, "a_lengths must have"),
        ({"a": [A], "a_steps": [A], "a_lengths": [2]}, "add up to 2"),
        ({"a": [[A]], "a_lengths": [2]}, "a length is 2"),
    ],
)
def test_lengths_that_do_not_fit(workspace, arrays, message):
    np.savez("a.npz", ids=IDS[:1], **arrays)
    with pytest.raises(ScmmError, match=f"a.npz.*{message}"):
        steps(workspace, "a.npz")
