"""The caption of a study's table: all that a reader of the table alone must be told."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from scmm.pipeline.evaluation.resampling import METHOD
from scmm.pipeline.studies.comparing import Comparison
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.plan import Plan
from scmm.pipeline.targets.measures import merit, title_of


def caption_of(plan: Plan, comparisons: list[Comparison], split: str) -> str:
    outcomes, modalities = [one.outcome for one in comparisons], plan.trials[0].config.modalities
    sentences = [
        plan.study.summary and f"{plan.study.summary.rstrip('.')}.",
        _what_is_scored(plan, outcomes),
        _how_settings_were_chosen(plan, outcomes),
        f'The reference, "{plan.reference}", has {", ".join(modalities)}{" alone" * (len(modalities) == 1)}.',
        *_statistics(comparisons, split),
        *_costs(plan, outcomes),
        *_caveats(outcomes),
        *plan.notes,
    ]
    return " ".join(filter(None, sentences))


def _what_is_scored(plan: Plan, outcomes: list[Outcome]) -> str:
    config, first = plan.trials[0].config, outcomes[0]
    titles = list(dict.fromkeys(map(title_of, first.measures.values())))
    measure = "The mean of " * (len(titles) > 1) + " and ".join(titles) + " in %" * first.is_in_percent
    counts = sorted({outcome.seed_count for outcome in outcomes})
    over_seeds = f"as the mean ± standard deviation over {' or '.join(map(str, counts))} seeds"
    return (
        f"{measure} for {', '.join(config.train.tasks)} on {Path(config.corpus.root).name or 'the corpus'}, "
        f"{'with one seed' if counts == [1] else over_seeds}, ranked on dev"
        f"{', where lower is better' * (merit(first.measure, 1) < 0)}."
    )


def _how_settings_were_chosen(plan: Plan, outcomes: list[Outcome]) -> str:
    in_each_fold = " Each fold chose by itself, on its own dev." * any(len(one.folds) > 1 for one in outcomes)
    if search := plan.study.search:
        searched = [", ".join(search.ranges), "ranges of its own" * any(search.variants.values())]
        return (
            f"Every variant had a search of {search.trials} trials (Optuna's TPE, seed {search.seed}) over "
            f"{' and '.join(filter(None, searched))}, each with one seed and on dev alone, and stands at its best."
            + in_each_fold
        )
    if plan.study.grid:
        return "Every variant had the same grid, and stands at its best point on dev." + in_each_fold
    return ""


def _statistics(comparisons: list[Comparison], split: str) -> Iterator[str]:
    seeds = " and the seeds' spread" * any(one.outcome.seed_count > 1 for one in comparisons)
    yield f"The interval, the difference to the reference and its paired test are on {split}, from {METHOD}{seeds}."
    if split == "dev":
        yield "Dev also chose the epochs and settings, so its scores are too high."
    if single := [one.outcome for one in comparisons if one.outcome.seed_count == 1]:
        which = "" if len(single) == len(comparisons) else f" for {_names(single)}"
        yield f"With one seed{which}, the interval and the test are over dialogues alone, and miss how seeds differ."
    for reason, lacking in _by_remark((one.why_no_interval, one.outcome) for one in comparisons):
        yield f"There is no interval for {_names(lacking)}, since {reason}."
    for reason, lacking in _by_remark((one.why_no_p, one.outcome) for one in comparisons):
        yield f"There is no p for {_names(lacking)}, since {reason}."


def _costs(plan: Plan, outcomes: list[Outcome]) -> Iterator[str]:
    devices = {network["device"] for outcome in outcomes for part in outcome.parts for network in part.networks}
    yield f"Training time is for one seed, on {' and '.join(sorted(devices))}."
    if any(outcome.encoders for outcome in outcomes):
        yield "Parameters and time include the fitted encoder, and no frozen extractor."
        yield "" if plan.study.share_encoder else "Each seed fitted its own encoder."
    if unknown := [outcome for outcome in outcomes if outcome.seconds is None]:
        yield f"There is no time for {_names(unknown)}, since the encoder came from a fit that was not timed."


def _caveats(outcomes: list[Outcome]) -> Iterator[str]:
    """One that not all variants have names those that do."""
    for caveat, own in _by_remark((caveat, one) for one in outcomes for caveat in one.metrics["caveats"]):
        yield f"{_names(own)}: " * (len(own) < len(outcomes)) + caveat


def _by_remark(remarks: Iterable[tuple[str, Outcome]]) -> Iterable[tuple[str, list[Outcome]]]:
    concerned: dict[str, list[Outcome]] = {}
    for remark, outcome in remarks:
        if remark:
            concerned.setdefault(remark, []).append(outcome)
    return concerned.items()


def _names(outcomes: list[Outcome]) -> str:
    return ", ".join(f'"{outcome.variant}"' for outcome in outcomes)
