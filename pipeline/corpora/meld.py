"""MELD (Poria et al. 2019), as its archive unpacks."""

import re
from collections import defaultdict
from pathlib import Path

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import MEDIA, SPLITS, Clip, Utterance
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus, Source, find_table, unused_columns
from scmm.pipeline.corpora.durations import durations
from scmm.pipeline.formats.tables import Row, read_table
from scmm.pipeline.formats.values import parse_number, parse_time, whole_number_in
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.storage.walking import walk

CLASSES = {
    "emotion": ("anger", "disgust", "fear", "joy", "neutral", "sadness", "surprise"),
    "sentiment": ("negative", "neutral", "positive"),
}
FOLDERS = {"train": "train_splits", "dev": "dev_splits_complete", "test": "output_repeated_splits_test"}
_REQUIRED = ("Utterance", "Speaker", "Emotion", "Sentiment", "Dialogue_ID", "Utterance_ID")
_OPTIONAL = ("Sr No.", "Season", "Episode", "StartTime", "EndTime")
_CLIP_NAME = re.compile(r"(?:final_videos_test_?)?(dia\d+_utt\d+)", re.IGNORECASE)


def read(source: Source) -> Corpus:
    files = list(walk(source.root))
    clips = _clips_by_name(files, source.root)
    corpus = Corpus([], dict(CLASSES))
    with_clips = {split for split, _ in clips}
    packed = [file for file in files if file.name in {f"{split}.tar.gz" for split in set(SPLITS) - with_clips}]
    if packed:  # said at once, since it explains the errors that follow
        say(f"Still packed: {some(file.name for file in packed)}. Unpack them, or set corpus.root to MELD.Raw.tar.gz.")
    twins = ([file for file in named if file.suffix.lower() in VIDEO_SUFFIXES] for named in clips.values())
    lengths = durations(file for videos in twins if len(videos) > 1 for file in videos)
    columns: dict[str, None] = {}
    for split in SPLITS:
        if not (table := find_table(files, source.root, f"{split}_sent_emo")):
            raise ScmmError(
                f"{source.root} has no {split}_sent_emo.csv. Set corpus.root to MELD's folder or archive, "
                "or corpus.format to what this corpus is."
            )
        found = read_table(table, _REQUIRED, _OPTIONAL)
        columns |= dict.fromkeys(found.columns)
        for row in found.rows:
            utterance = _utterance(row, split)
            name = utterance.id.removeprefix(f"{split}/")
            start, end = parse_time(row["StartTime"]), parse_time(row["EndTime"])
            if start is not None and end is not None and end >= start:
                corpus.stated_seconds[row.origin] = end - start
            named = clips.pop((split, name), [])
            video = _best_cut(named, corpus.stated_seconds.get(row.origin), lengths)
            _attach_media(utterance, video, named, source.root)
            corpus.utterances.append(utterance)
            corpus.stated_clips.append((utterance, dict.fromkeys(MEDIA, Clip("", Span(start, end)))))
    corpus.notes += unused_columns(columns, (*_REQUIRED, *_OPTIONAL))
    if clips:
        unused = some(f"{split}/{name}" for split, name in clips)
        corpus.notes.append(f"Clips with no row, which are left out: {unused}.")
    return corpus


def _utterance(row: Row, split: str) -> Utterance:
    dialogue = f"{split}/dia{whole_number_in(row, 'Dialogue_ID')}"  # the numbers restart in each split
    turn = whole_number_in(row, "Utterance_ID")
    return Utterance(
        id=f"{dialogue}_utt{turn}",
        split=split,
        dialogue=dialogue,
        turn=turn,
        speaker=row["Speaker"],
        text=row["Utterance"],
        labels={"emotion": row["Emotion"], "sentiment": row["Sentiment"]},
        extra={"season": _numeral(row["Season"]), "episode": _numeral(row["Episode"])},
        origin=row.origin,
    )


def _numeral(text: str) -> str:
    """4 and 4.0 must be one group when the corpus is split by season."""
    number = parse_number(text)
    return text if number is None else f"{number:g}"


def _clips_by_name(files: list[Path], root: Path) -> dict[tuple[str, str], list[Path]]:
    """By split and name. A clip's split is that of the nearest folder above it that names one."""
    clips = defaultdict(list)
    for file in files:
        name = _CLIP_NAME.fullmatch(file.stem)
        if name and file.suffix.lower() in SOUND_SUFFIXES + VIDEO_SUFFIXES and file.is_file():
            words = re.findall("[a-z]+", "/".join(file.parts[len(root.parts) : -1]).lower())
            if split := next((word for word in reversed(words) if word in SPLITS), None):
                clips[split, name[1].lower()].append(file)
    return clips


def _attach_media(utterance: Utterance, video: Path | None, files: list[Path], root: Path) -> None:
    sounds = [file for file in files if file.suffix.lower() in SOUND_SUFFIXES]
    # A sound file beside a clip is preferred to the clip's own track, but never one made from the wrong twin.
    sound = next((file for file in sounds if video is None or file.stem == video.stem), video)
    for modality, file in zip(MEDIA, (sound, video), strict=True):
        if file:
            utterance.clips[modality] = Clip("/".join(file.parts[len(root.parts) :]))
        else:
            name = utterance.id.partition("/")[2]
            utterance.problems.append((modality, f"{FOLDERS[utterance.split]}/{name}.mp4 is missing"))


def _best_cut(files: list[Path], seconds: float | None, lengths: dict[Path, float | None]) -> Path | None:
    """Some test clips come twice, cut differently. The row's times say which length is right."""
    twins = [file for file in files if file.suffix.lower() in VIDEO_SUFFIXES]
    twins.sort(key=lambda file: not file.name.startswith("final"))
    if len(twins) < 2 or seconds is None:
        return twins[0] if twins else None
    return min(twins, key=lambda file: abs((lengths[file] or float("inf")) - seconds))
