"""IEMOCAP (Busso et al. 2008), as its archive unpacks."""

import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Utterance
from scmm.pipeline.corpora.corpus import Corpus, Source, asked_for
from scmm.pipeline.formats.text import read_lines
from scmm.pipeline.formats.values import parse_number
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.walking import walk

EMOTIONS = {"hap": "happy", "sad": "sad", "neu": "neutral", "ang": "angry", "exc": "excited", "fru": "frustrated"}
DIMENSIONS = ("valence", "arousal", "dominance")  # as a label line has them
_UNLABELLED = ("sur", "fea", "dis", "oth", "xxx")
_DIALOGUE = r"Ses0[1-5][FM]_[a-z]+\d+[a-z]?(?:_\d+[a-z]?)?"
_TURN = rf"{_DIALOGUE}_[FM]\d+"
_LABEL_LINE = re.compile(rf"\[\s*(\d+\.?\d*)\s*-\s*(\d+\.?\d*)\s*\]\s+({_TURN})\s+(\w+)\s+\[([^\]]*)\]")
_RATED_TURN = re.compile(rf"\]\W+{_TURN}")
_TEXT_LINE = re.compile(rf"({_TURN})\s*\[[^\]]*\]\s*:(.*)")
_LEFT, _RIGHT = (0.0, 0.0, 0.5, 1.0), (0.5, 0.0, 0.5, 1.0)
_LARGEST_GAP = 0.1  # the share of a dialogue's turns that one of its two files may lack

Files = dict[tuple[str, str], Path]  # by the folder's name and its own, in lower case


@dataclass(frozen=True, order=True)
class _Turn:
    start: float
    end: float
    name: str
    code: str
    origin: str
    ratings: str


def read(source: Source) -> Corpus:
    files: Files = {}
    for file in walk(source.root):
        files.setdefault((file.parent.name.lower(), file.name.lower()), file)
    named = (file for (folder, _), file in files.items() if folder in ("emoevaluation", "transcriptions"))
    dialogues = sorted({file.stem for file in named if re.fullmatch(rf"{_DIALOGUE}\.txt", file.name)})
    if not dialogues:
        raise ScmmError(
            f"{source.root} has no Session*/dialog/EmoEvaluation/*.txt. Set corpus.root to IEMOCAP's folder, "
            "or corpus.format to what this corpus is."
        )
    rated = asked_for(DIMENSIONS, ("emotion",), source)
    classes = {"emotion": tuple(EMOTIONS.values()), **dict.fromkeys(rated, ())}
    corpus = Corpus([], dict(classes), kinds=dict.fromkeys(rated, "continuous"))
    unrated: list[str] = []
    for dialogue in dialogues:
        turns, texts = _read_dialogue(dialogue, files, source.root)
        for number, turn in enumerate(turns):
            utterance = _utterance(dialogue, number, turn, texts.pop(turn.name, None))
            utterance.labels |= {task: _rating(turn, task) for task in rated}
            _attach_media(utterance, spans := _spans(utterance, turn), files, source.root)
            corpus.utterances.append(utterance)
            corpus.stated_clips.append((utterance, {name: Clip("", span) for name, span in spans.items()}))
        unrated += texts
    if unrated:
        corpus.notes.append(f"Transcribed turns with no line in EmoEvaluation, which are left out: {some(unrated)}.")
    if len(dialogues) != 151:
        corpus.notes.append(f"The full release has 151 dialogues in five sessions, and this has {len(dialogues)}.")
    return corpus


