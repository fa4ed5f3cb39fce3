"""CMU-MOSEI (Bagher Zadeh et al. 2018), from the SDK's labels and folds, and the raw archive's transcripts."""

import ast
import re
from collections import Counter
from collections.abc import Collection, Iterator
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import SPLITS, Clip, Utterance
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus, Source, asked_for, find_table
from scmm.pipeline.formats.csd import read_sequences
from scmm.pipeline.formats.text import read_lines
from scmm.pipeline.runtime.console import some
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.targets.sentiment import MOSEI_SCALE

CLASSES = {
    "emotion": ("happy", "sad", "anger", "surprise", "disgust", "fear"),  # as the columns after sentiment
    "sentiment": ("negative", "neutral", "positive"),
}
_FURTHER_KINDS = {"sentiment_score": MOSEI_SCALE, "emotions": "multilabel"}
_FOLDS = {"standard_train_fold": "train", "standard_valid_fold": "dev", "standard_test_fold": "test"}
_IN_THE_PAPER = {"train": (2_247, 16_261), "dev": (300, 1_868), "test": (675, 4_640)}  # SCMM's Table 1
_LINE = re.compile(r".+?___\d+___(-?\d+\.?\d*)___(-?\d+\.?\d*)___(.*)")  # names and text may have underscores too
_SAME_TIME = 0.02  # seconds
_LABELS_ADDRESS = "http://immortal.multicomp.cs.cmu.edu/CMU-MOSEI/labels/CMU_MOSEI_Labels.csd"
_FOLDS_ADDRESS = (
    "https://raw.githubusercontent.com/CMU-MultiComp-Lab/CMU-MultimodalSDK/main/"
    "mmsdk/mmdatasdk/dataset/standard_datasets/CMU_MOSEI/cmu_mosei_std_folds.py"
)


def read(source: Source) -> Corpus:
    root, files = source.root, list(walk(source.root))
    labels = find_table(files, root, "CMU_MOSEI_Labels", (".csd",))
    if labels is None:
        raise ScmmError(
            f"{root} has no CMU_MOSEI_Labels.csd. Fetch it from {_LABELS_ADDRESS}, which is often down, "
            "or set corpus.format to what this corpus is."
        )
    splits = _read_folds(files, root)
    transcripts = _by_video(files, (".txt",), "segmented")
    videos = _by_video(files, VIDEO_SUFFIXES, "full")
    media = {"audio": videos | _by_video(files, SOUND_SUFFIXES, "full"), "video": videos}
    kinds = {task: _FURTHER_KINDS[task] for task in asked_for(_FURTHER_KINDS, CLASSES, source)}
    rows, unlisted, tied = [], [], 0
    for video, scores, intervals in read_sequences(labels):
        if video not in splits:
            unlisted.append(video)
            continue
        if len(scores) and (scores.shape[1] != 7 or not np.isfinite(intervals).all()):
            raise ScmmError(f"{labels}, {video}: each row needs a start, an end, a sentiment and six emotions.")
        lines = list(_read_transcript(transcripts[video])) if video in transcripts else None
        for turn, place in enumerate(np.lexsort(intervals.T[::-1])):
            start, end = (round(float(time), 4) for time in intervals[place])
            # The id is the one that the SDK gives the row when it aligns.
            row = Utterance(f"{video}[{place}]", splits[video], video, turn, video, origin=f"{labels.name}, {video}")
            row.labels, is_tied = _labels(scores[place])
            row.labels |= {task: label for task, label in _further_labels(scores[place]) if task in kinds}
            row.extra = {"recording": video, "start": str(start), "end": str(end)}
            _attach_text(row, start, end, lines)
            _attach_media(row, Span(max(start, 0.0), end), media, root)  # some start before the video does
            rows.append(row)
            tied += is_tied
    if not rows:
        raise ScmmError(f"No video of {labels} is in the lists of cmu_mosei_std_folds.py.")
    notes = [*_counts(rows), f"Where the strongest emotions tie, the first is taken: {tied:,} utterances."]
    if unlisted:
        notes.append(f"Videos in no fold, which are left out: {some(unlisted)}.")
    further = {task: CLASSES["emotion"] if task == "emotions" else () for task in kinds}
    return Corpus(rows, {**CLASSES, **further}, notes, kinds=kinds)


