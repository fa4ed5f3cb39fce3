"""`scmm audit` on MELD: its time, whether it finds exchanged texts, its agreement with MELD-FAIR, and its repairs.

    python -m benchmarks.audit MELD_FOLDER REALIGNMENT_CSV OUTPUT_FOLDER

The output folder becomes a workspace with a cache of its own. Both the audit and MELD-FAIR are automatic.
"""

import argparse
import os
import sys
from collections.abc import Iterable
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.measuring import measure
from benchmarks.recognition import word_errors
from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.audit.inspection import inspect
from scmm.pipeline.audit.listening import Listener
from scmm.pipeline.audit.verdicts import Judge
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.rendering import render_params
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.assembly import assemble
from scmm.pipeline.speech.recogniser import Recogniser
from scmm.pipeline.speech.whisper import DEFAULT_MODEL
from scmm.pipeline.speech.words import text_of


def shares_in_own_clip(realignment: Path) -> pd.Series:
    """By id: how much of the utterance's time MELD-FAIR finds in the row's own clip."""
    table = pd.read_csv(realignment)
    names = table["Split"] + "/dia" + table["Dialogue ID"].astype(str) + "_utt" + table["Utterance ID"].astype(str)
    seconds = table["End Time"] - table["Start Time"]
    is_own = (table["Original Utterance ID"] == table["Utterance ID"]) & (
        table["Original Dialogue ID"] == table["Dialogue ID"]
    )
    return (seconds * is_own).groupby(names).sum() / seconds.groupby(names).sum()


def counted(verdicts: Iterable[str]) -> str:
    listed = list(verdicts)
    counts = ", ".join(f"{listed.count(name)} {name}" for name in ("mismatch", "unsure", "match"))
    return f"{counts} of {len(listed)} ({listed.count('mismatch') / max(1, len(listed)):.1%} mismatch)"


def agreement(clips: pd.DataFrame, own: pd.Series) -> None:
    for label, rows in {"All rows": clips, "Dev and test alone": clips[clips.split != "train"]}.items():
        share, blamed = own.reindex(rows.index), rows.verdict == "mismatch"
        print(f"{label}:\n  MELD-FAIR's misplaced rows: {counted(rows.verdict[share < 0.5])}")
        is_long = rows.text.str.split().str.len() >= 4
        print(f"    with four words or more: {counted(rows.verdict[(share < 0.5) & is_long])}")
        print(f"  The rows that it leaves in place: {counted(rows.verdict[share >= 0.5])}")
        print(
            f"  Of the audit's {blamed.sum()} mismatches, MELD-FAIR has {(blamed & (share < 0.5)).sum()} as misplaced."
        )


def exchanged(config: Config, manifest: Manifest, own: pd.Series, previews: Path) -> None:
    """A fifth of the rows pass their texts on in a ring."""
    rows = manifest.utterances
    chosen = np.random.default_rng(0).permutation(len(rows))[: len(rows) // 5]
    texts = {number: rows[other].text for number, other in zip(chosen, np.roll(chosen, 1), strict=True)}
    changed = [replace(row, text=texts.get(number, row.text)) for number, row in enumerate(rows)]
    with redirect_stdout(sys.stderr):
        sounds = inspect("audio", config.audio, manifest, config.corpus.root, previews, "sound")
        found = Judge(changed, sounds, Listener(Recogniser(DEFAULT_MODEL, None), config.corpus.root)).judge_all()
    for label, numbers in {
        "Exchanged, four words or more": [n for n in texts if len(texts[n].split()) >= 4],
        "Exchanged, shorter": [n for n in texts if len(texts[n].split()) < 4],
        "Untouched and in place": [n for n, row in enumerate(rows) if n not in texts and own.get(row.id, 0) >= 0.5],
    }.items():
        print(f"{label}: {counted(found[number].verdict for number in numbers)}")


def repairs(config: Config, manifest: Manifest, table: Path, previews: Path) -> None:
    root = config.corpus.root
    corrected, _ = assemble(config.corpus.model_copy(update={"corrections": table}), root, ("emotion",))
    pairs = [
        pair
        for pair in zip(manifest.utterances, corrected.utterances, strict=True)
        if pair[0].clips != pair[1].clips and pair[0].clips
    ]
    for label, rows in zip(("before", "after"), map(list, zip(*pairs, strict=True)), strict=True):
        print(f"The {len(rows)} repaired rows, {label}: {_heard_alone(config, rows, previews)}")


def disputed(config: Config, manifest: Manifest, clips: pd.DataFrame, own: pd.Series, previews: Path) -> None:
    """Where the audit finds a row's words in a clip that MELD-FAIR says lacks them, Whisper hears it alone."""
    rows = [row for row in manifest.utterances if own.get(row.id, 1) < 0.5 and clips.verdict[row.id] == "match"]
    print(f"The {len(rows)} misplaced rows that the audit passes: {_heard_alone(config, rows, previews)}")


def _heard_alone(config: Config, rows: list[Utterance], previews: Path) -> str:
    """Each clip has a window of its own, so this is none of the hearings that let a row or a repair stand."""
    with redirect_stdout(sys.stderr):
        sounds = inspect("audio", config.audio, Manifest(rows, {}), config.corpus.root, previews, "sound")
        listener = Listener(Recogniser(DEFAULT_MODEL, None), config.corpus.root)
        listener.language, lengths = "en", [one.seconds if one else 0 for one in sounds]
        heard = listener.hear_again([row.clips["audio"] for row in rows], lengths, "listening", alone=True)
    errors = word_errors([row.text for row in rows], list(map(text_of, heard)))
    found = errors.hits / sum(map(len, errors.references))
    return f"word error rate {errors.wer:.1%}; {found:.1%} of their words heard, and {errors.insertions} more"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in ("meld", "realignment", "output"):
        parser.add_argument(name, type=lambda given: Path(given).absolute())
    options = parser.parse_args()
    config, folder = make_config({"corpus": {"root": options.meld}}), options.output
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "params.yaml").write_text(render_params(config), encoding="utf-8")
    os.environ["SCMM_CACHE"] = str(folder / "cache")
    for run in (
        "A run from the cache of an earlier one" if (folder / "cache").exists() else "The first run",
        "The next",
    ):
        cost = measure([sys.executable, "-m", "scmm", "audit"], folder)
        print(f"{run}: {cost.seconds:.1f} s, {cost.peak_bytes / 1e9:.2f} GB.", flush=True)
    own, (manifest, _) = shares_in_own_clip(options.realignment), assemble(config.corpus, options.meld, ("emotion",))
    clips = pd.read_csv(folder / "audit/clips.csv", index_col="id", keep_default_na=False)
    agreement(clips, own)
    disputed(config, manifest, clips, own, folder / "previews")
    exchanged(config, manifest, own, folder / "previews")
    repairs(config, manifest, folder / "audit/corrections.csv", folder / "previews")


if __name__ == "__main__":
    main()
