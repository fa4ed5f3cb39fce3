import wave

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, SpanEnd, UnusableMedia
from tests.media import clock_frames, clock_sound, pitch, tone, write_media


def cut(path, *spans):
    """Each span's waveform, or else its problem."""
    found = {}
    for number, content in decode_sound(path, spans or [Span()], 16_000):
        if not isinstance(content, SpanEnd) or content.problem:
            found[number] = getattr(content, "problem", content)
    return [found[number] for number in range(len(spans) or 1)]


@pytest.mark.parametrize(
    ("name", "rate", "options"),
    [
        ("a.wav", 8_000, {"audio_codec": "pcm_u8"}),
        ("a.wav", 96_000, {"audio_codec": "pcm_s24le"}),
        ("a.wav", 11_025, {"audio_codec": "pcm_f64le"}),
        ("a.flac", 44_100, {}),
        ("a.mp3", 22_050, {}),
        ("my clip, 中文.mp4", 48_000, {}),
        ("http:a.mov", 32_000, {}),
        ("a.mkv", 44_100, {"audio_codec": "flac"}),
        ("a.webm", 48_000, {}),
        ("a.avi", 16_000, {}),
    ],
)
def test_any_format_and_rate_is_cut_at_the_right_time(tmp_path, name, rate, options):
    path = write_media(tmp_path / name, sound=clock_sound(4, rate), rate=rate, **options)
    before, after, late = cut(path, Span(1.94, 1.99), Span(2.01, 2.06), Span(3, None))
    assert (len(before), len(after)) == (800, 800)
    assert [pitch(before), pitch(after), pitch(late)] == pytest.approx([300, 400, 500], abs=2)
    assert after.std() == pytest.approx(0.5 / np.sqrt(2), rel=0.1)


@pytest.fixture(scope="module")
def noise(tmp_path_factory):
    samples = np.random.default_rng(0).integers(-20_000, 20_000, 48_000, np.int16)
    path = tmp_path_factory.mktemp("noise") / "noise.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path, samples / 32_768


@given(st.lists(st.tuples(st.integers(0, 47_999), st.integers(1, 20_000)), min_size=1, max_size=6))
def test_any_spans_give_exactly_their_samples(noise, ranges):
    path, samples = noise
    found = cut(path, *(Span(first / 16_000, (first + count) / 16_000) for first, count in ranges))
    for (first, count), waveform in zip(ranges, found, strict=True):
        np.testing.assert_array_equal(waveform, samples[first : first + count])


@pytest.mark.parametrize(("name", "layout"), [("a.mp4", "5.1"), ("a.wav", "6 channels"), ("a.flac", "7.1")])
def test_speech_in_the_centre_channel_survives(tmp_path, name, layout):
    channels = np.zeros((8 if layout == "7.1" else 6, 16_000))
    channels[2], channels[0], channels[3] = tone(300, 1), tone(900, 1, loudness=0.1), tone(60, 1, loudness=0.9)
    (waveform,) = cut(write_media(tmp_path / name, sound=channels, layout=layout), Span(0.2, 0.8))
    assert pitch(waveform) == pytest.approx(300, abs=2) and waveform.std() == pytest.approx(0.25, rel=0.1)


def test_a_loud_downmix_is_scaled_rather_than_clipped(tmp_path):
    (waveform,) = cut(write_media(tmp_path / "a.wav", sound=np.tile(tone(250, 1, loudness=0.9), (6, 1))))
    np.testing.assert_allclose(waveform, tone(250, 1, loudness=1), atol=1e-3)


def test_channel_picks_one_microphone(tmp_path):
    path = write_media(tmp_path / "a.wav", sound=[tone(300, 1), tone(700, 1), tone(1100, 1)])
    first, third, absent = cut(path, Span(channel=0), Span(channel=2), Span(channel=3))
    assert (pitch(first), pitch(third)) == (300, 1100) and "there is no channel 3" in absent


def test_a_span_past_the_end_or_the_limit_is_a_problem_of_its_own(tmp_path):
    late, long, fine = cut(write_media(tmp_path / "a.wav", sound=tone(300, 1)), Span(5, 6), Span(0, 1e6), Span(0.5, 9))
    assert "the sound ends at 1.00 s" in late and "longer than the limit" in long and len(fine) == 8_000


def test_the_limit_is_on_the_utterance_and_not_on_its_file(tmp_path):
    path = write_media(tmp_path / "a.flac", sound=np.zeros(1_300 * 1_000), rate=1_000)
    whole, part = cut(path, Span(), Span(1_290, 1_291))
    assert "longer than the limit" in whole and len(part) == 16_000


def test_a_file_without_sound(tmp_path):
    with pytest.raises(UnusableMedia, match="no sound"):
        cut(write_media(tmp_path / "a.mp4", clock_frames(1)))


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "other.wav", sound=tone(300, 1))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UnusableMedia):
        cut(tmp_path / "a.mp4")


def test_sound_in_an_unknown_codec(tmp_path):
    content = write_media(tmp_path / "a.wav", sound=tone(300, 1)).read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:20] + b"\x34\x12" + content[22:])
    with pytest.raises(UnusableMedia, match="no decoder"):
        cut(tmp_path / "a.wav")
