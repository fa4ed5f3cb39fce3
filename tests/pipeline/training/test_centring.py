"""`train.centre_by: speaker`."""

import numpy as np
import pandas as pd
import pytest

import scmm
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.cli import main
from scmm.pipeline.training.centring import centred
from tests.pipeline.training.generated import caveats, with_vectors
from tests.workspace import text_rows, write_table

pytestmark = pytest.mark.slow
CENTRED = {"train.centre_by": "speaker", "model.name": "linear"}


def test_vectors_and_steps_lose_the_mean_of_their_speaker_in_their_split():
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"speaker": random.choice(["Ann", "ann", "Bob"], 40), "split": random.choice(["train", "test"], 40)}
    )
    lengths = random.integers(4, size=40)
    vectors, steps = (
        np.float32(random.normal(size=(40, 2)) * (lengths > 0)[:, None]),
        np.float32(random.normal(size=(lengths.sum(), 3))),
    )
    manifest = Manifest([Utterance("", row.split, "", 0, row.speaker) for row in table.itertuples()], {})
    found = centred({"audio": Features(vectors, lengths > 0, Steps(steps, lengths))}, manifest, 0)["audio"]
    groups = (table.speaker.str.lower() + table.split).to_numpy()

    def by_pandas(values, keys):
        return values - pd.DataFrame(values).groupby(keys).transform("mean").to_numpy()

    np.testing.assert_allclose(
        found.vectors[lengths > 0], by_pandas(vectors[lengths > 0], groups[lengths > 0]), atol=1e-6
    )
    np.testing.assert_allclose(found.steps.read(np.arange(40)), by_pandas(steps, groups.repeat(lengths)), atol=1e-6)
    assert not found.vectors[lengths == 0].any()


def test_it_undoes_an_offset_for_each_speaker_and_the_results_say_so(workspace):
    random = np.random.default_rng(0)
    labels, speakers = random.integers(2, size=240), np.arange(240) % 12
    audio = labels[:, None] + random.normal(0, 9, (12, 8))[speakers] + random.normal(0, 0.2, (240, 8))
    with_vectors(workspace, labels, [f"s{one}" for one in speakers[:-1]] + ["newcomer"], audio=audio)
    workspace.set({"model.name": "linear", "train": {"epochs": 10, "learning_rate": 0.05}}).run()
    assert workspace.metrics["test"]["emotion"]["accuracy"] < 0.75 and "centred" not in caveats(workspace)
    assert workspace.set(CENTRED).run().metrics["test"]["emotion"]["accuracy"] > 0.95
    assert workspace.metrics["test"]["emotion"]["centred_by_speaker"] == 1
    assert pd.read_csv("results/per_class.csv").centred_by_speaker.all()
    assert "1 rows are their speaker's only one" in caveats(workspace)
    assert "centred by speaker" in (workspace.folders.results / "report.html").read_text()


def test_score_centres_as_evaluate_does_and_predict_needs_speakers(workspace, capsys):
    workspace.table(text_rows()).set(CENTRED).run()
    assert main(["score", "corpus", "--model", "data/model", "--output", "out"]) == 0
    scored, evaluated = (
        pd.read_csv(f"{folder}/predictions.csv").query("split == 'test'") for folder in ("out", "results")
    )
    np.testing.assert_allclose(scored["p.joy"], evaluated["p.joy"], atol=1e-6)
    assert capsys.readouterr().out.count("centred by speaker") == 2
    write_table(workspace.root / "new.csv", [{"text": "joy", "speaker": "Ann"}, {"text": "fear"}])
    with pytest.raises(scmm.ScmmError, match="1 of the 2 rows have none"):
        scmm.Predictor("data/model").predict("new.csv")


def test_it_is_refused_for_a_row_without_a_speaker_and_with_causal(workspace):
    rows = text_rows()
    rows[5]["speaker"] = ""
    with pytest.raises(scmm.ScmmError, match="1 of the 48 rows have none, such as d1_1"):
        workspace.table(rows).set(CENTRED).run("prepare")
    with pytest.raises(scmm.ScmmError, match="which causal forbids"):
        workspace.set({"train.causal": True})
