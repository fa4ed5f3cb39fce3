"""The command line. Each command imports what it needs, so that `--help` answers at once."""

import argparse
import io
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
    if isinstance(sys.stdout, io.TextIOWrapper):  # a Chinese name must not end a run in an ASCII terminal
        sys.stdout.reconfigure(errors="backslashreplace")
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
    init.add_argument("folder", metavar="DIR", type=_path)
    init.add_argument("--recipe", metavar="NAME", help="start from a paper's set-up; see `scmm list`")
    init.set_defaults(command=_init)

    listing = commands.add_parser("list", help="show the extractors, models, recipes and studies")
    listing.set_defaults(command=_list)

    study = commands.add_parser("study", help="run variants of this workspace over several seeds, and tabulate them")
    study.add_argument("name", metavar="STUDY", help="a name from `scmm list`, or a YAML file")
    study.set_defaults(command=_study)

    predict = commands.add_parser("predict", help="label a recording, or a folder of clips, with a trained model")
    predict.add_argument("media", metavar="MEDIA", type=_path)
    predict.add_argument("--model", metavar="DIR", type=_path, required=True, help="such as data/model")
    predict.add_argument("--transcript", metavar="FILE", type=_path, help=".srt, .vtt or a table; default: Whisper's")
    predict.add_argument("--output", metavar="FILE", type=_path, help=".csv, .json, .srt, .vtt or .html")
    predict.add_argument("--whisper", metavar="MODEL", help="a name or a folder; default: openai/whisper-small")
    predict.add_argument("--language", metavar="CODE", help="for Whisper, such as en or zh; default: detected")
    predict.set_defaults(command=_predict)

    score = commands.add_parser("score", help="score a trained model on another labelled corpus")
    score.add_argument("corpus", metavar="CORPUS", type=_path, help="its test split, or all of it if it has no split")
    score.add_argument("--model", metavar="DIR", type=_path, required=True, help="such as data/model")
    score.add_argument("--format", default="table", help="as corpus.format; default: table")
    score.add_argument("--task", action="append", default=[], help="may be repeated; default: all of the model's")
    score.add_argument("--relabel", metavar="THEIRS=OURS", action="append", default=[], help="may be repeated")
    score.add_argument("--output", metavar="DIR", type=_path, help="write the result files here")
    score.set_defaults(command=_score)

    export = commands.add_parser("export", help="write this workspace's features for other people's code")
    export.add_argument("output", metavar="FILE", type=_path, help=".npz with ids, or .pkl with the usual nine fields")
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


def _path(given: str) -> Path:
    """A shell leaves the ~ in `--output=~/a.csv` as it is."""
    return Path(os.path.expanduser(given))  # noqa: PTH111 - Path's own raises on an unknown user


def _init(options: argparse.Namespace) -> None:
    from scmm.pipeline.workspace import create_workspace

    create_workspace(options.folder, options.recipe)


def _list(_: argparse.Namespace) -> None:
    from scmm.pipeline.listing import listing

    print("\n".join(listing()))


def _study(options: argparse.Namespace) -> None:
    from scmm.pipeline.studies.running import run_study

    run_study(options.name, _config())


def _predict(options: argparse.Namespace) -> None:
    from scmm.pipeline.prediction.outputs import check_output, screen_line, write_output

    if options.output:
        check_output(options.output, options.media, options.transcript)
    from scmm.pipeline.prediction.predictor import Predictor

    speech = {name: given for name in ("whisper", "language") if (given := getattr(options, name))}
    predictions = Predictor(options.model).predict(options.media, options.transcript, **speech)
    if options.output:
        write_output(options.output, predictions, options.media)
        print(f"{len(predictions):,} utterances are in {options.output}.")
    else:
        print("\n".join(map(screen_line, predictions)))


def _score(options: argparse.Namespace) -> None:
    from scmm.pipeline.prediction.scoring import score_corpus

    score_corpus(options.model, options.corpus, options.format, options.task, options.relabel, options.output)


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
