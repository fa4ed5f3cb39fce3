"""CMMA from raw media to its six tasks, as users run it."""

import pytest
from sklearn.metrics import f1_score

from scmm.pipeline.cli import main
from tests.media import GREY_PER_SECOND
from tests.pipeline.corpora.generated_cmma import CLASSES, generate_cmma
from tests.pipeline.stages.test_dvc import run
from tests.workspace import Workspace

pytestmark = pytest.mark.slow


def test_dvc_takes_raw_media_to_six_tasks(tmp_path):
    assert main(["init", str(tmp_path), "--recipe", "cmma"]) == 0
    written = generate_cmma(tmp_path / "data/CMMA", {"train": 14, "dev": 4, "test": 4}, turns=6)
    workspace = Workspace(tmp_path).set(
        {
            "corpus": {"format": "cmma", "root": "data/CMMA"},
            "text.columns": ["topic", "profile"],
            "model": {"name": "cmma_trunk", "cmma_trunk": {"hidden": 32, "dropout": 0}},
            "train": {"tasks": list(CLASSES), "multitask": "ram", "select_by": "macro_f1", "epochs": 30},
        }
    )
    workspace.set(
        {"train": {"learning_rate": 0.005, "batch_size": 4, "patience": 30, "averaging": 0, "input_dropout": 0}}
    )
    run("dvc", "repro", cwd=tmp_path)

    heard, seen = (workspace.features(modality).vectors for modality in ("audio", "video"))
    assert heard[:, 3] == pytest.approx([100 + 100 * turn.turn for turn in written], abs=2)
    assert seen[:, 0] / GREY_PER_SECOND == pytest.approx([turn.turn - 0.5 for turn in written], abs=0.2)
    tested = {turn.id: turn for turn in written if turn.split == "test"}
    for task in CLASSES:
        lines = (line for line in workspace.predictions if (line["split"], line["task"]) == ("test", task))
        predicted = {line["id"]: line["prediction"] for line in lines}
        labels = [turn.labels[task] for turn in tested.values()]
        score = f1_score(labels, [predicted[name] for name in tested], average="macro")
        assert workspace.metrics["test"][task]["macro_f1"] == pytest.approx(score, abs=1e-4)
        assert score > 1 / len(CLASSES[task]) + 0.2, task  # well above chance: the text gives each label away
