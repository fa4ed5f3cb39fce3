"""The variants' answers side by side, turn by turn: for the case study, and for the page."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import Any, NamedTuple, Self

import numpy as np
from jinja2.utils import htmlsafe_json_dumps

from scmm.errors import ScmmError, list_choices
from scmm.pipeline.artifacts.manifest import Utterance
from scmm.pipeline.report.pages import short
from scmm.pipeline.report.tables import first_answers
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.typesetting import Sheet
from scmm.pipeline.targets.task import Task
from scmm.pipeline.targets.wording import worded

_CASE_TURNS, _CASE_VARIANTS, _TURNS_ON_A_SHEET = 12, 4, 20
_MAX_BYTES, _MAX_TEXT_LENGTH = 4_000_000, 600  # in the page


class Said(NamedTuple):
    """By the first seed."""

    answer: str
    is_wrong: bool
    seeds: int  # that give this answer


@dataclass(frozen=True)
class SideBySide:
    outcomes: list[Outcome]  # the reference, and then those that answered its rows
    dialogues: dict[str, list[Utterance]]
    said: dict[Task, list[dict[str, Said]]]  # by task, outcome and id, for labelled rows
    meanings: dict[Task, str]  # they complete "An error is"

    @classmethod
    def of(cls, standing: Standing) -> Self:
        outcomes, split, dialogues = [standing.reference, *standing.rivals], standing.split, defaultdict(list)
        for row in standing.reference.manifest.utterances:
            if split in (row.folds or (row.split,)):
                dialogues[row.dialogue].append(row)
        found = {task: [_said(one, task.name, split) for one in outcomes] for task in outcomes[0].by_task(split)}
        said = {task: [answers for answers, _ in own] for task, own in found.items()}
        return cls(outcomes, dict(dialogues), said, {task: own[0][1] for task, own in found.items()})

    def disagreements(self, turns: Sequence[Utterance]) -> int:
        """Of the first two outcomes. Ratings nearly always differ, so they disagree where one alone is an error."""
        return sum(
            first[row.id].answer != second[row.id].answer
            if task.classes
            else first[row.id].is_wrong != second[row.id].is_wrong
            for task, own in self.said.items()
            for first, second in pairwise(own[:2])
            for row in turns
            if row.id in first
        )


def _said(outcome: Outcome, name: str, split: str) -> tuple[dict[str, Said], str]:
    by_seed, task = defaultdict(list), outcome.manifest.task(name)
    for some in sorted(outcome.predictions, key=lambda some: some.fold):
        if (some.split, some.task.name) == (split, name):
            by_seed[some.seed].append(some)
    (rows, labels, first), *others = map(first_answers, by_seed.values())
    seeds = sum((other == first).reshape(len(rows), -1).all(1) for *_, other in others) + np.ones(len(rows), int)
    (are_wrong, meaning), turns = task.errors(labels, first), outcome.manifest.utterances
    answers = map(Said, map(worded, map(task.value, first)), are_wrong.tolist(), seeds.tolist())
    return dict(zip((turns[row].id for row in rows), answers, strict=True)), meaning


def _label(task: Task, row: Utterance) -> str:
    return worded(task.value(task.encode([label])[0])) if (label := row.labels.get(task.name)) else ""


class CaseStudy(NamedTuple):
    dialogue: str
    sheets: list[Sheet]
    records: list[dict[str, Any]]


def case_study(standing: Standing, answers: SideBySide) -> CaseStudy:
    """Unless the study names its dialogue, it is chosen without regard to who is right."""
    name, outcomes, how = standing.plan.study.case, answers.outcomes[:_CASE_VARIANTS], ""
    if name is None:
        openings = {name: turns[:_CASE_TURNS] for name, turns in answers.dialogues.items()}
        name = max(openings, key=lambda name: (answers.disagreements(openings[name]), len(openings[name])))
        turns = openings[name]
        if len(outcomes) > 1:
            how = (
                f' It is where "{outcomes[0].variant}" and "{outcomes[1].variant}" disagree most in the first '
                f"{_CASE_TURNS} turns, so it is not typical."
            )
    elif name in answers.dialogues:
        turns = answers.dialogues[name]
    else:
        choices = list_choices(name, answers.dialogues)
        raise ScmmError(f'The study\'s case, "{name}", is no dialogue of {standing.split}. {choices}')

    def sheets() -> Iterator[Sheet]:
        header, count = ["Turn", "Utterance", "Label", *(one.name for one in outcomes)], len(answers.dialogues[name])
        for task, said in answers.said.items():
            rows = [
                [
                    *(f"{number} {short(row.speaker, 20)}".strip(), short(row.text, 300), _label(task, row)),
                    *(_ticked(own[row.id]) if row.id in own else "" for own in said[:_CASE_VARIANTS]),
                ]
                for number, row in enumerate(turns, 1)
            ]
            for start in range(0, len(rows), _TURNS_ON_A_SHEET):
                shown = rows[start : start + _TURNS_ON_A_SHEET]
                part = f", turns {start + 1} to {start + len(shown)} of {count:,}" * (len(shown) < count)
                caption = (
                    f"The first seed's answers for {task.name} on {standing.split}, in dialogue {name}{part}.{how} "
                    f"An answer without a tick is {answers.meanings[task]}."
                )
                yield Sheet(header, shown, caption, has_prose=True)

    columns = [f"prediction.{one.name}" for one in outcomes]
    records = [
        {"id": row.id, "dialogue": name, "speaker": row.speaker, "text": row.text, "task": task.name}
        | {"label": _label(task, row)}
        | {column: own[row.id].answer for column, own in zip(columns, said, strict=False) if row.id in own}
        for task, said in answers.said.items()
        for row in turns
    ]
    return CaseStudy(name, list(sheets()), records)


def _ticked(said: Said) -> str:
    return said.answer + " ✓" * (not said.is_wrong)


def page_dialogues(answers: SideBySide) -> list[dict[str, Any]]:
    """A seeded sample that fits a size limit. A turn has for each task its label and what each variant said."""
    names, chosen, size = list(answers.dialogues), defaultdict(list), 0
    order = np.random.default_rng(0).permutation(len(names))
    for name, row in ((names[number], row) for number in order for row in answers.dialogues[names[number]]):
        turn = [
            *(row.id, short(row.speaker), short(row.text, _MAX_TEXT_LENGTH)),
            *(
                [_label(task, row), *([one[row.id].answer, +one[row.id].is_wrong, one[row.id].seeds] for one in said)]
                if row.id in said[0]
                else []
                for task, said in answers.said.items()
            ),
        ]
        text = htmlsafe_json_dumps([name, turn], ensure_ascii=False, separators=(",", ":"))
        if (size := size + len(text.encode())) > _MAX_BYTES:
            break
        chosen[name].append(turn)
    return [{"name": name, "turns": chosen[name]} for name in names if name in chosen]
