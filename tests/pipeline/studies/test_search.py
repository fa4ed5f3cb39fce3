import re
import shutil

import pytest

from scmm.errors import DivergedError, ScmmError
from scmm.pipeline.config.loading import read_yaml
from scmm.pipeline.studies import search
from scmm.pipeline.studies.plan import plan_study, shipped_studies
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.loop import Trainer
from tests.pipeline.stages.commands import CHECKOUT
from tests.pipeline.studies.studying import KINDS, LINEAR, rows_of_every_kind, run_in_process, search_alone, write_study
from tests.workspace import read_csv

pytestmark = pytest.mark.slow
RATE = {"train.learning_rate": {"float": [0.001, 0.1], "log": True}}
PLUGIN = """\
import scmm
class Scaled(scmm.Model):
    class Options(scmm.Options):
        scale: int = 1
    width = 64
    def forward(self, batch):
        return scmm.Encoding(batch.concatenated() * self.options.scale)
"""


@pytest.fixture
def corpus(workspace):
    (workspace.root / "model.py").write_text(PLUGIN)
    return workspace.table(rows_of_every_kind()).set(LINEAR | KINDS | {"model.plugin.file": "model.py"})


def searched(workspace, trials, ranges=RATE, **more):
    """The lines of trials.csv, without the winners' runs."""
    file = write_study(workspace, variants={"a": {}}, search={"trials": trials, "ranges": ranges, **more})
    search_alone(workspace, file, workspace.root / "studies/mine/trials.csv")
    return read_csv(workspace.root / "studies/mine/trials.csv")


@pytest.mark.parametrize(
    ("ranges", "message"),
    [
        ({}, "nothing to search"),
        ({"train.epochs": 3}, r"search.ranges.train.epochs: this is 3, which is no range. Write \{float"),
        ({"train.epochs": {"low": 1, "high": 3}}, "no range"),
        ({"train": {"epochs": {"int": [1, 3]}}}, "no range"),
        ({"train.epochs": []}, "empty"),
        ({"train.epochs": {"int": [1, 2, 3]}}, "takes the two ends"),
        ({"train.epochs": {"int": [1, 2.5]}}, "integer"),
        ({"train.epochs": {"int": [3, 1]}}, "must come first"),
        ({"train.epochs": {"int": [1, 4], "step": 2}}, "do not end at 4"),
        ({"train.epochs": {"int": [1, 4], "logs": True}}, 'Did you mean "log"'),
        ({"train.epochs": {"float": [1, 4]}}, 'the search of "a", train.epochs: .*integer'),
        ({"train.weight_decay": {"float": [0, 1], "log": True}}, "start above 0"),
        ({"train.input_dropout": {"float": [0, 1]}}, "less than 1"),
        ({"train.learning_rte": [1, 2]}, 'Did you mean "learning_rate"'),
        ({"train.optimizer": ["adam", "sgd"]}, '"sgd" is not a choice'),
        ({"model.scmm.width": {"int": [64, 128]}}, "multiple of heads"),
        ({"model.dag_erc.layers": [1, 2]}, "does not use"),
        ({"text.sbert.model": ["a", "b"]}, "does not use"),
        ({"train.focal.gamma": [1, 2]}, "does not use"),
        ({"model.plugin.options.scale": {"float": [1, 2]}}, '"a", model.plugin.options.scale: .*integer'),
        ({"train.seeds": [0, 1]}, "cannot be searched"),
        ({"corpus.split.seed": [0, 1]}, "cannot be searched"),
        ({"train.patience": [1, 2]}, "sets train.patience, which it also searches"),
        ({"train.label_smoothing": [0, 0.1]}, "every task is continuous"),
        ({"audio.extractor": ["none", "mfcc"]}, "No utterance .* has audio"),
    ],
)
def test_a_mistake_in_a_range_is_found_before_any_trial(corpus, ranges, message):
    variant = {"model.name": "plugin", "train": {"patience": 3, "tasks": ["valence"]}}
    with pytest.raises(ScmmError, match=message):
        run_in_process(corpus, variants={"a": variant}, search={"trials": 1, "ranges": ranges})
    assert not list(corpus.root.glob("studies/**/trials.csv"))


