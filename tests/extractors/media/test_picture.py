from collections import defaultdict

import av
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from scmm.extractors.media import picture
from scmm.extractors.media.span import Span, SpanEnd, UnusableMedia
from tests.media import GREY_PER_SECOND, clock_frames, moving_frames, tone, write_media

pytestmark = pytest.mark.slow


def sample(path, *spans, fps=2):
    """Each span's frames, or else its problem."""
    found = defaultdict(list)
    for number, content in picture.decode_picture(path, spans or [Span()], fps):
        if not isinstance(content, SpanEnd):
            found[number].append(content)
        elif content.problem:
            found[number] = content.problem
    return [found[number] for number in range(len(spans) or 1)]


def times(frames):
    return [frame.mean() / GREY_PER_SECOND for frame in frames]


def all_frames(path):
    with av.open(str(path)) as file:
        return [frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)]


CODECS = {
    "h264.mp4": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0"}),
    "open-gop.mp4": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}),
    "h264.mkv": ("libx264", {"g": "12"}),
    "open-gop.mkv": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0:open-gop=1:scenecut=0"}),
    "h264.flv": ("libx264", {"g": "12"}),
    "h264.avi": ("libx264", {"x264-params": "keyint=12:bframes=3:b-adapt=0"}),
    "h264.ts": ("libx264", {"g": "12"}),
    "hevc.mov": ("libx265", {"x265-params": "keyint=12:log-level=none:pools=none"}),
    "mpeg4.avi": ("mpeg4", {"bf": "2"}),
    "mpeg4.mp4": ("mpeg4", {"bf": "2"}),
    "vp9.webm": ("libvpx-vp9", {"g": "12"}),
}


@pytest.fixture(scope="module", params=CODECS)
def video(request, tmp_path_factory):
    codec, options = CODECS[request.param]
    path = write_media(
        tmp_path_factory.mktemp("video") / request.param, moving_frames(5), video_codec=codec, codec_options=options
    )
    return path, all_frames(path)


@given(st.lists(st.integers(0, 48), min_size=1, max_size=5))
def test_skipping_gives_the_very_frames_that_decoding_everything_gives(video, numbers):
    path, expected = video
    found = sample(path, *(Span(number / 10 + 0.02, number / 10 + 0.08) for number in numbers))
    for number, frames in zip(numbers, found, strict=True):
        np.testing.assert_array_equal(frames, [expected[number]])


def test_the_second_pass_gives_the_frames_that_the_first_chose(video):
    np.testing.assert_array_equal(sample(video[0], Span(0, 4))[0], video[1][2:40:5])
    np.testing.assert_array_equal(sample(video[0], Span(3, 5))[0], video[1][32:50:5])


@pytest.fixture(scope="module", params=["open-gop.mp4", "open-gop.mkv", "hevc.mov", "vp9.webm", "h264.flv"])
def uneven_video(request, tmp_path_factory):
    """Nothing moves from 3.5 s to 9 s, and it ends at 12.5 s."""
    codec, options = CODECS[request.param]
    frames = [pair for step, pair in enumerate(moving_frames(13)) if step % 90 < 35]
    path = tmp_path_factory.mktemp("uneven") / request.param
    write_media(path, frames, video_codec=codec, codec_options=options)
    return path, np.array([time for time, _ in frames]), all_frames(path)


@settings(max_examples=20)
@given(st.lists(st.tuples(st.integers(0, 140), st.integers(1, 30)), min_size=2, max_size=4))
def test_a_span_gives_the_same_frames_alone_as_among_others(uneven_video, ranges):
    spans = [Span(first / 10, (first + count) / 10) for first, count in ranges]
    for span, among_others in zip(spans, sample(uneven_video[0], Span(), *spans)[1:], strict=True):
        np.testing.assert_array_equal(sample(uneven_video[0], span)[0], among_others)


def test_a_seek_finds_the_frame_on_screen_at_a_variable_frame_rate(uneven_video):
    path, shown, frames = uneven_video
    for time in np.arange(0.05, 12.4, 0.3):
        (found,) = sample(path, Span(time - 0.01, time + 0.01))
        np.testing.assert_array_equal(found, [frames[np.flatnonzero(shown < time)[-1]]])


