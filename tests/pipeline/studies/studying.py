"""Runs a study in this process. test_studies.py has the ones that DVC runs."""

import json
import shutil
from pathlib import Path
from unittest.mock import patch

from scmm.pipeline.config.loading import load_config, read_yaml
from scmm.pipeline.stages import STAGES, evaluate, run_stage
from scmm.pipeline.studies import running
from scmm.pipeline.studies.runs import folders_of
from tests.workspace import text_rows

LINEAR = {"model.name": "linear", "train.seeds": [0, 1], "train.learning_rate": 0.03}
KINDS = {"corpus.targets": {"valence": "continuous", "feelings": "multilabel"}}


def write_study(workspace, **study):
    (workspace.root / "mine.yaml").write_text(json.dumps(study))
    return "mine.yaml"


def rows_of_every_kind(dialogues=12):
    """Its text gives most of each label away."""
    return [
        row
        | {"valence": {"joy": 2, "anger": -1, "fear": 0}[row["emotion"]] + number * 7 % 5 / 2}
        | {"feelings": "none" if number % 7 == 0 else row["emotion"] + ";calm" * (number % 5 < 2)}
        for number, row in enumerate(text_rows(dialogues))
    ]


def run_in_process(workspace, trials=None, **study):
    """Returns its folder. No variant gets a report."""

    def repro(command, environment):
        file = Path(command[-1])
        for name in read_yaml(file)["stages"]["variant"]["foreach"]:
            folders = folders_of(file.parent, name)
            for stage in STAGES[2:]:
                run_stage(stage, load_config(folders.data.parent / "params.yaml"), folders)
            shutil.rmtree(folders.data / "features")

    with patch.object(running, "run_to_end", repro), patch.object(evaluate, "write_report"):
        running.run_study(write_study(workspace, **study), workspace.config, trials)
    return workspace.root / "studies/mine"
