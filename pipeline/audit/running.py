"""`scmm audit`: checks a workspace's corpus before anyone trains on it."""

from dataclasses import dataclass, replace
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Manifest, Utterance
from scmm.pipeline.audit.findings import Finding, find_all
from scmm.pipeline.audit.inspection import inspect
from scmm.pipeline.audit.inspectors import Inspection
from scmm.pipeline.audit.judgement import Judgement
from scmm.pipeline.audit.listening import Listener
from scmm.pipeline.audit.proposal import Line, lines_in_use, placed_by_hand, proposed_lines
from scmm.pipeline.audit.verdicts import Judge
from scmm.pipeline.config.schema import Config
from scmm.pipeline.corpora.assembly import assemble
from scmm.pipeline.speech.recogniser import Recogniser
from scmm.pipeline.stages.prepare import needed_tasks


@dataclass
class Audited:
    """One row."""

    row: Utterance
    judgement: Judgement
    sound: Inspection | None
    picture: Inspection | None
    findings: list[Finding]
    repaired_sound: Inspection | None
    repaired_picture: Inspection | None = None


def audit_corpus(
    config: Config, root: Path, recogniser: Recogniser, previews: Path, corrections: Path | None
) -> tuple[Manifest, list[Audited], list[Line]]:
    """The rows as `prepare` would give them, so with any corrections, and the lines of the table to propose.

    Nothing of the workspace is changed.
    """
    manifest, _ = assemble(config.corpus, root, needed_tasks(config))
    rows = manifest.utterances
    in_use = lines_in_use(corrections, rows)
    sounds = inspect("audio", config.audio, manifest, root, previews, "sound")
    pictures = inspect("video", config.video, manifest, root, previews, "picture")
    judgements = Judge(rows, sounds, Listener(recogniser, root), placed_by_hand(in_use)).judge_all()
    repaired = Manifest([replace(row, clips=one.repair) for row, one in zip(rows, judgements, strict=True)], {})
    repaired_sounds = inspect("audio", config.audio, repaired, root, previews, "sound of the repairs")
    repaired_pictures = inspect("video", config.video, repaired, root, previews, "picture of the repairs")
    findings: list[list[Finding]] = [[] for _ in rows]
    for finding in find_all(manifest, sounds, pictures):
        findings[finding.row].append(finding)
    columns = zip(rows, judgements, sounds, pictures, findings, repaired_sounds, repaired_pictures, strict=True)
    return manifest, [Audited(*one) for one in columns], proposed_lines(in_use, rows, judgements)