@pytest.mark.parametrize(
    ("study", "message"),
    [
        ({"search": {"ranges": RATE}}, "search.trials: this key needs a value"),
        ({"search": {"trials": 1, "variants": {"b": RATE}}}, '"b", which is no variant'),
        ({"search": {"trials": 1, "ranges": RATE}, "grid": {"train.epochs": [1]}}, "both a grid and a search"),
        ({"trials": 5}, "has none"),
        ({"trials": 0, "search": {"trials": 1, "ranges": RATE}}, "--trials is 0"),
    ],
)
def test_a_mistake_in_a_search_is_named(corpus, study, message):
    with pytest.raises(ScmmError, match=message):
        run_in_process(corpus, variants={"a": {}}, **study)


def test_every_baseline_with_a_width_has_the_same_number_of_ranges():
    tuned = shipped_studies()["tuned-baselines"]
    assert tuned.variants == shipped_studies()["baselines"].variants
    assert {len(tuned.ranges_of(name)) for name in tuned.variants if name != "Linear"} == {6}


@pytest.mark.parametrize(
    ("train", "best"), [({"tasks": ["valence"], "select_by": "mae"}, min), ({"tasks": ["valence", "feelings"]}, max)]
)
def test_only_each_variants_best_trial_on_dev_is_run_over_the_seeds_and_scored_on_test(corpus, train, best, capsys):
    own = {"model.plugin.options.scale": {"int": [2, 8], "step": 3}, "train.task_weights": [{"valence": 2}]}
    folder = run_in_process(
        corpus.set({"train": train}),
        trials=3,
        variants={"a": {}, "b": {"model.name": "plugin"}},
        search={"trials": 50, "ranges": RATE, "variants": {"b": own}},
    )
    trials, table = read_csv(folder / "trials.csv"), read_csv(folder / "table.csv")
    assert [(one["variant"], one["trial"]) for one in trials] == [(name, number) for name in "ab" for number in "123"]
    assert all(one["model.plugin.options.scale"] in ("2", "5", "8") for one in trials[3:])
    for line in table:
        winner = best((one for one in trials if one["variant"] == line["variant"]), key=lambda one: float(one["dev"]))
        variant = folder / "variants" / line["variant"]
        assert read_yaml(variant / "params.yaml")["train"]["learning_rate"] == float(winner["train.learning_rate"])
        scored = read_yaml(variant / "results/metrics_by_seed.json")["dev"]
        first = [
            scored[task][name]["seeds"]["0"] for task, name in zip(scored, line["measure"].split("/"), strict=True)
        ]
        assert float(winner["dev"]) == pytest.approx(sum(first) / len(first)) and line["seeds"] == "2" and line["test"]
    assert sorted(path.name for path in (folder / "variants").iterdir()) == [".gitignore", "a", "b"]
    assert len(re.findall("seed 1.\n", capsys.readouterr().out)) == 2
    assert "a search of 3 trials" in (folder / "table.md").read_text()


def test_a_search_that_was_killed_and_extended_equals_an_unbroken_one(corpus, cache, monkeypatch):
    monkeypatch.setattr(search, "_RANDOM_TRIALS", 2)  # so that scores steer the later trials
    monkeypatch.setenv("SCMM_WORKERS", "1")  # so that the epochs are counted in this process
    unbroken, epochs, train_epoch = searched(corpus, 4), [], Trainer.train_epoch
    shutil.rmtree(cache / "v1/trainings")

    def counted(self, epoch):
        epochs.append(epoch)
        if len(epochs) == 4:
            raise KeyboardInterrupt
        return train_epoch(self, epoch)

    monkeypatch.setattr(Trainer, "train_epoch", counted)
    with pytest.raises(KeyboardInterrupt):
        searched(corpus, 3)
    assert read_csv(corpus.root / "studies/mine/trials.csv") == unbroken[:1]
    assert searched(corpus, 3) == unbroken[:3] and searched(corpus, 4) == unbroken
    assert epochs == [1, 2, 1, 2, 2, 1, 2, 1, 2]
    assert searched(corpus, 1, seed=1)[0]["train.learning_rate"] != unbroken[0]["train.learning_rate"]


