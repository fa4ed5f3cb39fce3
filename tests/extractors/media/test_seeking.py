"""What a span costs, counted in packets and bytes."""

from collections import Counter

import pytest

from scmm.extractors.media import container, picture, sound
from scmm.extractors.media.span import Span
from tests.media import moving_frames, noise, write_media

SECONDS = 100


@pytest.fixture(scope="module")
def long_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("long")

    def written(name):
        if not (path := folder / name).exists():
            frames = moving_frames(SECONDS) if path.suffix in (".mov", ".mkv") else None
            codec = "pcm_s16le" if path.suffix == ".wav" else "flac" if path.suffix != ".mov" else "alac"
            options = {"g": "10", "preset": "ultrafast", "qp": "10"}
            write_media(path, frames, noise(SECONDS), audio_codec=codec, codec_options=options)
        return path

    return written


@pytest.fixture
def cost(monkeypatch):
    """Bytes are counted too, since FFmpeg may seek by reading packets that never reach us."""
    counts = Counter()

    def demux(*arguments, real=container.Reader._demux):
        for packet in real(*arguments):
            counts["packets"] += 1
            yield packet

    def read(file, size, real=container._MediaFile.read):
        content = real(file, size)
        counts["bytes"] += len(content)
        return content

    def frames(decoder, packet, real=sound.frames_of):
        counts["decoded"] += 1
        return real(decoder, packet)

    monkeypatch.setattr(container.Reader, "_demux", demux)
    monkeypatch.setattr(container._MediaFile, "read", read)
    monkeypatch.setattr(sound, "frames_of", frames)

    def counted(decoded):
        counts.clear()
        assert list(decoded)
        return counts.copy()

    return counted


@pytest.mark.parametrize(
    ("name", "decode", "rate"),
    [
        *((name, sound.decode_sound, 16_000) for name in ("a.mov", "a.mkv", "a.wav", "a.flac", "a.ogg")),
        *((name, picture.decode_picture, 2) for name in ("a.mov", "a.mkv")),
    ],
)
def test_a_late_span_reads_what_an_early_one_does(long_file, cost, name, decode, rate):
    early, late = (cost(decode(long_file(name), [Span(start, start + 3)], rate)) for start in (12, 82))
    # Packets and seek points fall differently in each stretch of a file.
    assert 0 < late["packets"] <= early["packets"] * 1.1
    assert late["bytes"] <= early["bytes"] * 1.5


def test_all_utterances_of_a_recording_cost_little_more_than_its_whole_sound(long_file, cost):
    spans = [Span(start, start + 3) for start in range(0, SECONDS, 3)]
    whole, parts = (cost(sound.decode_sound(long_file("a.mkv"), asked, 16_000)) for asked in ([Span()], spans))
    assert parts["packets"] == whole["packets"] and parts["decoded"] < 1.4 * whole["decoded"]


@pytest.mark.slow
def test_spans_past_the_end_read_and_decode_nothing_more(long_file, cost):
    spans = [Span(start, start + 30) for start in range(0, 24 * 3_600, 30)]
    within, all_day = (cost(sound.decode_sound(long_file("a.wav"), asked, 16_000)) for asked in (spans[:4], spans))
    assert all_day == within
