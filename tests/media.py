"""Writes media whose content tells the time."""

from contextlib import ExitStack
from fractions import Fraction

import av
import numpy as np

GREY_PER_SECOND = 20


def tone(frequency, seconds, rate=16_000, loudness=0.5):
    return (loudness * np.sin(2 * np.pi * frequency * np.arange(round(seconds * rate)) / rate)).astype(np.float32)


def clock_sound(seconds, rate=16_000):
    """Second n is a tone of 200 + 100 n Hz."""
    return np.concatenate([tone(200 + 100 * second, 1, rate) for second in range(seconds)])


def clock_frames(seconds, fps=10, size=(64, 48)):
    """Pairs of a time and a frame whose grey is GREY_PER_SECOND times that time."""
    times = np.arange(round(seconds * fps)) / fps
    return [(time, np.full((size[1], size[0], 3), round(time * GREY_PER_SECOND), np.uint8)) for time in times]


def noise(seconds, rate=16_000):
    """Bursts, so that codecs switch between long and short blocks. No two stretches are alike."""
    random = np.random.default_rng(0)
    loudness = random.choice([0.01, 0.15], seconds * 5 + 1).repeat(rate // 5)[: seconds * rate]
    return (np.convolve(random.normal(size=seconds * rate), np.hanning(9) / 2, "same") * loudness).astype(np.float32)


def moving_frames(seconds):
    """Ten a second, of a texture that slides and darkens. No two within a minute are alike."""
    texture = np.random.default_rng(0).integers(40, 256, (12, 16, 3), np.uint8).repeat(4, 0).repeat(4, 1)
    return [(step / 10, np.roll(texture, step, 1) - step // 64 % 10 * 4) for step in range(seconds * 10)]


def pitch(waveform, rate=16_000):
    return np.abs(np.fft.rfft(waveform)).argmax() * rate / len(waveform)


def write_media(
    path,
    frames=None,
    sound=None,
    *,
    fps=10,
    rate=16_000,
    layout=None,
    video_codec="libx264",
    audio_codec=None,
    pixel_format="yuv420p",
    rotation=0,
    codec_options=None,
    audio_options=None,
):
    """`frames` are pairs of a time and an RGB array; `sound` is samples, or channels × samples."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with av.open(str(path), "w", container_options={"max_interleave_delta": "0"}) as file:
        if frames:
            video = file.add_stream(video_codec, rate=fps, options=codec_options or {})
            video.height, video.width = frames[0][1].shape[:2]
            video.pix_fmt = pixel_format
            is_counted = path.suffix == ".avi" or video_codec == "mpeg2video"
            tick = video.codec_context.time_base = Fraction(1, fps if is_counted else 1000)
            if rotation:
                video.set_display_rotation(rotation)
        if sound is not None:
            sound = np.atleast_2d(sound).astype(np.float32)
            layout = layout or {1: "mono", 2: "stereo", 6: "5.1", 8: "7.1"}.get(len(sound), f"{len(sound)} channels")
            usual = {
                ".wav": "pcm_s16le",
                ".flac": "flac",
                ".mp3": "libmp3lame",
                ".webm": "libopus",
                ".avi": "pcm_s16le",
            }
            codec = audio_codec or usual.get(path.suffix, "aac")
            audio = file.add_stream(codec, rate=rate, layout=layout, options=audio_options or {})
        for time, pixels in frames or ():
            frame = av.VideoFrame.from_ndarray(pixels, format="rgb24")
            frame.pts, frame.time_base = round(time / tick), tick
            file.mux(video.encode(frame))
        if frames:
            file.mux(video.encode())
        if sound is not None:
            for first in range(0, sound.shape[1], 4_000):
                packed = sound[:, first : first + 4_000].T.reshape(1, -1)
                block = av.AudioFrame.from_ndarray(np.ascontiguousarray(packed), format="flt", layout=layout)
                block.sample_rate, block.pts, block.time_base = rate, first, Fraction(1, rate)
                file.mux(audio.encode(block))
            file.mux(audio.encode())
    return path


def remux(path, *sources, delays=None, dispositions=None, languages=None, options=None):
    """Every track of the sources in one file. The lists have an item for each source; delays are seconds."""
    with ExitStack() as stack:
        file = stack.enter_context(av.open(str(path), "w", container_options=options or {}))
        packets = []
        for number, source in enumerate(sources):
            container = stack.enter_context(av.open(str(source)))
            tracks = [file.add_stream_from_template(track) for track in container.streams]
            for track in tracks:
                track.disposition = dispositions[number] if dispositions else 0
                track.metadata["language"] = languages[number] if languages else "und"
            for packet in filter(lambda packet: packet.size, container.demux()):
                delay = round(delays[number] / packet.time_base) if delays else 0
                packet.pts, packet.dts = packet.pts + delay, packet.dts + delay
                packet.stream = tracks[packet.stream_index]
                packets.append(packet)
        file.mux(sorted(packets, key=lambda packet: packet.dts * packet.time_base))
    return path


def join(path, parts):
    """Byte for byte."""
    path.write_bytes(b"".join(part.read_bytes() for part in parts))
    return path
