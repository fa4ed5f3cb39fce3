"""A span gives the instant that a player shows, in sound and picture alike."""

import av
import numpy as np
import pytest

from scmm.extractors.media.container import duration_of
from scmm.extractors.media.span import Span
from tests.extractors.media.test_picture import sample, times
from tests.extractors.media.test_sound import cut
from tests.media import clock_frames, clock_sound, join, noise, pitch, remux, tone, write_media

MPEG = {"video_codec": "mpeg2video", "fps": 25, "codec_options": {"bf": "2"}}


def onset(waveform):
    return np.argmax(np.abs(waveform) > 0.25) / 16_000


@pytest.mark.parametrize("suffix", [".mkv", ".mov", ".ts", ".flv"])
@pytest.mark.parametrize(("picture_delay", "sound_delay"), [(0, 1.5), (0, 12), (2, 0), (100, 101.5)])
def test_a_track_that_starts_late_keeps_its_place(tmp_path, suffix, picture_delay, sound_delay):
    picture = write_media(tmp_path / "picture.mp4", clock_frames(4))
    sound = write_media(tmp_path / "sound.mp4", sound=np.r_[np.zeros(48_000), tone(500, 1, 48_000)], rate=48_000)
    path = remux(tmp_path / f"a{suffix}", picture, sound, delays=[picture_delay, sound_delay])
    picture_start, sound_start = np.array([picture_delay, sound_delay]) - min(picture_delay, sound_delay)
    assert onset(cut(path, Span(sound_start + 0.5, sound_start + 1.5, channel=0))[0]) == pytest.approx(0.5, abs=0.03)
    assert times(sample(path, Span(picture_start + 3, picture_start + 3.1))[0]) == pytest.approx([3], abs=0.06)
    assert duration_of(path) == pytest.approx(max(picture_start + 4, sound_start + 2), abs=0.15)


def test_a_span_before_the_picture_starts_is_a_problem(tmp_path):
    picture = write_media(tmp_path / "picture.mp4", clock_frames(1))
    path = remux(tmp_path / "a.mkv", picture, write_media(tmp_path / "a.wav", sound=tone(300, 4)), delays=[3, 0])
    assert "the picture starts at 3.00 s" in sample(path, Span(0, 1))[0]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("suffix", "codecs", "clocks"),
    [
        (".ts", {}, [1] * 12),
        (".ts", {}, [5_000, 1, 9_000, 20, 20, 60_000] * 2),
        (".ts", {}, [95_440 + second for second in range(12)]),  # 33 bits wrap at 95,443.7 s
        (".ts", MPEG, [1] * 12),
        (".mpg", MPEG, [1] * 12),
    ],
    ids=["restarts", "jumps", "wraps", "mpeg2", "program stream"],
)
def test_sound_and_picture_stay_together_over_many_joins(tmp_path, suffix, codecs, clocks):
    fps, parts = codecs.get("fps", 10), []
    for second, clock in enumerate(clocks):
        frames = [(time - second, pixels) for time, pixels in clock_frames(second + 1, fps)[-fps:]]
        sound = np.r_[np.zeros(24_000), tone(200 + 100 * second, 0.5, 48_000)]
        part = write_media(tmp_path / f"{second}.mov", frames, sound, rate=48_000, audio_codec="ac3", **codecs)
        parts.append(remux(part.with_suffix(suffix.replace("mpg", "vob")), part, delays=[clock]))
    path = join(tmp_path / f"joined{suffix}", parts)
    spans = [Span(second + 0.3, second + 0.8) for second in range(12)]
    sounds, pictures = cut(path, *spans), sample(path, *spans)
    assert [pitch(sound) for sound in sounds] == pytest.approx(range(200, 1_400, 100), abs=3)
    assert [onset(sound) for sound in sounds] == pytest.approx([0.2] * 12, abs=0.06)
    assert [times(frames)[0] for frames in pictures] == pytest.approx(np.arange(12) + 0.5, abs=0.1)
    assert duration_of(path) == pytest.approx(12, abs=0.1)
    np.testing.assert_array_equal(cut(path, spans[10])[0], sounds[10])
    np.testing.assert_array_equal(sample(path, spans[10])[0], pictures[10])
    assert len(sample(path)[0]) == 24 and len(cut(path)[0]) == pytest.approx(12 * 16_000, rel=0.01)


def test_sound_that_outlasts_its_picture_is_not_lost_at_a_join(tmp_path):
    part = write_media(tmp_path / "part.ts", clock_frames(1), clock_sound(3, 48_000), rate=48_000)
    path = join(tmp_path / "a.ts", [part, part])
    assert [pitch(sound) for sound in cut(path, Span(2.4, 2.9), Span(3.2, 3.7))] == [400, 200]
    assert times(sample(path, Span(3.55, 3.65))[0]) == pytest.approx([0.5], abs=0.11)


