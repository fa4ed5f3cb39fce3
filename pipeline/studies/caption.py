"""The caption of a study's table: all that a reader of the table alone must be told."""

from collections.abc import Iterable, Iterator
from pathlib import Path

from scmm.pipeline.config.model_choice import modalities_read
from scmm.pipeline.evaluation.resampling import METHOD
from scmm.pipeline.studies.comparing import Comparison, Standing
from scmm.pipeline.studies.outcomes import Outcome
from scmm.pipeline.studies.plan import Plan
from scmm.pipeline.targets.measures import merit, title_of


def caption_of(standing: Standing) -> str:
    summary = standing.plan.study.summary.strip()
    sentences = [summary + "." * (summary[-1] not in ".?!。？！")] if summary else []
    sentences += method_of(standing)
    return " ".join([*sentences, *cost_notes(standing), *caveats_of(standing.outcomes), *standing.plan.notes])


def method_of(standing: Standing) -> list[str]:
    plan, outcomes, comparisons, split = standing.plan, standing.outcomes, standing.comparisons, standing.split
    sentences = [
        _what_is_scored(plan, outcomes),
        *_gaps(outcomes, split),
        _how_settings_were_chosen(plan, outcomes),
        _reference(standing.reference),
        outside_note(outcomes),
        *_statistics(comparisons, split),
    ]
    return list(filter(None, sentences))


def outside_note(outcomes: Iterable[Outcome]) -> str:
    if not any(one.is_outside for one in outcomes):
        return ""
    return "(outside) marks answers from a file: they were scored here, but trained and tuned elsewhere."


def over_seeds(outcomes: Iterable[Outcome], how: str = "as the mean over") -> str:
    counts = sorted({outcome.seed_count for outcome in outcomes})
    return "with one seed" if counts == [1] else f"{how} {' or '.join(map(str, counts))} seeds"


def measure_title(outcome: Outcome) -> str:
    titles = list(dict.fromkeys(map(title_of, outcome.measures.values())))
    return "The mean of " * (len(titles) > 1) + " and ".join(titles) + " in %" * outcome.is_in_percent


def names_of(outcomes: Iterable[Outcome]) -> str:
    return ", ".join(f'"{outcome.variant}"' for outcome in outcomes)


def _what_is_scored(plan: Plan, outcomes: list[Outcome]) -> str:
    config, first = plan.config, outcomes[0]
    corpus = Path(config.corpus.root).name or "the corpus"
    ranked = ", ranked on dev" * any("dev" in one.metrics for one in outcomes)
    return (
        f"{measure_title(first)} for {', '.join(config.train.tasks)} on {corpus}, "
        f"{over_seeds(outcomes, 'as the mean ± standard deviation over')}{ranked}"
        f"{', where lower is better' * (merit(first.measure, 1) < 0)}."
    )


def _gaps(outcomes: list[Outcome], split: str) -> Iterator[str]:
    if len(unranked := [one for one in outcomes if "dev" not in one.metrics]) == len(outcomes):
        yield "No variant has answers for dev, so none is ranked: they are in the study's order."
    elif unranked:
        yield f"Last and not ranked, for lack of answers for dev: {names_of(unranked)}."
    unscored = ((task.name, one) for one in outcomes for task in one.measures if task not in one.by_task(split))
    for task, lacking in _by_remark(unscored):
        yield f"{split.title()} has no labels of {task} for {names_of(lacking)}, so the mean there leaves it out."


def _reference(reference: Outcome) -> str:
    if reference.is_outside:
        return f'The reference is "{reference.variant}".'
    config = reference.config
    modalities = (*modalities_read(config), *["words from text.llm.describe"] * bool(config.described))
    return f'The reference, "{reference.variant}", has {", ".join(modalities)}{" alone" * (len(modalities) == 1)}.'


def _how_settings_were_chosen(plan: Plan, outcomes: list[Outcome]) -> str:
    if not plan.trials:
        return ""
    every = "Every variant" + " trained here" * bool(plan.outside)
    in_each_fold = " Each fold chose by itself, on its own dev." * any(len(one.folds) > 1 for one in outcomes)
    if search := plan.study.search:
        searched = [", ".join(search.ranges), "ranges of its own" * any(search.variants.values())]
        return (
            f"{every} had a search of {search.trials} trials (Optuna's TPE, seed {search.seed}) over "
            f"{' and '.join(filter(None, searched))}, each with one seed and on dev alone, and stands at its best."
            + in_each_fold
        )
    if plan.study.grid:
        return f"{every} had the same grid, and stands at its best point on dev." + in_each_fold
    return ""


def _statistics(comparisons: list[Comparison], split: str) -> Iterator[str]:
    seeds = " and the seeds' spread" * any(one.outcome.seed_count > 1 for one in comparisons)
    yield f"The interval, the difference to the reference and its paired test are on {split}, from {METHOD}{seeds}."
    if split == "dev" and not all(one.outcome.is_outside for one in comparisons):
        yield "Dev also chose the epochs and settings, so its scores are too high."
    if single := [one.outcome for one in comparisons if one.outcome.seed_count == 1]:
        which = "" if len(single) == len(comparisons) else f" for {names_of(single)}"
        yield f"With one seed{which}, the interval and the test are over dialogues alone, and miss how seeds differ."
    for reason, lacking in _by_remark((one.why_no_interval, one.outcome) for one in comparisons):
        yield f"There is no interval for {names_of(lacking)}, since {reason}."
    for reason, lacking in _by_remark((one.why_no_p, one.outcome) for one in comparisons):
        yield f"There is no p for {names_of(lacking)}, since {reason}."


def cost_notes(standing: Standing) -> Iterator[str]:
    if not (outcomes := [one for one in standing.outcomes if not one.is_outside]):
        return
    devices = {network["device"] for outcome in outcomes for part in outcome.parts for network in part.networks}
    yield f"Training time is for one seed, on {' and '.join(sorted(devices))}."
    if any(outcome.encoders for outcome in outcomes):
        yield "Parameters and time include the fitted encoder, and no frozen extractor."
        if not standing.plan.study.share_encoder:
            yield "Each seed fitted its own encoder."
    if unknown := [outcome for outcome in outcomes if outcome.seconds is None]:
        yield f"There is no time for {names_of(unknown)}, since the encoder came from a fit that was not timed."


def caveats_of(outcomes: list[Outcome], of_missing_rates: bool = False) -> Iterator[str]:
    """Those of the scores, or those of `evaluate.missing`. One that not all variants have names those that do."""
    for caveat, own in _by_remark((caveat, one) for one in outcomes for caveat in one.metrics["caveats"]):
        if ("evaluate.missing" in caveat) == of_missing_rates:
            yield f"{names_of(own)}: " * (len(own) < len(outcomes)) + caveat


def _by_remark(remarks: Iterable[tuple[str, Outcome]]) -> Iterable[tuple[str, list[Outcome]]]:
    concerned: dict[str, list[Outcome]] = {}
    for remark, outcome in remarks:
        if remark:
            concerned.setdefault(remark, []).append(outcome)
    return concerned.items()
