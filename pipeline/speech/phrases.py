"""Cuts a transcript into phrases that are short enough to have one voice, and joins them again into utterances."""

import re
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby, pairwise

from scmm.pipeline.formats.captions import Cue
from scmm.pipeline.speech.words import Hearing, Interval, Word, text_of

_SENTENCE_END = re.compile(r"[.?!…。？！؟।][\"'”’»)」』]*$")
# Titles and initials. Whisper may give "U.S." as the words "U" and ".S.".
_SHORT_FORM = re.compile(r"(?i:mrs?|ms|dr|prof|st|vs|e\.g|i\.e)\.|[A-HJ-Z]\.|[A-Z]?(?:\.[A-Z])+\.")
_TURN_MARK = re.compile(r"^[-–]+\s*(?!\d)")  # as subtitles have, from which Whisper learned
# In seconds: the pause that ends a phrase, and the longest phrase. Then the same for an utterance.
_PAUSE, _LONGEST_PHRASE, _SILENCE, _LONGEST_UTTERANCE = 0.5, 3.5, 1.5, 20
_SHORTEST_WORDLESS, _MARGIN = 0.7, 0.1


@dataclass(frozen=True)
class Phrase:
    start: float
    end: float
    words: list[Word]  # none in speech that Whisper did not make out
    sentence: int


def phrases_of(segments: Hearing, speech: Sequence[Interval], changes: Sequence[float] = ()) -> list[Phrase]:
    """In order. They are also cut at these times, at which the speaker is known to change."""
    found: list[Phrase] = []
    for sentence, spoken in enumerate(_sentences(segments)):
        for words in (part for run in _runs(spoken, changes) for part in _shortened(run)):
            found.append(Phrase(*_trimmed(words[0].start, words[-1].end, speech), words, sentence))
    wordless, starts = [], [phrase.start for phrase in found]
    for number, (start, end) in enumerate(_uncovered(found, speech), 1):
        after = bisect_left(starts, end)
        is_within_one = 0 < after < len(found) and found[after - 1].sentence == found[after].sentence
        wordless.append(Phrase(start, end, [], found[after].sentence if is_within_one else -number))
    return sorted(found + wordless, key=lambda phrase: phrase.start)


def utterances_of(phrases: Sequence[Phrase], speakers: Sequence[str]) -> list[Cue]:
    """One speaker's part of one sentence each."""
    runs: list[tuple[str, list[Phrase]]] = []
    for (speaker, _), pairs in groupby(zip(speakers, phrases, strict=True), lambda pair: (pair[0], pair[1].sentence)):
        run: list[Phrase] = []
        for _, phrase in pairs:
            if not run or phrase.start - run[-1].end > _SILENCE or phrase.end - run[0].start > _LONGEST_UTTERANCE:
                runs.append((speaker, run := []))
            run.append(phrase)
    cues = []
    for speaker, run in runs:
        text = _TURN_MARK.sub("", text_of(word for phrase in run for word in phrase.words))
        start, end = round(run[0].start, 2), round(max(phrase.end for phrase in run), 2)
        cues.append(Cue(start, max(end, round(start + _MARGIN, 2)), text, speaker))
    return cues


def speech_within(start: float, end: float, speech: Sequence[Interval]) -> list[Interval]:
    near = speech[
        bisect_right(speech, start, key=lambda one: one[1]) : bisect_left(speech, end, key=lambda one: one[0])
    ]
    return [(max(start, first), min(end, last)) for first, last in near]


def _sentences(segments: Hearing) -> Iterator[list[list[Word]]]:
    """Each as its parts of segments. Where Whisper writes no punctuation, as often in Chinese, a segment is one."""
    is_bare = [not any(_SENTENCE_END.search(word.text) for word in segment) for segment in segments]
    sentence: list[list[Word]] = []
    for number, segment in enumerate(segments):
        for place, word in enumerate(segment):
            is_new = not place and is_bare[number] and is_bare[number - 1]
            # A word of no length would be an utterance of none.
            if sentence and (is_new or _ends_a_sentence(sentence[-1][-1], word)) and word.end > sentence[-1][-1].end:
                yield sentence
                sentence = []
            if not (place and sentence):
                sentence.append([])
            sentence[-1].append(word)
    if sentence:
        yield sentence


def _ends_a_sentence(word: Word, following: Word) -> bool:
    text = word.text.strip()
    is_short_form = _SHORT_FORM.fullmatch(text)
    return bool(_SENTENCE_END.search(text)) and not is_short_form and not following.text.strip()[:1].islower()


def _runs(sentence: list[list[Word]], changes: Sequence[float]) -> Iterator[list[Word]]:
    for part in sentence:
        run = part[:1]
        for word, following in pairwise(part):
            is_changed = bisect_right(changes, word.middle) != bisect_right(changes, following.middle)
            if is_changed or following.start - word.end > _PAUSE:
                yield run
                run = []
            run.append(following)
        yield run


def _shortened(words: list[Word]) -> list[list[Word]]:
    """Halved at a pause or a comma near the middle, until each part is short."""
    if len(words) < 2 or words[-1].end - words[0].start <= _LONGEST_PHRASE:
        return [words]

    def fitness(cut: int) -> float:
        before, after = words[cut - 1], words[cut]
        off_centre = abs(after.start - (words[0].start + words[-1].end) / 2)
        return 4 * (after.start - before.end) + 1.4 * before.text.endswith((",", "，")) - off_centre

    cut = max(range(1, len(words)), key=fitness)
    return _shortened(words[:cut]) + _shortened(words[cut:])


def _trimmed(start: float, end: float, speech: Sequence[Interval]) -> Interval:
    """Whisper's times take in the pauses around a word."""
    if not (voiced := speech_within(start, end, speech)):
        return start, end
    return max(start, voiced[0][0] - _MARGIN), min(end, voiced[-1][1] + _MARGIN)


def _uncovered(phrases: Sequence[Phrase], speech: Sequence[Interval]) -> Iterator[Interval]:
    """The speech between phrases, in parts no longer than one."""
    ends = [0.0, *(time for phrase in phrases for time in (phrase.start, phrase.end)), speech[-1][1] if speech else 0]
    for start, end in (one for gap in zip(ends[::2], ends[1::2], strict=True) for one in speech_within(*gap, speech)):
        parts = int((end - start) // _LONGEST_PHRASE) + 1 if end - start >= _SHORTEST_WORDLESS else 0
        yield from ((start + (end - start) * n / parts, start + (end - start) * (n + 1) / parts) for n in range(parts))
