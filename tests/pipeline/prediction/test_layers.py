"""`layer: all` from the extraction to the report, `predict`, `score`, online use and an export."""

import json
import shutil
from argparse import Namespace
from unittest.mock import patch

import numpy as np
import pytest

import scmm
from scmm.models.layout import Layout, Stack
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.cli import export
from scmm.pipeline.report.network_charts import path_weights
from tests.extractors import tiny
from tests.pipeline.formats.samples import precomputed
from tests.pipeline.prediction.conftest import KNOWN_WORDS, evaluated, shares
from tests.pipeline.prediction.test_one_featurizer import scored
from tests.workspace import write_table


@pytest.mark.slow
def test_layers_are_stored_mixed_and_reported(recorded, cache, capsys):
    bert = {"weights": str(tiny.bert(recorded.root / "bert", KNOWN_WORDS)), "layer": "all"}
    whisper = {"weights": str(tiny.whisper(recorded.root / "whisper")), "layer": 1}
    text = {"extractor": ["plugin", "transformer"], "transformer": bert, "columns": ["mood"]}
    recorded.set({"text": text | {"steps": 4, "pooling": "attention"}, "video.extractor": "none"})
    recorded.set({"audio": {"extractor": "whisper", "whisper": whisper, "pooling": "mean_std"}})
    alone = recorded.run("prepare", "extract_audio").features("audio")
    recorded.set({"audio.whisper.layer": "all", "train": {"causal": True, "history": 2, "epochs": 2}})
    with patch("scmm.pipeline.report.report.path_weights", wraps=path_weights) as drawn:
        audio = recorded.run().features("audio")
    assert alone.layout is None and audio.layout == Layout((Stack("whisper", 2, 32),))
    np.testing.assert_array_equal(audio.vectors[:, 32:], alone.vectors)
    layout = recorded.features("text").layout
    assert layout.vectors == layout.appended == layout.steps and layout.steps[1] == Stack("transformer", 3, 32)

    model = read_model(recorded.folders.model)
    mixes = model.load_network(model.runs[0], "cpu").mixes
    charts = {chart.title: chart for chart in path_weights(*drawn.call_args.args)}
    for modality, extractor in (("audio", "whisper"), ("text", "transformer")):
        weights = mixes[modality].weights()[extractor].detach().numpy()
        assert np.ptp(weights) > 0.01
        np.testing.assert_allclose(charts[f"Layer weights: {modality}.{extractor}"].means, 100 * weights, rtol=1e-4)

    stored = {name: recorded.folders.features(name).read_bytes() for name in ("text", "audio")}
    with patch(
        "scmm.pipeline.extraction.runners.LocalRunner.__init__", side_effect=AssertionError("a model was loaded")
    ):
        recorded.run("extract_text", "extract_audio")
    assert stored == {name: recorded.folders.features(name).read_bytes() for name in stored}

    shutil.rmtree(cache)
    write_table(recorded.root / "talk.csv", recorded.turns)
    predictor, expected = scmm.Predictor("data/model"), evaluated(recorded)
    np.testing.assert_allclose(shares(predictor.predict(recorded.recording, "talk.csv")), expected, atol=1e-3)
    np.testing.assert_allclose(scored(recorded, "corpus")[1], expected, atol=1e-3)
    write_table(recorded.root / "talk.csv", turns := recorded.turns[:3])
    live, keys = predictor.online(), ("text", "speaker", "start", "end")
    heard = [
        live.add(media=recorded.recording, columns={"mood": row["mood"]}, **{key: row[key] for key in keys})
        for row in turns
    ]
    np.testing.assert_allclose(shares(heard), shares(predictor.predict(recorded.recording, "talk.csv")), atol=1e-3)

    export.run(Namespace(output=recorded.root / "out.npz"))
    assert "Side by side in audio: 2 layers × 32 values of whisper." in capsys.readouterr().out
    with np.load("out.npz") as arrays:
        assert Layout.from_json(json.loads(arrays["text_layout"].item())) == layout
    imported = recorded.set(precomputed("audio", "out.npz") | {"audio.pooling": "mean"}).run("extract_audio")
    assert imported.features("audio").layout is None
    np.testing.assert_array_equal(imported.features("audio").vectors, audio.vectors)
