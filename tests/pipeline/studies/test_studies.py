import json
import re
import sys

import numpy as np
import psutil
import pytest
from scipy.stats import bootstrap, ttest_1samp

from scmm import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import make_config, merged
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.evaluation.resampling import holm, paired_p_value, resample
from scmm.pipeline.stages import STAGES, evaluate, run_stage
from scmm.pipeline.storage.files import write_json
from scmm.pipeline.studies import completing
from scmm.pipeline.studies.plan import plan_study, shipped_studies
from scmm.pipeline.studies.running import run_study
from scmm.pipeline.studies.runs import folders_of
from scmm.pipeline.targets.single_label import SingleLabel
from tests.pipeline.extraction.processes import has_ended, wait_until
from tests.pipeline.studies.studying import run_in_process, write_study, write_tables
from tests.raw_corpus import PLUGINS
from tests.workspace import UNDRAWN, read_csv, text_rows, write_table


@pytest.mark.parametrize("name", shipped_studies())
def test_a_shipped_study_has_distinct_valid_variants(name):
    base = recipes()["cmma"].config
    if name.endswith("baselines"):
        base = make_config(merged(base.model_dump(mode="json"), {"audio.steps": 8}))
    plan, study = plan_study(name, base), shipped_studies()[name]
    assert plan.notes == [] and {trial.variant for trial in plan.trials} == set(study.variants)
    assert len({trial.folder_name for trial in plan.trials}) == len(plan.trials)


@pytest.mark.parametrize("settings", [{}, {"video": {"extractor": "none", "steps": 8}}])
def test_mult_is_left_out_with_a_note_where_there_are_no_steps(settings):
    plan = plan_study("baselines", make_config(settings))
    assert [note.partition(".")[0] for note in plan.notes] == ['"MulT" is left out, since it needs steps']
    assert {trial.variant for trial in plan.trials} == set(shipped_studies()["baselines"].variants) - {"MulT"}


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
        ({"variants": {"a": {}}, "grid": {"train.seeds": [0, 1]}}, "the grid changes train.seeds"),
    ],
)
def test_a_mistake_is_found_before_any_work(workspace, study, message):
    with pytest.raises(ScmmError, match=message):
        run_study(write_study(workspace, **study), workspace.config)
    assert not (workspace.root / "studies").exists()


def test_a_shipped_study_of_extractors_refuses_a_model_that_reads_raw_input():
    config = make_config({"model": {"name": "plugin", "plugin": {"file": str(PLUGINS), "name": "Listener"}}})
    with pytest.raises(ScmmError, match="reads text and audio raw"):
        plan_study("pride-love", config)
    assert plan_study("ablation", config).trials  # it names SCMM


def test_a_study_named_in_chinese_keeps_its_name(workspace):
    file = (workspace.root / write_study(workspace, variants={"a": {}})).rename("宽度.yaml")
    assert plan_study(str(file), workspace.config).name == "宽度"


@pytest.mark.slow
def test_a_study_resumes_and_does_again_only_what_has_changed(workspace, capsys, monkeypatch):
    monkeypatch.setattr(evaluate, "write_report", lambda *_: None)
    monkeypatch.setattr("scmm.pipeline.studies.page._drawn", lambda *_: UNDRAWN)
    (workspace.root / "model.py").write_text(
        "import pathlib, scmm\n"
        "class Plain(scmm.Model):\n"
        "    width = 64\n"
        "    def forward(self, batch):\n"
        "        assert not (pathlib.Path('stop').exists() and self.epoch == 3)\n"
        "        return scmm.Encoding(batch.concatenated())\n"
    )
    workspace.table(text_rows()).set({"model": {"name": "plugin", "plugin.file": "model.py"}, "corpus.root": "corpus"})
    variants = {"plain": {}, "own $(model)": {"train.epochs": 3}}

    def epochs_and_evaluations():
        assert main(["study", write_study(workspace, variants=variants, settings={"train.seeds": [0]})]) == 0
        printed = capsys.readouterr().out
        return re.findall(r"epoch +(\d)  loss", printed), re.findall("Results are in .*/(.*)/results", printed)

    (workspace.root / "stop").touch()
    assert main(["study", write_study(workspace, variants=variants, settings={"train.seeds": [0]})]) == 1
    assert "model.py, line 5: AssertionError" in capsys.readouterr().err
    (workspace.root / "stop").unlink()
    assert epochs_and_evaluations() == (["3"], ["plain", "own-model"])
    assert {line["variant"] for line in read_csv(workspace.root / "studies/mine/table.csv")} == set(variants)
    assert epochs_and_evaluations() == ([], [])
    (workspace.root / "studies/mine/variants/plain/results/predictions.csv").write_text("damaged")
    assert epochs_and_evaluations() == ([], ["plain"])
    variants["own $(model)"] = {"train.epochs": 1}
    assert epochs_and_evaluations() == (["1"], ["own-model"])
    assert not [*workspace.root.glob("studies/**/features"), *workspace.root.glob("data/.runs/*")]


