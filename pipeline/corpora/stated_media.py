"""What a corpus's tables say of its media, which can be read and compared where the media itself is absent."""

from dataclasses import astuple, replace

from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Manifest, Problem
from scmm.pipeline.corpora.corpus import Corpus
from scmm.pipeline.formats.text import composed
from scmm.pipeline.storage.hashing import digest


def stated_digest(corpus: Corpus) -> str:
    """It also covers what no clip shows: the times beside a whole clip, and a row that a correction has moved."""
    clips = ((row.id, name, clip) for row, stated in corpus.stated_clips for name, clip in stated.items())
    return digest(sorted(repr((row, name, composed(clip.file), astuple(clip.span))) for row, name, clip in clips))


def rows_with_other_media(corpus: Corpus, manifest: Manifest, problems: list[Problem]) -> list[str]:
    """The ids of the rows whose clips in the manifest are not those that the tables state."""
    used = {row.id: row.clips for row in manifest.utterances}
    causes = {(problem.id, problem.modality.partition(" ")[0]): problem.cause for problem in problems}

    def agree(stated: Clip | None, clip: Clip | None, cause: str) -> bool:
        if stated is None:
            return clip is None
        if clip is None:  # a file that a row names is left out only with a cause
            is_another_missing = cause.endswith(" is missing") and composed(stated.file) not in composed(cause)
            return not stated.file or (bool(cause) and not is_another_missing)
        if not stated.file:  # a file of the row's own is used whole, whatever its times
            return clip.span in (stated.span, Span())
        times = clip.span if corpus.has_other_time_columns else stated.span
        span = replace(stated.span, start=times.start, end=times.end)
        return (composed(stated.file), span, ()) == (composed(clip.file), clip.span, clip.then)

    return [
        row.id
        for row, stated in corpus.stated_clips
        if not all(agree(stated.get(name), used[row.id].get(name), causes.get((row.id, name), "")) for name in MEDIA)
    ]
