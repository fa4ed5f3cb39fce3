"""`max_unusable` with IEMOCAP's four classes, where half of each generated dialogue is unlabelled."""

import wave

import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.extraction.result import splits_past_limit
from tests.pipeline.formats.samples import iemocap, precomputed


def from_vectors(workspace, root, ids):
    np.savez("a.npz", ids=ids, audio=np.ones((len(ids), 2)))
    return workspace.set(precomputed("audio", "a.npz"))


def from_media(workspace, root, ids):
    for name in ids:
        (folder := root / "sentences" / name[:-5]).mkdir(parents=True, exist_ok=True)
        with wave.open(str(folder / f"{name}.wav"), "wb") as file:
            file.setparams((1, 2, 16_000, 0, "NONE", ""))
            file.writeframes((9_000 * np.sin(np.arange(14_400) / 5)).astype("<i2").tobytes())
    return workspace.set({"audio.extractor": "plugin"})


@pytest.fixture
def extract(workspace):
    root = iemocap(workspace)
    rows = workspace.set({"corpus.relabel.emotion": {"excited": None, "frustrated": None}}).run("prepare").rows

    def run(source, has_audio):
        source(workspace, root, [name for name, row in rows.items() if has_audio(row)])
        workspace.set({"audio.max_unusable": 0.2}).run("prepare", "extract_audio")
        problems = workspace.problems("audio") + workspace.problems("corpus") * (source is from_media)
        return {problem.id for problem in problems if problem.modality == "audio"}

    return run


@pytest.mark.parametrize("source", [from_vectors, pytest.param(from_media, marks=pytest.mark.slow)])
def test_unlabelled_rows_are_listed_but_not_counted(workspace, extract, source):
    listed = extract(source, lambda row: row.labels)
    assert len(listed) == 20 and listed == {name for name, row in workspace.rows.items() if not row.labels}


@pytest.mark.parametrize(("source", "message"), [(from_vectors, "only 3 of the 4 rows"), (from_media, "1 of the 4 a")])
def test_unlabelled_rows_do_not_hide_a_loss(extract, source, message):
    with pytest.raises(ScmmError, match=f"{message}.* in test"):
        extract(source, lambda row: row.id != "Ses05M_script01_1b_F000")


def test_a_split_without_labels_counts_every_row():
    rows = [Utterance(name, "test", "d", 0, labels={"mood": "good"} if name == "a" else {}) for name in "abc"]
    assert list(splits_past_limit(rows, {"b", "c"}, ["emotion"], 0.5)) == [("test", ["b", "c"], 3)]
