"""The tables in the folder audit, and what the command prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path

from scmm.pipeline.artifacts.manifest import SPLITS
from scmm.pipeline.audit.findings import KINDS, shared_speakers
from scmm.pipeline.audit.running import Audited
from scmm.pipeline.speech.words import text_of
from scmm.pipeline.storage.files import write_csv, write_text

VERDICTS = ("mismatch", "unsure", "match")  # worst first
_IGNORED = "# The rest can be made again, and the previews are excerpts of the corpus.\n*\n!corrections*.csv\n"


def write_tables(folder: Path, audited: Sequence[Audited], model: str) -> None:
    header = ("id", "verdict", "cause", "share_heard", "text", "heard", "split", "speaker", "findings", "labelled_by")
    write_csv(folder / "clips.csv", header, (_line(one, f"model-labelled: {model}") for one in audited))
    findings = ((one.row.id, found.kind, found.detail) for one in audited for found in one.findings)
    write_csv(folder / "findings.csv", ("id", "finding", "cause"), findings)
    speakers = shared_speakers([one.row for one in audited])
    write_csv(folder / "shared-speakers.csv", ("speaker", *SPLITS), ((name, *counts) for name, counts in speakers))
    write_text(folder / ".gitignore", _IGNORED)


def _line(one: Audited, labeller: str) -> tuple[object, ...]:
    row, judgement = one.row, one.judgement
    evidence = judgement.reason, round(judgement.match.share, 2), row.text, text_of(judgement.heard)
    kinds = "; ".join(found.kind for found in one.findings)
    return row.id, judgement.verdict, *evidence, row.split, row.speaker, kinds, labeller


def summary_lines(audited: Sequence[Audited], model: str) -> Iterator[str]:
    verdicts = Counter(one.judgement.verdict for one in audited)
    counts = ", ".join(f"{verdicts[name]:,} {name}" for name in reversed(VERDICTS))  # type: ignore[index]
    yield f"{len(audited):,} rows: {counts}. These verdicts are model-labelled, by {model}."
    kinds = Counter(found.kind for one in audited for found in one.findings)
    yield from (f"{heading}: {kinds[kind]:,} rows." for kind, heading in KINDS.items() if kinds[kind])
    if speakers := shared_speakers([one.row for one in audited]):
        yield f"Speakers in more than one split: {len(speakers):,}."
