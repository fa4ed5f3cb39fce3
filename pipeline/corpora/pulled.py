"""Stands in for the corpus in a clone that lacks it, with the manifest and features that `dvc pull` fetched.

DVC deletes a stage's outputs before it runs the stage, so they are found through dvc.lock in DVC's own cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, cached_property
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.folders import WORKSPACE, Folders
from scmm.pipeline.artifacts.manifest import MEDIA, read_manifest
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.schema import DEMO_ROOT, Config
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES
from scmm.pipeline.runtime.environment import in_workspace
from scmm.pipeline.storage.files import copy, read_json, replacing
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.storage.walking import walk

_MANIFEST = WORKSPACE.manifest.as_posix()
_NO_MEDIA = ("none", "precomputed")


@dataclass(frozen=True)
class Pulled:
    """A stage's record in dvc.lock. Its files are in DVC's cache, and go by their paths in the workspace."""

    record: dict[str, Any]

    @cached_property
    def config(self) -> Config:
        return make_config(self.record["params"]["params.yaml"], "dvc.lock")

    @cached_property
    def inputs(self) -> dict[str, Path]:
        return self._stored("deps")

    @cached_property
    def outputs(self) -> dict[str, Path]:
        return self._stored("outs")

    def restore(self, folders: Folders) -> None:
        for name, stored in self.outputs.items():
            with replacing(folders.data / Path(name).relative_to(WORKSPACE.data)) as draft:
                if stored.suffix != ".dir":
                    copy(stored, draft)
                for member in read_json(stored) if stored.suffix == ".dir" else ():
                    copy(_in_dvc_cache(member["md5"]), draft / member["relpath"])

    def _stored(self, side: str) -> dict[str, Path]:
        return {file["path"]: _in_dvc_cache(file["md5"]) for file in self.record[side]}


def pulled_manifest(config: Config) -> Pulled | None:
    """None unless the corpus is absent, or has its tables alone, and was pulled with the same settings."""
    root = in_workspace(config.corpus.root)
    has_media = any(file.suffix.lower() in SOUND_SUFFIXES + VIDEO_SUFFIXES for file in walk(root))
    if has_media or root.is_file() or config.corpus.root == DEMO_ROOT:
        return None
    pulled = next((one for one in _records("prepare") if one.config.corpus == config.corpus), None)
    if pulled and root.exists():
        if all(
            one.config.section(name).extractor in _NO_MEDIA for name in MEDIA for one in _records(f"extract_{name}")
        ):
            return None
        clips = [clip for row in read_manifest(pulled.outputs[_MANIFEST]).utterances for clip in row.clips.values()]
        return pulled if clips and not any((root / clip.file).exists() for clip in clips) else None
    return pulled


def pulled_features(config: Config, modality: str) -> Pulled | None:
    """None where they are to be computed: from the corpus, or without it from the manifest's text or a file."""
    section = config.section(modality)
    if section.extractor == "none" or not (manifest := pulled_manifest(config)):
        return None
    for pulled in _records(f"extract_{modality}"):
        if pulled.inputs[_MANIFEST] == manifest.outputs[_MANIFEST] and _is_same_extractor(pulled, config, modality):
            return pulled
    if modality in MEDIA and section.extractor != "precomputed":
        raise ScmmError(
            f"params.yaml, {modality}: these are not the settings or files of the pulled features, and computing "
            f"others needs the media in {in_workspace(config.corpus.root)}. Go back to the settings in dvc.lock, "
            f"or set {modality}.extractor to none."
        )
    return None


def _is_same_extractor(pulled: Pulled, config: Config, modality: str) -> bool:
    """By its settings, and by those of its files that this clone has. The libraries here do not count."""
    ours, theirs = getattr(config, modality), getattr(pulled.config, modality)
    chosen = [(one.extractor, getattr(one, one.extractor, None), one.settings()) for one in (ours, theirs)]
    if chosen[0] != chosen[1]:
        return False
    members = read_json(pulled.outputs[WORKSPACE.extractor(modality).as_posix()])
    about = read_json(_in_dvc_cache(next(one["md5"] for one in members if one["relpath"] == "extractor.json")))
    block = config.section(modality).block(ours.extractor)
    if about.get("fitted") and about["options"]["tasks"] != list(getattr(block, "tasks", about["options"]["tasks"])):
        return False
    named: dict[str, Any] = (
        dict(block) | getattr(block, "options", {}) | dict.fromkeys(("plugin", "hash"), getattr(block, "file", None))
    )
    digests = about.get("files", {"hash": about.get("hash")})
    files = {in_workspace(Path(named[key])): content for key, content in digests.items() if named.get(key)}
    return all(path_digest(file) == content for file, content in files.items() if file.exists())


def _records(stage: str) -> Iterator[Pulled]:
    """From dvc.lock, and then from its last commit, since an experiment may have left a modality out."""
    lock = in_workspace(Path("dvc.lock"))
    if lock.exists():
        committed = subprocess.run(["git", "show", "HEAD:./dvc.lock"], cwd=lock.parent, capture_output=True).stdout
        for text in (lock.read_bytes(), committed):
            if record := _parsed(text).get("stages", {}).get(stage):
                yield Pulled(record)


@cache
def _parsed(lock: bytes) -> dict[str, Any]:
    return YAML(typ="safe", pure=True).load(lock) or {}


def _in_dvc_cache(md5: str) -> Path:
    if not (path := _dvc_cache(in_workspace(Path())) / "files/md5" / md5[:2] / md5[2:]).exists():
        raise ScmmError(
            "The corpus is absent, and so are the files that dvc.lock names. Run `dvc pull`, or set corpus.root."
        )
    return path


@cache
def _dvc_cache(workspace: Path) -> Path:
    command = [sys.executable, "-m", "dvc", "cache", "dir"]
    return Path(subprocess.run(command, cwd=workspace, capture_output=True, text=True).stdout.strip())
