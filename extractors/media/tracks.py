"""Chooses the tracks of a file that are played."""

import av
from av.container import InputContainer
from av.stream import Disposition

_SECONDARY = (
    Disposition.comment
    | Disposition.dub
    | Disposition.visual_impaired
    | Disposition.hearing_impaired
    | Disposition.descriptions
    | Disposition.karaoke
    | Disposition.clean_effects
)


def picture_track(container: InputContainer) -> av.VideoStream | None:
    """The default one, or else the first, of those that have a decoder. An album cover is no picture."""
    tracks = [track for track in container.streams.video if not track.disposition & Disposition.attached_pic]
    return max(tracks, key=lambda track: (track.codec_context is not None, _is_default(track)), default=None)


def sound_tracks(container: InputContainer) -> list[av.AudioStream]:
    """The default track. If none or several are, all that may be microphones rather than versions of one sound."""
    tracks = list(container.streams.audio)
    defaults = list(filter(_is_default, tracks))
    tracks = [track for track in tracks if defaults == [track] or not track.disposition & _SECONDARY] or tracks[:1]
    tracks = [track for track in tracks if track.codec_context is not None]
    tracks = list(filter(_is_default, tracks)) or tracks
    if container.format.name == "mpegts" and len(container.streams.video) > 1:  # a multiplex of programmes
        return tracks[:1]
    return [track for track in tracks if not _are_versions(tracks[0], track)]


def _is_default(track: av.stream.Stream) -> bool:
    return bool(track.disposition & Disposition.default)


def _are_versions(one: av.AudioStream, other: av.AudioStream) -> bool:
    """Whether they are in two languages, or are a surround mix and its downmix."""
    languages = {one.language, other.language} - {None, "und"}
    return len(languages) > 1 or (one.channels != other.channels and max(one.channels, other.channels) >= 6)
