"""`scmm audit`."""

from argparse import Namespace
from pathlib import Path

from scmm.pipeline.audit.outputs import summary_lines, write_tables
from scmm.pipeline.audit.page import PREVIEWS, write_audit_page
from scmm.pipeline.audit.proposal import write_corrections
from scmm.pipeline.audit.running import audit_corpus
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.location import corpus_folder
from scmm.pipeline.runtime.console import say
from scmm.pipeline.runtime.environment import find_file
from scmm.pipeline.speech.recogniser import Recogniser
from scmm.pipeline.speech.whisper import DEFAULT_MODEL

_FOLDER = Path("audit")


def run(options: Namespace) -> None:
    config, model = load_config(), options.whisper or DEFAULT_MODEL
    recogniser = Recogniser(model, options.language)
    # The tables are passed around, so they have no path.
    name = Path(recogniser.model).resolve().name if Path(recogniser.model).is_dir() else model
    in_use = config.corpus.corrections and find_file(config.corpus.corrections, "corpus.corrections")
    with corpus_folder(config.corpus) as root:
        manifest, audited, proposed = audit_corpus(config, root, recogniser, _FOLDER / PREVIEWS, in_use)
    write_tables(_FOLDER, audited, name)
    table = write_corrections(_FOLDER, proposed, in_use)
    about = {
        "corpus": config.corpus.root.name or root.name,
        "model": name,
        "table": table.name,
        "frames": _frames(config),
    }
    write_audit_page(_FOLDER, manifest, audited, root, about)
    for line in summary_lines(audited, name):
        say(line)
    if repairs := sum(bool(one.judgement.repair) for one in audited):
        kept = f", and keeps the other corrections of {in_use.name}" if in_use else ""
        say(f"{table} proposes repairs for {repairs:,} rows{kept}. Set corpus.corrections to it to apply them.")
    say(f"Open {_FOLDER / 'index.html'}.")


def _frames(config: Config) -> str:
    faces = config.video.faces
    shown = "whole frames" if faces.detector == "none" else f"crops of the {faces.choose} face"
    use = "what the extractor gets" if config.video.reads_corpus else "read by no extractor"
    return f"{use}: {shown}, at {config.video.fps:g} a second"