@pytest.mark.slow
def test_a_run_whose_plugin_was_edited_meanwhile_is_not_taken_for_the_earlier_plugins(workspace, monkeypatch):
    source = "import scmm\nclass Plain(scmm.Model):\n    width = 64\n    def forward(self, batch):\n"
    source += "        return scmm.Encoding(batch.concatenated() * 1)\n"
    (plugin := workspace.root / "model.py").write_text(source)
    workspace.table(text_rows()).set({"model": {"name": "plugin", "plugin.file": "model.py"}, "train.epochs": 1})
    study, extract_all = {"variants": {"a": {}}, "settings": {"train.seeds": [0]}}, completing.extract_all
    with monkeypatch.context() as patch:
        edited = source.replace("* 1", "* 0")
        patch.setattr(completing, "extract_all", lambda *given: plugin.write_text(edited) and extract_all(*given))
        run_in_process(workspace, **study)
    plugin.write_text(source)
    assert (run_in_process(workspace, **study) / "variants/a/data/model/plugin.py").read_text() == source


def tables_of(workspace, scores, dialogues=2, **study):
    """The Markdown of a study whose trials, in the plan's order, had these (dev, test) scores."""
    plan = plan_study(write_study(workspace, settings={"train.seeds": [0]}, **study), workspace.config)
    folders = {trial.folder_name: folders_of(workspace.root, trial.folder_name) for trial in plan.trials}
    for trial, pair in zip(folders.values(), scores, strict=True):
        scored = ({"mean": score, "seeds": {0: score}, "folds": {0: [score]}} for score in pair)
        dev, test = ({"emotion": {"weighted_f1": one}} for one in scored)
        write_json(trial.results / "metrics_by_seed.json", {"caveats": [], "dev": dev, "test": test})
        run = {"seed": 0, "fold": 0, "parameters": 1_200, "device": "cpu", "history": [{"seconds": 3}]}
        write_json(trial.model / "runs.json", [run])
        write_json(trial.model / "model.json", {"classes": {"emotion": ["a", "b"]}})
        write_predictions(trial.results / "predictions.csv", np.ones((1, dialogues, 2)))
    return write_tables(plan, workspace.root)


def test_the_table_ranks_on_dev_and_shows_test_at_the_best_point_alone(workspace):
    scores = [(0.5, 0.9), (0.6, 0.4), (0.7, 0.3), (0.2, 0.8)]
    variants = {"a": {}, "b": {"model.name": "linear"}}
    markdown = tables_of(workspace, scores, variants=variants, grid={"train.epochs": [1, 2]})
    rows = read_csv(workspace.root / "table.csv")
    assert [[row[name] for name in ("variant", "settings", "dev", "test", "p", "parameters")] for row in rows] == [
        ["b", "train.epochs=1", "0.7", "0.3", "1.0", "1200"],
        ["a", "train.epochs=2", "0.6", "0.4", "", "1200"],
    ]
    assert "-10.00" in markdown and "90.00" not in markdown and "80.00" not in markdown
    assert "Weighted F1 in %" in markdown
    assert "With one seed, the interval and the test are over dialogues alone" in markdown and "±" not in markdown


def test_one_dialogue_gives_no_interval_and_no_p_and_the_caption_says_so(workspace):
    markdown = tables_of(workspace, [(0.6, 0.5), (0.5, 0.4)], 1, variants={"a": {}, "b": {"model.name": "linear"}})
    rows = read_csv(workspace.root / "table.csv")
    assert {row[name] for row in rows for name in ("ci_low", "ci_high", "p", "p_holm")} == {""}
    assert [line.count("n/a") for line in markdown.splitlines()[2:4]] == [1, 3]
    assert 'no interval for "a", "b", since test has too few dialogues. There is no p for "b", since' in markdown


def test_the_caption_gives_the_true_reason_for_a_missing_interval_or_p(workspace):
    workspace.set({"corpus.targets": {"emotion": "continuous"}, "train.select_by": "mae"})
    variants = {"exact": {}, "elsewhere": {"model.name": "linear"}}
    plan = plan_study(write_study(workspace, settings={"train.seeds": [0]}, variants=variants), workspace.config)
    for trial, dialogues in zip(plan.trials, (8, 9), strict=True):
        folders = folders_of(workspace.root, trial.folder_name)
        scores = {"emotion": {"mae": {"mean": 0, "seeds": {0: 0}, "folds": {0: [0]}}}}
        write_json(folders.results / "metrics_by_seed.json", {"caveats": [], "dev": scores, "test": scores})
        run = {"seed": 0, "fold": 0, "parameters": 1, "device": "cpu", "history": []}
        write_json(folders.model / "runs.json", [run])
        write_json(folders.model / "model.json", {"classes": {"emotion": []}, "kinds": {"emotion": "continuous"}})
        write_predictions(folders.results / "predictions.csv", np.ones((1, dialogues, 2)), "12")
    markdown = write_tables(plan, workspace.root)
    assert 'no interval for "exact", "elsewhere", since the score is at its measure\'s limit.' in markdown
    assert 'no p for "elsewhere", since the reference was scored on other rows' in markdown
    assert "too few" not in markdown


