import pickle
import re
import shlex
import subprocess
import sys
import tarfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from sklearn.metrics import f1_score

import scmm
from scmm import ScmmError
from scmm.models.baselines.linear import Linear
from scmm.pipeline.cli import main
from scmm.pipeline.stages import STAGES, evaluate
from tests.pipeline.stages.commands import CHECKOUT
from tests.pipeline.studies.studying import KINDS, LINEAR, rows_of_every_kind, run_in_process
from tests.toy_extractors import Words
from tests.workspace import STEPS, text_rows

pytestmark = pytest.mark.slow
ODD = ["NA", "=1+1", "'tis", "007", "-x", "@a(b)", "nan", 'a,"b"']
TASKS = {"train.tasks": ["emotion", "valence", "feelings"]}
EXTRACTED = STAGES[:-2]


@pytest.fixture
def corpus(workspace, monkeypatch):
    monkeypatch.setattr(evaluate, "write_report", lambda *_: None)
    return workspace.table(rows_of_every_kind()).set(LINEAR | KINDS)


def test_every_kind_of_label_and_prediction_lines_up_with_the_table(corpus, monkeypatch):
    rows = [row | {"id": f"u{number}"} for number, row in enumerate(rows_of_every_kind())]
    for row, odd in zip(rows[8:], ODD, strict=False):
        row |= {"id": odd, "text": odd}
    rows = [row | {"emotion": {"joy": "=(joy)", "anger": "007"}.get(row["emotion"], "7.5")} for row in rows]
    rows[9] |= {"emotion": "", "valence": "", "feelings": ""}
    corpus.table(rows).set(TASKS).set({"corpus.targets.emotion": "class"}).run()
    monkeypatch.chdir("corpus")
    data = scmm.load("..")
    monkeypatch.chdir("/")
    table = data.table
    assert table[["id", "text"]].to_dict("records") == [{"id": row["id"], "text": row["text"]} for row in rows]
    assert list(table["label.emotion"].cat.categories) == list(data.classes["emotion"])
    np.testing.assert_array_equal(table["label.valence"], [float(str(row["valence"]) or "nan") for row in rows])
    assert table["label.feelings"][[0, 1, 9]].tolist() == [(), ("anger", "calm"), None]
    np.testing.assert_array_equal(data.features("text"), Words.extract(Words, table.text))

    def f1(found):
        return f1_score(found.label, found.prediction, average="weighted")

    def micro_f1(found):
        hits = sum(len({*label} & {*answer}) for label, answer in zip(found.label, found.prediction, strict=True))
        return 2 * hits / (found.label.map(len).sum() + found.prediction.map(len).sum())

    for task, measure, score in (
        ("emotion", "weighted_f1", f1),
        ("valence", "mae", lambda found: (found.label - found.prediction).abs().mean()),
        ("feelings", "micro_f1", micro_f1),
    ):
        by_seed = [data.predictions(task, seed) for seed in (0, 1)]
        assert by_seed[0].prediction.isna().equals(table.split == "train") and by_seed[0].id.equals(table.id)
        scores = [score(found[(table.split == "dev") & found.label.notna()]) for found in by_seed]
        assert np.mean(scores) == pytest.approx(data.metrics["dev"][task][measure], abs=1e-6)
    found = data.predictions().dropna()
    assert (found.filter(like="p.").idxmax(axis=1) == "p." + found.prediction.astype(str)).all()


