"""Runs a study in this process."""

import json
import random
from contextlib import nullcontext
from unittest.mock import patch

from scmm.pipeline.stages import evaluate
from scmm.pipeline.studies import running
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.tables import write_main_table
from tests.workspace import UNDRAWN, text_rows, write_table

LINEAR = {"model.name": "linear", "train.seeds": [0, 1], "train.learning_rate": 0.03}
KINDS = {"corpus.targets": {"valence": "continuous", "feelings": "multilabel"}}
HOSTILE = r"""</script><img src=x onerror=alert(1)> \input{absent} 100% $x^_ & #1 ~|`a` *b* "é" 中😀 ^^5c"""


def write_study(workspace, **study):
    (workspace.root / "mine.yaml").write_text(json.dumps(study, ensure_ascii=False), encoding="utf-8")
    return "mine.yaml"


def write_tables(plan, folder):
    return write_main_table(Standing.of(plan, folder))


def rows_of_every_kind(dialogues=12):
    """Its text gives most of each label away."""
    return [
        row
        | {"valence": {"joy": 2, "anger": -1, "fear": 0}[row["emotion"]] + number * 7 % 5 / 2}
        | {"feelings": "none" if number % 7 == 0 else row["emotion"] + ";calm" * (number % 5 < 2)}
        for number, row in enumerate(text_rows(dialogues))
    ]


def run_in_process(workspace, trials=None, charts=False, **study):
    """Returns its folder. No variant gets a report, and the page has its charts only where a test asks."""
    with (
        patch.object(evaluate, "write_report"),
        nullcontext() if charts else patch("scmm.pipeline.studies.page._drawn", return_value=UNDRAWN),
    ):
        running.run_study(write_study(workspace, **study), workspace.config, trials)
    return workspace.root / "studies/mine"


def search_alone(workspace, file, listing):
    """Without the winners' runs."""
    plan = running.plan_study(file, workspace.config)
    with running._at_work() as (workers, scratch):
        running._searched(plan, running._searches(plan, scratch), workers, scratch, listing)


def answers(rows, task="emotion", right=0.6, seed=0):
    """A system's: that share of the rows get their own label, and the others any row's."""
    draw, others = random.Random(seed), rows_of_every_kind()
    return [
        {"id": row["id"], "prediction": (row if draw.random() < right else draw.choice(others))[task]} for row in rows
    ]


def outside_study(workspace, files, **study):
    """Runs a study of these lines of answers, by variant."""
    for number, lines in enumerate(files.values()):
        write_table(workspace.root / f"{number}.csv", lines)
    variants = {name: {"predictions": f"{number}.csv"} for number, name in enumerate(files)}
    return run_in_process(workspace, variants=variants, **study)
