"""`evaluate.missing`: the masks, and the scores under them."""

import json
from itertools import pairwise

import numpy as np
import pytest
from safetensors.numpy import load_file
from sklearn import metrics

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.features import write_features
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.evaluation.robustness import withheld_inputs
from tests.workspace import read_csv, text_rows

MODALITIES = ("text", "audio", "video")
IDS, SPLITS = np.array([f"u{row}" for row in range(3_000)]), np.repeat(["dev", "test"], [600, 2_400])


def withheld(rate, has=None, names=MODALITIES, order=slice(None)):
    has = np.ones((len(IDS), len(names)), bool) if has is None else has
    found = withheld_inputs(IDS[order], SPLITS[order].tolist(), dict(zip(names, has[order].T, strict=True)), rate)
    return np.column_stack([found[name] for name in sorted(names, key=MODALITIES.index)])


@pytest.mark.parametrize("rate", [0.1, 0.3, 0.5])
def test_the_patterns_are_as_frequent_as_in_gcnets_masks(rate):
    """There, one modality is kept at random, and each other one is lost independently, so that the rate is met."""
    masks, loss = withheld(rate), rate * 3 / 2
    assert [masks[split == SPLITS].mean() for split in ("dev", "test")] == pytest.approx([rate, rate])
    keeps_all, loses_one, loses_two = (1 - loss) ** 2, 2 * loss * (1 - loss) / 3, loss**2 / 3
    expected = [keeps_all, loses_one, loses_one, loses_two, loses_one, loses_two, loses_two, 0]
    assert np.bincount(masks @ [1, 2, 4], minlength=8) / len(IDS) == pytest.approx(expected, abs=0.025)


@pytest.mark.parametrize(("rate", "count"), [(0.7, 3), (1, 3), (0.6, 2), (0.1, 1)])
def test_past_the_limit_each_row_has_exactly_one(rate, count):
    assert ((~withheld(rate, names=MODALITIES[:count])).sum(1) == 1).all()


def test_masks_follow_ids_and_names_and_grow_with_the_rate():
    order = np.random.default_rng(0).permutation(len(IDS))
    assert (withheld(0.4, names=MODALITIES[::-1], order=order) == withheld(0.4)[order]).all()
    assert not withheld(0).any()
    assert all((lower <= higher).all() for lower, higher in pairwise(map(withheld, (0.1, 0.2, 0.6, 0.7))))
    lost_of_three, lost_of_two = withheld(1), withheld(1, names=MODALITIES[:2])
    assert (lost_of_three[:, :2] == lost_of_two)[lost_of_three[:, 2]].all()  # a row keeps the same one, if it can


def test_a_row_keeps_one_that_it_really_has():
    has = np.random.default_rng(0).random((len(IDS), 3)) < 0.7
    assert withheld(0.3, has).sum() / has.sum() == pytest.approx(0.3, abs=1e-3)
    assert ((has & ~withheld(1, has)).sum(1) == has.any(1)).all() and not withheld(1, has)[~has].any()


def test_a_rate_is_a_share():
    assert make_config({"evaluate": {"missing": 0.3, "by": None}}).evaluate.missing == (0.3,)
    with pytest.raises(ScmmError, match=r"evaluate\.missing"):
        make_config({"evaluate": {"missing": [30]}})


@pytest.mark.slow
def test_the_scores_are_those_of_features_that_lack_the_withheld_inputs(workspace, tmp_path):
    rows = [row | {"id": f"u{number}"} for number, row in enumerate(text_rows(24))]
    ids, sounds = [row["id"] for row in rows], np.random.default_rng(0).normal(size=(len(rows), 3))
    np.savez(file := tmp_path / "sound.npz", ids=ids, features=sounds)
    settings = {"audio.extractor": "precomputed", "audio.precomputed.file": str(file), "train.seeds": [0, 1]}
    settings |= {"model.name": "linear", "train.screen_modalities": False, "evaluate.missing": [0.6, 0, 0.25]}
    results = workspace.table(rows).set(settings).run().folders.results
    lines = read_csv(results / "robustness.csv")
    assert list(lines[0]) == ["split", "task", "missing", "measure", "score", "low", "high"]
    by_rate = {rate: [one for one in lines if one["missing"] == rate] for rate in ("0.0", "0.25", "0.6")}
    assert by_rate["0.0"] == [one | {"missing": "0.0"} for one in read_csv(results / "intervals.csv")]
    said = "cannot reach 0.6, since each utterance keeps a modality. It withholds 50.0% on dev and 50.0% on test."
    assert f"evaluate.missing {said}" in json.loads((results / "metrics_by_seed.json").read_text())["caveats"]
    kept = [one for one in read_csv(results / "missing_predictions.csv") if one["missing"] == "0.25"]
    accuracy = metrics.accuracy_score(*zip(*((one["label"], one["prediction"]) for one in kept), strict=True))
    assert np.mean([float(one["score"]) for one in by_rate["0.25"] if one["measure"] == "accuracy"]) == pytest.approx(
        accuracy
    )

    everything = dict.fromkeys(("text", "audio"), np.ones(len(ids), bool))
    for name, lost in withheld_inputs(ids, [row["split"] for row in rows], everything, 0.25).items():
        vectors = load_file(workspace.folders.features(name))["features"] * ~lost[:, None]
        write_features(workspace.folders.features(name), ids, ~lost, vectors.shape[1], [[vectors]])
    workspace.set({"evaluate.missing": []}).run("evaluate")
    assert by_rate["0.25"] == [one | {"missing": "0.25"} for one in read_csv(results / "intervals.csv")]
    assert by_rate["0.25"][0]["score"] != by_rate["0.0"][0]["score"] and not (results / "robustness.csv").exists()


@pytest.mark.slow
def test_one_modality_is_never_withheld(workspace, capsys):
    workspace.table(text_rows()).set({"model.name": "linear", "evaluate.missing": 0.5}).run()
    assert "evaluate.missing withholds nothing: the model has only text" in capsys.readouterr().out
    whole, found = (read_csv(workspace.folders.results / name) for name in ("intervals.csv", "robustness.csv"))
    assert found == [one | {"missing": "0.5"} for one in whole]
