"""Seeded splits and cross-validation folds that keep groups whole."""

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.config.corpus_section import SplitOptions
from scmm.pipeline.storage.hashing import digest


def assign_splits(rows: list[Utterance], options: SplitOptions) -> list[str]:
    """Fills in what the corpus's own split lacks, or replaces it with folds. Returns notes for the user."""
    given = {row.split for row in rows}
    if options.folds:
        note = _assign_folds(rows, options)
    elif given == {""}:
        groups = _shuffled_groups(rows, options, fewest=3)
        tested = min(_share(options.test, groups), len(groups) - 2)
        developed = min(_share(options.dev, groups), len(groups) - tested - 1)
        for number, group in enumerate(groups):
            for row in group:
                row.split = "test" if number < tested else "dev" if number < tested + developed else "train"
        note = f"The corpus has no split, so its {len(groups):,} groups by {options.by} were split."
    elif "dev" not in given and "train" in given:
        groups = _shuffled_groups([row for row in rows if row.split == "train"], options, fewest=2)
        for group in groups[: min(_share(options.dev, groups), len(groups) - 1)]:
            for row in group:
                row.split = "dev"
        note = f"The corpus has no dev split, so one was drawn from train by {options.by}."
    else:
        return []
    return [note]


def _assign_folds(rows: list[Utterance], options: SplitOptions) -> str:
    groups = _shuffled_groups(rows, options, fewest=max(options.folds, 4 if options.folds == 2 else 0))
    for fold in range(options.folds):
        others = [number for number in range(len(groups)) if number % options.folds != fold]
        others.sort(key=lambda number: digest([options.seed, fold, number]))
        developed = set(others[: min(_share(options.dev, others), len(others) - 1)])
        for number, group in enumerate(groups):
            split = "test" if number % options.folds == fold else "dev" if number in developed else "train"
            for row in group:
                row.folds += (split,)
    for row in rows:
        row.split = row.folds[0]
    return f"{options.folds} folds over {len(groups):,} groups by {options.by}; the counts are fold 0's."


def _share(share: float, groups: list) -> int:
    return max(1, round(share * len(groups)))


def _shuffled_groups(rows: list[Utterance], options: SplitOptions, fewest: int) -> list[list[Utterance]]:
    choices = ["dialogue", "speaker", *dict.fromkeys(name for row in rows for name in row.extra)]
    if options.by not in choices:
        raise ScmmError(
            f'params.yaml, corpus.split.by: there is no column "{options.by}". {list_choices(options.by, choices)}'
        )
    groups: dict[str, list[Utterance]] = {}
    for row in rows:
        name = {"dialogue": row.dialogue, "speaker": row.speaker}.get(options.by, row.extra.get(options.by))
        if not name:
            raise ScmmError(f"{row.origin}: {options.by} is empty, but corpus.split.by groups the rows by it.")
        # "Ann" and "ann" are one person, and must not fall on both sides.
        groups.setdefault(name if options.by == "dialogue" else name.casefold(), []).append(row)
    if len(groups) < fewest:
        raise ScmmError(
            f"params.yaml, corpus.split: this needs {fewest} groups by {options.by}, and there are {len(groups)}."
        )
    # Ordered by a hash, which no version of Python and no order of the rows can change.
    return [groups[name] for name in sorted(groups, key=lambda name: digest([options.seed, name]))]
