"""Each variant's interval, and its test against the reference."""

import math
from dataclasses import dataclass

from scmm.pipeline.evaluation.resampling import Resampled, holm, paired_p_value, resample
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.plan import Plan


@dataclass(frozen=True)
class Comparison:
    """What is not valid is None. The reference has no difference and no p."""

    outcome: Outcome
    interval: tuple[float, float] | None
    difference: float | None
    p: float | None
    p_holm: float | None
    why_no_interval: str  # empty if there is one
    why_no_p: str


def compare(outcomes: list[Outcome], plan: Plan, split: str) -> list[Comparison]:
    (reference,) = (one for one in outcomes if one.variant == plan.reference)
    resampled = {
        one.variant: resample(one.folders.results / "predictions.csv", split, one.measures) for one in outcomes
    }
    # With another encoder than the reference's, the seeds miss most of how much the difference varies.
    untestable = {one.variant for one in outcomes if plan.study.share_encoder and one.encoders != reference.encoders}
    tested = [name for name in resampled if name != plan.reference and name not in untestable]
    tests = {name: paired_p_value(resampled[name], resampled[plan.reference]) for name in tested}
    corrected = holm({name: p for name, p in tests.items() if p is not None})

    def why_no_p(name: str) -> str:
        if name == plan.reference or name in corrected:
            return ""
        if name in untestable:
            return (
                "the fitted encoder differs from the reference's, and the seeds share one (share_encoder), "
                "so they do not show how much a fit varies"
            )
        is_paired = resampled[name].scored == resampled[plan.reference].scored
        return f"{split} has too few dialogues" if is_paired else "the reference was scored on other rows or labels"

    return [
        Comparison(
            outcome=one,
            interval=resampled[one.variant].interval,
            difference=None if one is reference else one.score(split) - reference.score(split),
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
