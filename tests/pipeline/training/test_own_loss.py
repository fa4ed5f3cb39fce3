"""`train.loss`."""

import json
import re
from pathlib import Path

import pytest

import scmm
from tests.pipeline.targets.test_mixed_tasks import MIXED, mixed_rows
from tests.workspace import text_rows

TRAINING = ("configure", "prepare", "extract_text", "train")
PLAIN = """
import scmm, torch

class Plain(scmm.Loss):
    def forward(self, outputs, labels):
        return torch.nn.functional.cross_entropy(outputs, labels, reduction="none")
"""
OWN = {"train.loss": "plugin", "train.plugin.file": "loss.py"}


def losses(workspace, settings, code=PLAIN, task="emotion"):
    (workspace.root / "loss.py").write_text(code)
    workspace.set({"model.name": "linear", **settings}).run(*TRAINING)
    (run,) = json.loads((workspace.folders.model / "runs.json").read_text())
    return [epoch[f"train_loss.{task}"] for epoch in run["history"]]


@pytest.mark.slow
def test_each_choice_reaches_training_and_an_edited_loss_trains_again(workspace):
    plain = losses(
        workspace.table([row | {"emotion": ""} if n % 5 == 0 else row for n, row in enumerate(text_rows())]), {}
    )
    assert losses(workspace, {"train.loss": "focal"})[0] < 0.8 * plain[0]
    assert losses(workspace, {"train.focal.gamma": 0}) == plain
    assert losses(workspace, {"train.label_smoothing": 0.5}) != pytest.approx(plain)
    assert losses(workspace, OWN | {"train.label_smoothing": 0}) == pytest.approx(plain)
    fingerprint = (workspace.folders.fingerprints / "train.json").read_text()
    assert losses(workspace, OWN, PLAIN.replace("return", "return 3 *"))[0] == pytest.approx(3 * plain[0])
    assert (workspace.folders.fingerprints / "train.json").read_text() != fingerprint
    (workspace.root / "loss.py").unlink()
    assert list(scmm.Predictor("data/model").classes) == ["emotion"]


def test_a_loss_trains_its_own_parameters_and_the_model_loads_without_them(workspace):
    code = PLAIN.replace("return", "return self.offset +") + (
        "\n    def __init__(self, options, train_labels):\n        super().__init__(options, train_labels)"
        "\n        self.offset = torch.nn.Parameter(torch.tensor(float(len(train_labels))))\n"
    )
    first, *_, last = losses(workspace.table(text_rows()), OWN | {"train.learning_rate": 1, "train.epochs": 6}, code)
    assert 24 < first < 26 and last < 21
    workspace.run("evaluate")


@pytest.mark.slow
def test_the_manuals_loss_serves_its_kind_alone(workspace):
    page = (Path(__file__).parents[3] / "docs/plugins.md").read_text(encoding="utf-8")
    (code,) = re.findall(r"```python\n(.*?)```", page.partition("## Your own loss")[2], re.DOTALL)
    first, *_, last = losses(workspace.table(mixed_rows()).set(MIXED), OWN, code, "valence")
    assert first > 0.5 > last > 0
    assert workspace.run("evaluate").metrics["dev"]["valence"]["ccc"] > 0.7


@pytest.mark.parametrize(
    ("code", "settings", "message"),
    [
        (PLAIN.replace("Loss):", "Loss):\n    kinds = ('continuous',)"), {}, r'kinds = \("class",\)'),
        (PLAIN.replace("Loss):", "Loss):\n    kinds = ('class', 'multi-label')"), {}, 'Did you mean "multilabel"'),
        (PLAIN, {"train.label_smoothing": 0.1}, "train.label_smoothing.*Plain replaces that"),
        (PLAIN.replace('"none")', '"mean").item()'), {}, "must return a tensor"),
        (PLAIN.replace("return", "return torch.nan *"), {}, r"not finite in epoch 1 \(in emotion\)"),
    ],
)
def test_mistakes_are_named(workspace, code, settings, message):
    with pytest.raises(scmm.ScmmError, match=message):
        losses(workspace.table(text_rows()), OWN | settings, code)


def test_a_models_term_that_is_a_plain_number_is_refused(workspace):
    code = "import scmm\nclass Idea(scmm.SCMM):\n    def loss_terms(self, *_):\n        return {'mine': 0.5}\n"
    (workspace.root / "idea.py").write_text(code)
    workspace.table(text_rows()).set({"model.name": "plugin", "model.plugin.file": "idea.py"})
    with pytest.raises(scmm.ScmmError, match='"mine" is no tensor'):
        workspace.run("prepare", "extract_text", "train")
