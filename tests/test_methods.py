"""docs/methods.md, run as it is written, and a model without any extractor from start to end."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file

import scmm
from scmm.pipeline.stages import STAGES
from tests.extractors.tiny import bert
from tests.media import tone
from tests.pipeline.stages.commands import CHECKOUT
from tests.raw_corpus import NO_EXTRACTOR, PLUGINS, write_sound
from tests.test_tutorial import BLOCK, execute
from tests.workspace import UNDRAWN, read_csv, text_rows, write_table

BLOCKS = BLOCK.findall((CHECKOUT / "docs/methods.md").read_text(encoding="utf-8"))
_MORTAL = """
import os

class Mortal(Listener):
    def loss_terms(self, *_):
        if self.epoch == 3 and os.environ.get("DIE"):
            os.kill(os.getpid(), 9)
        return {}
"""


def test_the_method_takes_under_sixty_lines():
    assert 0 < sum(block.count("\n") for *_, block in BLOCKS) < 60


@pytest.mark.slow
def test_the_method_runs_in_a_study_beside_scmm(workspace, monkeypatch):
    monkeypatch.setattr("scmm.pipeline.report.report._saved", lambda *_: UNDRAWN)
    monkeypatch.setattr("scmm.pipeline.report.report.tsne_maps", lambda _: ())
    rows = text_rows()
    encoder = bert(workspace.root / "tiny", [word for row in rows for word in row["text"].split()])
    workspace.table(rows, {"model.plugin.options.encoder": str(encoder), "train.seeds": [0, 1]})
    for name, _, block in BLOCKS:
        Path(name).write_text(block, encoding="utf-8") if name else execute(block)
    table = {line["variant"]: line for line in read_csv(Path("studies/methods/table.csv"))}
    assert table.keys() == {"SCMM", "End to end"} and 0 < float(table["End to end"]["p"]) <= 1
    model = Path("studies/methods/variants/end-to-end/data/model")
    run = json.loads((model / "runs.json").read_text())[0]
    assert [bool(epoch.get("train_loss.contrastive")) for epoch in run["history"]] == [True, False, False, False]
    assert run["best_epoch"] > 1
    name = "encoder.layer.0.output.dense.weight"
    trained = load_file(model / "weights/fold0-seed0.safetensors")[f"model.encoder.{name}"]
    assert 0 < np.abs(trained - load_file(encoder / "model.safetensors")[name]).max() < 12 * 1e-4  # its steps × rate


def generate(folder):
    """The words say if an emotion is pleasant, and the pitch if it is aroused, so neither alone gets over half."""
    random, rows = np.random.default_rng(0), []
    folder.mkdir()
    for number in range(128):
        is_pleasant, is_aroused = random.integers(2, size=2)
        pitch = random.uniform(900, 1_100) if is_aroused else random.uniform(200, 300)
        write_sound(folder / f"{number}.wav", tone(pitch, random.uniform(0.05, 0.1)))
        verdict = random.choice([["awful", "grim"], ["lovely", "fine"]][is_pleasant])
        rows.append(
            {
                "id": f"r{number}",
                "split": ("train", "train", "dev", "test")[number // 4 % 4],
                "dialogue": number // 4,
                "text": f"{random.choice(['it', 'that', 'all'])} was {verdict}",
                "audio": f"{number}.wav",
                "emotion": [["sadness", "anger"], ["calm", "joy"]][is_pleasant][is_aroused],
            }
        )
    write_table(folder / "utterances.csv", rows)


@pytest.mark.slow
def test_a_model_without_extractors_resumes_learns_and_travels(workspace, tmp_path_factory, monkeypatch, capsys):
    generate(corpus := workspace.root / "corpus")
    (workspace.root / "mortal.py").write_text(PLUGINS.read_text() + _MORTAL)
    settings = NO_EXTRACTOR | {
        "corpus": {"format": "table", "root": str(corpus)},
        "model": {"name": "plugin", "plugin": {"file": "mortal.py", "name": "Mortal"}},
        "train": {"epochs": 8, "batch_size": 2, "learning_rate": 0.03},
    }
    shutil.copy("mortal.py", folder := tmp_path_factory.mktemp("run"))
    (folder / "params.yaml").write_text("{}")
    with monkeypatch.context() as patch, pytest.raises(scmm.ScmmError, match="exit code -9"):
        patch.setenv("DIE", "1")
        scmm.run(folder, settings)
    loaded = scmm.run(folder, settings)
    assert "Resuming after epoch 2" in "".join(capsys.readouterr())
    assert loaded.metrics["test"]["emotion"]["accuracy"] > 0.9

    expected, elsewhere = loaded.predictions().dropna(), workspace.root / "elsewhere"
    shutil.copytree(folder / "data/model", elsewhere)
    shutil.rmtree(folder)
    monkeypatch.setenv("SCMM_CACHE", str(workspace.root / "another cache"))
    answers = {one.id: one for one in scmm.Predictor(elsewhere).predict(corpus / "utterances.csv")}
    assert [answers[name].labels["emotion"] for name in expected.id] == list(expected.prediction)
    joy = [answers[name].probabilities["emotion"]["joy"] for name in expected.id]
    assert len(joy) == 64 and joy == pytest.approx(list(expected["p.joy"]), abs=1e-5)

    unbroken = workspace.set(settings).run(*STAGES[:-1]).weights
    assert unbroken == {file.name: file.read_bytes() for file in (elsewhere / "weights").iterdir()}
