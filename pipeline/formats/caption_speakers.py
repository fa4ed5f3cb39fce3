"""Who speaks in each caption: from VTT's voice tags, or from the labels that transcription tools put in the text."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise

from scmm.pipeline.formats.captions import VOICE, Caption, Cue, visible

_ROLE = r"(?i:speaker|spk|sprecher|locuteur|intervenant|hablante|orador|спикер|说话人|說話人|发言人|話者|화자)"
_NUMBERED = rf"(?:{_ROLE}[ _-]?[#№]?(?:\d{{1,3}}|(?<=[ _])[A-Z?]))"
_CLOCK = r"(?: [(\[]?\d\d?(?::\d\d){1,2}[)\]]?)?"
_SOUND = (
    r"\b(?:(?:Laugh|Chuckle|Giggle|Sigh|Gasp|Groan|Grunt|Scream|Shout|Yell|Sob|Sniff|Whisper|Scoff|Cough|Knock|Ring|Slam"
    r"|Open|Close|Clear|Exhale|Inhale|Beep|Cheer)s?|Cries|Laughter|Music|Applause|\w{3,}ing)\b"
)
# `[SPEAKER_00]: `, `(speaker 0) `, `Speaker 1 (00:03): ` or `S1: `, and Rev's `- [Ann] `.
_SURE_LABEL = re.compile(
    rf"(?:- ?)?(?:[(\[<]({_NUMBERED}|S\d\d?)[)\]>](?: ?[:：])?|({_NUMBERED}){_CLOCK}(?: ?[:：](?!\d\d\b)| [-–—|] )"
    r"|(S\d\d?): |(SPEAKER_\d+)\b)"
    rf"|- ?\[(?![^\]]*{_SOUND})([A-Z][a-z]+(?: [A-Z][a-z]+)?)\] (?=\w)"
)
_BRACKETED = r"\([^()]{0,80}\)|\[[^\[\]]{0,80}\]"
_LABEL = re.compile(rf"(?:- ?)?((?:[^:：()\[\]]|{_BRACKETED}){{1,150}}?){_CLOCK}(?::(?: |$)|(?<!\d)：|：(?!\d))")
_AFFILIATION = re.compile(
    rf"(?<=.)(?:{_BRACKETED})|(?: ?[@|（]| [-–—/·•] |, (?![a-z])| (?:from|of|at) (?=(?:the )?[A-Z])).*"
)
# A number, a caller's telephone number, or words without a sentence's punctuation.
_NAME = re.compile(r"\d\d?|\+?\d[\d *-]{6,18}|[^\W\d][^!?\"“”«»…,;，。！？、]{0,49}(?<![说是])")
_PARTICLES = re.compile(r"\b(?:al|bin|d[aeiou]|de[lnr]|d[ao]s|el|l[ae]|te[nr]|v[ao]n|y|zu)\b")
_HEADING = re.compile(
    r"(?i:note|warning|step|chapter|part|rule|tip|lesson|number|example|reason|option|update|look|listen|remember"
    r"|first|second|third|finally|okay|ok|well|yes|no|so|now|wait|see|again|and|but|one|two|three|p\.?s\.?)"
    r"(?: (?:\d+|[a-z]+|One|Two|Three))?"
)
_SPEECH = re.compile(
    r"(?i)\b(?:i|you|he|she|it|we|they|me|my|the|this|that|here|there|what|is|are|was|says?|said|and|but|to|in|at|for)\b"
)
_CHANGE = re.compile(r"(?:^| )>{2,3}(?: |$|(?=\w))")  # broadcast captions' mark for another speaker


@dataclass
class _Piece:
    """The part of a caption from one possible change of speaker to the next."""

    caption: int
    text: str
    voice: str = ""
    is_change: bool = False
    label: str = ""
    spoken: str = ""  # the text after the label
    is_sure: bool = False


def with_speakers(captions: list[Caption]) -> Iterator[Cue]:
    """A cue for each speaker of a caption. They share its times, since nothing says when the speaker changes."""
    has_marks = any(_CHANGE.match(text) for caption in captions for text in caption.texts)
    pieces = [piece for number, caption in enumerate(captions) for piece in _pieces(number, caption, has_marks)]
    if not _first_label(pieces):  # then `- [Door Bangs]` is a sound, since Rev names its first speaker too
        for piece in pieces:
            if re.match(r"- ?\[[A-Za-z ]+\] ", piece.text) and not re.fullmatch(_NUMBERED, piece.label):
                piece.label, piece.is_sure = "", False
    names = _speakers(pieces)
    carries = _labels_only_changes(pieces, names)
    speaker = ""
    for number, group in groupby(pieces, key=lambda piece: piece.caption):
        caption = captions[number]
        turns: list[tuple[str, list[str]]] = []
        for piece in group:
            is_named = piece.label in names
            if piece.voice or is_named:
                speaker = piece.voice or piece.label
            elif piece.is_change or (not turns and (not carries or piece.text.startswith("-"))):
                speaker = ""
            if not turns or speaker != turns[-1][0] or piece.is_change:
                turns.append((speaker, []))
            turns[-1][1].append(piece.spoken if is_named and speaker == piece.label else piece.text)
        for name, texts in turns:
            if text := " ".join(filter(None, texts)):
                # whisper.cpp writes "(speaker ?)" where it cannot tell.
                yield Cue(caption.start, caption.end, text, "" if name.endswith(" ?") else name, caption.numbers)


def _pieces(number: int, caption: Caption, has_marks: bool) -> Iterator[_Piece]:
    before, *parts = VOICE.split(" ".join(caption.lines))
    for voice, spoken in zip(parts[::2], parts[1::2], strict=True):
        yield _Piece(number, visible(f"{before} {spoken}"), visible(voice))
        before = ""
    if parts:
        return
    rows: list[list[str]] = []
    for above, text in pairwise(["", *caption.texts]):
        text += ":" * bool(re.fullmatch(_NUMBERED + _CLOCK, text) and len(caption.texts) > 1)  # a label on its own row
        may_start = text.startswith("-") or not above[-1:].isalnum()
        if not above or _SURE_LABEL.match(text) or (may_start and _LABEL.match(text)):
            rows.append([])
        rows[-1].append(text)
    for row in rows:
        for place, text in enumerate(_CHANGE.split(" ".join(row)) if has_marks else [" ".join(row)]):
            if text:
                yield _labelled(_Piece(number, text, is_change=place > 0))


def _labelled(piece: _Piece) -> _Piece:
    if found := (sure := _SURE_LABEL.match(piece.text)) or _LABEL.match(piece.text):
        piece.label = re.sub(r"^[(\[]([^()\[\]]*)[)\]]$", r"\1", found[found.lastindex or 0].strip())
        piece.spoken = piece.text[found.end() :].strip()
        piece.is_sure = bool(sure) or (piece.is_change and _is_name(piece.label))
    return piece


def _person(label: str) -> str:
    """The label without pronouns or a company. Empty if that is plainly speech."""
    person = _AFFILIATION.sub("", label).strip()
    is_phrase = " " in person and not person.istitle() and _SPEECH.search(person.removeprefix("THE "))
    is_speech = is_phrase or _HEADING.fullmatch(person) or len(person.split()) > 6
    return person if _NAME.fullmatch(person) and not is_speech else ""


def _is_name(label: str) -> bool:
    words = _PARTICLES.sub("", _person(label)).split()
    return bool(words) and not any(word.islower() for word in words)


def _first_label(pieces: list[_Piece]) -> str:
    return next((piece.label for piece in pieces if not re.fullmatch(_BRACKETED, piece.text) or piece.label), "")


def _speakers(pieces: list[_Piece]) -> set[str]:
    """A colon is common in speech, so the whole file decides which labels are speakers."""
    sure = {piece.label for piece in pieces if piece.is_sure}
    counts = Counter(piece.label for piece in pieces if piece.is_sure or (piece.label and _person(piece.label)))
    names = sure | set(filter(_is_name, counts))
    recurring = {label for label, count in counts.items() if count > 1}
    # People also sign in to a meeting as "ann lee" or "Meeting room".
    likely = names | recurring | {label for label in counts if label.islower()}
    captions = len({piece.caption for piece in pieces})
    if 2 * len({piece.caption for piece in pieces if piece.label in likely}) > captions:
        return set(counts) if counts.total() == len(pieces) else likely
    if _first_label(pieces) in names and len(names) > 1 and (names & recurring or all(" " in name for name in names)):
        return names
    return sure | {name for name in names & recurring if name.isupper()}  # as subtitles for the deaf have them


def _labels_only_changes(pieces: list[_Piece], names: set[str]) -> bool:
    """Then a caption without a label goes on from the one before. Elsewhere its speaker is unknown."""
    labels = [piece.label for piece in pieces if piece.label in names]
    all_sure = all(piece.is_sure for piece in pieces if piece.label in names)
    if any(piece.voice for piece in pieces) or not (all_sure or _first_label(pieces) in names):
        return False
    if not all_sure and all(map(str.isupper, labels)):  # subtitles for the deaf name only those who are not seen
        return False
    alternate = all(one != other for one, other in pairwise(labels))
    return 2 * len(labels) <= len(pieces) or (alternate and (all_sure or len(set(labels)) < len(labels)))
