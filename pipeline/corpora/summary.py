"""What `prepare` tells the user about a corpus."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Iterator

from tabulate import tabulate

from scmm.pipeline.artifacts.manifest import MEDIA, SPLITS, Manifest, Problem, Utterance
from scmm.pipeline.corpora.media_checks import CORRECTION, LEAK, LENGTH
from scmm.pipeline.runtime.console import some

_HEADINGS = {
    LENGTH: "Rows whose {} has the wrong length",
    LEAK: "Test rows whose {} is also in train",
    CORRECTION: "Rows whose {} is masked, or could not be corrected",
}


def describe(manifest: Manifest, problems: list[Problem], tasks: Iterable[str]) -> Iterator[str]:
    splits = [[row for row in manifest.utterances if row.split == split] for split in SPLITS]
    counts = {
        "dialogues": [len({row.dialogue for row in rows}) for rows in splits],
        "utterances": [len(rows) for rows in splits],
        "with text": [sum(bool(row.text) for row in rows) for rows in splits],
        "with an audio file": [sum("audio" in row.clips for row in rows) for rows in splits],
        "with a video file": [sum("video" in row.clips for row in rows) for rows in splits],
    }
    table = [[name, *(f"{count:,}" for count in some)] for name, some in counts.items()]
    for task in map(manifest.task, tasks):
        cells = [[row.labels[task.name] for row in rows if task.name in row.labels] for rows in splits]
        lines = [task.describe(task.encode(some)) for some in cells]
        table += [[f"{task.name}: {name}", *(one[name] for one in lines)] for name in lines[0]]
        if any(unlabelled := [len(rows) - len(some) for rows, some in zip(splits, cells, strict=True)]):
            table.append([f"{task.name}: (unlabelled)", *(f"{count:,}" for count in unlabelled)])
    yield tabulate(table, ("", *SPLITS), "plain", disable_numparse=True, stralign="right", colalign=["left"])
    yield from _problems(manifest, problems)
    yield from _leaks(manifest)
    if manifest.corrections:
        yield manifest.corrections.summary


def _problems(manifest: Manifest, problems: list[Problem]) -> Iterator[str]:
    by_modality = defaultdict(list)
    for problem in problems:
        by_modality[problem.modality].append(problem)
    for modality, listed in by_modality.items():
        if modality in MEDIA and not any(modality in row.clips for row in manifest.utterances):
            yield f"No {modality} was found."
            continue
        medium, _, kind = modality.partition(" ")
        heading = _HEADINGS.get(kind, "Missing, mended or unusable {}").format(medium)
        yield f"{heading}: {len(listed):,} (see results/problems.csv)"
        yield from (f"  {problem.id}: {problem.cause}" for problem in listed[:10])


def _leaks(manifest: Manifest) -> Iterator[str]:
    def shared(key: Callable[[Utterance], Iterable[tuple[Hashable, str]]]) -> list[str]:
        splits, names = defaultdict(set), {}
        for row in manifest.utterances:
            for value, name in key(row):
                splits[value].add(row.split)
                names[value] = name
        return list(dict.fromkeys(names[value] for value, where in splits.items() if len(where) > 1))

    if speakers := shared(lambda row: [(row.speaker.casefold(), row.speaker)] if row.speaker else []):
        yield f"Speakers in more than one split: {some(speakers)}."
    if media := shared(lambda row: [(clip.hash, clip.file) for clip in row.clips.values()]):
        yield f"Media in more than one split, by content: {some(media)}."
