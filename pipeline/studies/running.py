"""`scmm study`: lays a study out as a DVC `foreach` stage, has DVC run it, and writes its tables."""

import io
import os
import sys
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import Folders
from scmm.pipeline.artifacts.manifest import Manifest, read_manifest
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.runtime.processes import run_to_end
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.files import remove, write_text
from scmm.pipeline.storage.hashing import digest
from scmm.pipeline.studies.comparing import Standing
from scmm.pipeline.studies.further_tables import write_further_tables
from scmm.pipeline.studies.outside import score_outside
from scmm.pipeline.studies.page import write_study_page
from scmm.pipeline.studies.plan import Plan, Trial, plan_study
from scmm.pipeline.studies.ranges import feature_settings
from scmm.pipeline.studies.runs import by_fold, folders_of, keep_fold, runs_of
from scmm.pipeline.studies.tables import write_main_table
from scmm.pipeline.targets.checks import check_settings

# Each run's folder is a small workspace. Its features come back from the cache at once, so they are not kept.
_PIPELINE = """\
# Written by `scmm study`, which also refreshes each variant's params.yaml, fingerprints and manifest.
stages:
  variant:
    foreach:
{names}
    do:
      wdir: variants/${{item}}
      cmd:
        - scmm stage extract_text
        - scmm stage extract_audio
        - scmm stage extract_video
        - scmm stage train
        - scmm stage evaluate
        - rm -r data/features data/extractors
      deps:
        - params.yaml
        - data/fingerprints
        - data/manifest.parquet
        - data/problems/corpus.json
      outs:
        - data/model:
            cache: false
        - results:
            cache: false
"""


def run_study(name: str, base: Config, search_trials: int | None = None) -> None:
    plan = plan_study(name, base, search_trials)
    folder = Path("studies", plan.name)
    for note in plan.notes:
        say(note)
    write_text(folder / "variants/.gitignore", "data/\nresults/\n")
    write_text(folder / ".gitignore", "# These hold the corpus's text.\n/index.html\n/case_study.*\n")
    if plan.outside:  # first, so that no mistake in a file waits behind hours of training
        score_outside(plan, folder)
    if plan.study.search and plan.trials:
        plan = _searched(plan, folder)
    else:
        remove(folder / "trials.csv")  # of a search that this study once had
    if plan.trials:
        lay_out(plan, folder)
        _reproduce(folder)
    else:
        remove(folder / "dvc.yaml")
    standing = Standing.of(plan, folder)
    remove(folder / "index.html")  # so that an earlier page never stands beside new tables
    say("\n" + write_main_table(standing))
    further = write_further_tables(standing)
    write_study_page(standing, further)
    say(f"Open {folder / 'index.html'}. Beside it, as .md, .tex and .csv: {', '.join(['table', *further.names])}.")


def _reproduce(folder: Path) -> None:
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    command = [sys.executable, "-m", "dvc", "repro", str(folder / "dvc.yaml")]
    if run_to_end(command, {**os.environ, "PATH": path}):
        raise ScmmError("The study stopped, for the reason above. Run it again to go on from there.")


def lay_out(plan: Plan, folder: Path) -> None:
    runs = [run for trial in plan.trials for run in runs_of(trial, plan.study)]
    say(f"{plan.name}: {len(runs)} runs, with the seeds {list(plan.trials[0].config.train.seeds)}.")
    places = [(run, folders_of(folder, run.folder_name)) for run in runs]
    for run, folders in places:
        write_text(folders.data.parent / "params.yaml", render_params(run.config))
    _prepare(places, quietly=bool(plan.study.search))
    names = "\n".join(f'      - "{run.folder_name}"' for run in runs)
    write_text(folder / "dvc.yaml", _PIPELINE.format(names=names))


def _searched(plan: Plan, folder: Path) -> Plan:
    scratch = folders_of(folder, ".search")  # no variant's name starts with a dot
    try:
        fold_counts = _prepare([(trial, scratch) for trial in plan.trials], quietly=False)
        from scmm.pipeline.studies.search import run_search

        trials = [one for trial in plan.trials for one in by_fold(trial, fold_counts[trial.variant])]
        return run_search(replace(plan, trials=trials), scratch, folder / "trials.csv")
    finally:
        remove(scratch.data.parent)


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
