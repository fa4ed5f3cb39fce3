"""Looks near a row for the words that its clip lacks, among those that are no other row's, and cuts a clip of them."""

import math
from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace

from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Utterance
from scmm.pipeline.audit.comparing import Comparer, Match, length_in_words
from scmm.pipeline.audit.judgement import ELSEWHERE, ENOUGH, HARDLY_ANY, TELLING, Judgement
from scmm.pipeline.audit.listening import NEARBY, Heard, Listener, Source
from scmm.pipeline.audit.ownership import Interval, Ownership, intervals_of

_NEIGHBOURS = 2  # rows on either side
_ADJOINING = 1.5  # seconds
_SHORTEST_SPEECH = 0.2  # seconds


@dataclass
class Search:
    rows: Sequence[Utterance]
    clips: Mapping[int, Clip]  # by the number of each row that has a usable sound
    judgements: Sequence[Judgement]
    fixed: Collection[str]  # the ids of the rows that keep their clips
    listener: Listener
    comparer: Comparer

    def __post_init__(self) -> None:
        self.owned = Ownership()
        for number in self.clips:
            self.owned.claim(number, self._own_speech(number))

    def candidates(self, unheard: Sequence[int]) -> dict[int, dict[str, Clip]]:
        """The longest texts choose first. Words that fit two rows go to neither."""
        owned, movable = self.owned, [number for number in unheard if self.rows[number].id not in self.fixed]
        wanted = {number: words for number in movable if (words := self._look_nearby(number))}
        rivals, claimed = Counter(map(tuple, wanted.values())), {}
        for number in sorted(wanted, key=lambda number: -len(wanted[number])):
            if rivals[tuple(wanted[number])] == 1 and (words := self._look_nearby(number)):
                claimed[number] = owned.around_others(number, words)
                owned.claim(number, claimed[number])
        found = {}
        for number in sorted(claimed):
            intervals = [owned.widened(number, one, self.listener.lengths) for one in claimed[number]]
            clips = _repaired_clips(self.rows[number], intervals, self._neighbours(number))
            if clips and self.may_take(number, clips["audio"]):
                found[number] = clips
        return found

    def may_take(self, number: int, clip: Clip) -> bool:
        intervals = self._intervals(clip)
        if any(self.owned.is_taken(number, one) for one in intervals):
            return False
        is_telling = length_in_words(self.rows[number].text) >= TELLING
        return is_telling or not any(self._empties(other, intervals) for other in self._near(number) if other != number)

    def _empties(self, number: int, taken: Sequence[Interval]) -> bool:
        """Whether this leaves no room in a row's clip for its own text, which Whisper may have taken for another."""
        own = self._intervals(self.clips[number])
        lost = sum(max(0, one.shared_with(other)) for one in own for other in taken if one.source == other.source)
        left = sum(one.seconds for one in own) - lost
        return lost > left and left < _SHORTEST_SPEECH and self.judgements[number].verdict != "mismatch"

    def _look_nearby(self, number: int) -> list[Heard]:
        row, neighbours = self.rows[number], self._neighbours(number)
        around = [heard for one in neighbours for heard in self.listener.within(one.clips["audio"], NEARBY)]
        places = {source: place for place, (source, _) in reversed(list(enumerate(around)))}
        free = {heard for heard in around if self.owned.is_free(number, heard)}
        if length_in_words(row.text) < TELLING:  # a "yeah" that nobody transcribed is never far
            free &= self._adjoining(number)
        around = sorted(free, key=lambda heard: (places[heard.source], heard.word.middle, heard.word))
        match = self.comparer.find(row.text, [heard.word.text for heard in around])
        own = set(self.listener.within(self.clips[number])) if number in self.clips else set()
        outside = sum(share for place, share in match.shares.items() if around[place] not in own)
        return _with_unfound_ends(around, match) if match.share >= ELSEWHERE and outside >= match.share / 2 else []

    def _neighbours(self, number: int) -> list[Utterance]:
        return [self.rows[one] for one in self._near(number)]

    def _near(self, number: int) -> list[int]:
        """Itself among them. A corrected row keeps its channel, so those on another are of no use."""
        row, near = self.rows[number], range(number - _NEIGHBOURS, number + _NEIGHBOURS + 1)
        channel = row.clips["audio"].span.channel if "audio" in row.clips else None
        others = (one for one in near if one in self.clips and self.clips[one].span.channel == channel)
        return [one for one in others if self.rows[one].dialogue == row.dialogue]

    def _adjoining(self, number: int) -> set[Heard]:
        """The words in a row's clip, just around it, or at the near end of a clip of its own beside it."""
        found = set(self.listener.within(self.clips[number], _ADJOINING)) if number in self.clips else set()
        for other in (other for other in (number - 1, number + 1) if other in self.clips):
            if self.clips[other].span.end is None:
                edge = self._intervals(self.clips[other])[0].end if other < number else 0
                words = self.listener.within(self.clips[other])
                found |= {heard for heard in words if abs(heard.word.middle - edge) < _ADJOINING}
        return found

    def _own_speech(self, number: int) -> Iterator[Interval]:
        """Where in its clip a row's text was heard, or a good part of it."""
        judgement, whole = self.judgements[number], self._intervals(self.clips[number])
        if self.rows[number].id in self.fixed and judgement.match.share < ENOUGH:
            yield from whole
        elif judgement.match.share < HARDLY_ANY:
            return
        elif judgement.is_first_hearing:
            yield from intervals_of(_with_unfound_ends(self.listener.within(self.clips[number]), judgement.match))
        else:
            heard = [Heard(whole[0].source, word) for word in judgement.heard]
            own = _with_unfound_ends(heard, judgement.match)
            # Where this hearing has nothing else, what the first one had there is this row's text, misheard.
            start = 0 if own[0] == heard[0] else own[0].word.start
            end = math.inf if own[-1] == heard[-1] else own[-1].word.end
            for piece in whole:
                if start < piece.seconds and end > 0:
                    yield Interval(piece.source, piece.start + max(0, start), min(piece.end, piece.start + end))
                start, end = start - piece.seconds, end - piece.seconds

    def _intervals(self, clip: Clip) -> list[Interval]:
        """A silent file was never heard, and has no length."""
        return [
            Interval(source, piece.span.start or 0, piece.span.end or self.listener.lengths.get(source, 0))
            for piece in clip.pieces
            for source in [Source.of(piece)]
        ]


