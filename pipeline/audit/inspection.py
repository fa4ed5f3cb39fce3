"""Inspects every row's sound or picture, through the decoders and the cache that extraction uses."""

from dataclasses import replace
from pathlib import Path
from typing import Any

from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.audit.inspectors import VERSION, Inspection, PictureInspector, SoundInspector
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.faces import WITHOUT_SPEAKER
from scmm.pipeline.extraction.inputs import Clips
from scmm.pipeline.extraction.runners import run_in_pool
from scmm.pipeline.extraction.spec import decoding_software, faces_of, with_face_files
from scmm.pipeline.storage.cache import Codec, Failure, Results, open_cache
from scmm.pipeline.storage.entries import use_entry
from scmm.pipeline.storage.files import replacing
from scmm.pipeline.storage.hashing import digest, path_digest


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

    def compute(missing: list[str]) -> Results[Inspection | Failure]:
        decoder = Decoder(modality, section, inspector.extractor)
        return clips.run(missing, lambda jobs: run_in_pool(decoder, inspector, jobs, section.timeout))

    found: dict[str, Inspection] = {}
    codec = Codec[Inspection | Failure](lambda value: _inspection(value).to_bytes(), Inspection.from_bytes)
    with open_cache(use_entry("previews", entry, f"the audit's previews of {modality}"), codec) as cache:
        cache.fill(keys, compute, label)
        for key, one in zip(keys, map(_inspection, cache.read(keys)), strict=True):
            found[key] = one
            if one.content:
                file = previews / f"{digest([entry, key])}{inspector.suffix}"
                found[key] = replace(one, preview=file.name, content=b"")
                if not file.exists():
                    with replacing(file) as draft:
                        draft.write_bytes(one.content)
    return [found[key] if key else None for key in clips.keys[0]]


def _inspection(value: Inspection | Failure) -> Inspection:
    if isinstance(value, Inspection):
        return value
    return Inspection(value.cause, note=value.cause if value.cause == WITHOUT_SPEAKER["mask"] else None)


def _cropping(faces: Any) -> Any:
    return faces and [
        faces.choose,
        faces.without_speaker,
        {name: path_digest(one) for name, one in faces.files.items()},
    ]
