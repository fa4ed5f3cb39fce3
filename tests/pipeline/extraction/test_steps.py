"""Steps, and several extractors for a modality."""

import json
import shutil
import tracemalloc
import wave
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm.errors import ScmmError
from scmm.pipeline.artifacts import step_counts
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import load_config, make_config
from scmm.pipeline.extraction.saving import restore_extractors
from tests.workspace import STEPS, steps_by_row, text_rows

pytestmark = pytest.mark.slow
LETTERS = {"text.plugin": {"file": STEPS, "name": "Letters"}}
BILSTM = {"text.bilstm": {"epochs": 1, "embedding": 4, "hidden": 2}}


@pytest.fixture
def sounds(workspace):
    """Row n lasts n + 1 half seconds, and its level rises by 1/128 each tenth of a second. The last is silent."""
    (workspace.root / "corpus").mkdir()
    for number in range(12):
        with wave.open(f"corpus/{number}.wav", "wb") as file:
            file.setparams((1, 2, 8_000, 0, "NONE", ""))
            file.writeframes((np.arange(1, 5 * number + 6).repeat(800) * 256 * (number < 11)).astype("<i2").tobytes())
    rows = [row | {"audio": f"{number}.wav"} for number, row in enumerate(text_rows(4, 3))]
    settings = {"video.extractor": "none", "audio.plugin": {"file": STEPS, "name": "Tenths"}}
    return workspace.table(rows, settings).run("prepare")


