"""Inspects every row's sound or picture, through the decoders and the cache that extraction uses."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.audit.inspectors import VERSION, Inspected, Inspection, PictureInspector, SoundInspector
from scmm.pipeline.extraction.choice import decoding_software, faces_of, with_face_files
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.face_tracks import with_cached_tracks
from scmm.pipeline.extraction.filling import keep_all, tell_of_cache
from scmm.pipeline.extraction.inputs import Clips
from scmm.pipeline.extraction.messages import Outcome
from scmm.pipeline.extraction.pool import Pool
from scmm.pipeline.runtime.environment import worker_count
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.hashing import digest, path_digest
from scmm.pipeline.storage.store import Store


def inspect(
    modality: str, section: Any, manifest: Manifest, root: Path, previews: Path, label: str
) -> list[Inspection | None]:
    """For each row; None where it has no such clip. Each one's preview is put in the folder `previews`."""
    section = with_face_files(section)
    faces, inspector = faces_of(section), SoundInspector() if modality == "audio" else PictureInspector()
    clips = Clips(modality, manifest, lambda: root, faces)
    if not (keys := list(dict.fromkeys(filter(None, clips.keys[0])))):
        return [None] * len(manifest.utterances)
    entry = digest(
        [modality, VERSION, getattr(section, "fps", None), decoding_software(modality, faces), _cropping(faces)]
    )
    found: dict[str, Inspection] = {}

    def take(key: str, stored: bytes) -> None:
        found[key], preview = Inspection.from_bytes(stored)
        if preview:
            file = previews / f"{digest([entry, key])}{inspector.suffix}"
            found[key] = replace(found[key], preview=file.name)
            if not file.exists():
                with replacing(file) as draft:
                    draft.write_bytes(preview)

    def keep(outcome: Outcome) -> None:
        stored = (
            outcome.stored if isinstance(outcome, Inspected) else Inspection(outcome.problem, outcome.note).to_bytes()
        )
        if outcome.lasting:
            store.put(outcome.key, stored)
        take(outcome.key, stored)

    with use_entry("previews", entry, f"the audit's previews of {modality}") as folder, Store(folder) as store:
        for key in keys:
            if stored := store.get([key]).get(key):
                take(key, stored)
        missing = [key for key in keys if key not in found]
        tell_of_cache(label, len(keys), len(missing))
        if missing:
            pool = Pool(Decoder(modality, section, inspector.extractor), inspector, worker_count(), section.timeout)
            results = with_cached_tracks(faces, clips.jobs(missing), lambda jobs: clips.checked(pool.run(jobs)))
            keep_all(results, keep, [store], label, len(missing))
    return [found[key] if key else None for key in clips.keys[0]]


def _cropping(faces: Any) -> Any:
    return faces and [
        faces.choose,
        faces.without_speaker,
        {name: path_digest(one) for name, one in faces.files.items()},
    ]
