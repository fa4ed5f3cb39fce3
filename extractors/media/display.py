"""Turns a decoded frame into what a player shows."""

from fractions import Fraction
from functools import lru_cache
from threading import get_ident

import av
import numpy as np
from av.video.reformatter import ColorPrimaries, ColorTrc, VideoReformatter

from scmm.extractors.media.span import LARGEST_FRAME, UnusableMedia

_HDR = (ColorTrc.SMPTE2084, ColorTrc.ARIB_STD_B67)  # PQ and HLG
_NEARLY_SQUARE = 0.01  # scaling to an even size leaves pixels of such ratios as 1280:1281


def as_shown(picture: av.VideoFrame, pixel_aspect: Fraction | None, converter: VideoReformatter) -> np.ndarray:
    """Upright SDR RGB, with the width stretched so that pixels are square."""
    width = picture.width
    if pixel_aspect and abs(pixel_aspect - 1) > _NEARLY_SQUARE:
        width = max(1, round(width * pixel_aspect))
    if width * picture.height > LARGEST_FRAME:
        raise UnusableMedia(f"a frame of {width}×{picture.height} is past the limit of 8192×4320")
    if picture.color_trc in _HDR:
        rgb = _hdr_converter(get_ident()).reformat(
            picture,
            width,
            format="rgb24",
            dst_color_trc=ColorTrc.BT709,
            dst_color_primaries=ColorPrimaries.BT709,
            threads=1,
        )
    else:
        rgb = converter.reformat(picture, width, format="rgb24", threads=1)
    matrix = picture.side_data.get("DISPLAYMATRIX")
    return rgb.to_ndarray() if matrix is None else _oriented(rgb.to_ndarray(), np.frombuffer(bytes(matrix), np.int32))


@lru_cache(maxsize=4)
def _hdr_converter(_thread: int) -> VideoReformatter:
    """Kept from file to file, since its colour table takes seconds to build."""
    return VideoReformatter()


def _oriented(pixels: np.ndarray, matrix: np.ndarray) -> np.ndarray:
    """The display matrix takes (x, y) to (ax + cy, bx + dy). The nearest of the eight orientations is applied."""
    a, b, _, c, d = matrix[:5].tolist()
    if abs(b) > abs(a):
        pixels, a, d = pixels.swapaxes(0, 1), c, b
    return pixels[:: -1 if d < 0 else 1, :: -1 if a < 0 else 1]


def cropped(pixels: np.ndarray, crop: tuple[float, float, float, float] | None) -> np.ndarray:
    if crop is not None:
        height, width = pixels.shape[:2]
        scale = (width, height, width, height) if max(crop) <= 1 else (1, 1, 1, 1)
        left, top, across, down = (round(value * size) for value, size in zip(crop, scale, strict=True))
        if left + across > width + 1 or top + down > height + 1 or not across or not down:
            raise UnusableMedia(f"the crop does not fit in the frame of {width}×{height}")
        pixels = pixels[top : top + down, left : left + across]
    return np.ascontiguousarray(pixels)
