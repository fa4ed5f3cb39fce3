"""CMMA (Zhang et al. 2023), from its official tables as they were published."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import MEDIA, SPLITS, Clip, Utterance
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus, Source, find_table, unused_columns
from scmm.pipeline.formats.tables import Row, read_table
from scmm.pipeline.formats.text import composed
from scmm.pipeline.formats.values import is_blank, parse_number, parse_time
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.walking import walk

CLASSES = {
    "sentiment": ("negative", "neutral", "positive"),
    "emotion": ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"),
    "sarcasm": ("none", "sarcastic"),
    "humor": ("none", "humor"),
    "pride": ("none", "pride"),
    "love": ("none", "immediate", "growing", "empty"),
}
_MISSPELT = {"digust": "disgust", "emptylove": "empty"}
_RELEVANCE = {"Relevancy(Emo→Sen)": "relevance.emotion.sentiment", "Relevancy(Sar→Hum)": "relevance.sarcasm.humor"}
_REQUIRED = ("ConversationID", "UtteranceID", "Utterance", "Speaker", *(task.title() for task in CLASSES))
_OPTIONAL = ("StartTime", "EndTime", *_RELEVANCE)
_ALIASES = {"CoversationID": "ConversationID", "Age（少年、青年、中年、老年）": "Age"}
_PROFILE = ("Gender", "Age", "Profession", "Personality")
_MEDIA_SUFFIXES = SOUND_SUFFIXES + VIDEO_SUFFIXES  # in order of preference
_NO_DECIMAL_MARK = re.compile(r"(\d+:\d\d:\d\d)(\d{3})")


def read(source: Source) -> Corpus:
    files = list(walk(source.root))
    media = _MediaIndex(files, source.root)
    corpus = Corpus([], dict(CLASSES))
    columns: dict[str, None] = {}
    for split in SPLITS:
        if not (table := find_table(files, source.root, split)):
            raise ScmmError(f"{source.root} has no {split}.csv. Set corpus.root to the folder of CMMA's tables.")
        turns: Counter[str] = Counter()
        found = read_table(table, _REQUIRED, _OPTIONAL, _ALIASES)
        columns |= dict.fromkeys(found.columns)
        for row in found.rows:
            turns[row["ConversationID"]] += 1  # by row, since two ids lack their number
            utterance = _utterance(row, split, turns[row["ConversationID"]])
            media.attach(utterance, row["UtteranceID"], span := _span(row, utterance))
            if span and span.end:
                corpus.stated_seconds[row.origin] = span.end - (span.start or 0)
            corpus.utterances.append(utterance)
            corpus.stated_clips.append((utterance, dict.fromkeys(MEDIA, Clip("", span or Span()))))
    corpus.notes += unused_columns(columns, (*_REQUIRED, *_OPTIONAL))
    _add_topics(corpus, find_table(files, source.root, "CMMA-TopicDescription"))
    _add_profiles(corpus, find_table(files, source.root, "CMMA-RoleIntroduction"))
    return corpus


def _utterance(row: Row, split: str, turn: int) -> Utterance:
    if not (dialogue := row["ConversationID"]):
        raise row.refuse("ConversationID", "Every row needs one.")
    if not (row["UtteranceID"] or row["Utterance"] or row["Speaker"]):
        raise row.refuse("ConversationID", "The row has no id, text or speaker. Remove it if it is a note or a total.")
    utterance = Utterance(
        row["UtteranceID"], split, dialogue, turn, row["Speaker"], row["Utterance"], origin=row.origin
    )
    if utterance.id in ("", f"{dialogue}_U_"):
        utterance.id = f"{dialogue}_U_row{turn}"  # not the bare number, which the next row may have
        _report(utterance, "id", f'UtteranceID "{row["UtteranceID"]}" has no number; it is turn {turn} by its row')
    for task in CLASSES:
        label = row[task.title()]
        utterance.labels[task] = _MISSPELT.get(normal_name(label), label)
        if utterance.labels[task] != label:
            _report(utterance, "label", f'{task.title()} "{label}" was read as "{utterance.labels[task]}"')
    for column, name in _RELEVANCE.items():
        if (value := parse_number(row[column])) is not None and abs(value) <= 2:
            utterance.extra[name] = f"{value:g}"
        elif not is_blank(row[column]):
            _report(utterance, "relevance", f'{column} "{row[column]}" is not from -2 to 2, and is left out')
    return utterance


def _span(row: Row, utterance: Utterance) -> Span | None:
    """None where the times cannot be used, which matters only to media that must be cut."""
    start, end = (_time(row, column, utterance) for column in ("StartTime", "EndTime"))
    if start is None or end is None:
        return None
    if end <= start:
        _report(utterance, "time", f"it ends at {end:g} s, which is not after its start at {start:g} s")
        return None
    return Span(start, end)


def _time(row: Row, column: str, utterance: Utterance) -> float | None:
    given = row[column]
    mended = _NO_DECIMAL_MARK.sub(r"\1,\2", given.lstrip("->"))
    seconds = None if re.match(r"-\d", given) else parse_time(mended)
    if seconds is None and given:
        _report(utterance, "time", f'{column} "{given}" is not a time')
    elif given and (mended != given or re.search(r":\d\d,\d\d?$", given)):
        _report(utterance, "time", f'{column} "{given}" was read as {seconds:g} s')
    return seconds


def _report(utterance: Utterance, what: str, cause: str) -> None:
    utterance.problems.append((what, f"{utterance.origin}: {cause}"))


class _MediaIndex:
    """Files named after an utterance or a conversation, in any sub-folder."""

    def __init__(self, files: Iterable[Path], root: Path) -> None:
        self.files: dict[tuple[str, bool], list[str]] = defaultdict(list)  # by name, and whether it has a picture
        for file in files:
            if file.suffix.lower() in _MEDIA_SUFFIXES and file.is_file():
                name = (composed(file.stem).casefold(), file.suffix.lower() in VIDEO_SUFFIXES)
                self.files[name].append("/".join(file.parts[len(root.parts) :]))

    def attach(self, utterance: Utterance, published_id: str, span: Span | None) -> None:
        for modality in MEDIA:
            kinds = (False, True) if modality == "audio" else (True,)  # a sound file before a video's own track
            if own := self._find((utterance.id, published_id), kinds):
                utterance.clips[modality] = Clip(own)
            elif not (whole := self._find((utterance.dialogue,), kinds)):
                utterance.problems.append((modality, f"no file is named {utterance.id} or {utterance.dialogue}"))
            elif span:
                utterance.clips[modality] = Clip(whole, span)
            else:
                _report(utterance, modality, f"{whole} cannot be cut without a start and a later end")

    def _find(self, names: Iterable[str], kinds: Iterable[bool]) -> str | None:
        for kind in kinds:
            for name in names:
                found = self.files.get((name.casefold(), kind), [])
                if len({file.rpartition("/")[0] for file in found}) > 1:
                    raise ScmmError(f"{name} could be {' or '.join(found)}. Keep the one that is meant.")
                if found:
                    return min(found, key=lambda file: _MEDIA_SUFFIXES.index(Path(file).suffix.lower()))
        return None


def _add_topics(corpus: Corpus, table: Path | None) -> None:
    rows = read_table(table, ("ConversationID", "TopicDescription"), (), _ALIASES).rows if table else []
    topics = {row["ConversationID"]: row["TopicDescription"] for row in reversed(rows)}
    for utterance in corpus.utterances:
        utterance.extra["topic"] = topics.get(utterance.dialogue, "")
    if lacking := dict.fromkeys(row.dialogue for row in corpus.utterances if not row.extra["topic"]):
        corpus.notes.append(f"{len(lacking):,} conversations have no topic: {some(lacking)}.")


def _add_profiles(corpus: Corpus, table: Path | None) -> None:
    profiles: dict[str, str] = {}
    for row in read_table(table, ("Speaker",), _PROFILE, _ALIASES).rows if table else []:
        if row["Speaker"] in profiles:
            corpus.notes.append(f"{row.origin}: {row['Speaker']} has a second profile. The first is used.")
        elif row["Speaker"]:
            profiles[row["Speaker"]] = "，".join(filter(None, (row[column] for column in ("Speaker", *_PROFILE))))
    for utterance in corpus.utterances:
        utterance.extra["profile"] = profiles.get(utterance.speaker, "")
    if lacking := Counter(row.speaker for row in corpus.utterances if not row.extra["profile"]):
        names = some(name for name, _ in lacking.most_common())
        corpus.notes.append(
            f"{len(lacking):,} speakers, with {lacking.total():,} utterances, have no profile: {names}."
        )
