"""Turns the words that were found elsewhere into clips, and those into a table for `corpus.corrections`."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace

from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Utterance
from scmm.pipeline.audit.listening import Source
from scmm.pipeline.audit.ownership import Interval


def repaired_clips(row: Utterance, intervals: Sequence[Interval], neighbours: Sequence[Utterance]) -> dict[str, Clip]:
    """By modality. The picture moves with the sound, if each piece has one."""
    owners = {Source.of(piece): (one, place) for one in (*neighbours, row) for place, piece in _sound_pieces(one)}
    pieces: dict[str, list[Clip | None]] = {modality: [] for modality in MEDIA}
    for source, start, end in intervals:
        owner, place = owners[source]
        sound, pictures = (
            owner.clips["audio"].pieces[place],
            owner.clips["video"].pieces if "video" in owner.clips else (),
        )
        pieces["audio"].append(_cut(sound, start, end))
        # The two may be different files, in which one moment has different times.
        delay = (pictures[place].span.start or 0) - (sound.span.start or 0) if place < len(pictures) else None
        pieces["video"].append(None if delay is None else _cut(pictures[place], start + delay, end + delay))
    if not all(pieces["audio"]):
        return {}
    return {modality: Clip.joined(list(filter(None, some))) for modality, some in pieces.items() if all(some)}


def _sound_pieces(row: Utterance) -> Iterator[tuple[int, Clip]]:
    return enumerate(row.clips["audio"].pieces if "audio" in row.clips else ())


def _cut(piece: Clip, start: float, end: float) -> Clip | None:
    start, end = round(float(max(0, start)), 2), round(float(end), 2)
    return replace(piece, span=replace(piece.span, start=start, end=end)) if start < end else None


def correction_lines(clips: Mapping[str, Clip]) -> Iterator[Mapping[str, object]]:
    """A line a piece, under `media` where sound and picture are the same."""
    places = {
        modality: [(piece.file, piece.span.start, piece.span.end) for piece in clip.pieces]
        for modality, clip in clips.items()
    }
    for column, pieces in (
        {"media": places["audio"]} if places and places.get("audio") == places.get("video") else places
    ).items():
        yield from ({column: file, "start": start, "end": end} for file, start, end in pieces)
