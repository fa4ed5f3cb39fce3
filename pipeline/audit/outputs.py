"""The tables in the folder audit, and what the command prints."""

from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import count
from pathlib import Path

from scmm.pipeline.artifacts.manifest import SPLITS
from scmm.pipeline.audit.findings import KINDS, shared_speakers
from scmm.pipeline.audit.repairs import correction_lines
from scmm.pipeline.audit.running import Audited
from scmm.pipeline.corpora.corrections import COLUMNS, REMARKS
from scmm.pipeline.speech.words import text_of
from scmm.pipeline.storage.files import write_csv, write_text
from scmm.pipeline.storage.hashing import path_digest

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


def write_corrections(folder: Path, audited: Sequence[Audited], in_use: Path | None) -> Path:
    """A table that is in use, or that someone has edited, is never overwritten. Returns the one that was written."""
    lines = [
        {
            "id": one.row.id,
            **line,
            "text": one.row.text,
            "heard": one.judgement.heard_in_repair,
        }
        | {"note": "model-labelled"}
        for one in audited
        if one.judgement.repair
        for line in correction_lines(one.judgement.repair)
    ]
    record = folder / ".proposed"  # the hash of the table that the audit wrote last

    def is_free(path: Path) -> bool:
        if not path.exists():
            return not in_use or path.resolve() != in_use.resolve()
        is_used = in_use is not None and in_use.exists() and path.samefile(in_use)
        return not is_used and record.exists() and record.read_bytes() == f"{path.name} {path_digest(path)}".encode()

    names = (f"corrections-{number}.csv" if number > 1 else "corrections.csv" for number in count(1))
    path = next(folder / name for name in names if is_free(folder / name))
    write_csv(path, header := (*COLUMNS, *REMARKS), ([line.get(name, "") for name in header] for line in lines))
    write_text(record, f"{path.name} {path_digest(path)}")
    return path


def summary_lines(audited: Sequence[Audited], model: str) -> Iterator[str]:
    verdicts = Counter(one.judgement.verdict for one in audited)
    counts = ", ".join(f"{verdicts[name]:,} {name}" for name in reversed(VERDICTS))  # type: ignore[index]
    yield f"{len(audited):,} rows: {counts}. These verdicts are model-labelled, by {model}."
    kinds = Counter(found.kind for one in audited for found in one.findings)
    yield from (f"{heading}: {kinds[kind]:,} rows." for kind, heading in KINDS.items() if kinds[kind])
    if speakers := shared_speakers([one.row for one in audited]):
        yield f"Speakers in more than one split: {len(speakers):,}."
