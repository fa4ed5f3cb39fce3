"""A frame has the shape, orientation and colours that a player shows."""

from fractions import Fraction

import av
import numpy as np
import pytest

from scmm.extractors.media.span import Span
from tests.extractors.media.test_picture import sample
from tests.media import join

MARKED = np.zeros((48, 64, 3), np.uint8)
MARKED[:16, :32] = 255


def write(path, frame=None, codec="libx264", turn=(), **parameters):
    """A second of one frame."""
    frame = frame or av.VideoFrame.from_ndarray(MARKED, format="rgb24").reformat(format="yuv420p")
    with av.open(str(path), "w") as file:
        stream = file.add_stream(codec, rate=10, width=frame.width, height=frame.height, pix_fmt=frame.format.name)
        for name, value in parameters.items():
            setattr(stream.codec_context, name, value)
            if name != "sample_aspect_ratio":
                setattr(frame, name, value)
        if turn:
            stream.set_display_rotation(*turn)
        for frame.pts in range(10):
            file.mux(stream.encode(frame))
        file.mux(stream.encode())
    return path


@pytest.mark.parametrize("mirrored", [False, True])
@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
def test_all_eight_orientations_are_applied_after_pixels_are_made_square(tmp_path, degrees, mirrored):
    path = write(tmp_path / "a.mp4", turn=(degrees, mirrored), sample_aspect_ratio=Fraction(2))
    expected = np.rot90(MARKED.repeat(2, axis=1), degrees // 90)
    np.testing.assert_array_equal(sample(path)[0][0] > 128, (np.fliplr(expected) if mirrored else expected) > 128)


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts", ".avi", ".flv"])
@pytest.mark.parametrize(("aspect", "width"), [(Fraction(3, 2), 96), (Fraction(3, 4), 48)])
def test_a_crop_in_pixels_is_of_the_frame_as_shown(tmp_path, suffix, aspect, width):
    path = write(tmp_path / f"a{suffix}", sample_aspect_ratio=aspect)
    whole, mark = sample(path, Span(), Span(crop=(0, 0, width // 2 - 1, 15)))
    assert whole[0].shape == (48, width, 3) and mark[0].min() > 200


def test_the_container_overrides_the_codec_on_the_shape_of_pixels(tmp_path):
    path = write(tmp_path / "a.mp4", sample_aspect_ratio=Fraction(2))
    path.write_bytes(path.read_bytes().replace(b"pasp\0\0\0\2", b"pasp\0\0\0\3"))
    assert sample(path)[0][0].shape == (48, 192, 3)


def test_size_and_shape_may_change_midway(tmp_path):
    small = av.VideoFrame.from_ndarray(MARKED[:32, :32].copy(), format="rgb24").reformat(format="yuv420p")
    parts = [write(tmp_path / "1.ts"), write(tmp_path / "2.ts", small, sample_aspect_ratio=Fraction(3, 2))]
    (frames,) = sample(join(tmp_path / "a.ts", parts), fps=10)
    assert [frame.shape[:2] for frame in frames] == [(48, 64)] * 10 + [(32, 48)] * 10


def flat(luma, blue, red, bits=8):
    frame = av.VideoFrame(16, 16, "yuv444p" if bits == 8 else "yuv444p10le")
    for plane, value in zip(frame.planes, (luma, blue, red), strict=True):
        dtype = np.dtype("u1" if bits == 8 else "<u2")
        plane.update(np.full(plane.buffer_size // dtype.itemsize, round(value), dtype))
    return frame


@pytest.mark.parametrize(("matrix", "red_share", "blue_share"), [(1, 0.2126, 0.0722), (6, 0.299, 0.114)])
@pytest.mark.parametrize(("levels", "black", "luma_span", "chroma_span"), [(1, 16, 219, 224), (2, 0, 255, 255)])
def test_the_colour_matrix_and_range_are_applied(
    tmp_path, matrix, red_share, blue_share, levels, black, luma_span, chroma_span
):
    red, green, blue = colour = np.array([0.9, 0.4, 0.1])
    luma = red_share * red + (1 - red_share - blue_share) * green + blue_share * blue
    chroma = 128 + chroma_span * np.array([(blue - luma) / (1 - blue_share), (red - luma) / (1 - red_share)]) / 2
    frame = flat(black + luma_span * luma, *chroma)
    path = write(tmp_path / "a.mkv", frame, "ffv1", colorspace=matrix, color_range=levels)
    assert sample(path)[0][0][8, 8] == pytest.approx(colour * 255, abs=2)


# ITU-R BT.2408 puts an 18% grey card at 38% of either signal, and white at 58% of PQ's and 75% of HLG's.
@pytest.mark.slow
@pytest.mark.parametrize(("transfer", "white"), [(16, 0.58), (18, 0.75)], ids=["PQ", "HLG"])
def test_hdr_is_converted_to_sdr(tmp_path, transfer, white):
    tags = {"color_trc": transfer, "color_primaries": 9, "colorspace": 9, "color_range": 1}
    for signal, expected in [(0.38, 255 * (26 / 203) ** (1 / 2.4)), (white, 255)]:
        path = write(tmp_path / "a.mkv", flat(64 + 876 * signal, 512, 512, bits=10), "ffv1", **tags)
        assert sample(path)[0][0][8, 8] == pytest.approx([expected] * 3, abs=5)