def _read_folds(files: list[Path], root: Path) -> dict[str, str]:
    """Each video's split. The file is Python, which is parsed and never run."""
    path = find_table(files, root, "cmu_mosei_std_folds", (".py",))
    if path is None:
        raise ScmmError(f"{root} has no cmu_mosei_std_folds.py, which lists the splits. Fetch it from {_FOLDS_ADDRESS}")
    splits: dict[str, str] = {}
    try:
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.Assign) and (split := _FOLDS.get(getattr(node.targets[0], "id", ""))):
                for video in map(str, ast.literal_eval(node.value)):
                    if splits.setdefault(video, split) != split:
                        raise ScmmError(f"{path} lists {video} in both {splits[video]} and {split}. Keep one.")
    except (SyntaxError, ValueError, TypeError) as error:
        raise ScmmError(f"{path} is cut off or is not plain lists ({error}). Fetch the raw file again.") from error
    if lacking := [name for name, split in _FOLDS.items() if split not in splits.values()]:
        raise ScmmError(f"{path} has no list {' or '.join(lacking)}. Fetch the raw file again.")
    return splits


def _by_video(files: list[Path], suffixes: Collection[str], folder: str) -> dict[str, Path]:
    """The archive has Full and Segmented side by side: of two files with one name, that in `folder` counts."""
    found = [file for file in files if file.suffix.lower() in suffixes]
    return {file.stem: file for file in sorted(found, key=lambda file: folder in map(str.lower, file.parts))}


def _read_transcript(path: Path) -> Iterator[tuple[float, float, str]]:
    for origin, line in read_lines(path):
        if not (match := _LINE.match(line)):
            raise ScmmError(f'{origin}: "{line[:80]}" is not `video___clip___start___end___text`. Is it cut off?')
        yield float(match[1]), float(match[2]), match[3].strip()


def _labels(scores: np.ndarray) -> tuple[dict[str, str], bool]:
    """The sentiment's sign and the strongest emotion, if any; and whether another is as strong."""
    labels, emotions = {}, np.nan_to_num(scores[1:]).round(4)
    if np.isfinite(scores[0]):
        labels["sentiment"] = CLASSES["sentiment"][int(np.sign(scores[0].round(4))) + 1]
    if emotions.max() > 0:
        labels["emotion"] = CLASSES["emotion"][emotions.argmax()]
    return labels, "emotion" in labels and int((emotions == emotions.max()).sum()) > 1


def _further_labels(scores: np.ndarray) -> Iterator[tuple[str, str]]:
    if np.isfinite(scores[0]):
        yield "sentiment_score", str(round(float(scores[0]), 6) + 0.0)  # without float32's noise, or a -0.0
    if np.isfinite(scores[1:]).all():
        shown = (name for name, score in zip(CLASSES["emotion"], scores[1:].round(4), strict=True) if score > 0)
        yield "emotions", "; ".join(shown) or "none"


def _attach_text(row: Utterance, start: float, end: float, lines: list[tuple[float, float, str]] | None) -> None:
    for first, last, text in lines or ():
        if max(abs(max(first, 0) - max(start, 0)), abs(last - end)) <= _SAME_TIME:
            row.text = text
            return
    cause = "is missing" if lines is None else f"has no line from {start:g} to {end:g} s"
    row.problems.append(("text", f"{row.dialogue}.txt {cause}"))


def _attach_media(row: Utterance, span: Span, media: dict[str, dict[str, Path]], root: Path) -> None:
    for modality, files in media.items():
        if row.dialogue not in files:
            if files:  # most users have no media at all
                row.problems.append((modality, f"{row.dialogue}.{'wav' if modality == 'audio' else 'mp4'} is missing"))
        elif (span.end or 0) <= (span.start or 0):
            row.problems.append((modality, f"it ends at {span.end:g} s, which is not after its start"))
        else:
            row.clips[modality] = Clip(files[row.dialogue].relative_to(root).as_posix(), span)


def _counts(rows: list[Utterance]) -> Iterator[str]:
    videos = Counter(split for split, _ in {(row.split, row.dialogue) for row in rows})
    for split in SPLITS:
        has_emotion = ["emotion" in row.labels for row in rows if row.split == split]
        yield (
            f"{split}: {videos[split]:,} videos and {len(has_emotion):,} utterances, {sum(has_emotion):,} with an "
            "emotion. The SCMM paper's Table 1 has {:,} and {:,}.".format(*_IN_THE_PAPER[split])
        )