@given(st.lists(st.integers(1, 30), min_size=1, max_size=6), st.integers(1, 40))
def test_averaging_down_does_not_depend_on_the_blocks(sizes, most):
    steps = np.random.default_rng(0).normal(size=(total := sum(sizes), 3))
    count = min(most, total)
    expected = [steps[n * total // count : (n + 1) * total // count].mean(0) for n in range(count)]
    found = step_counts.averaged_down(np.split(steps, np.cumsum(sizes)[:-1]), total, most)
    np.testing.assert_allclose(found, expected, atol=1e-6)


def test_a_long_clip_takes_little_memory(monkeypatch):
    monkeypatch.setattr(step_counts, "_BYTES_IN_MEMORY", 100_000)
    spool = step_counts.StepSpool()
    tracemalloc.start()
    for level in range(100):
        spool.add(np.full((100, 256), level))
    steps, (_, peak) = spool.averaged_down(2), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert steps[:, 0].tolist() == [24.5, 74.5] and peak < 1_000_000  # of 10 MB


def test_steps_cross_windows_in_time_order_at_any_size(sounds, cache, monkeypatch):
    steps = steps_by_row(sounds.set({"audio.steps": 10}).run("extract_audio").features("audio"))
    assert list(map(len, steps)) == [5, *[10] * 10, 0]
    for row, levels in {0: np.arange(1, 6), 3: np.arange(1.5, 21, 2)}.items():
        np.testing.assert_allclose(steps[row], np.outer(levels / 128, [1, 1e9, 1e-9]), rtol=1e-3)
    content = sounds.folders.features("audio").read_bytes()
    shutil.rmtree(cache), monkeypatch.setenv("SCMM_WORKERS", "1")
    assert sounds.run("extract_audio").folders.features("audio").read_bytes() == content


def test_steps_and_attention_leave_the_vectors_and_their_cache_alone(sounds, capsys):
    def extract(settings):
        vectors = sounds.set(settings).run("extract_audio").features("audio").vectors
        about = (sounds.folders.extractor("audio") / "extractor.json").read_text()
        return vectors.tolist(), ", 0 to compute" in capsys.readouterr().out, about

    stepped = extract({"audio.steps": 4})
    attended = extract({"audio.pooling": "attention"})
    plain = extract({"audio": {"steps": 0, "pooling": "mean"}})
    assert stepped[0] == attended[0] == plain[0] and (stepped[1], attended[1], plain[1]) == (False, True, True)
    assert stepped[2] != attended[2] and "steps" not in json.loads(plain[2])["settings"]
    assert sounds.features("audio").steps is None


def test_steps_of_an_extractor_whose_output_moved_are_dropped(workspace, monkeypatch):
    source = Path(STEPS).read_text().replace("len(word)", "len(word) * int(__import__('os').environ['GAIN'])")
    Path("mine.py").write_text(source)
    monkeypatch.setenv("GAIN", "1")
    workspace.table(rows := text_rows(4, 3)).set(
        {"text": {"steps": 5, "plugin": {"file": "mine.py", "name": "Letters"}}}
    )
    workspace.run("prepare", "extract_text")
    monkeypatch.setenv("GAIN", "10")
    workspace.table([*rows, rows[0] | {"text": "new"}]).set({"text.steps": 0}).run("prepare", "extract_text")
    workspace.table(rows).set({"text.steps": 5}).run("prepare", "extract_text")
    assert steps_by_row(workspace.features("text"))[0][:, 0].tolist() == [30, 50, 50]


def test_extractors_are_joined_in_order_and_cached_alone(sounds, capsys):
    alone = sounds.set({"audio.steps": 10}).run("extract_audio").features("audio")
    own_steps, ids = steps_by_row(alone), list(sounds.rows)
    np.savez("a.npz", **{ids[0]: [[1], [2]], **dict.fromkeys(ids[2:], np.array([7]))})
    capsys.readouterr()
    sounds.set({"audio": {"extractor": ["precomputed", "plugin"], "precomputed.file": "a.npz"}})
    both, said = sounds.run("configure", "extract_audio").features("audio"), capsys.readouterr().out
    assert "12 cached, 0 to compute" in said and "precomputed gives all or nearly all utterances one step" in said
    assert np.flatnonzero(~both.present).tolist() == [1, 11] and not both.vectors[[1, 11]].any()
    np.testing.assert_array_equal(both.vectors[0], [1.5, *alone.vectors[0]])
    np.testing.assert_array_equal(steps_by_row(both)[0], np.c_[[1, 1, 2, 2, 2], own_steps[0]])
    assert both.steps.lengths[[1, 2, 11]].tolist() == [0, 10, 0]
    assert [problem.cause.split(":")[0] for problem in sounds.problems("audio")] == ["precomputed", "plugin"]
    with pytest.raises(ScmmError, match="trained on precomputed audio"):
        restore_extractors("audio", sounds.folders.extractor("audio"))


def test_a_fitted_extractor_beside_a_frozen_one_has_each_folds_own(workspace):
    settings = {**LETTERS, **BILSTM, "text.steps": 3, "text.columns": ["mood"], "corpus.split.folds": 2}
    workspace.table(text_rows()).set(settings).run("prepare")
    found = {}
    for names in (("plugin",), ("bilstm",), ("plugin", "bilstm")):
        workspace.set({"text.extractor": names}).run("extract_text")
        found[names] = [(one, np.array(steps_by_row(one))) for one in (workspace.features("text", n) for n in (0, 1))]
    for (frozen, letters), (fitted, words), (both, steps) in zip(*found.values(), strict=True):
        columns = [frozen.vectors[:, :2], fitted.vectors[:, :4], frozen.vectors[:, 2:], fitted.vectors[:, 4:]]
        np.testing.assert_array_equal(both.vectors, np.hstack(columns))
        np.testing.assert_array_equal(steps, np.dstack([letters, words]))
        np.testing.assert_allclose(words.max(1), fitted.vectors[:, :4], atol=1e-3)
        assert (frozen.appended, both.appended) == (2, 6)
    assert not np.array_equal(found["bilstm",][0][1], found["bilstm",][1][1])
    assert json.loads((workspace.folders.extractor("text") / "extractor.json").read_text())["fitted"]


def test_an_export_is_imported_again_with_its_steps(sounds, capsys):
    settings = {"text": {"steps": 2, "pooling": "attention", "columns": ["mood"]}, **LETTERS}
    sounds.set(settings).set({"audio": {"steps": 10, "pooling": "max"}}).run()
    weights, content = sounds.weights, sounds.folders.features("audio").read_bytes()
    assert main(["export", "a.npz"]) == 0 == main(["export", "a.pkl"])
    assert "Export .npz for them" in capsys.readouterr().out
    with np.load("a.npz") as arrays:
        assert arrays["audio_lengths"].tolist() == [5, *[10] * 10, 0]
        np.testing.assert_array_equal(arrays["audio_steps"], np.vstack(steps_by_row(sounds.features("audio"))))
    sounds.set({name: {"extractor": "precomputed", "precomputed.file": "a.npz"} for name in ("text", "audio")}).run()
    assert sounds.weights == weights and sounds.folders.features("audio").read_bytes() == content


def test_a_list_survives_params_yaml_and_one_name_is_no_list(workspace):
    workspace.set({"audio.extractor": ["whisper", "opensmile"], "video.extractor": ["resnet"]})
    config = load_config()
    assert (config.audio.extractor, config.video.extractor) == (("whisper", "opensmile"), "resnet")


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"audio": {"extractor": ["mel", "mel"]}}, "audio.extractor: mel is listed twice"),
        ({"audio": {"extractor": ["mel", None]}}, "audio.extractor: none leaves the modality out"),
        ({"audio": {"extractor": ["mel", "wisper"]}}, 'audio.extractor: "wisper" is not a choice. Did you mean'),
        ({"audio": {"extractor": []}}, "audio.extractor: this list is empty"),
        ({"audio": {"extractor": "mel, mfcc"}}, r"in brackets: \[mel, mfcc\]"),
        ({"video": {"pooling": "attention"}}, "video: pooling is attention.*Set steps"),
        ({"text": {"transformer": {"pooling": "attention"}}}, r"text.transformer.pooling: .*Set text\.pooling"),
        ({"text": {"extractor": ["sbert", "finetuned"]}, "train": {"causal": True}}, "reads ahead"),
    ],
)
def test_mistakes_are_refused_at_once(settings, message):
    with pytest.raises(ScmmError, match=message):
        make_config(settings)
