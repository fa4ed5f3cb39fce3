"""The example of a user's own model in docs/plugins.md."""

import json
import re
import shutil
from pathlib import Path

import pytest
from ruamel.yaml import YAML

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.model_folder import read_model
from tests.workspace import text_rows

PAGE = Path(__file__).parents[2] / "docs/plugins.md"


def example(language):
    section = PAGE.read_text(encoding="utf-8").partition("## Your own model")[2]
    return re.search(f"```{language}\n(.*?)```", section, re.DOTALL)[1]


@pytest.fixture
def file(workspace):
    settings = YAML(typ="safe").load(example("yaml"))
    path = workspace.root / settings["model"]["plugin"]["file"]
    path.write_text(example("python"), encoding="utf-8")
    workspace.table(text_rows(40)).set(settings).set({"train.epochs": 15, "train.learning_rate": 0.01})
    return path


@pytest.mark.slow
def test_the_example_learns_and_is_evaluated_from_the_saved_folder(workspace, file):
    workspace.run()
    assert workspace.metrics["test"]["emotion"]["accuracy"] > 0.9
    assert read_model(workspace.folders.model).blueprint.model.options.hidden == 32
    predictions = workspace.predictions
    file.unlink()
    (workspace.folders.results / "predictions.csv").unlink()
    assert workspace.run("evaluate").predictions == predictions


def test_editing_the_file_changes_the_train_fingerprint_alone(workspace, file):
    def fingerprints():
        folder = workspace.run("configure").folders.fingerprints
        return {path.stem: json.loads(path.read_text()) for path in folder.iterdir()}

    before = fingerprints()
    assert fingerprints() == before
    file.write_text(example("python").replace("nn.ReLU", "nn.GELU"), encoding="utf-8")
    assert [stage for stage, after in fingerprints().items() if after != before[stage]] == ["train"]


def test_a_mistyped_option_is_named(workspace, file):
    with pytest.raises(ScmmError, match=r'model\.plugin\.options.*"hiden".*Did you mean "hidden"'):
        workspace.set({"model.plugin.options": {"hiden": 8}}).run("configure")


@pytest.mark.slow
def test_a_file_that_an_option_names_is_watched_and_saved(workspace, file):
    source = file.read_text().replace("hidden: int = 64", "hidden: int = 64\n        scales: list[Path] = []")
    scaled = "batch.concatenated() * float(self.options.scales[0].read_text())"
    file.write_text("from pathlib import Path\n" + source.replace("batch.concatenated()", scaled))
    (scale := workspace.root / "scale.txt").write_text("1")
    weights = workspace.set({"model.plugin.options.scales": ["scale.txt"], "train.epochs": 1}).run().weights
    scale.write_text("2")
    assert workspace.run().weights != weights
    predictions = workspace.predictions
    scale.unlink()
    assert workspace.run("evaluate").predictions == predictions


@pytest.mark.slow
def test_a_file_that_the_model_writes_to_stays_out_of_its_folder(workspace, file):
    source = file.read_text().replace("hidden: int = 64", 'hidden: int = 64\n        log: Path = Path("log.txt")')
    logging = 'print("step", file=self.options.log.open("a"), flush=True)\n        own = self'
    file.write_text("from pathlib import Path\n" + source.replace("own = self", logging))
    (workspace.root / "log.txt").touch()
    workspace.set({"train.epochs": 1}).run().run("evaluate")
    assert not list(workspace.folders.model.rglob("log.txt"))


@pytest.mark.slow
def test_a_folder_that_an_option_names_is_watched_and_saved(workspace, file):
    source = file.read_text().replace("hidden: int = 64", 'hidden: int = 64\n        tables: Path = Path("tables")')
    scaled = 'batch.concatenated() * float((self.options.tables / "a/scale.txt").read_text())'
    file.write_text("from pathlib import Path\n" + source.replace("batch.concatenated()", scaled))
    (scale := workspace.root / "tables/a/scale.txt").parent.mkdir(parents=True)
    scale.write_text("1")
    weights = workspace.set({"train.epochs": 1}).run().weights
    scale.write_text("2")
    assert workspace.run().weights != weights
    predictions = workspace.predictions
    shutil.rmtree("tables")
    assert workspace.run("evaluate").predictions == predictions


@pytest.mark.slow
def test_a_folder_that_trainings_side_by_side_write_to_stays_out_and_that_is_said(workspace, file, capsys):
    source = file.read_text().replace("hidden: int = 64", 'hidden: int = 64\n        logs: Path = Path("logs")')
    logging = 'print("step", file=(self.options.logs / "log.txt").open("a"), flush=True)\n        own = self'
    file.write_text("from pathlib import Path\n" + source.replace("own = self", logging))
    (workspace.root / "logs").mkdir()
    (workspace.root / "logs/log.txt").touch()
    workspace.set({"train.epochs": 1, "train.seeds": [0, 1]}).run()
    assert not list(workspace.folders.model.rglob("log.txt"))
    assert "give that option the type str" in capsys.readouterr().out