def test_under_cross_validation_a_row_has_the_fold_that_tested_it(corpus):
    data = scmm.load(corpus.set({"corpus.split.folds": 3, "train.seeds": [0]}).run().root)
    table, found = data.table, data.predictions()
    assert all(table.loc[row, f"fold.{fold}"] == "test" for row, fold in found.fold.items())
    assert data.predictions(fold=1).split.fillna("train").equals(table["fold.1"])
    (batch,) = data.loader("dev", fold=2)
    text, rows = data.features("text", 2), batch.rows[batch.valid]
    train = text[table["fold.2"] == "train"]
    expected = (text[rows] - train.mean(0)) / np.where(train.std(0), train.std(0), 1)
    assert sorted(rows.tolist()) == list(table.index[table["fold.2"] == "dev"])
    np.testing.assert_allclose(batch.features["text"][batch.valid], expected.clip(-6, 6), atol=1e-5)
    corpus.set({"evaluate.splits": ["dev"]}).run("evaluate")
    with pytest.raises(ScmmError, match="fold=0"):
        scmm.load().predictions()


def test_a_batch_is_the_one_that_the_model_got(corpus, monkeypatch):
    rows = rows_of_every_kind()
    rows[9]["text"] = ""
    corpus.table(rows[:-6] + rows[-4:]).set(TASKS | {"evaluate.splits": ["dev"]})
    seen, forward = [], Linear.forward
    monkeypatch.setattr(Linear, "forward", lambda self, batch: seen.append(batch) or forward(self, batch))
    data = scmm.load(corpus.run().root)
    (batch,) = data.loader("dev")
    assert isinstance(batch, scmm.Batch) and not batch.valid.all() and not data.present("text")[9]
    for name in ("features", "present", "valid", "speakers", "speaker_count"):
        torch.testing.assert_close(getattr(batch.to("cpu"), name), getattr(seen[-1], name))
    labels = data.table.loc[batch.rows[batch.valid].tolist()]
    assert batch.labels["emotion"][batch.valid].tolist() == labels["label.emotion"].cat.codes.tolist()
    assert batch.labels["valence"][batch.valid].tolist() == labels["label.valence"].tolist()
    assert batch.labels["feelings"][~batch.valid].isnan().all() and batch.to("meta").labels["valence"].is_meta


def test_steps_are_standardised_on_train_and_come_through_workers(corpus):
    corpus.set({"text.plugin": {"file": STEPS, "name": "Letters"}})
    with pytest.raises(ScmmError, match=r"Set text\.steps"):
        scmm.load(corpus.run(*EXTRACTED).root).steps("text")
    corpus.table([row | {"text": row["text"] + " so" * (number % 3)} for number, row in enumerate(text_rows())])
    data = scmm.load(corpus.set({"corpus.targets": {}, "text.steps": 8}).run(*EXTRACTED).root)
    own = [np.array([[len(word), ord(word[-1])] for word in text.split()]) for text in data.table.text]
    assert [one.tolist() for one in data.steps("text")] == [one.tolist() for one in own]
    train = np.concatenate([own[row] for row in data.table.index[data.table.split == "train"]])
    loader = data.loader("test", batch_size=2, num_workers=1)
    pickle.dumps(loader.collate_fn)  # as for spawned workers
    for batch in loader:
        for row, found, length in zip(batch.rows[0], batch.steps["text"][0], batch.lengths["text"][0], strict=True):
            np.testing.assert_allclose(found[:length], (own[row] - train.mean(0)) / train.std(0), atol=1e-5)
            assert not found[length:].any()
    assert len(loader) == 2 and not next(iter(data.loader("test", steps=False))).steps


def test_shuffling_follows_the_generator_and_loses_no_dialogue(corpus):
    data = scmm.load(corpus.run(*EXTRACTED).root)

    def epochs():
        loader = data.loader("train", batch_size=4, shuffle=True, generator=torch.Generator().manual_seed(0))
        return [[row for batch in loader for row in batch.rows[batch.valid].tolist()] for _ in range(2)]

    first, second = epochs()
    assert [first, second] == epochs() and first != second
    assert sorted(first) == sorted(second) == list(data.table.index[data.table.split == "train"])


