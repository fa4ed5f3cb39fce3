"""audit/index.html. The rows are data in the page, and its script draws only those that are scrolled to."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any
from urllib.parse import quote

from scmm.pipeline.artifacts.manifest import SPLITS, Clip, Manifest
from scmm.pipeline.audit.comparing import length_in_words
from scmm.pipeline.audit.findings import KINDS, shared_speakers
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.outputs import VERDICTS
from scmm.pipeline.audit.running import Audited
from scmm.pipeline.report.pages import write_page

PREVIEWS = "previews"
_MOST_SPEAKERS = 200
_LONGEST_TEXT = 2_000  # characters shown


def write_audit_page(
    folder: Path, manifest: Manifest, audited: Sequence[Audited], root: Path, about: dict[str, str]
) -> None:
    """`about` has the words for the corpus, the model, the table of repairs and the frames."""
    kinds = {found.kind for one in audited for found in one.findings}
    speakers = shared_speakers(manifest.utterances)
    to_corpus = Path(os.path.relpath(root.resolve(), folder.resolve()))
    write_page(
        folder / "index.html",
        "audit.html",
        **about,
        manifest=manifest,
        verdicts=VERDICTS,
        repairs=sum(bool(one.judgement.repair) for one in audited),
        table_path=f"{folder.name}/{about['table']}",
        findings={kind: heading for kind, heading in KINDS.items() if kind in kinds or kind != "no speaker"},
        splits=SPLITS,
        speakers=speakers[:_MOST_SPEAKERS],
        speaker_count=len(speakers),
        rows=[_data(one, to_corpus) for one in sorted(audited, key=_badness)],
    )
    shown = ((one.sound, one.picture, one.repaired_sound, one.repaired_picture) for one in audited)
    kept = {found.preview for some in shown for found in some if found}
    for file in (folder / PREVIEWS).glob("[0-9a-f]" * 32 + ".*"):
        if file.name not in kept:
            file.unlink()


def _badness(one: Audited) -> tuple[int, float]:
    """Within a verdict, the more words are unheard, the worse."""
    return VERDICTS.index(one.judgement.verdict), (one.judgement.match.share - 1) * length_in_words(one.row.text)


def _data(one: Audited, to_corpus: Path) -> dict[str, Any]:
    row, judgement = one.row, one.judgement
    data = {
        "id": row.id,
        "split": row.split,
        "speaker": row.speaker,
        "labels": ", ".join(row.labels.values()),
        "text": row.text[:_LONGEST_TEXT],
        "verdict": judgement.verdict,
        "reason": judgement.reason,
        "share": round(100 * judgement.match.share),
        "heard": [word.text for word in judgement.heard],
        "found": sorted(judgement.match.shares),
        "findings": {found.kind: found.detail for found in one.findings},
        "clip": _cut(row.clips, one.sound, one.picture, to_corpus),
        "repair": judgement.repair
        and _cut(judgement.repair, one.repaired_sound, one.repaired_picture, to_corpus)
        | {"words": judgement.heard_in_repair},
    }
    return {name: value for name, value in data.items() if value}


def _cut(
    clips: Mapping[str, Clip], sound: Inspection | None, picture: Inspection | None, to_corpus: Path
) -> dict[str, Any]:
    """A row's own clips, or those of its repair."""
    pieces = clips["video"].pieces if "video" in clips else ()
    data = {
        "place": "; ".join(dict.fromkeys(map(_place, clips.values()))),
        "seconds": sound and round(sound.seconds, 2),
        "sound": _preview(sound),
        "frames": _preview(picture),
        "video": [[quote((to_corpus / one.file).as_posix()), one.span.start, one.span.end] for one in pieces],
    }
    return {name: value for name, value in data.items() if value}


def _preview(inspection: Inspection | None) -> str:
    return f"{PREVIEWS}/{inspection.preview}" if inspection and inspection.preview else ""


def _place(clip: Clip) -> str:
    spans = ((piece.file, piece.span) for piece in clip.pieces)
    return " + ".join(file + (f" {span.start or 0:g}–{span.end:g} s" if span.end else "") for file, span in spans)