def _read_dialogue(dialogue: str, files: Files, root: Path) -> tuple[list[_Turn], dict[str, str]]:
    """The turns in order of time, and the text of each."""
    labels, transcript = (files.get((name, f"{dialogue}.txt".lower())) for name in ("emoevaluation", "transcriptions"))
    if not labels or not transcript:
        lacking = f"Session{dialogue[4]}/dialog/{'transcriptions' if labels else 'EmoEvaluation'}/{dialogue}.txt"
        raise ScmmError(f"{root} lacks {lacking}. Unpack the archive again.")
    turns = sorted(_turns(labels))
    # Other lines, such as `M: Okay.` and those of turns named MXX0, are asides that nobody rated.
    texts = {match[1]: match[2].strip() for _, line in read_lines(transcript) if (match := _TEXT_LINE.match(line))}
    rated = {turn.name for turn in turns}
    every = rated | texts.keys()
    for file, found in ((labels, rated), (transcript, texts.keys())):
        if not found or len(every - found) > max(1, _LARGEST_GAP * len(every)):
            lacking = some(sorted(every - found), 3) or "any turn"
            raise ScmmError(f"{file} seems cut off: it has no line for {lacking}. Unpack it again.")
    return turns, texts


def _turns(path: Path) -> Iterator[_Turn]:
    for origin, line in read_lines(path):
        if not line.startswith("[") and not _RATED_TURN.search(line):  # the header, or one evaluator's own rating
            continue
        if not (match := _LABEL_LINE.match(line)):
            raise ScmmError(f'{origin}: "{line[:80]}" is not `[start - end] turn emotion [v, a, d]`. Is it cut off?')
        if (code := match[4].lower()) not in (*EMOTIONS, *_UNLABELLED):
            raise ScmmError(
                f'{origin}: the emotion is "{match[4]}". IEMOCAP has {", ".join((*EMOTIONS, *_UNLABELLED))}.'
            )
        yield _Turn(float(match[1]), float(match[2]), match[3], code, origin, match[5])


def _rating(turn: _Turn, task: str) -> str:
    ratings = [parse_number(part) for part in turn.ratings.split(",")]
    if len(ratings) != len(DIMENSIONS) or None in ratings:
        raise ScmmError(f'{turn.origin}: "[{turn.ratings[:80]}]" should be three ratings, as [2.5000, 3.0000, 2.5000].')
    return str(ratings[DIMENSIONS.index(task)])


def _utterance(dialogue: str, number: int, turn: _Turn, text: str | None) -> Utterance:
    return Utterance(
        id=turn.name,
        split="test" if dialogue[4] == "5" else "train",
        dialogue=dialogue,
        turn=number,
        speaker=f"{dialogue[:5]}_{turn.name.rpartition('_')[2][0]}",
        text=text or "",
        labels={"emotion": EMOTIONS.get(turn.code, "")},
        extra={"session": dialogue[4]},
        origin=turn.origin,
        problems=[("text", f"transcriptions/{dialogue}.txt has no line for it")] if text is None else [],
    )


def _spans(utterance: Utterance, turn: _Turn) -> dict[str, Span]:
    # The letter in a dialogue's name is that of the actor on the left.
    side = _LEFT if utterance.dialogue[5] == utterance.speaker[-1] else _RIGHT
    return {"audio": Span(turn.start, turn.end), "video": Span(turn.start, turn.end, crop=side)}


def _attach_media(utterance: Utterance, spans: dict[str, Span], files: Files, root: Path) -> None:
    dialogue = utterance.dialogue
    places = {
        "audio": [(dialogue, f"{utterance.id}.wav", Span()), ("wav", f"{dialogue}.wav", spans["audio"])],
        "video": [("DivX", f"{dialogue}.avi", spans["video"])],
    }
    for modality, options in places.items():
        found = ((files.get((folder.lower(), name.lower())), span) for folder, name, span in options)
        file, span = next((pair for pair in found if pair[0]), (None, Span()))
        if file is None:
            utterance.problems.append((modality, f"{'/'.join(options[0][:2])} is missing"))
        elif span.end is not None and span.end <= (span.start or 0):
            utterance.problems.append((modality, f"it ends at {span.end:g} s, which is not after its start"))
        else:
            utterance.clips[modality] = Clip(file.relative_to(root).as_posix(), span)
