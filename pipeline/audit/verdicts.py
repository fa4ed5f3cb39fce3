"""Whether each row's clip holds its text, and where else the words are if it does not."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Literal

from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.audit.comparing import Comparer, Match, length_in_words, tokens
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.listening import NEARBY, Heard, Listener
from scmm.pipeline.audit.repairs import repaired_clips
from scmm.pipeline.corpora.corrections import MASKED
from scmm.pipeline.speech.recogniser import WINDOW
from scmm.pipeline.speech.words import Word, text_of

Verdict = Literal["match", "mismatch", "unsure"]
SILENCE = -60  # decibels
# Shares of a row's text: enough for a match, too little to be a recogniser's slips, and enough to move the row to.
_ENOUGH, _HARDLY_ANY, _ELSEWHERE = 0.5, 0.3, 0.6
_TELLING = 4  # words. A shorter text can be missed under laughter, so its absence alone proves nothing.
_FASTEST_SPEECH = 30  # letters a second; talk is at about half of that
_NEIGHBOURS = 2  # rows on either side
_ADJOINING = 1.5  # seconds


@dataclass
class Judgement:
    verdict: Verdict = "unsure"
    reason: str = ""
    heard: list[Word] = field(default_factory=list)
    match: Match = field(default_factory=Match)  # of the text with `heard`
    is_confirmed: bool = False  # whether two hearings gave the same words
    repair: dict[str, Clip] = field(default_factory=dict)  # by modality: the clip that has the text, if one was found
    heard_in_repair: str = ""


class Judge:
    def __init__(self, rows: Sequence[Utterance], sounds: Sequence[Inspection | None], listener: Listener) -> None:
        self.rows, self.sounds, self.listener = rows, sounds, listener
        self.comparer = Comparer(row.text for row in rows)
        self.clips = {n: rows[n].clips["audio"] for n, sound in enumerate(sounds) if sound and not sound.problem}
        self.claimed: dict[Heard, int] = {}  # words that are the text of a row whose clip has them, with that row
        self.judgements: list[Judgement] = []

    def judge_all(self) -> list[Judgement]:
        """Whisper sometimes skips a sentence, or gives it to the clip beside. So no row is blamed on one hearing."""
        audible = [number for number in self.clips if not self._is_silent(number)]
        self.listener.hear_around(*self._clips_and_lengths(audible))
        self.judgements = list(map(self._first_hearing, range(len(self.rows))))
        doubted = [n for n in audible if self._is_unheard(n) and self._could_hold(n) and self._seconds(n) <= WINDOW]
        self._hear_again(doubted, "listening again", alone=False)
        self._find_repairs()
        blamed = (number for number in doubted if self._verdict(number)[0] == "mismatch")
        self._hear_again([n for n in blamed if not self.judgements[n].is_confirmed], "listening alone", alone=True)
        for number, judgement in enumerate(self.judgements):
            judgement.verdict, judgement.reason = self._verdict(number)
            if judgement.verdict == "match":
                judgement.repair = {}
        return self.judgements

    def _seconds(self, number: int) -> float:
        return sound.seconds if (sound := self.sounds[number]) else 0

    def _is_silent(self, number: int) -> bool:
        return bool((sound := self.sounds[number]) and sound.decibels < SILENCE)

    def _clips_and_lengths(self, numbers: list[int]) -> tuple[list[Clip], list[float]]:
        return [self.clips[number] for number in numbers], list(map(self._seconds, numbers))

    def _first_hearing(self, number: int) -> Judgement:
        heard = self.listener.within(self.clips[number]) if number in self.clips else []
        match = self._find(self.rows[number].text, [one.word for one in heard])
        if match.share >= _ENOUGH:
            self.claimed |= dict.fromkeys((heard[place] for place in match.shares), number)
        return Judgement(heard=[one.word for one in heard], match=match)

    def _is_unheard(self, number: int) -> bool:
        is_expected = bool(tokens(self.rows[number].text)) and not self._is_masked(number)
        return is_expected and self.judgements[number].match.share < _ENOUGH

    def _is_masked(self, number: int) -> bool:
        return any(kind.startswith("audio") and cause.endswith(MASKED) for kind, cause in self.rows[number].problems)

    def _could_hold(self, number: int) -> bool:
        return len("".join(tokens(self.rows[number].text))) <= _FASTEST_SPEECH * self._seconds(number)

    def _find(self, text: str, words: Sequence[Word]) -> Match:
        return self.comparer.find(text, [word.text for word in words])

    def _hear_again(self, numbers: list[int], label: str, alone: bool) -> None:
        """The hearing that has more of the text stands, or the later if neither has any to speak of."""
        hearings = self.listener.hear_again(*self._clips_and_lengths(numbers), label, alone)
        for number, words in zip(numbers, hearings, strict=True):
            judgement, match = self.judgements[number], self._find(self.rows[number].text, words)
            before = text_of(judgement.heard)
            judgement.is_confirmed = length_in_words(before) > 1 and self._find(before, words).share >= _ELSEWHERE
            if match.share >= judgement.match.share or judgement.match.share < _HARDLY_ANY:
                judgement.heard, judgement.match = words, match

    def _find_repairs(self) -> None:
        """A repair stands only if its clip, heard anew, has the text, and clearly more of it than the row's own."""
        found = {n: near for n in range(len(self.rows)) if self._is_unheard(n) and (near := self._look_nearby(n))}
        lengths = {
            n: sum((one.span.end or 0) - (one.span.start or 0) for one in found[n]["audio"].pieces) for n in found
        }
        for alone in (False, True):
            numbers = [number for number in found if lengths[number] <= WINDOW and not self.judgements[number].repair]
            clips, label = [found[number]["audio"] for number in numbers], "listening to repairs" + " alone" * alone
            hearings = self.listener.hear_again(clips, [lengths[number] for number in numbers], label, alone)
            for number, words in zip(numbers, hearings, strict=True):
                judgement, share = self.judgements[number], self._find(self.rows[number].text, words).share
                if share >= max(_ENOUGH, judgement.match.share + _HARDLY_ANY):
                    judgement.repair, judgement.heard_in_repair = found[number], text_of(words)

    def _look_nearby(self, number: int) -> dict[str, Clip]:
        row, neighbours = self.rows[number], self._neighbours(number)
        around = [heard for one in neighbours for heard in self.listener.within(one.clips["audio"], NEARBY)]
        places = {source: place for place, (source, _) in reversed(list(enumerate(around)))}
        free = {heard for heard in around if self.claimed.get(heard, number) == number}
        if length_in_words(row.text) < _TELLING:  # a "yeah" that nobody transcribed is never far
            free &= self._adjoining(number)
        around = sorted(free, key=lambda heard: (places[heard.source], heard.word.middle, heard.word))
        match = self._find(row.text, [heard.word for heard in around])
        own = set(self.listener.within(self.clips[number])) if number in self.clips else set()
        outside = sum(share for place, share in match.shares.items() if around[place] not in own)
        if match.share < _ELSEWHERE or outside < match.share / 2:
            return {}
        self.claimed |= dict.fromkeys((around[place] for place in match.shares), number)
        return repaired_clips(row, _with_unfound_ends(around, match), neighbours, self.listener.lengths)

    def _neighbours(self, number: int) -> list[Utterance]:
        """Itself among them. A corrected row keeps its channel, so those on another are of no use."""
        row, near = self.rows[number], range(number - _NEIGHBOURS, number + _NEIGHBOURS + 1)
        channel = row.clips["audio"].span.channel if "audio" in row.clips else None
        others = (self.rows[one] for one in near if one in self.clips and self.clips[one].span.channel == channel)
        return [one for one in others if one.dialogue == row.dialogue]

    def _adjoining(self, number: int) -> set[Heard]:
        """The words in a row's clip, just around it, or at the near end of a clip of its own beside it."""
        found = set(self.listener.within(self.clips[number], _ADJOINING)) if number in self.clips else set()
        for other in (other for other in (number - 1, number + 1) if other in self.clips):
            if self.clips[other].span.end is None:
                edge = self._seconds(other) if other < number else 0
                words = self.listener.within(self.clips[other])
                found |= {heard for heard in words if abs(heard.word.middle - edge) < _ADJOINING}
        return found

    def _verdict(self, number: int) -> tuple[Verdict, str]:
        judgement, text = self.judgements[number], self.rows[number].text
        share = judgement.match.share
        if not tokens(text):
            return "unsure", "the row has no words to listen for"
        if share >= _ENOUGH:
            return "match", "the clip has its words"
        if judgement.repair:
            return "mismatch", "its words are nearby, outside the clip"
        if number not in self.clips:
            return "unsure", "its sound is masked" if self._is_masked(number) else "the row has no usable sound"
        if self._is_silent(number):
            return "mismatch", "the clip is silent"
        if not self._could_hold(number):
            return "mismatch", "the clip is too short for its words"
        if length_in_words(text) < _TELLING:
            return "unsure", "its few words were not made out"
        if share >= _HARDLY_ANY:
            return "unsure", "only some of its words were made out"
        return "mismatch", "other words were heard" if judgement.heard else "no speech was heard"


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