@pytest.mark.parametrize("suffix", [".avi", ".mkv", ".mp4"])
def test_a_frame_stays_on_screen_through_not_coded_ones(tmp_path, suffix):
    source = write_media(tmp_path / "source.avi", clock_frames(6), video_codec="mpeg4", codec_options={"g": "1"})
    with av.open(str(source)) as coded, av.open(str(path := tmp_path / f"a{suffix}"), "w") as file:
        track = file.add_stream_from_template(coded.streams.video[0])
        for number, packet in zip(range(60), coded.demux(), strict=False):
            if 20 < number < 40:  # a P-VOP's header: no whole second, a marker, 4 bits of time, a marker, not coded
                header = f"0101{number % 10:04b}10011111"
                tick, packet = packet.time_base, av.Packet(b"\0\0\1\xb6" + int(header, 2).to_bytes(2))
                packet.pts, packet.dts, packet.time_base = number, number, tick
            packet.stream = track
            file.mux(packet)
    found = sample(path, *(Span(start, start + 0.1) for start in (1, 3, 5)))
    assert [times(frames)[0] for frames in found] == pytest.approx([1, 2, 5], abs=0.06)


@pytest.mark.parametrize("codec", ["mpeg4", "libx264"])
def test_frames_dropped_from_an_avi_keep_their_time(tmp_path, codec):
    frames = [pair for step, pair in enumerate(clock_frames(6)) if not 20 < step < 40]
    path = write_media(tmp_path / "a.avi", frames, video_codec=codec, codec_options={"bf": "0"})
    assert times(sample(path, Span(0.5, 5.6), fps=0.6)[0]) == pytest.approx([1.3, 2, 4.7], abs=0.06)


class Pipe:
    """A muxer cannot go back in it to fill in the header."""

    def __init__(self, file):
        self.write, self.name = file.write, file.name


@pytest.mark.parametrize("suffix", [".webm", ".wav", ".flac", ".mp3", ".aac", ".avi"])
def test_the_length_of_a_streamed_file_is_measured(tmp_path, suffix):
    sound = np.r_[np.zeros(3 * 16_000), noise(5)]  # the first bit rate is no guide to the rest
    source = write_media(tmp_path / f"source{suffix}", sound=sound, audio_options={"abr": "1"})
    path = tmp_path / f"a{suffix}"
    with path.open("wb") as file, av.open(str(source)) as packets, av.open(Pipe(file), "w") as streamed:
        track = streamed.add_stream_from_template(packets.streams[0])
        for packet in filter(lambda packet: packet.size, packets.demux()):
            packet.stream = track
            streamed.mux(packet)
    assert duration_of(path) == pytest.approx(8, abs=0.15)


@pytest.mark.parametrize("stated", [0.001, 3, 50, 90_000])
def test_a_wrong_duration_in_the_header_is_ignored(tmp_path, stated):
    path = write_media(tmp_path / "a.mkv", clock_frames(8), codec_options={"g": "10"})
    right, wrong = (b"\x44\x89\x88" + np.array(seconds * 1_000, ">f8").tobytes() for seconds in (8, stated))
    assert right in path.read_bytes()
    path.write_bytes(path.read_bytes().replace(right, wrong))
    assert duration_of(path) == pytest.approx(8) and len(sample(path)[0]) == 16


def test_the_length_of_a_file_that_was_cut_off_is_what_remains(tmp_path):
    source = write_media(tmp_path / "source.mov", sound=noise(8), audio_codec="pcm_s16le")
    path = remux(tmp_path / "a.mov", source, options={"movflags": "faststart"})
    path.write_bytes(path.read_bytes()[: -3 * 32_000])
    assert duration_of(path) == pytest.approx(5, abs=0.1)


@pytest.mark.parametrize(
    "name",
    "control.mp4 late-sound.mkv joined.ts not-coded-frames.avi no-duration.webm default-track.mkv "  # noqa: SIM905
    "track-a-speaker.mkv opposed-channels.flac wide-pixels.mp4 mirrored.mp4".split(),
)
def test_the_shared_cases_give_their_sixth_second(shared, name):
    path, span = shared.parent / "cases/media" / name, Span(5.7, 6.3)
    assert duration_of(path) == pytest.approx(8, abs=0.1)
    if path.suffix != ".webm":
        power = np.abs(np.fft.rfft(cut(path, span)[0] * np.hanning(9_600))) ** 2
        assert np.average(np.fft.rfftfreq(9_600, 1 / 16_000), weights=power) == pytest.approx(900, abs=8)
    if path.suffix != ".flac":
        ((frame,),) = sample(path, span)
        assert np.median(frame) * 219 / 255 / 25 == pytest.approx(6, abs=0.1) and frame.shape == (240, 320, 3)
        red, green, _ = frame[10, -10 if name == "mirrored.mp4" else 10]
        assert red > 200 and green < 60
