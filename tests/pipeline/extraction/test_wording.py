"""`text.llm.describe`: what is put into words, by thresholds from train alone."""

from pathlib import Path

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.audio.prosody import Prosody
from scmm.options import Options
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.extraction.measurements import with_described
from tests.media import tone


def corpus(**columns):
    """Train is Ann's 21 turns. Test is one of Ann's and one of a stranger's."""
    rows = [
        Utterance(f"u{n}", "train" if n < 21 else "test", "d", n, "Bo" if n == 22 else "Ann", "Hi.") for n in range(23)
    ]
    for name, values in columns.items():
        for row, value in zip(rows, values, strict=True):
            row.extra[name] = str(value)
    return Manifest(rows, {"emotion": ("joy", "fear")}, tuple(columns))


def texts(manifest, *entries, fold=0):
    manifest, wordings = with_described(entries, manifest, Path, None)
    return [wordings[fold].text(row) for row in manifest.utterances]


def test_a_measure_is_told_outside_trains_quartiles_and_words_are_stated():
    manifest = corpus(
        intensity_mean=[*range(21), 900, 4.9], pitch=[*range(21), 15.1, ""], jitter=[*range(21), 0, 5], topic="a" * 23
    )
    found = texts(manifest, "Intensity_Mean", "pitch", "jitter", "topic")
    assert [number for number, text in enumerate(found) if text == "Hi. (topic: a)"] == list(range(5, 16))
    assert found[21] == "Hi. (louder, higher and lower in jitter than usual; topic: a)"
    assert found[22] == "Hi. (quieter than usual; topic: a)"


def test_usual_is_the_speakers_own_where_train_knows_them_and_each_folds_own():
    pitches = [*range(100, 120), *range(200, 220), 150, 150, 150]
    speakers = [*["Al"] * 20, *["Ann"] * 20, "Al", "Ann", "Cy"]
    rows = [
        Utterance(f"u{n}", "", "d", n, speaker, "Hi.", extra={"pitch": str(pitch)})
        for n, (speaker, pitch) in enumerate(zip(speakers, pitches, strict=True))
    ]
    for n, row in enumerate(rows):
        row.folds = ("train" if n < 40 else "dev", "train" if n < 20 else "dev", "train" if n < 40 else "test")
    manifest = Manifest(rows, {}, ("pitch",))
    assert texts(manifest, "pitch")[40:] == ["Hi. (higher than usual)", "Hi. (lower than usual)", "Hi."]
    assert set(texts(manifest, "pitch", fold=1)[40:]) == {"Hi. (higher than usual)"}
    assert set(texts(manifest, "pitch", fold=2)[40:]) == {"Hi."}  # its dev has none of train's speakers


def test_a_file_of_either_kind_gives_what_columns_do(tmp_path):
    values, ids = [*np.arange(21) / 2, np.nan, 50], [f"u{n}" for n in range(23)]
    np.savez(tmp_path / "m.npz", ids=ids[::-1], names=["Rate"], features=np.array(values[::-1])[:, None])
    lines = [f"{name};{str(value).replace('.', ',')}" for name, value in zip(ids, values, strict=True)]
    (tmp_path / "m.csv").write_text("\n".join(["Measured in May", "ID;Rate", "", *lines]))
    expected = texts(corpus(rate=values), "rate")
    assert expected[20:] == ["Hi. (faster than usual)", "Hi.", "Hi. (faster than usual)"]
    assert texts(corpus(), tmp_path / "m.npz") == texts(corpus(), tmp_path / "m.csv") == expected


@pytest.mark.parametrize(
    ("entry", "table", "message"),
    [
        ("emotion", "", "is a label"),
        ("Sentiment", "", "is a label"),
        ("topik", "", 'no column "topik"'),
        ("sound", "", "no train row has a value"),
        ("pitch", "", 'u22: pitch is "high"'),
        (Path("m.csv"), "id,emotion\nu0,joy", "a label that a prompt must not give away"),
        (Path("m.csv"), "id,rate\nu0,1\nu0,2", 'the id "u0" twice'),
        (Path("m.csv"), "id,rate\nu0,1", "no id of the test split"),
        (Path("m.npz"), "", "m.npz"),
    ],
)
def test_what_cannot_be_described_is_refused(workspace, entry, table, message):
    Path("m.csv").write_text(table)
    with pytest.raises(ScmmError, match=message):
        texts(corpus(pitch=[*range(22), "high"], sentiment="+" * 23), entry)


@pytest.mark.slow
def test_prosody_measures_a_tone_and_leaves_its_pause_out():
    (found,) = Prosody(Options(), "cpu").extract([np.concatenate([tone(220, 1, loudness=0.1), np.zeros(32_000)])])
    np.testing.assert_allclose(found, [20 * np.log10(0.1 / 2**0.5), 220], rtol=0.01)
