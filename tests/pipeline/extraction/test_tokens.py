"""Texts that a tokenizer does not know."""

import shutil

import pytest

import scmm
from scmm.pipeline.cli import main
from tests.extractors import tiny
from tests.workspace import read_csv, text_rows

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def bert(tmp_path_factory):
    """It knows the texts' words, and no speaker's name."""
    return tiny.bert(tmp_path_factory.mktemp("bert"), sorted({w for row in text_rows() for w in row["text"].split()}))


def reading(workspace, bert, rows, extractor="transformer"):
    return workspace.table(rows).set({"text": {"extractor": extractor, extractor: {"weights": str(bert)}}})


@pytest.mark.parametrize("extractor", ["sbert", "transformer", "finetuned"])
def test_a_mostly_unknown_script_is_refused_before_any_fit(workspace, bert, extractor, capsys):
    rows = [row | {"text": "今天天气很好"} if number % 4 else row for number, row in enumerate(text_rows())]
    with pytest.raises(scmm.ScmmError, match=r"216 of 252 tokens are unknown.*multilingual model, such as"):
        reading(workspace, bert, rows, extractor).run("prepare", "extract_text")
    assert ": fitting" not in capsys.readouterr().out


def test_a_further_column_in_an_unknown_script_is_refused(workspace, bert):
    reading(workspace, bert, [row | {"topic": "天气"} for row in text_rows()]).set({"text.columns": ["topic"]})
    with pytest.raises(scmm.ScmmError, match='script of the column "topic"'):
        workspace.run("prepare", "extract_text")


def test_a_few_such_rows_are_listed_and_scored_and_names_do_not_count(workspace, bert):
    rows = text_rows()
    rows[-1]["text"] += " 😀"
    reading(workspace, bert, rows, "finetuned").set({"text.finetuned": {"epochs": 1, "context": "past"}})
    for _ in ("computed", "cached"):
        (problem,) = read_csv(workspace.set({"train.causal": True}).run().folders.results / "problems.csv")
        assert (problem["id"], problem["cause"][:18]) == ("d11_3", "1 of the 4 tokens ")
    assert workspace.features("text").present.all()
    with pytest.warns(UserWarning, match="1 of the 1 tokens"):
        scmm.Predictor("data/model").online().add("😀", "Ann")


def test_the_shared_case(shared, tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(shutil.copytree(shared.parent / "cases/corpora/unknown-script", tmp_path / "case"))
    assert [main(["stage", stage]) for stage in ("prepare", "extract_text")] == [0, 1]
    assert "multilingual" in capsys.readouterr().err
