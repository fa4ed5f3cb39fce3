"""The command line. A command's module is imported only to run it, so that `--help` answers at once."""

import argparse
import io
import os
import sys
from collections.abc import Sequence
from importlib import import_module
from pathlib import Path
from typing import Any

from scmm.errors import explain
from scmm.pipeline.runtime.resources import sweep_rarely
from scmm.pipeline.runtime.spinning import spin_only_when_quiet
from scmm.pipeline.stages import STAGES

_WHISPER = "a size, a name or a folder; default: small"


def main(arguments: Sequence[str] | None = None) -> int:
    options = _parser().parse_args(arguments)
    if arguments is None:  # the process is ours
        sweep_rarely()
        spin_only_when_quiet()
    os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Chinese name must not end a run in an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
    options.owns_process = arguments is None
    try:
        import_module(f"{__name__}.{options.command}").run(options)
    except KeyboardInterrupt:
        print("\nscmm: interrupted. Run the same command to go on from here.", file=sys.stderr)
        return 130
    except Exception as error:
        if (explanation := explain(error)) is None:
            raise
        print(f"scmm: {explanation}", file=sys.stderr)
        return 1
    return 0


class _ShowVersion(argparse.Action):
    """Looks the version up only when asked, since importlib.metadata is slow to import."""

    def __call__(self, parser: argparse.ArgumentParser, *_: Any, **__: Any) -> None:
        print("scmm", import_module("importlib.metadata").version("scmm"))
        parser.exit()


def _parser() -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        prog="scmm", description="From raw conversation media to emotion recognition scores, with `dvc repro`."
    )
    parser.add_argument("--version", action=_ShowVersion, nargs=0, help="show scmm's version and exit")
    commands = parser.add_subparsers(dest="command", required=True, metavar="COMMAND")

    init = commands.add_parser("init", help="make a workspace in which `dvc repro` runs")
    init.add_argument("folder", metavar="DIR", type=_path)
    init.add_argument("--recipe", metavar="NAME", help="start from a paper's set-up; see `scmm list`")

    commands.add_parser("list", help="show the extractors, models, recipes and studies")

    audit = commands.add_parser("audit", help="check that this workspace's clips hold their text, and propose repairs")
    _add_whisper_options(audit)

    study = commands.add_parser("study", help="run variants of this workspace over several seeds, and tabulate them")
    study.add_argument("name", metavar="STUDY", help="a name from `scmm list`, or a YAML file")
    study.add_argument(
        "--trials", metavar="N", type=int, help="for each variant, in place of the study's search.trials"
    )
    study.add_argument("--shard", metavar="I/N", help="only train the I-th of N shares, from 1, into the cache")

    predict = commands.add_parser(
        "predict", help="label a recording, a folder of clips or a table with a trained model"
    )
    predict.add_argument("media", metavar="MEDIA", type=_path)
    _add_model_options(predict, "such as data/model")
    predict.add_argument("--transcript", metavar="FILE", type=_path, help=".srt, .vtt or a table; default: Whisper's")
    predict.add_argument("--output", metavar="FILE", type=_path, help=".csv, .json, .srt, .vtt, .html or .rttm")
    predict.add_argument(
        "--speakers", metavar="auto|N|FILE.rttm", help="find who speaks, and cut at sentences and at changes of speaker"
    )
    predict.add_argument("--params", metavar="FILE", type=_path, help="a YAML file whose corpus.columns maps the table")
    _add_whisper_options(predict)

    score = commands.add_parser("score", help="score a trained model on another labelled corpus")
    score.add_argument("corpus", metavar="CORPUS", type=_path, help="its test split, or all of it if it has no split")
    _add_model_options(score, "such as data/model")
    score.add_argument("--params", metavar="FILE", type=_path, help="a YAML file whose section corpus maps its tables")
    score.add_argument("--format", help="as corpus.format; default: that of --params, or table")
    score.add_argument("--task", action="append", default=[], help="may be repeated; default: all of the model's")
    score.add_argument("--relabel", metavar="THEIRS=OURS", action="append", default=[], help="may be repeated")
    score.add_argument("--by", metavar="NAME", action="append", help="as evaluate.by; may be repeated")
    score.add_argument("--missing", metavar="RATE", action="append", help="as evaluate.missing; may be repeated")
    score.add_argument("--output", metavar="DIR", type=_path, help="write the result files here")

    export = commands.add_parser("export", help="write this workspace's features for other people's code")
    export.add_argument("output", metavar="FILE", type=_path, help=".npz with ids, or .pkl with the usual nine fields")

    cache = commands.add_parser("cache", help="show what the cache holds, or prune it")
    cache.add_argument("--prune-to", metavar="SIZE", help="remove the least recently used, down to 20GB, say, or 0")

    download = commands.add_parser("download", help="fetch pretrained weights, for machines that are offline")
    _add_model_options(download, "also those that this model folder needs", required=False)
    download.add_argument("--whisper", metavar="MODEL", help=_WHISPER)

    stage = commands.add_parser("stage", help="run one stage, as dvc.yaml does")
    stage.add_argument("name", choices=STAGES)
    return parser


def _add_model_options(command: argparse.ArgumentParser, purpose: str, required: bool = True) -> None:
    command.add_argument(
        "--model", metavar="DIR", type=_path, required=required, help=f"{purpose}; or hf://USER/NAME[@REVISION]"
    )
    command.add_argument("--trust-code", action="store_true", help="let a downloaded model run its plugins")


def _add_whisper_options(command: argparse.ArgumentParser) -> None:
    command.add_argument("--whisper", metavar="MODEL", help=_WHISPER)
    command.add_argument("--language", metavar="CODE", help="for Whisper, such as en or zh; default: detected")


def _path(given: str) -> Path:
    """A shell leaves the ~ in `--output=~/a.csv` as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 - Path's own raises on an unknown user