def test_real_clips_give_the_frames_that_decoding_everything_gives(shared):
    for path in sorted((shared / "meld-sample/output_repeated_splits_test").iterdir())[:3]:
        frames, (found,) = all_frames(path), sample(path)
        expected = [frames[int((part + 0.5) * len(frames) / len(found) + 1e-6)] for part in range(len(found))]
        np.testing.assert_array_equal(found, expected)


@pytest.mark.parametrize("seconds", [0.1, 0.2])
def test_a_clip_shorter_than_the_gap_between_samples_gives_a_frame(tmp_path, seconds):
    assert len(sample(write_media(tmp_path / "a.mp4", clock_frames(seconds)))[0]) == 1


def test_a_variable_frame_rate_is_sampled_by_time(tmp_path):
    frames = [pair for step, pair in enumerate(clock_frames(8)) if step < 20 or step % 20 == 0 or step > 70]
    (found,) = sample(write_media(tmp_path / "a.mp4", frames), Span(0, 6), fps=1)
    assert times(found) == pytest.approx([0.5, 1.5, 2, 2, 4, 4], abs=0.11)


@pytest.mark.parametrize(("rotation", "corner"), [(0, (0, 0)), (90, (-1, 0)), (180, (-1, -1)), (-90, (0, -1))])
def test_rotated_video_is_turned_upright(tmp_path, rotation, corner):
    pixels = np.zeros((48, 64, 3), np.uint8)
    pixels[:16, :16] = 255
    ((frame,),) = sample(write_media(tmp_path / "a.mp4", [(0, pixels)], rotation=rotation))
    assert frame.shape[:2] == ((64, 48) if rotation % 180 else (48, 64)) and frame[corner].min() > 200


def test_crops_in_fractions_or_pixels_must_fit_in_a_frame_of_odd_size(tmp_path):
    pixels = np.zeros((51, 75, 3), np.uint8)
    pixels[:, 38:] = 200
    path = write_media(tmp_path / "a.mp4", [(0, pixels)], pixel_format="yuv444p")
    crops = (None, (0.5, 0, 0.5, 1), (2, 3, 30, 20), (70, 0, 30, 20))
    (whole,), (right,), (box,), outside = sample(path, *(Span(crop=crop) for crop in crops))
    assert (whole.shape, box.shape) == ((51, 75, 3), (20, 30, 3))
    assert right.mean() > 190 and box.mean() < 10 and "does not fit in the frame of 75×51" in outside


def test_a_span_past_the_end_is_a_problem_of_its_own(tmp_path):
    late, fine = sample(write_media(tmp_path / "a.mp4", clock_frames(2)), Span(5, 6), Span(1, 9))
    assert "the picture ends at 2.00 s" in late and times(fine) == pytest.approx([1.2, 1.7], abs=0.11)


def test_a_file_that_was_cut_off_gives_the_frames_it_has(tmp_path):
    path = write_media(tmp_path / "a.mkv", moving_frames(5), codec_options={"g": "5", "bf": "0"})
    path.write_bytes(path.read_bytes()[: path.stat().st_size // 2])
    frames, (found,) = all_frames(path), sample(path)
    assert 1 <= len(found) == round(len(frames) / 5) < 10
    assert all(any(np.array_equal(one, frame) for frame in frames) for one in found)


def test_a_frame_past_the_limit_is_refused(tmp_path):
    path = write_media(
        tmp_path / "a.mov", [(0, np.zeros((4_400, 8_200, 3), np.uint8))], video_codec="png", pixel_format="gray"
    )
    with pytest.raises(UnusableMedia, match="past the limit of 8192×4320"):
        sample(path)


def test_a_file_without_picture_is_refused(tmp_path):
    with pytest.raises(UnusableMedia, match="no picture"):
        sample(write_media(tmp_path / "a.mp4", sound=tone(300, 1)))
