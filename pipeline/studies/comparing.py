"""The variants in their order on dev, each with its interval and its test against the reference."""

import math
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from scmm.errors import ScmmError
from scmm.pipeline.evaluation.resampling import Resampled, holm, paired_interval, paired_p_value, resample
from scmm.pipeline.studies.choosing import choose
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.plan import Plan
from scmm.pipeline.targets.measures import merit


@dataclass(frozen=True)
class Comparison:
    """What is not valid is None. The reference has no difference and no p."""

    outcome: Outcome
    is_paired: bool  # it answered the reference's rows, with the same labels
    interval: tuple[float, float] | None
    difference: float | None
    difference_interval: tuple[float, float] | None
    p: float | None
    p_holm: float | None
    why_no_interval: str  # empty if there is one
    why_no_p: str


@dataclass(frozen=True)
class Standing:
    """What all tables come from. A variant stands at its best settings on dev, and no other's test is shown."""

    plan: Plan
    folder: Path
    split: str  # on which the variants are compared
    comparisons: list[Comparison]  # best on dev first; then those without dev, in the study's order
    tried: list[Outcome]

    @classmethod
    def of(cls, plan: Plan, folder: Path) -> Self:
        best, tried = choose(plan, folder)
        ranked = [one for one in best if "dev" in one.metrics]
        ranked.sort(key=lambda outcome: -merit(outcome.measure, outcome.score("dev")))
        unranked = [one for one in best if "dev" not in one.metrics]
        split = "test" if all("test" in outcome.metrics for outcome in best) else "dev"
        if unranked and split == "dev":
            raise ScmmError(
                f'"{unranked[0].variant}" has answers for test alone, and another variant has no labels there. '
                "Add its answers for dev, or leave one of the two out."
            )
        return cls(plan, folder, split, compare(ranked + unranked, plan, split), tried)

    @property
    def outcomes(self) -> list[Outcome]:
        return [one.outcome for one in self.comparisons]

    @property
    def reference(self) -> Outcome:
        return next(one for one in self.outcomes if one.variant == self.plan.reference)

    @property
    def rivals(self) -> list[Outcome]:
        """Those that can be held against the reference row by row."""
        return [one.outcome for one in self.comparisons if one.is_paired and one.outcome is not self.reference]

    def key_of(self, outcome: Outcome) -> dict[str, object]:
        """The first cells of its lines in a CSV file, which has no caption to say these things."""
        key: dict[str, object] = {"variant": outcome.variant}
        if self.plan.outside:
            key["outside"] = outcome.is_outside
        if any(one.centre_by for one in self.outcomes):
            key["centre_by"] = outcome.centre_by
        return key


def compare(outcomes: list[Outcome], plan: Plan, split: str) -> list[Comparison]:
    (reference,) = (one for one in outcomes if one.variant == plan.reference)
    resampled = {
        one.variant: resample(one.folders.results / "predictions.csv", split, one.measures) for one in outcomes
    }
    # With another encoder than the reference's, the seeds miss most of how much the difference varies.
    untestable = {one.variant for one in outcomes if plan.study.share_encoder and one.encoders != reference.encoders}
    tested = [name for name in resampled if name != plan.reference and name not in untestable]
    tests = {name: paired_p_value(resampled[name], resampled[plan.reference]) for name in tested}
    paired = {name for name, one in resampled.items() if one.scored == resampled[plan.reference].scored}
    corrected = holm({name: p for name, p in tests.items() if p is not None})

    def why_no_p(name: str) -> str:
        if name == plan.reference or name in corrected:
            return ""
        if name in untestable:
            return (
                "the fitted encoder differs from the reference's, and the seeds share one (share_encoder), "
                "so they do not show how much a fit varies"
            )
        return (
            f"{split} has too few dialogues" if name in paired else "the reference was scored on other rows or labels"
        )

    def difference(one: Outcome) -> float | None:
        """Means over different tasks have none."""
        has_same_tasks = one.metrics[split].keys() == reference.metrics[split].keys()
        return one.score(split) - reference.score(split) if has_same_tasks and one is not reference else None

    def difference_interval(name: str) -> tuple[float, float] | None:
        return paired_interval(resampled[name], resampled[plan.reference]) if name in corrected else None

    return [
        Comparison(
            outcome=one,
            is_paired=one.variant in paired,
            interval=resampled[one.variant].interval,
            difference=difference(one),
            difference_interval=difference_interval(one.variant),
            p=tests.get(one.variant),
            p_holm=corrected.get(one.variant),
            why_no_interval=_why_no_interval(resampled[one.variant], split),
            why_no_p=why_no_p(one.variant),
        )
        for one in outcomes
    ]


def _why_no_interval(resampled: Resampled, split: str) -> str:
    if resampled.interval:
        return ""
    if len(resampled.weights) < 2:
        return f"{split} has too few dialogues"
    is_at_limit = any(math.isclose(resampled.score, limit) for limit in resampled.limits)
    return "the score is at its measure's limit" if is_at_limit else f"{split} has too few rows"
