"""`scmm study`: lays a study out as a small workspace for each run, completes those, and writes its tables."""

import io
import sys
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from dataclasses import replace
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts import upgrades
from scmm.pipeline.artifacts.folders import SCRATCH, Folders
from scmm.pipeline.artifacts.manifest import Manifest, read_manifest
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.runtime.side_by_side import Workers
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.entries import take_turn
from scmm.pipeline.storage.files import remove, write_text
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.storage.held_folders import HeldFolder
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.further_tables import write_further_tables
from scmm.pipeline.studies.outside import score_outside
from scmm.pipeline.studies.page import write_study_page
from scmm.pipeline.studies.plan import Plan, Trial, plan_study
from scmm.pipeline.studies.ranges import feature_settings
from scmm.pipeline.studies.runs import by_fold, folders_of, keep_fold, runs_of
from scmm.pipeline.studies.shards import Shard
from scmm.pipeline.studies.tables import write_main_table
from scmm.pipeline.targets.checks import check_settings
from scmm.pipeline.training.cluster import open_workers


def run_study(name: str, base: Config, search_trials: int | None = None) -> None:
    plan = _planned(name, base, search_trials)
    folder = Path("studies", plan.name)
    with take_turn(str(folder.resolve()), f"the study {plan.name}"):
        upgrades.drop_study_pipeline(folder)
        write_text(folder / "variants/.gitignore", "data/\nresults/\n")
        write_text(folder / ".gitignore", "# These hold the corpus's text.\n/index.html\n/case_study.*\n")
        if plan.outside:  # first, so that no mistake in a file waits behind hours of training
            score_outside(plan, folder)
        if not (plan.study.search and plan.trials):
            remove(folder / "trials.csv")  # of a search that this study once had
        if plan.trials:
            from scmm.pipeline.studies.completing import complete_runs

            with _at_work() as (workers, scratch):
                if plan.study.search:
                    plan = _searched(plan, _searches(plan, scratch), workers, scratch, folder / "trials.csv")
                complete_runs(plan.name, lay_out(plan, folder), workers, scratch)
        _tabulate(plan, folder)


def run_shard(shard: Shard, name: str, base: Config, search_trials: int | None = None) -> None:
    """It writes only to the cache and to a scratch folder of its own. A search's winner stays with its search."""
    from scmm.pipeline.studies.completing import train_runs

    plan = _planned(name, base, search_trials)
    with _at_work() as (workers, scratch):
        own = shard.share_of(every := _searches(plan, scratch) if plan.study.search else _runs(plan))
        kind = "searches" if plan.study.search else "runs"
        say(f"{plan.name}: shard {shard.number}/{shard.total} has {len(own)} of the {len(every)} {kind}.")
        if own and plan.study.search:
            own = _runs(_searched(plan, own, workers, scratch, None))
        if own:
            _prepare(places := [(run, folders_of(scratch, run.folder_name)) for run in own], quietly=True)
            train_runs(plan.name, places, workers)
    say("This shard is in the cache. Once all are, run the study without --shard for its tables.")


def _planned(name: str, base: Config, search_trials: int | None) -> Plan:
    plan = plan_study(name, base, search_trials)
    for note in plan.notes:
        say(note)
    return plan


@contextmanager
def _at_work() -> Iterator[tuple[Workers, Path]]:
    """With a scratch folder."""
    scratch = HeldFolder(SCRATCH)
    try:
        with open_workers("scmm.pipeline.studies.completing") as workers:
            workers.warm_up()  # now, so that they have the code that this process has
            yield workers, scratch.path
    finally:
        scratch.remove()


def _tabulate(plan: Plan, folder: Path) -> None:
    standing = Standing.of(plan, folder)
    remove(folder / "index.html")  # so that an earlier page never stands beside new tables
    say("\n" + write_main_table(standing))
    further = write_further_tables(standing)
    write_study_page(standing, further)
    say(f"Open {folder / 'index.html'}. Beside it, as .md, .tex and .csv: {', '.join(['table', *further.names])}.")


def lay_out(plan: Plan, folder: Path) -> list[tuple[Trial, Folders]]:
    places = [(run, folders_of(folder, run.folder_name)) for run in _runs(plan)]
    say(f"{plan.name}: {len(places)} runs, with the seeds {list(plan.trials[0].config.train.seeds)}.")
    for run, folders in places:
        write_text(folders.data.parent / "params.yaml", render_params(run.config))
    _prepare(places, quietly=bool(plan.study.search))
    return places


def _runs(plan: Plan) -> list[Trial]:
    return [run for trial in plan.trials for run in runs_of(trial, plan.study)]


def _searches(plan: Plan, scratch: Path) -> list[Trial]:
    """One for each variant and fold."""
    fold_counts = _prepare([(trial, Folders.under(scratch / "probes")) for trial in plan.trials], quietly=False)
    return [one for trial in plan.trials for one in by_fold(trial, fold_counts[trial.variant])]


def _searched(plan: Plan, searches: list[Trial], workers: Workers, scratch: Path, listing: Path | None) -> Plan:
    from scmm.pipeline.studies.search import run_search

    return run_search(replace(plan, trials=searches), workers, scratch / "search", listing)


def _prepare(places: list[tuple[Trial, Folders]], quietly: bool) -> dict[str, int]:
    """Prepares every run first, so that no mistake waits behind hours of training. Gives each variant's fold count."""
    rows: dict[str, tuple[int, str]] = {}
    with progress("preparing", len(places), "run") as bar:
        for number, (run, folders) in enumerate(places):
            try:
                with redirect_stdout(io.StringIO() if number or quietly else sys.stdout):
                    manifest = _checked_manifest(run.probes or (run.config,), folders)
                if rows.setdefault(run.variant, own := _rows_by_fold(manifest, run.config)) != own:
                    raise ScmmError(
                        "the grid changes the folds, their rows or their labels, so no fold can choose among its "
                        "points. Make each setting of corpus a variant."
                    )
                keep_fold(run.config, folders, run.fold)
            except ScmmError as error:
                raise ScmmError(f'In the variant "{run.variant}": {error}') from error
            bar.update()
    return {variant: fold_count for variant, (fold_count, _) in rows.items()}


def _checked_manifest(configs: tuple[Config, ...], folders: Folders) -> Manifest:
    from scmm.pipeline.artifacts.blueprint import relevance_links  # a study that trains nothing does without PyTorch

    for config in {feature_settings(config): config for config in configs}.values():
        for stage in ("configure", "prepare"):
            run_stage(stage, config, folders)
    manifest = read_manifest(folders.manifest)
    for config in configs:
        relevance_links(manifest.columns, config.train)
        check_settings(config.train, [manifest.task(name) for name in config.train.tasks])
    return manifest


def _rows_by_fold(manifest: Manifest, config: Config) -> tuple[int, str]:
    """The number of folds, and a digest of what they score."""
    in_folds = (row for row in manifest.utterances if row.folds)
    return manifest.fold_count, digest(
        [(row.id, row.folds, *map(row.labels.get, config.train.tasks)) for row in in_folds]
    )
