"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path
from typing import TYPE_CHECKING

from scmm.errors import explain
from scmm.pipeline.folders import WORKSPACE
from scmm.pipeline.stages import STAGES, run_stage

if TYPE_CHECKING:
    from scmm.pipeline.config.schema import Config


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    try:
        options.command(options)
    except KeyboardInterrupt:
        print("\nscmm: interrupted. Run the same command to go on from here.", file=sys.stderr)
        return 130
    except Exception as error:
        if (explanation := explain(error)) is None:
            raise
        print(f"scmm: {explanation}", file=sys.stderr)
        return 1
    return 0


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scmm", description="From raw conversation media to emotion recognition scores, with `dvc repro`."
    )
    parser.add_argument("--version", action="version", version=f"scmm {version('scmm')}")
    commands = parser.add_subparsers(required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="make a workspace in which `dvc repro` runs")
    init.add_argument("folder", metavar="DIR", type=Path)
    init.add_argument("--recipe", metavar="NAME", help="start from a paper's set-up; see `scmm list`")
    init.set_defaults(command=_init)

    listing = commands.add_parser("list", help="show the extractors, models, recipes and studies")
    listing.set_defaults(command=_list)

    study = commands.add_parser("study", help="run variants of this workspace over several seeds, and tabulate them")
    study.add_argument("name", metavar="STUDY", help="a name from `scmm list`, or a YAML file")
    study.set_defaults(command=_study)

    export = commands.add_parser("export", help="write this workspace's features for other people's code")
    export.add_argument("output", metavar="FILE", type=Path, help=".npz with ids, or .pkl with the usual nine fields")
    export.set_defaults(command=_export)

    cache = commands.add_parser("cache", help="show what the cache holds, or prune it")
    cache.add_argument("--prune-to", metavar="SIZE", help="remove the least recently used, down to 20GB, say, or 0")
    cache.set_defaults(command=_cache)

    download = commands.add_parser("download", help="fetch this workspace's weights, for machines that are offline")
    download.set_defaults(command=_download)

    stage = commands.add_parser("stage", help="run one stage, as dvc.yaml does")
    stage.add_argument("name", choices=STAGES)
    stage.set_defaults(command=_stage)
    return parser


def _init(options: argparse.Namespace) -> None:
    from scmm.pipeline.workspace import create_workspace

    create_workspace(options.folder, options.recipe)


def _list(_: argparse.Namespace) -> None:
    from scmm.pipeline.listing import listing

    print("\n".join(listing()))


def _study(options: argparse.Namespace) -> None:
    from scmm.pipeline.studies.running import run_study

    run_study(options.name, _config())


def _export(options: argparse.Namespace) -> None:
    from scmm.pipeline.exchange.export import export_features

    export_features(_config(), WORKSPACE, options.output)


def _cache(options: argparse.Namespace) -> None:
    from scmm.pipeline.cache.upkeep import prune_cache, show_cache

    if options.prune_to is not None:
        prune_cache(options.prune_to)
    show_cache()


def _download(_: argparse.Namespace) -> None:
    from scmm.pipeline.extraction.choice import choose_extractor

    config = _config()
    for modality in config.modalities:
        if config.section(modality).extractor != "precomputed":
            choice = choose_extractor(modality, config.section(modality))
            choice.download()
            print(f"{choice.label}: ready.")


def _stage(options: argparse.Namespace) -> None:
    run_stage(options.name, _config(), WORKSPACE)


def _config() -> "Config":
    from scmm.pipeline.config.loading import load_config

    return load_config(Path("params.yaml"))