def test_what_is_not_there_is_explained(corpus):
    def refused(message, ask):
        with pytest.raises(ScmmError, match=message):
            ask(scmm.load(corpus.root))

    refused("manifest.parquet yet. Run `dvc repro`", lambda data: data.table)
    assert len(scmm.load(corpus.run("prepare").root).table) == 48
    refused("text.safetensors yet", lambda data: data.loader("train"))
    refused("predictions.csv yet", lambda data: data.predictions())
    corpus.run()
    refused("without audio", lambda data: data.features("audio"))
    refused('Did you mean "text"', lambda data: data.features("txt"))
    refused("no fold 1", lambda data: data.loader("dev", 1))
    refused("train, dev, test", lambda data: data.loader("valid"))
    refused("no task 'mood'", lambda data: data.predictions("mood"))
    refused("no seed 7 here.* 0, 1", lambda data: data.predictions(seed=7))
    refused("scmm.Predictor", lambda _: scmm.load("data/model"))
    refused("has no params.yaml", lambda _: scmm.load("corpus"))
    refused("does not exist", lambda _: scmm.load("nowhere"))
    for rows in ([row | {"emotion": row["mood"]} for row in rows_of_every_kind()], rows_of_every_kind(16)):
        corpus.table(rows).run("prepare")
        refused("another manifest", lambda data: data.predictions())
    refused("another manifest", lambda data: data.features("text"))


def test_a_released_workspace_opens_without_torch(tmp_path):
    with tarfile.open(CHECKOUT / "tests/releases/d1e402e.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    script = (
        "import sys, scmm; assert 'pandas' not in sys.modules; data = scmm.load('bilstm');"
        "data.table, data.metrics, data.features('audio'), data.predictions(); assert 'torch' not in sys.modules"
    )
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)
    data, stored = scmm.load(tmp_path / "bilstm"), pd.read_csv(tmp_path / "bilstm/results/predictions.csv")
    found = data.predictions("mood", 1).dropna()
    assert found["p.good"].tolist() == pytest.approx(stored.query("task == 'mood' and seed == 1")["p.good"].tolist())
    assert list(next(iter(data.loader("test"))).features) == ["text", "audio", "video"]


def test_a_study_opens_with_each_variant_at_its_best_point(corpus, monkeypatch):
    variants = {"=NA()": {}, "NA": {"text.columns": ["mood"]}}
    corpus.set({"train.tasks": ["valence"], "text.plugin.file": "toys.py"})
    Path("toys.py").write_bytes((CHECKOUT / "tests/toy_extractors.py").read_bytes())
    study = scmm.load(run_in_process(corpus, variants=variants, grid={"train.learning_rate": [1e-9, 0.03]}))
    assert study.variants.keys() == variants.keys() and len(study.trials) == 4
    for row in study.table.itertuples():
        assert study.variants[row.variant].metrics["test"]["valence"]["pearson"] == pytest.approx(row.test)
    with pytest.raises(ScmmError, match="does not keep") as refusal:
        study.variants["NA"].features("text")
    _, folder, _, root, _, *arguments = shlex.split(str(refusal.value).rpartition(": ")[2])
    monkeypatch.chdir(folder)
    monkeypatch.setenv(*root.split("=", 1))
    assert main(arguments) == 0 and study.variants["NA"].features("text").shape == (48, 128)
    (study.folder / "table.csv").unlink()
    with pytest.raises(ScmmError, match="has not finished"):
        _ = scmm.load(study.folder).variants


def test_the_manuals_examples_run_as_written(corpus):
    corpus.table(text_rows(24)).set({"corpus.targets": {}}).run()
    search = {"trials": 1, "ranges": {"train.weight_decay": [0.1]}}
    run_in_process(corpus, variants={"wide": {}}, search=search).rename("studies/widths")
    page, names = (CHECKOUT / "docs/python.md").read_text(encoding="utf-8"), {}
    exec("\n".join(re.findall("```python\n(.*?)```", page, re.DOTALL)), names)
    assert (names["table"].mine == names["labels"])[names["dev"]].mean() > 0.7
    assert names["study"].trials["train.weight_decay"].tolist() == [0.1]
