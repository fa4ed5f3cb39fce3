import json
import re

import numpy as np
import pytest
from scipy.stats import bootstrap

from scmm import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.evaluation.resampling import holm, paired_p_value, resample
from scmm.pipeline.stages import STAGES, run_stage
from scmm.pipeline.studies.plan import plan_study, shipped_studies
from scmm.pipeline.studies.running import folders_of
from scmm.pipeline.studies.tables import write_tables
from tests.workspace import read_csv, text_rows, write_table


def write_study(workspace, **study):
    (workspace.root / "mine.yaml").write_text(json.dumps(study))
    return "mine.yaml"


@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_has_distinct_valid_variants(name):
    plan, study = plan_study(name, recipes()["cmma"].config), shipped_studies()[name]
    assert plan.notes == [] and {trial.variant for trial in plan.trials} == set(study.variants)
    assert len({trial.folder_name for trial in plan.trials}) == len(plan.trials)


def test_variants_that_a_corpus_cannot_tell_apart_are_left_out_with_a_note():
    plan = plan_study("ablation", make_config({"audio": {"extractor": "none"}, "video": {"extractor": "none"}}))
    assert len(plan.trials) == 5 and len(plan.notes) == 6 and plan.trials[0].config.train.seeds == (0, 1, 2)


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"variants": {"a": {"model.scmm.betta": 1}}}, 'variant "a", model.scmm: there is no key "betta"'),
        ({"variants": {"a": None}, "reference": "b"}, 'the reference "b" is no variant'),
        ({"variants": {"a": {"train": {"epochs": 3}}}, "grid": {"train.epochs": [1, 2]}}, "sets a key of the grid"),
        ({"variant": {}}, 'Did you mean "variants"'),
        ({"variants": {"a": {}, "b": {"train.tasks": ["mood"]}}}, "cannot be ranked"),
        ({"variants": {"a": {}}, "grid": {"train.epochs": list(range(1_001))}}, "the limit is 1,000"),
    ],
)
def test_a_mistake_is_found_before_any_work(workspace, study, message):
    with pytest.raises(ScmmError, match=message):
        plan_study(write_study(workspace, **study), workspace.config)


def test_a_study_named_in_chinese_has_a_folder_of_its_own(workspace):
    file = (workspace.root / write_study(workspace, variants={"a": {}})).rename("宽度.yaml")
    assert plan_study(str(file), workspace.config).name == "宽度"


def test_dvc_runs_a_study_and_resumes_it(workspace, capfd):
    assert main(["init", "."]) == 0
    plugin = workspace.root / "model.py"
    # DVC's order varies, so whichever variant comes second fails.
    plugin.write_text(
        "import pathlib, scmm\n"
        f"root = pathlib.Path({str(workspace.root)!r})\n"
        "class Plain(scmm.Model):\n"
        "    width = 64\n"
        "    def forward(self, batch):\n"
        "        assert not ((root / 'stop').exists() and any(root.glob('studies/**/metrics.json')))\n"
        "        return scmm.Encoding(batch.concatenated())\n"
    )
    workspace.table(text_rows()).set({"corpus.root": "corpus"})
    workspace.set({"model": {"name": "plugin", "plugin.file": "model.py"}})
    variants = {"plain": {}, "own $(model)": {"train.learning_rate": 0.002}}
    command = ["study", write_study(workspace, variants=variants)]
    (workspace.root / "stop").touch()
    assert main(command) == 1
    printed = capfd.readouterr()
    started = re.findall("Running stage '.*@(.*)'", printed.out)
    assert "Run it again" in printed.err and sorted(started) == ["own-model", "plain"]
    (workspace.root / "stop").unlink()
    assert main(command) == 0
    assert re.findall("Running stage '.*@(.*)'", capfd.readouterr().out) == started[1:]
    assert {line["variant"] for line in read_csv(workspace.root / "studies/mine/table.csv")} == set(variants)


def test_the_table_ranks_on_dev_and_shows_test_at_the_best_point_alone(workspace):
    workspace.table(text_rows(24)).set({"train.epochs": 6})
    variants = {"50% & $x_1 | <b>": {"model.name": "linear"}, "=SCMM": {}}
    study = write_study(workspace, variants=variants, grid={"train.learning_rate": [1e-6, 0.03]})
    plan = plan_study(study, workspace.config)
    folders = {trial.folder_name: folders_of(workspace.root, trial.folder_name) for trial in plan.trials}
    for trial in plan.trials:
        for stage in STAGES:
            run_stage(stage, trial.config, folders[trial.folder_name])
    markdown = write_tables(plan, folders, workspace.root)
    lines = read_csv(workspace.root / "table.csv")
    assert [line["settings"] for line in lines] == ["train.learning_rate=0.03"] * 2
    assert float(lines[0]["dev"]) >= float(lines[1]["dev"])
    (line,) = (line for line in lines if line["variant"] == "'=SCMM")
    test = json.loads((folders["scmm-0.03"].results / "metrics_by_seed.json").read_text())["test"]["emotion"]
    assert [float(line["test"]), float(line["test_std"])] == pytest.approx([*test["weighted_f1"].values()][:2])
    assert float(line["ci_low"]) <= float(line["test"]) <= float(line["ci_high"]) and 0 < float(line["p"]) <= 1
    assert [list(line) for line in read_csv(workspace.root / "runs.csv")] == [
        ["variant", "settings", "dev", "folder"]
    ] * 4
    assert r"50% & $x_1 \| \<b>" in markdown and "text alone" in markdown
    assert r"50\% \& \$x\_1 $|$ $<$b$>$ &" in (workspace.root / "table.tex").read_text()


def resampled(path, right):
    """`right` is seeds × dialogues × turns."""
    rows = [
        {"id": f"{one}.{turn}", "dialogue": one, "split": "test", "task": "t", "seed": seed, "fold": 0}
        | {"label": "a", "prediction": "a" if is_right else "b"}
        for (seed, one, turn), is_right in np.ndenumerate(right)
    ]
    write_table(path, rows)
    return resample(path, "test", "accuracy")


def test_the_interval_resamples_dialogues_as_scipy_does(tmp_path):
    by_dialogue = np.random.default_rng(0).random(60) < 0.6
    expected = bootstrap([by_dialogue], np.mean, method="percentile", rng=0).confidence_interval
    found = resampled(tmp_path / "p.csv", np.tile(by_dialogue[None, :, None], (1, 1, 10))).interval
    assert found == pytest.approx(expected, abs=0.02) and found[1] - found[0] > 0.2  # rows would give 0.08


def test_the_test_is_paired_and_counts_the_spread_of_seeds(tmp_path):
    def p_value(first, second):
        return paired_p_value(resampled(tmp_path / "a.csv", first), resampled(tmp_path / "b.csv", second))

    base = np.tile((np.arange(80) % 2 == 0)[None, :, None], (3, 1, 4))
    better, one_lucky_seed = base.copy(), base.copy()
    better[:, :20, 0] = one_lucky_seed[0] = True
    assert p_value(base, base) == 1 and p_value(better, base) < 0.01  # though their intervals overlap
    assert p_value(one_lucky_seed, base) == pytest.approx(2 * (2 / 3) ** 3, abs=0.06)
    assert p_value(base[:, :40], base) is None


def test_holms_correction():
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})
