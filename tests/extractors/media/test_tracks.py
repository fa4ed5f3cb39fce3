"""Which tracks are played, and how their channels are mixed."""

import numpy as np
import pytest
from av.stream import Disposition

from scmm.extractors.media.span import Span
from tests.extractors.media.test_picture import sample
from tests.extractors.media.test_sound import cut
from tests.media import noise, pitch, remux, tone, write_media

DEFAULT, COMMENT, DUB = Disposition.default, Disposition.comment, Disposition.dub


def tracks(folder, *sounds, **marks):
    sources = [write_media(folder / f"{number}.wav", sound=sound) for number, sound in enumerate(sounds)]
    return remux(folder / "a.mkv", *sources, **marks)


def tones_in(waveform):
    return np.flatnonzero(np.abs(np.fft.rfft(waveform)) > 0.05 * len(waveform)).tolist()


@pytest.mark.parametrize(
    ("marks", "heard"),
    [
        ({"dispositions": [0, DEFAULT, 0]}, [500]),
        ({"dispositions": [0, 0, 0]}, [300, 500, 700]),
        ({"dispositions": [DEFAULT] * 3}, [300, 500, 700]),
        ({"dispositions": [COMMENT, 0, DUB]}, [500]),
        ({"dispositions": [DEFAULT | COMMENT, DEFAULT, DEFAULT]}, [500, 700]),
        ({"dispositions": [0, DEFAULT | DUB, 0]}, [500]),
        ({"languages": ["eng", "deu", "eng"]}, [300, 700]),
    ],
)
def test_the_default_track_is_heard_or_else_every_microphone(tmp_path, marks, heard):
    path = tracks(tmp_path, tone(300, 1), tone(500, 1), tone(700, 1), **marks)
    assert tones_in(cut(path)[0]) == heard


def test_a_surround_track_is_not_mixed_with_its_stereo_version(tmp_path):
    assert tones_in(cut(tracks(tmp_path, [tone(300, 1)] * 2, [tone(500, 1)] * 6))[0]) == [300]


def test_a_track_without_a_decoder_is_passed_over(tmp_path):
    path = tracks(tmp_path, tone(300, 1), tone(500, 1))
    path.write_bytes(path.read_bytes().replace(b"A_PCM/INT/LIT", b"A_UNKNOWN/ABC", 1))
    assert tones_in(cut(path)[0]) == [500]


def test_speakers_tracks_of_different_lengths_add_up(tmp_path):
    first, second = noise(14), tone(300, 25, loudness=0.2)
    path = tracks(tmp_path, first, second, delays=[0, 1])
    expected = np.pad(first, (0, 12 * 16_000)) + np.pad(second, (16_000, 0))
    spans = [Span(0, 2), Span(13, 15), Span(22, 23)]
    for span, found in zip(spans, cut(path, *spans), strict=True):
        np.testing.assert_allclose(found, expected[span.start * 16_000 : span.end * 16_000], atol=1e-4)
        np.testing.assert_array_equal(cut(path, span)[0], found)


def test_channels_count_through_the_tracks(tmp_path):
    path = tracks(tmp_path, [tone(300, 1), tone(500, 1)], tone(700, 1))
    *found, absent = cut(path, *(Span(channel=channel) for channel in range(4)))
    assert list(map(pitch, found)) == [300, 500, 700] and "the file has 0 to 2" in absent


@pytest.mark.parametrize(
    ("weights", "gain"),
    [([1, -1], 1), ([1, -0.7], 0.85), ([1, -1, 1, -1], 1), ([1, -1, 0, 0, 0, 0], 1), ([1, 0.5], 0.75), ([1, 0], 0.5)],
)
def test_channels_in_opposite_phase_do_not_cancel(tmp_path, weights, gain):
    path = write_media(tmp_path / "a.wav", sound=np.outer(weights, noise(2)))
    np.testing.assert_allclose(cut(path)[0], gain * noise(2), atol=1e-4)


def test_phase_is_followed_through_a_file_and_across_tracks(tmp_path):
    sound = noise(6)
    path = write_media(tmp_path / "a.wav", sound=[sound, sound * np.repeat([1, -1, 1], 32_000)])
    for start, found in zip((0, 2, 4), cut(path, Span(0.6, 1.4), Span(2.6, 3.4), Span(4.6, 5.4)), strict=True):
        np.testing.assert_allclose(found, sound[start * 16_000 + 9_600 :][:12_800], atol=1e-4)
    np.testing.assert_allclose(cut(tracks(tmp_path, sound / 2, -sound / 2))[0], sound, atol=1e-4)


def test_the_default_picture_is_shown(tmp_path):
    sources = [write_media(tmp_path / f"{grey}.mp4", [(0, np.full((48, 64, 3), grey, np.uint8))]) for grey in (50, 200)]
    ((frame,),) = sample(remux(tmp_path / "a.mkv", *sources, dispositions=[0, DEFAULT]))
    assert frame.mean() == pytest.approx(200, abs=3)