def test_no_change_reuses_a_stale_score_and_test_changes_none(corpus):
    def score():
        return searched(corpus, 1)[0]["dev"]

    def with_valence_negated(split):
        return [row | {"valence": -row["valence"]} if row["split"] == split else row for row in rows_of_every_kind()]

    corpus.set({"model.name": "plugin", "train.tasks": ["valence"]})
    scores = [score()]
    corpus.table(with_valence_negated("test"))
    assert score() == scores[0]
    for change in (
        lambda: corpus.table(with_valence_negated("dev")),
        lambda: corpus.set({"train.input_dropout": 0.6}),
        lambda: corpus.set({"text.columns": ["mood"], "model.name": "linear"}),
        lambda: (
            corpus.set({"text.columns": [], "model.name": "plugin"})
            and (corpus.root / "model.py").write_text(
                PLUGIN.replace("batch.concatenated()", "batch.concatenated().sin()")
            )
        ),
    ):
        change()
        scores.append(score())
    assert len(set(scores)) == len(scores)


def test_no_trial_reads_a_test_row(corpus, monkeypatch):
    read, gather = set(), Dataset.gather
    monkeypatch.setattr(Dataset, "gather", lambda self, where: read.update(where.host.ravel()) or gather(self, where))
    searched(corpus, 1)
    assert {rows_of_every_kind()[row]["split"] for row in read - {-1}} == {"train", "dev"}


def test_a_range_of_an_extractors_key_gets_its_own_features(corpus):
    trials = searched(corpus.set({"train.tasks": ["valence"]}), 4, {"text.columns": [[], ["mood"]]})
    assert len({(one["text.columns"], one["dev"]) for one in trials}) == len({one["dev"] for one in trials}) == 2


@pytest.mark.parametrize("train", [{}, {"tasks": ["valence"], "select_by": "mae", "epochs": 1}])
def test_a_trial_that_diverges_fails_alone(corpus, train):
    ranges = {"a": {"train.learning_rate": [1e38, 0.01]}, "b": {"train.learning_rate": [1e38]}}
    study = {"variants": {"a": {}, "b": {}}, "search": {"trials": 3, "variants": ranges}}
    folder = run_in_process(corpus.set({"train": train}), **study)
    trials = read_csv(folder / "trials.csv")
    assert {(one["train.learning_rate"], bool(one["dev"]), "not finite" in one["failure"]) for one in trials} == {
        ("1e+38", False, True),
        ("0.01", True, False),
    }
    assert [line["settings"] for line in read_csv(folder / "table.csv")] == ["train.learning_rate=0.01"]
    assert re.search('"a" diverged in . of its trials. "b" is left out', (folder / "table.md").read_text())
    with pytest.raises(ScmmError, match='Every trial of the reference, "b", diverged'):
        run_in_process(corpus, **study, reference="b")


def test_a_divergence_is_recalled_only_by_a_search_on_the_same_kind_of_device(corpus, monkeypatch):
    """Its cause may pass, as float16's does on a newer GPU."""
    tries = []

    def diverge(*_):
        tries.append(1)
        raise DivergedError("The loss is not finite.")

    def search():
        study = {"variants": {"a": {}}, "search": {"trials": 1, "ranges": {"train.learning_rate": [0.01]}}}
        with pytest.raises(ScmmError, match="Every trial"):
            search_alone(corpus, write_study(corpus, **study), None)
        return len(tries)

    monkeypatch.setattr("scmm.pipeline.training.runs.Trainer.fit", diverge)
    assert [search(), search()] == [1, 1]
    with pytest.raises(DivergedError):
        corpus.set({"train.learning_rate": 0.01, "train.seeds": [0]}).run(
            "configure", "prepare", "extract_text", "train"
        )
    monkeypatch.setattr("scmm.pipeline.training.runs._device_name", lambda _: "another")
    assert [len(tries), search()] == [2, 3]


def test_the_manuals_search_is_valid(workspace):
    page = (CHECKOUT / "docs/studies.md").read_text(encoding="utf-8")
    (block,) = (block for block in re.findall("```yaml\n(.*?)```", page, re.DOTALL) if "search:" in block)
    (workspace.root / "tuned.yaml").write_text(block)
    study = plan_study("tuned.yaml", workspace.config).study
    assert [len(study.ranges_of(name)) for name in study.variants] == [4, 2]
