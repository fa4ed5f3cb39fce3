"""Fails when a decoder's output moves and its version does not, which would leave stale vectors in users' caches."""

import json
from pathlib import Path

import av
import numpy as np
import pytest

from scmm.extractors.media.picture import decode_picture
from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import DECODER_VERSIONS, Span, SpanEnd
from tests.media import write_media

GOLDEN = Path(__file__).with_name("golden.json")


def pattern(*shape):
    """Bytes that look random, from integer arithmetic alone, so that no CPU or NumPy release changes them."""
    count = np.arange(1, np.prod(shape) + 1, dtype=np.uint64)
    mixed = count * count * np.uint64(0x9E3779B97F4A7C15)
    return (mixed >> np.uint64(56)).astype(np.uint8).reshape(shape)


def summary(decoded, probe):
    """Each span's pieces in a row: every piece's shape, then a few of its values."""
    rows = {}
    for number, piece in decoded:
        if not isinstance(piece, SpanEnd):
            rows.setdefault(number, []).extend([*np.multiply(piece.shape, 100).tolist(), *probe(piece).tolist()])
    return [rows[number] for number in sorted(rows)]


def audio_output(folder):
    def probe(waveform):
        return waveform[np.linspace(0, len(waveform) - 1, 12, dtype=int)].astype(float).round(6)

    rows = []
    for name, channels, rate, scale in [("a.wav", 2, 44_100, 256), ("b.mkv", 6, 22_050, 128), ("c.wav", 1, 8_000, 256)]:
        samples = (pattern(channels, 13 * rate) - 128.0) / scale  # the 5.1 mix passes ±1
        path = write_media(folder / name, sound=samples, rate=rate, audio_codec="pcm_s16le")
        spans = [Span(), Span(0.50004, 1.25), Span(10.1, 11), Span(12, 14, channel=channels - 1)]
        rows += summary(decode_sound(path, spans, 16_000), probe)
    return rows


def video_output(folder):
    def probe(frame):
        return frame[[1, len(frame) // 2, -3], [2, frame.shape[1] // 2, -1]].ravel()

    rows = []
    for name, colours, rotation in [("a.mkv", (2, 1), 0), ("b.mkv", (1, 2), 90)]:  # unstated; BT.709 in full range
        with av.open(str(folder / name), "w") as file:
            stream = file.add_stream("ffv1", rate=25, width=32, height=24, pix_fmt="yuv420p")
            stream.codec_context.colorspace, stream.codec_context.color_range = colours
            stream.set_display_rotation(rotation)
            for number, planes in enumerate(pattern(75, 36, 32) // 2 + 64):
                frame = av.VideoFrame.from_ndarray(planes, format="yuv420p")  # no conversion on the way in
                frame.pts, (frame.colorspace, frame.color_range) = number, colours
                file.mux(stream.encode(frame))
            file.mux(stream.encode())
        spans = [Span(), Span(1.3, 2.1), Span(2.5, 9, crop=(0.25, 0.1, 0.5, 0.8)), Span(0, 0.1, crop=(3, 2, 9, 12))]
        rows += summary(decode_picture(folder / name, spans, 2), probe)
    return rows


# FFmpeg's colour conversion differs by up to 3 levels between its plain and its SIMD code.
@pytest.mark.parametrize(
    ("modality", "output", "tolerance"), [("audio", audio_output, 2e-5), ("video", video_output, 3)]
)
def test_a_decoder_gives_the_output_stored_for_its_version(tmp_path, modality, output, tolerance):
    found, key = output(tmp_path), f"{modality} {DECODER_VERSIONS[modality]}"
    stored = json.loads(GOLDEN.read_text())
    (tmp_path / GOLDEN.name).write_text(
        "{\n" + ",\n".join(f'"{name}": {json.dumps(rows)}' for name, rows in (stored | {key: found}).items()) + "\n}\n"
    )
    assert key in stored, f"No output is stored for {key}. Copy {tmp_path / GOLDEN.name} over {GOLDEN}."
    assert found == [pytest.approx(row, abs=tolerance) for row in stored[key]], (
        f'The {modality} decoder\'s output has moved. If that is meant, raise DECODER_VERSIONS["{modality}"] in '
        "extractors/media/span.py, so that cached vectors are computed again, and rerun this test to store the new "
        "output. Never change what is stored for a released version."
    )
