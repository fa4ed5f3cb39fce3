"""`scmm study`: lays a study out as a DVC `foreach` stage, has DVC run it, and writes its tables."""

import io
import os
import sys
from contextlib import redirect_stdout
from pathlib import Path

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.blueprint import relevance_links
from scmm.pipeline.artifacts.folders import WORKSPACE, Folders
from scmm.pipeline.artifacts.manifest import read_manifest
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.config.schema import Config
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.runtime.processes import run_to_end
from scmm.pipeline.stages import run_stage
from scmm.pipeline.storage.files import remove, write_text
from scmm.pipeline.studies.plan import Plan, Trial, plan_study
from scmm.pipeline.studies.ranges import feature_settings
from scmm.pipeline.studies.tables import write_tables
from scmm.pipeline.targets.checks import check_settings

# Each variant's folder is a small workspace. Its features come back from the cache at once, so they are not kept.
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
    if plan.study.search:
        plan = _searched(plan, folder)
    else:
        remove(folder / "trials.csv")  # of a search that this study once had
    lay_out(plan, folder)
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ.get('PATH', '')}"
    command = [sys.executable, "-m", "dvc", "repro", str(folder / "dvc.yaml")]
    if run_to_end(command, {**os.environ, "PATH": path}):
        raise ScmmError("The study stopped, for the reason above. Run it again to go on from there.")
    say(
        "\n"
        + write_tables(
            plan, {trial.folder_name: folders_of(folder, trial.folder_name) for trial in plan.trials}, folder
        )
    )
    say(f"The table is in {folder} as table.md, table.tex and table.csv.")


def folders_of(study: Path, folder_name: str) -> Folders:
    root = study / "variants" / folder_name
    return Folders(root / WORKSPACE.data, root / WORKSPACE.model, root / WORKSPACE.results)


def lay_out(plan: Plan, folder: Path) -> None:
    say(f"{plan.name}: {len(plan.trials)} runs, with the seeds {list(plan.trials[0].config.train.seeds)}.")
    places = [(trial, folders_of(folder, trial.folder_name)) for trial in plan.trials]
    for trial, folders in places:
        write_text(folders.data.parent / "params.yaml", render_params(trial.config))
    _prepare(places, quietly=bool(plan.study.search))
    names = "\n".join(f'      - "{trial.folder_name}"' for trial in plan.trials)
    write_text(folder / "dvc.yaml", _PIPELINE.format(names=names))


def _searched(plan: Plan, folder: Path) -> Plan:
    scratch = folders_of(folder, ".search")  # no variant's name starts with a dot
    try:
        _prepare([(trial, scratch) for trial in plan.trials], quietly=False)
        from scmm.pipeline.studies.search import run_search

        return run_search(plan, scratch, folder / "trials.csv")
    finally:
        remove(scratch.data.parent)


def _prepare(places: list[tuple[Trial, Folders]], quietly: bool) -> None:
    """Configures and prepares every trial first, so that no mistake waits behind hours of training."""
    with progress("preparing", len(places), "run") as bar:
        for number, (trial, folders) in enumerate(places):
            try:
                with redirect_stdout(io.StringIO() if number or quietly else sys.stdout):
                    _check(trial.probes or (trial.config,), folders)
            except ScmmError as error:
                raise ScmmError(f'In the variant "{trial.variant}": {error}') from error
            bar.update()


def _check(configs: tuple[Config, ...], folders: Folders) -> None:
    for config in {feature_settings(config): config for config in configs}.values():
        for stage in ("configure", "prepare"):
            run_stage(stage, config, folders)
    manifest = read_manifest(folders.manifest)
    for config in configs:
        relevance_links(manifest.columns, config.train)
        check_settings(config.train, [manifest.task(name) for name in config.train.tasks])
