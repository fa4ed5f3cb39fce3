import pickle
from argparse import Namespace

import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.cli.export import run
from tests.pipeline.formats.samples import iemocap, nine_fields, precomputed, write_pickle
from tests.workspace import NO_MEDIA, text_rows


def export(workspace, name):
    run(Namespace(output=workspace.root / name))
    return workspace.root / name


@pytest.mark.slow
def test_importing_an_export_gives_the_same_scores(workspace, monkeypatch):
    rows = text_rows()
    rows[1]["emotion"] = rows[2]["text"] = ""
    workspace.table(rows).set({"train.tasks": ["emotion", "mood"]}).run("prepare")
    audio = np.random.default_rng(0).normal(size=(len(rows) - 1, 3))
    audio[0] = 0  # present, unlike the last row
    np.savez("audio.npz", ids=list(workspace.rows)[:-1], audio=audio)
    before = workspace.set(precomputed("audio", "audio.npz")).run().metrics, workspace.predictions, workspace.weights
    arrays, fields = export(workspace, "out.npz"), export(workspace, "out/all.pkl")
    for number, (file, corpus) in enumerate([(arrays, {}), (fields, {}), (None, {"format": "pickle", "root": "out"})]):
        monkeypatch.setenv("SCMM_CACHE", str(workspace.root / f"cache{number}"))  # so that it trains again
        workspace.set(
            precomputed("text", file) | precomputed("audio", file) | {f"corpus.{k}": corpus[k] for k in corpus}
        )
        assert (workspace.run().metrics, workspace.predictions, workspace.weights) == before


def test_others_code_loads_the_nine_fields(workspace):
    fields = nine_fields({0: [0, 1], 1042: [0, 2], 1153: [0, 1, 3]}, [1153])
    write_pickle(workspace.root / "corpus/a.pkl", fields)
    workspace.set({"corpus.format": "pickle", "corpus.root": "corpus", **NO_MEDIA}).set(precomputed("text"))
    workspace.set({"corpus.classes.emotion": ["anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"]})
    content = export(workspace.run("prepare", "extract_text"), "out.pkl").read_bytes()
    ids, speakers, labels, text, audio, _, sentences, train, test = pickle.loads(content, encoding="latin1")
    assert (train, test) == (["dev/dia3", "train/dia0"], ["test/dia0"])
    assert ids["dev/dia3"] == ["dev/dia3_utt0", "dev/dia3_utt2"]
    assert (speakers["dev/dia3"], labels["test/dia0"]) == ([[1, 0], [0, 1]], [4, 5, 6])
    assert (text["dev/dia3"].tolist(), audio["dev/dia3"].tolist()) == ([[1, 0, 1], [1, 1, 1]], [[0], [0]])
    assert text["dev/dia3"].flags.writeable
    assert sentences["dev/dia3"] == ["It’s so"] * 2
    assert b"_core" not in content


def test_iemocap_in_both_forms(workspace):
    iemocap(workspace)
    workspace.run("prepare", "extract_text")
    fields = pickle.loads(export(workspace, "out.pkl").read_bytes())
    numbers = [0, 1, 2, 3, 4, 5, -100, -100]
    assert (fields[1]["Ses01F_impro01"], fields[2]["Ses01F_impro01"]) == (["F", "M"] * 4, numbers)
    with np.load(export(workspace, "out.npz")) as arrays:
        assert arrays["ids"].tolist() == list(workspace.rows)
        assert (arrays["label_emotion"].tolist(), arrays["classes_emotion"][5]) == (numbers * 5, "frustrated")
        assert np.array_equal(arrays["text"], workspace.features("text").vectors)


@pytest.mark.parametrize(("name", "message"), [("out.csv", "ends in .npz or .pkl"), ("out.npz", "Run `dvc repro`")])
def test_a_wrong_suffix_or_an_empty_workspace_is_refused(workspace, name, message):
    with pytest.raises(ScmmError, match=message):
        export(workspace.set({}), name)


@pytest.mark.slow
def test_fitted_vectors_come_with_a_warning_and_never_from_folds(workspace, capsys):
    workspace.table(text_rows()).set({"text": {"extractor": "bilstm", "bilstm.epochs": 1}})
    export(workspace.run("prepare", "extract_text"), "out.npz")
    assert "have seen the train labels" in capsys.readouterr().out
    with pytest.raises(ScmmError, match="have seen the others' test labels"):
        export(workspace.set({"corpus.split.folds": 3}).run("prepare", "extract_text"), "out.npz")


@pytest.mark.slow
@pytest.mark.parametrize("first", ["valence", "tags"])
def test_ratings_and_lists_of_labels_are_exported_and_come_back(workspace, first):
    rows = [
        row | {"valence": n / 2 if n else "", "tags": ("", "none", "b; a", "b")[n % 4]}
        for n, row in enumerate(text_rows())
    ]
    targets = {"valence": "continuous", "tags": "multilabel"}
    workspace.table(rows).set({"corpus.targets": targets, "train.tasks": list(dict.fromkeys([first, *targets]))})
    before = workspace.run("prepare", "extract_text").manifest
    arrays, expected = (
        np.load(export(workspace, "out.npz")),
        {"valence": [np.nan, 0.5, 1, 1.5], "tags": [[np.nan] * 2, [0, 0], [1, 1], [0, 1]]},
    )
    np.testing.assert_equal({task: arrays[f"label_{task}"][:4].tolist() for task in targets}, expected)
    np.testing.assert_equal(pickle.loads(export(workspace, "out/all.pkl").read_bytes())[2]["d0"], expected[first])
    workspace.set({"corpus": {"format": "pickle", "root": "out", "targets": {}}}).set(precomputed("text"))
    after = workspace.run("prepare", "extract_text").manifest
    assert after.kinds == targets and [row.labels for row in after.utterances] == [
        row.labels for row in before.utterances
    ]


def test_a_run_without_any_extractor_has_nothing_to_export(workspace, capsys):
    workspace.set({"model.name": "plugin", **{f"{name}.extractor": "none" for name in ("text", "audio", "video")}})
    assert main(["export", "features.npz"]) == 1 and "no features to export" in capsys.readouterr().err