def _with_unfound_ends(around: list[Heard], match: Match) -> list[Heard]:
    """The text's first and last words may be misheard, so as many adjoining ones are taken, up to a pause."""
    first, last = min(match.shares), max(match.shares)
    for _ in range(match.unfound[0]):
        first -= first > 0 and _adjoin(around[first - 1], around[first])
    for _ in range(match.unfound[1]):
        last += last + 1 < len(around) and _adjoin(around[last], around[last + 1])
    return around[first : last + 1]


def _adjoin(one: Heard, other: Heard) -> bool:
    return one.source == other.source and other.word.start - one.word.end < 0.3 and one.word.text[-1] not in ".?!。？！"


def _repaired_clips(row: Utterance, intervals: Sequence[Interval], neighbours: Sequence[Utterance]) -> dict[str, Clip]:
    """By modality. The picture moves with the sound, if each piece has one."""
    owners = {Source.of(piece): (one, place) for one in (*neighbours, row) for place, piece in _sound_pieces(one)}
    pieces: dict[str, list[Clip | None]] = {modality: [] for modality in MEDIA}
    for source, start, end in intervals:
        owner, place = owners[source]
        sound = owner.clips["audio"].pieces[place]
        pictures = owner.clips["video"].pieces if "video" in owner.clips else ()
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
