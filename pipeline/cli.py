"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import os
import sys
from collections.abc import Sequence
from importlib.metadata import version
from pathlib import Path

from scmm.errors import explain
from scmm.pipeline.stages import STAGES, run_stage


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
    init.set_defaults(command=_init)

    stage = commands.add_parser("stage", help="run one stage, as dvc.yaml does")
    stage.add_argument("name", choices=STAGES)
    stage.set_defaults(command=_stage)
    return parser


def _init(options: argparse.Namespace) -> None:
    from scmm.pipeline.workspace import create_workspace

    create_workspace(options.folder)


def _stage(options: argparse.Namespace) -> None:
    from scmm.pipeline.config.loading import load_config
    from scmm.pipeline.folders import WORKSPACE

    run_stage(options.name, load_config(Path("params.yaml")), WORKSPACE)
