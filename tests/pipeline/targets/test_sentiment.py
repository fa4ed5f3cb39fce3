import numpy as np
import pytest
from sklearn.metrics import accuracy_score, f1_score

from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.integrity import sealed
from scmm.pipeline.artifacts.manifest import Manifest, Utterance, read_manifest, write_manifest
from scmm.pipeline.cli import main
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.targets.continuous import Continuous
from scmm.pipeline.targets.sentiment import MOSEI_SCALE, SIMS_SCALE, MoseiScore, SimsScore
from tests.workspace import text_rows, write_table

TASK = "sentiment_score"
FIFTHS = np.arange(-5, 6) / 5


def test_the_measures_of_ch_sims():
    random, task = np.random.default_rng(0), SimsScore(TASK)
    labels, predicted = random.choice(FIFTHS, 200), random.integers(-13, 14, 200) / 10
    found = task.scores(task.totals(labels, predicted))
    for name, edges in {"acc2": [0], "acc3": [-0.1, 0.1], "acc5": [-0.7, -0.1, 0.1, 0.7]}.items():
        true, answered = ([sum(value > edge for edge in edges) for value in values] for values in (labels, predicted))
        assert found[name] == pytest.approx(accuracy_score(true, answered))
    assert found["f1"] == pytest.approx(f1_score(labels > 0, predicted > 0, average="weighted"))


def manifest_of(labels, kind, split="train"):
    rows = [Utterance(str(n), split, "d", n, labels={TASK: str(label)}) for n, label in enumerate(labels)]
    return Manifest(rows, {TASK: ()}, kinds={TASK: kind})


@pytest.mark.parametrize(
    ("labels", "stated", "expected"),
    [
        (FIFTHS, "continuous", SimsScore),
        (3 * FIFTHS, "continuous", MoseiScore),
        ([-1, -0.33, 0, 0.6666667], "continuous", Continuous),
        ([-1, -0.33, 0, 0.6666667], MOSEI_SCALE, MoseiScore),
        ([-1, 0, 1], "continuous", Continuous),
        (FIFTHS / 2, "continuous", Continuous),
        (2 * FIFTHS, "continuous", Continuous),
        (5 * FIFTHS, MOSEI_SCALE, Continuous),
        (abs(FIFTHS), "continuous", Continuous),
        ([1, 2, 3], "continuous", Continuous),
    ],
)
def test_the_scale_is_stated_or_shown(tmp_path, labels, stated, expected):
    write_manifest(tmp_path / "m.parquet", manifest_of(labels, stated))
    manifest = read_manifest(tmp_path / "m.parquet")
    assert type(manifest.task(TASK)) is expected


@pytest.mark.parametrize("model", [MOSEI_SCALE, SIMS_SCALE, "continuous"])
@pytest.mark.parametrize("reach", [1, 2, 3])
def test_new_input_must_be_on_the_models_scale(model, reach):
    expected = {(MOSEI_SCALE, 3): MoseiScore, (SIMS_SCALE, 1): SimsScore}.get((model, reach), Continuous)
    assert type(manifest_of(reach * FIFTHS, model, "test").task(TASK)) is expected


@pytest.mark.slow
@pytest.mark.parametrize(("reach", "own"), [(1, "acc5"), (3, "acc7")])
def test_a_table_is_trained_on_and_scored(workspace, reach, own):
    def rows(reach):
        return [row | {TASK: round(reach * FIFTHS[n % 11], 1)} for n, row in enumerate(text_rows())]

    workspace.table(rows(reach)).set({"corpus.targets": {TASK: "continuous"}, "model.name": "linear"})
    assert workspace.set({"train.tasks": [TASK]}).run().metrics["dev"][TASK].keys() & {"acc5", "acc7"} == {own}
    for other in (1, 3):
        write_table(workspace.root / f"{other}/utterances.csv", rows(other))
        main(["score", str(other), "--model", str(workspace.folders.model), "--output", f"scores{other}"])
        scores = read_json(workspace.root / f"scores{other}/metrics.json")["test"][TASK]
        assert scores.keys() & {"acc2", "acc5", "acc7"} == ({"acc2", own} if other == reach else set())
    older = sealed(read_json(workspace.folders.model / "model.json") | {"format": 1, "kinds": {TASK: "continuous"}})
    upgraded = upgrades.model_record(workspace.folders.model, older)
    assert upgraded["kinds"] == {TASK: MOSEI_SCALE if reach == 3 else "continuous"}
