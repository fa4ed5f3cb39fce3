import wave

import av
import numpy as np
import pytest
import soxr
from hypothesis import given, settings
from hypothesis import strategies as st

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span, SpanEnd, UnusableMedia
from tests.media import clock_frames, clock_sound, moving_frames, noise, pitch, tone, write_media

pytestmark = pytest.mark.slow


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
def samples_in_a_file(tmp_path_factory):
    samples = np.random.default_rng(0).integers(-20_000, 20_000, 400_000, np.int16)
    path = tmp_path_factory.mktemp("noise") / "noise.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, 16_000, 0, "NONE", ""))
        file.writeframes(samples.tobytes())
    return path, samples / 32_768


@given(st.lists(st.tuples(st.integers(0, 399_999), st.integers(1, 20_000)), min_size=1, max_size=6))
def test_any_spans_give_exactly_their_samples(samples_in_a_file, ranges):
    path, samples = samples_in_a_file
    found = cut(path, *(Span(first / 16_000, (first + count) / 16_000) for first, count in ranges))
    for (first, count), waveform in zip(ranges, found, strict=True):
        np.testing.assert_array_equal(waveform, samples[first : first + count])


# The codec, its rate, and the error allowed against decoding from the start: a share of the signal's deviation.
ROUNDING, DITHER, SUBSTITUTED_NOISE = 1e-5, 0.01, 0.3
RECORDINGS = {
    "pcm.wav": ("pcm_s24le", 11_025, ROUNDING),
    "adpcm.wav": ("adpcm_ms", 8_000, ROUNDING),
    "pcm.aiff": ("pcm_s16be", 22_050, ROUNDING),
    "pcm.avi": ("pcm_s16le", 8_000, ROUNDING),
    "flac.flac": ("flac", 44_100, ROUNDING),
    "flac.mkv": ("flac", 44_100, ROUNDING),
    "mp3.mp3": ("libmp3lame", 22_050, ROUNDING),
    "vorbis.ogg": ("vorbis", 32_000, ROUNDING),
    "opus.ogg": ("libopus", 48_000, DITHER),
    "opus.webm": ("libopus", 48_000, DITHER),
    "ac3.mkv": ("ac3", 32_000, DITHER),
    "alac.mov": ("alac", 22_050, ROUNDING),
    "aac.mp4": ("aac", 22_050, SUBSTITUTED_NOISE),
    "aac.mkv": ("aac", 22_050, SUBSTITUTED_NOISE),
    "aac.ts": ("aac", 22_050, SUBSTITUTED_NOISE),
}


@pytest.fixture(scope="module", params=RECORDINGS)
def recording(request, tmp_path_factory):
    """33 s, with a picture if it is Matroska, whose seeks go by the picture."""
    codec, rate, tolerance = RECORDINGS[request.param]
    path = tmp_path_factory.mktemp("recording") / request.param
    frames = moving_frames(33) if path.suffix == ".mkv" else None
    sound = np.tile(noise(33, rate), (2 if codec == "vorbis" else 1, 1))  # its encoder takes only stereo
    options = {"aac_coder": "fast", "strict": "experimental", "compression_level": "0"}
    return write_media(path, frames, sound, rate=rate, audio_codec=codec, audio_options=options), tolerance


@settings(max_examples=8)
@given(st.lists(st.tuples(st.floats(0, 45), st.floats(0.01, 12)), min_size=2, max_size=4))
def test_a_span_gives_the_same_samples_alone_as_among_others(recording, ranges):
    spans = [Span(start, start + length) for start, length in [(0, 1), (30, 1), *ranges]]
    for span, among_others in zip(spans, cut(recording[0], *spans), strict=True):
        np.testing.assert_array_equal(cut(recording[0], span)[0], among_others)


def test_a_late_span_has_the_samples_that_decoding_from_the_start_gives(recording):
    path, tolerance = recording
    (whole,) = cut(path)
    for start in (10, 19.9, 20, 31):
        (found,) = cut(path, Span(start, start + 1.5))
        expected = whole[round(start * 16_000) :][:24_000]
        assert (found - expected).std() < tolerance * expected.std()


def test_a_whole_clip_is_its_decoded_samples_resampled(tmp_path):
    path = write_media(tmp_path / "a.mp4", sound=noise(12, 22_050), rate=22_050)
    with av.open(str(path)) as file:
        samples = np.concatenate([frame.to_ndarray()[0] for frame in file.decode(audio=0)])
    np.testing.assert_allclose(cut(path)[0], soxr.resample(samples, 22_050, 16_000), atol=1e-6)


def test_a_span_far_past_the_end_says_where_the_sound_ends(recording):
    for start in (35, 500, 1e30):
        (problem,) = cut(recording[0], Span(start, None))
        assert float(problem.split("the sound ends at ")[1][:-2]) == pytest.approx(33, abs=0.15)


@pytest.mark.parametrize(("suffix", "codec"), [(".ts", "mp2"), (".ogg", "libopus")])
def test_joined_files_whose_clock_restarts_play_one_after_the_other(tmp_path, suffix, codec):
    parts = [
        write_media(tmp_path / f"{hertz}{suffix}", sound=tone(hertz, 15), audio_codec=codec) for hertz in (300, 700)
    ]
    (path := tmp_path / f"joined{suffix}").write_bytes(b"".join(part.read_bytes() for part in parts))
    assert [pitch(cut(path, Span(start, start + 1))[0]) for start in (13, 16, 28)] == [300, 700, 700]


def test_a_file_that_was_cut_off_gives_the_sound_it_has(tmp_path):
    path = write_media(tmp_path / "a.wav", sound=clock_sound(60))
    path.write_bytes(path.read_bytes()[: -35 * 32_000])
    assert pitch(cut(path, Span(24, 26))[0]) == 2_600 and "ends at 25.00 s" in cut(path, Span(50, 51))[0]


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


def test_a_file_without_sound_is_refused(tmp_path):
    with pytest.raises(UnusableMedia, match="no sound"):
        cut(write_media(tmp_path / "a.mp4", clock_frames(1)))


def test_a_playlist_does_not_open_other_files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_media(tmp_path / "other.wav", sound=tone(300, 1))
    (tmp_path / "a.mp4").write_text("ffconcat version 1.0\nfile other.wav\n")
    with pytest.raises(UnusableMedia):
        cut(tmp_path / "a.mp4")


def test_sound_in_an_unknown_codec_is_refused(tmp_path):
    content = write_media(tmp_path / "a.wav", sound=tone(300, 1)).read_bytes()
    (tmp_path / "a.wav").write_bytes(content[:20] + b"\x34\x12" + content[22:])
    with pytest.raises(UnusableMedia, match="no decoder"):
        cut(tmp_path / "a.wav")
