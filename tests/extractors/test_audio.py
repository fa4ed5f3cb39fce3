"""The audio extractors against their libraries called directly."""

import numpy as np
import pytest
import torch
from pydantic import ValidationError

from scmm import ScmmError
from tests.extractors import tiny
from tests.extractors.loading import load
from tests.media import tone


def sound(samples):
    noise = np.random.default_rng(0).normal(0, 0.05, samples).astype(np.float32)
    return (tone(220, samples / 16_000) + noise) * np.linspace(0.1, 1, samples, dtype=np.float32)


def steps(extractor, waveform):
    return extractor.extract([extractor.preprocess(waveform)])[0]


@pytest.mark.slow
@pytest.mark.parametrize("seconds", [30, 2])
def test_whisper(seconds):
    from transformers import WhisperFeatureExtractor, WhisperModel

    waveform, layers = sound(seconds * 16_000), (-1,) if seconds == 30 else (0, 2, -2, 4)
    extractors = [load("audio", "whisper", model="whisper-tiny", layer=layer) for layer in layers]
    folder = extractors[0].locate(extractors[0].options)
    front_end, encoder = WhisperFeatureExtractor.from_pretrained(folder), WhisperModel.from_pretrained(folder).encoder
    # The library reads only its full length, so that is cut to the clip's.
    encoder.config.max_source_positions = 50 * seconds
    encoder.embed_positions = torch.nn.Embedding.from_pretrained(encoder.embed_positions.weight[: 50 * seconds])
    bands = front_end(waveform, sampling_rate=16_000, max_length=len(waveform), return_tensors="pt").input_features
    with torch.no_grad():
        expected = encoder(bands, output_hidden_states=True).hidden_states
    for layer, extractor in zip(layers, extractors, strict=True):
        np.testing.assert_allclose(steps(extractor, waveform), expected[layer][0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("kind", "norm_last"), [("published", False), ("wav2vec2", True), ("hubert", False), ("wavlm", True)]
)
def test_wav2vec2(tmp_path, kind, norm_last):
    from transformers import AutoFeatureExtractor, AutoModel

    weights = None if kind == "published" else tiny.wav2vec2(tmp_path, kind, do_stable_layer_norm=norm_last)
    extractors = [load("audio", "wav2vec2", weights=weights, layer=layer) for layer in (0, 1, -1)]
    folder, waveform = extractors[0].locate(extractors[0].options), sound(12_000)
    inputs = AutoFeatureExtractor.from_pretrained(folder)(waveform, sampling_rate=16_000, return_tensors="pt")
    with torch.no_grad():
        output = AutoModel.from_pretrained(folder)(**inputs, output_hidden_states=True)
    for extractor, expected in zip(extractors, [*output.hidden_states[:2], output.last_hidden_state], strict=True):
        np.testing.assert_allclose(steps(extractor, waveform), expected[0], atol=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize(("name", "other"), [("whisper", "wav2vec2"), ("wav2vec2", "whisper")])
def test_a_wrong_layer_or_kind_of_model_is_refused(tmp_path, name, other):
    with pytest.raises(ScmmError, match=f"audio.{name}.layer: this is 3"):
        load("audio", name, weights=getattr(tiny, name)(tmp_path / name), layer=3)
    with pytest.raises(ScmmError, match=r"not the kind of model|cannot be loaded|is a whisper model"):
        load("audio", name, weights=getattr(tiny, other)(tmp_path / other))


@pytest.mark.slow
def test_vggish(tmp_path, monkeypatch):
    import torchvggish
    from torchvggish.torchvggish import VGGISH_WEIGHTS, _vgg

    from scmm.extractors.audio import vggish

    assert vggish._URL == VGGISH_WEIGHTS and VGGISH_WEIGHTS.endswith(f"-{vggish._CHECKSUM}.pth")
    monkeypatch.setattr(vggish, "_BLOCK", 2)
    network = tiny.lively(_vgg(False))
    extractor = load("audio", "vggish", weights=tiny.saved(network, tmp_path))
    (tmp_path / "weights.pth").unlink()  # 288 MB

    def expected(*waveforms):
        with torch.no_grad():
            return network(torch.cat([torchvggish.waveform_to_examples(one, 16_000) for one in waveforms]))

    whole, longer, short = sound(15_600 + 2 * 15_360), sound(15_600 + 8_000), sound(3_200)
    np.testing.assert_allclose(steps(extractor, whole), expected(whole), atol=1e-4)
    np.testing.assert_allclose(steps(extractor, longer), expected(longer, longer[8_000:]), atol=1e-4)
    np.testing.assert_allclose(steps(extractor, short), expected(np.pad(short, (0, 12_400))), atol=1e-4)


@pytest.mark.slow
@pytest.mark.filterwarnings("error:Empty filters")
@pytest.mark.parametrize(("bands", "fft"), [(40, 512), (170, 512), (640, 2048), (682, 2048)])
def test_mel_and_mfcc(bands, fft):
    import librosa

    waveform = sound(16_000)
    power = librosa.feature.melspectrogram(y=waveform, sr=16_000, n_fft=fft, hop_length=160, n_mels=bands)
    decibels = librosa.power_to_db(power, top_db=None)
    assert (power > 0).all()
    np.testing.assert_allclose(steps(load("audio", "mel", bands=bands), waveform), decibels.T, atol=1e-4)
    found = steps(load("audio", "mfcc", bands=bands, coefficients=13), waveform)
    np.testing.assert_allclose(found, librosa.feature.mfcc(S=decibels, n_mfcc=13).T, atol=1e-3)


def test_more_coefficients_than_bands_are_refused():
    with pytest.raises(ValidationError, match="at most bands"):
        load("audio", "mfcc", bands=10)
