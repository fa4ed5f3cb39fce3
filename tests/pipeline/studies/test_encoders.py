"""Studies of variants with a fitted encoder."""

import json

import pytest
from safetensors.numpy import load_file

import scmm
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.studies.plan import plan_study
from scmm.pipeline.studies.runs import runs_of
from tests.pipeline.studies.studying import LINEAR, run_in_process, write_study, write_tables
from tests.workspace import read_csv, text_rows

BILSTM = {"text.extractor": "bilstm", "text.bilstm": {"embedding": 8, "hidden": 8, "epochs": 1}}


@pytest.fixture
def corpus(workspace, monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    return workspace.table(text_rows(16)).set(LINEAR | BILSTM | {"train.epochs": 1})


def read(path):
    return json.loads(path.read_text())


def test_every_fitted_extractor_gets_each_seed_on_top_of_its_own(workspace):
    settings = {
        "text": {"extractor": ["sbert", "bilstm", "finetuned"], "bilstm": {"seed": 10}},
        "audio": {"extractor": "finetuned"},
        "train": {"seeds": [3, 5]},
    }
    plan = plan_study(write_study(workspace, variants={"a": {}}), make_config(settings))
    configs = [run.config for run in runs_of(plan.trials[0], plan.study)]
    seeds = [
        (one.train.seeds, one.text.bilstm.seed, one.text.finetuned.seed, one.audio.finetuned.seed) for one in configs
    ]
    assert seeds == [((3,), 13, 3, 3), ((5,), 15, 5, 5)]


@pytest.mark.slow
def test_each_seed_fits_its_own_encoder_whose_size_and_time_count(corpus):
    folder = run_in_process(corpus, variants={"alone": {}, "listed": {"text.extractor": ["plugin", "bilstm"]}})
    study, markdown = scmm.load(folder), (folder / "table.md").read_text()
    table = study.table.set_index("variant")
    assert "fitted with one seed" not in markdown and "Each seed fitted its own" in markdown
    assert 0 < table.p["listed"] <= 1 and table.seeds.tolist() == [2, 2]
    for name, encoder in (("alone", "extractors/text"), ("listed", "extractors/text/bilstm")):
        runs = [folder / f"variants/{name}_seed{seed}" for seed in (0, 1)]
        models = [run / "data/model" for run in runs]
        files = [next((model / encoder).glob("fold0/*.safetensors")) for model in models]
        assert files[0].read_bytes() != files[1].read_bytes()
        scores = [scmm.load(run).metrics["test"]["emotion"]["weighted_f1"] for run in runs]
        assert table.test[name] == pytest.approx(sum(scores) / 2)
        assert study.variants[name].predictions(seed=1).equals(scmm.load(runs[1]).predictions())
        networks = [read(model / "runs.json")[0] for model in models]
        fits = [read(model / encoder / "fits.json")[0] for model in models]
        assert fits[0]["parameters"] >= sum(weight.size for weight in load_file(files[0]).values()) > 0
        assert table.parameters[name] == networks[0]["parameters"] + fits[0]["parameters"]
        seconds = [one["seconds"] for one in (*fits, *(network["history"][0] for network in networks))]
        assert table.training_seconds[name] == pytest.approx(sum(seconds) / 2, abs=0.006)

    untimed = folder / "variants/alone_seed1/data/model/extractors/text/fits.json"
    untimed.write_text(json.dumps([read(untimed)[0] | {"seconds": None}]))
    assert 'There is no time for "alone", since' in write_tables(plan_study("mine.yaml", corpus.config), folder)
    assert [row["variant"] for row in read_csv(folder / "table.csv") if not row["training_seconds"]] == ["alone"]


@pytest.mark.slow
def test_a_shared_encoder_leaves_a_p_only_where_the_reference_has_the_same(corpus, capsys):
    variants = {
        "reference": {},
        "same": {"train.learning_rate": 0.1},
        "other": {"text.bilstm.seed": 1},
        "frozen": {"text.extractor": "plugin"},
    }
    folder = run_in_process(corpus, variants=variants, share_encoder=True)
    assert capsys.readouterr().out.count(": fitting") == 2
    rows = read_csv(folder / "table.csv")
    assert [row["variant"] for row in rows if row["p"]] == ["same"] and all(row["ci_low"] for row in rows)
    assert all(row["p"] == row["p_holm"] for row in rows)
    caption = (folder / "table.md").read_text().splitlines()[-1]
    assert "the fitted encoder differs from the reference's" in caption and "fitted with one seed" in caption
