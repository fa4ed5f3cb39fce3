"""Further columns are read or asked for, and each output says what the model was trained on."""

import numpy as np
import pytest

import scmm
from scmm.pipeline.cli import main
from tests.pipeline.prediction.conftest import evaluated, shares
from tests.workspace import NO_MEDIA, STEPS, text_rows, write_table

pytestmark = pytest.mark.slow


def test_online_use_reads_further_columns_or_refuses(recorded):
    recorded.set(NO_MEDIA).set({"text.columns": ["mood"], "train.causal": True}).run()
    talk = scmm.Predictor("data/model").online()
    with pytest.raises(scmm.ScmmError, match='column "mood"'):
        talk.add("joy")
    live = [talk.add(row["text"], row["speaker"], columns={"Mood": row["mood"]}) for row in recorded.turns]
    np.testing.assert_allclose(shares(live), evaluated(recorded), atol=1e-5)
    write_table(recorded.root / "new.csv", [{"text": "joy"}])
    with pytest.raises(scmm.ScmmError, match='column "mood"'):
        scmm.Predictor("data/model").predict("new.csv")
    write_table(recorded.root / "new.csv", [{"text": "joy", "mood": ""}])
    unknown = scmm.Predictor("data/model").online().add("joy", columns={"mood": None})
    np.testing.assert_allclose(shares(scmm.Predictor("data/model").predict("new.csv")), shares([unknown]), atol=1e-5)


def test_mult_reads_further_columns(workspace):
    rows = [row | {"text": "the same words", "hint": row["emotion"]} for row in text_rows(24)]
    text = {"plugin": {"file": STEPS, "name": "Letters"}, "steps": 3, "columns": ["hint"]}
    train = {"epochs": 15, "learning_rate": 0.01, "batch_size": 2, "input_dropout": 0}
    workspace.table(rows).set({"text": text, "model": {"name": "mult", "mult.layers": 1}, "train": train}).run()
    assert workspace.metrics["test"]["emotion"]["accuracy"] == 1
    found = scmm.Predictor("data/model").predict("corpus/utterances.csv")
    assert [one.labels["emotion"] for one in found] == [row["emotion"] for row in rows]


def outputs(workspace, capsys):
    (workspace.root / "talk.srt").write_text("1\n00:00:00,000 --> 00:00:01,000\nAnn: joy\n")
    command = ["predict", str(workspace.recording), "--model", "data/model", "--transcript", "talk.srt"]
    for suffix in ("csv", "json", "vtt", "html", "srt"):
        assert main([*command, "--output", f"out.{suffix}"]) == 0
        yield suffix, (workspace.root / f"out.{suffix}").read_text()
    capsys.readouterr(), main(command)
    yield "screen", "".join(capsys.readouterr())


def test_outputs_name_the_corpus(recorded, capsys):
    found = dict(outputs(recorded.set(NO_MEDIA).run(), capsys))
    assert found.pop("srt").splitlines()[2].startswith("[")  # the format has no place for a note
    assert [name for name, text in found.items() if "trained on 24 utterances of corpus." not in text] == []


def test_every_output_of_a_demo_model_says_so_and_its_subtitles_read_back(recorded, small_demo, capsys):
    recorded.set(NO_MEDIA).set({"corpus": {"format": "meld", "root": str(small_demo)}}).run()
    assert [name for name, text in outputs(recorded, capsys) if "synthetic demo" not in text] == []
    (again,) = scmm.Predictor("data/model").predict(recorded.recording, "out.vtt")
    assert (again.speaker, again.text) == ("Ann", "joy")