@pytest.mark.parametrize(
    ("names", "markdown", "latex"),
    [
        (["007", "1e5"], ["007", "1e5"], ["007", "1e5"]),
        (["50% & $x_1 | <b>", "NA"], [r"50% & $x_1 \| \<b>", "NA"], [r"50\% \& \$x\_1 $|$ \ensuremath{<}b", "NA"]),
        (["[β]\n*", "a\\b"], [r"\[β] \*", r"a\\b"], [r"{[}$\beta$] {*}", r"a\textbackslash{}b"]),
    ],
)
def test_a_variants_name_stays_text_in_each_table(workspace, names, markdown, latex):
    variants = dict(zip(names, [{}, {"model.name": "linear"}], strict=True))
    rows = tables_of(workspace, [(0.6, 0.5), (0.5, 0.5)], variants=variants).splitlines()[2:4]
    assert [row.split(" | ")[0].strip("| ") for row in rows] == markdown
    assert all(f"\n {name}" in (workspace.root / "table.tex").read_text() for name in latex)
    assert [row["variant"] for row in read_csv(workspace.root / "table.csv")] == names


@pytest.mark.slow
def test_the_table_has_the_scores_that_the_stages_wrote(workspace, monkeypatch):
    monkeypatch.setattr(evaluate, "write_report", lambda *_: None)
    workspace.table(text_rows(24)).set({"train.epochs": 6})
    variants = {"linear": {"model.name": "linear"}, "=SCMM": {}}
    study = write_study(workspace, variants=variants, grid={"train.learning_rate": [1e-6, 0.03]})
    plan = plan_study(study, workspace.config)
    folders = {trial.folder_name: folders_of(workspace.root, trial.folder_name) for trial in plan.trials}
    for trial in plan.trials:
        for stage in STAGES:
            run_stage(stage, trial.config, folders[trial.folder_name])
    markdown = write_tables(plan, workspace.root)
    lines = read_csv(workspace.root / "table.csv")
    assert [line["settings"] for line in lines] == ["train.learning_rate=0.03"] * 2
    (line,) = (line for line in lines if line["variant"] == "'=SCMM")
    test = json.loads((folders["scmm-0.03"].results / "metrics_by_seed.json").read_text())["test"]["emotion"]
    assert [float(line["test"]), float(line["test_std"])] == pytest.approx([*test["weighted_f1"].values()][:2])
    assert float(line["ci_low"]) <= float(line["test"]) <= float(line["ci_high"]) and 0 < float(line["p"]) <= 1
    assert [list(line) for line in read_csv(workspace.root / "runs.csv")] == [
        ["variant", "settings", "dev", "folder"]
    ] * 4
    assert "text alone" in markdown


def write_predictions(path, right, classes="ab"):
    """`right` is seeds × dialogues × turns."""
    rows = [
        {"id": f"{one}.{turn}", "dialogue": one, "split": "test", "task": "emotion", "seed": seed, "fold": 0}
        | {"label": classes[0], "prediction": classes[not is_right]}
        for (seed, one, turn), is_right in np.ndenumerate(right)
    ]
    write_table(path, rows)


def resampled(path, right, classes="ab"):
    write_predictions(path, right, classes)
    return resample(path, "test", {SingleLabel("emotion", tuple(classes)): "accuracy"})


@pytest.mark.parametrize("classes", [("NA", "None"), ("007", "7")])
def test_classes_that_look_missing_or_numeric_are_read_as_text(tmp_path, classes):
    assert resampled(tmp_path / "p.csv", np.tile([True, False], (1, 5, 1)), classes).score == 0.5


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
    assert p_value(one_lucky_seed, base) == pytest.approx(ttest_1samp([1, 0.5, 0.5], 0.5).pvalue, abs=0.01)
    assert p_value(base[:, :40], base) is None


def test_holms_correction():
    assert holm({"a": 0.04, "b": 0.01, "c": 0.03}) == pytest.approx({"a": 0.06, "b": 0.03, "c": 0.06})


@pytest.mark.slow
def test_kill_9_ends_all_of_a_studys_processes(workspace, small_demo):
    changes = {"text.extractor": "none", "video.extractor": "none", "audio.plugin.options.pause": 600}
    workspace.set({"corpus.root": str(small_demo), **changes})
    command = [sys.executable, "-m", "scmm", "study", write_study(workspace, variants={"a": {}})]
    (workspace.root / "model.py").write_text(
        "import subprocess, scmm\n"
        "subprocess.Popen(['sleep', '60'])\n"
        "class Plain(scmm.Model):\n"
        "    def forward(self, batch): ...\n"
    )
    workspace.set({"model": {"name": "plugin", "plugin.file": "model.py"}})
    with psutil.Popen(command) as study:
        (sleeper,) = wait_until(lambda: [one for one in study.children(recursive=True) if one.name() == "sleep"])
        wait_until(lambda: len(sleeper.parent().children()) > 1)  # and a worker
        processes = study.children(recursive=True)
        study.kill()
    assert wait_until(lambda: all(map(has_ended, processes)), 10)
