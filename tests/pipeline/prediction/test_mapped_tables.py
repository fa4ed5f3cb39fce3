"""`scmm score` and `scmm predict` on tables under their own headers."""

import pytest

from scmm import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.prediction.utterances import read_utterances
from tests.workspace import read_csv, text_rows, write_table


def test_a_transcript_is_mapped_and_its_refusal_names_the_way_out(tmp_path):
    (recording := tmp_path / "a.mp4").touch()
    write_table(table := tmp_path / "t.csv", [{"Line": "b", "von": 2, "bis": 3}, {"Line": "a", "von": 0, "bis": 1}])
    with pytest.raises(ScmmError, match=r"name them in corpus.columns.*--params"):
        read_utterances(recording, table, None)
    with pytest.raises(ScmmError, match=r"--params \(in Python, .*\n  columns: \{text: Line, start: von, end: bis\}"):
        read_utterances(recording, table, None, columns={"text": "Line"})
    rows = read_utterances(recording, table, None, columns={"text": "Line", "start": "von", "end": "bis", "joy": "No"})
    assert [(row.text, row.clips["audio"].span.end) for row in rows] == [("a", 1), ("b", 3)]
    with pytest.raises(ScmmError, match="no columns to map"):
        read_utterances(recording, None, None, columns={"text": "Line"})


def test_a_table_to_label_has_its_turns_in_order_of_time(tmp_path):
    rows = [{"dialogue": 1, "text": f"t{start}", "start": start, "end": start + 1} for start in (0, 4, 2)]
    write_table(tmp_path / "t.csv", rows)
    assert [
        (row.turn, row.text, row.extra.keys() - {"media", "start", "end"})
        for row in read_utterances(tmp_path / "t.csv", None, None)
    ] == [(turn, f"t{2 * turn}", set()) for turn in range(3)]


@pytest.mark.slow
def test_score_and_predict_read_a_mapped_corpus_as_the_plain_one(workspace, capsys):
    workspace.table(text_rows()).run()
    headers = {"split": "mode", "dialogue": "Scene", "speaker": "Who", "text": "Line", "emotion": "Label"}
    rows = [row | {"emotion": row["emotion"].replace("joy", "H")} for row in text_rows()]
    write_table(workspace.root / "other/all.csv", [{headers[name]: row[name] for name in headers} for row in rows])
    (workspace.root / "other.yaml").write_text("corpus: {files: all.csv}")
    score = ["score", "other", "--model", "data/model", "--params", "other.yaml", "--output", "out"]
    assert main(score) == 1
    assert "YAML file for --params" in (refusal := capsys.readouterr().err) and "params.yaml" not in refusal
    settings = f"corpus: {{files: all.csv, columns: {headers}, relabel: {{emotion: {{H: joy}}}}}}"
    (workspace.root / "other.yaml").write_text(settings)
    assert main(score) == 0
    assert read_csv(workspace.root / "out/predictions.csv") == [
        row for row in workspace.predictions if row["split"] == "test"
    ]
    predict = ["predict", "--model", "data/model", "--output"]
    assert main([*predict, "a.csv", "other/all.csv", "--params", "other.yaml"]) == 0
    assert main([*predict, "b.csv", "corpus/utterances.csv"]) == 0
    mapped, plain = ([row | {"id": ""} for row in read_csv(workspace.root / name)] for name in ("a.csv", "b.csv"))
    assert mapped == plain and len(plain) == 48
