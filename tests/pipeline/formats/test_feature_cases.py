"""The shared cases of features and scales, and MulT's other forms."""

import shutil
from collections import Counter

import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.corpora import pickle as pickle_corpus
from scmm.pipeline.corpora.corpus import Source
from scmm.pipeline.formats.mmsa import read_pickle
from tests.pipeline.formats.samples import vectors, write_pickle
from tests.workspace import read_csv


@pytest.fixture
def case(shared, workspace):
    from ruamel.yaml import YAML

    def opened(name):
        shutil.copytree(shared.parent / "cases/corpora" / name, workspace.root, dirs_exist_ok=True)
        workspace.settings = YAML(typ="safe").load(workspace.root / "params.yaml")
        return workspace.run("configure", "prepare")

    return opened


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "modality", "expected"),
    [
        ("column-vectors", "audio", lambda n: np.load(f"vectors/u{n}.npy").reshape(88)),
        ("openface-folder", "video", lambda n: [n / 10, 1, 2]),
        ("opensmile-csv", "audio", lambda n: [20 + n, n / 9]),
    ],
)
def test_each_rows_vector(case, name, modality, expected):
    found = vectors(case(name).run(f"extract_{modality}"), modality)
    assert found == {f"u{n}": pytest.approx(list(expected(n)), abs=1e-6) for n in range(12)}


@pytest.mark.slow
def test_a_vector_among_frames_has_no_deviation(case):
    found, frames = vectors(case("row-vectors-mean-std").run("extract_audio"), "audio"), np.load("vectors/u1.npy")
    assert found["u4"] == pytest.approx([*np.load("vectors/u4.npy"), *[0] * 16])
    assert found["u1"] == pytest.approx([*frames.mean(0), *frames.std(0)], abs=1e-6)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "own"),
    [("sims-scale", {"acc2", "f1", "acc3", "acc5"}), ("mult-pickle", {"acc2", "acc2_with_zero", "acc7"})],
)
def test_a_pickle_gets_the_measures_of_its_scale(case, name, own):
    workspace = case(name).run()
    assert Counter(row.split for row in workspace.manifest.utterances) == {"train": 44, "dev": 11, "test": 22}
    measures = {row["measure"] for row in read_csv(workspace.folders.results / "intervals.csv")}
    assert measures == own | {"mae", "pearson", "ccc", "rmse"} <= workspace.metrics["test"]["sentiment_score"].keys()
    [report] = workspace.folders.results.rglob("*.html")
    assert ("Acc-7" in report.read_text(), "Acc-5" in report.read_text()) == ("acc7" in own, "acc5" in own)


def mult(folder, **fields):
    """Padded in front, as MulT's are."""
    audio = np.array([[[0, 0], [0, 0], [1, 2]], [[0, 0], [3, 4], [5, 6]], [[0, 0]] * 3], float)
    content = {"train": {"audio": audio, "labels": np.reshape([-1.5, 0, 2], (3, 1, 1)), **fields}}
    write_pickle(folder / "m.pkl", content)
    return pickle_corpus.read(Source(folder, ("sentiment_score",)))


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (
            [["v", "10.5", "12"], ["v", "9.0", "10"], ["w", "-0.4", "3"]],
            [("v$_$10.5-12", "v", 1), ("v$_$9.0-10", "v", 0), ("w$_$-0.4-3", "w", 0)],
        ),
        (
            [[name, b"0", b"0"] for name in (b"v_a_10", b"v_a_9", b"w_1")],
            [("v_a$_$10", "v_a", 10), ("v_a$_$9", "v_a", 9), ("w$_$1", "w", 1)],
        ),
        (None, [(f"train_{n}", f"train_{n}", 0) for n in range(3)]),
    ],
)
def test_mults_ids(tmp_path, ids, expected):
    rows = mult(tmp_path, **({"id": np.array(ids)} if ids else {})).utterances
    assert [(row.id, row.dialogue, row.turn) for row in rows] == expected
    assert [row.labels["sentiment_score"] for row in rows] == ["-1.5", "0.0", "2.0"]
    frames = dict(read_pickle(tmp_path / "m.pkl").frames("audio", "audio"))
    assert [len(frames[row.id]) for row in rows] == [1, 2, 0]


def test_mults_iemocap_has_a_pair_for_each_emotion(tmp_path):
    corpus = mult(tmp_path, labels=np.eye(2)[[[0, 0, 0, 1], [1, 1, 0, 0], [0, 0, 0, 0]]])
    assert [tuple(row.labels.values()) for row in corpus.utterances] == [
        ("angry", "angry"),
        ("neutral; happy", ""),
        ("none", ""),
    ]
    with pytest.raises(ScmmError, match=r"labels has the shape \(3, 1, 7\)"):
        mult(tmp_path, labels=np.ones((3, 1, 7)))
