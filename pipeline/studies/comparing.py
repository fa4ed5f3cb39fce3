"""Each variant's interval, and its test against the reference."""

from dataclasses import dataclass

from scmm.pipeline.evaluation.resampling import holm, paired_p_value, resample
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
    has_other_shared_encoder: bool  # than the reference, so the seeds miss most of how much the difference varies


def compare(outcomes: list[Outcome], plan: Plan, split: str) -> list[Comparison]:
    (reference,) = (one for one in outcomes if one.variant == plan.reference)
    resampled = {
        one.variant: resample(one.folders.results / "predictions.csv", split, one.measures) for one in outcomes
    }
    untestable = {one.variant for one in outcomes if plan.study.share_encoder and one.encoders != reference.encoders}
    tested = [name for name in resampled if name != plan.reference and name not in untestable]
    tests = {name: paired_p_value(resampled[name], resampled[plan.reference]) for name in tested}
    corrected = holm({name: p for name, p in tests.items() if p is not None})
    return [
        Comparison(
            outcome=one,
            interval=resampled[one.variant].interval,
            difference=None if one is reference else one.score(split) - reference.score(split),
            p=tests.get(one.variant),
            p_holm=corrected.get(one.variant),
            has_other_shared_encoder=one.variant in untestable,
        )
        for one in outcomes
    ]
