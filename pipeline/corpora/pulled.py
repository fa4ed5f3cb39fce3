"""Stands in for the corpus in a clone that lacks it, with the manifest and features that `dvc pull` fetched.

DVC deletes a stage's outputs before it runs the stage, so they are found through dvc.lock in DVC's own cache.
"""

import subprocess
import sys
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache, cached_property
from operator import attrgetter
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML

from scmm.errors import ScmmError
from scmm.extractors.contract import Extractor
from scmm.extractors.llm.options import is_measurement_file
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.folders import WORKSPACE, Folders
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Manifest, Problem, read_manifest, read_problems
from scmm.pipeline.config.common import PluginOptions, as_list
from scmm.pipeline.config.corpus_section import DEMO_ROOT
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.plugins import load_class, sibling_digests
from scmm.pipeline.config.schema import Config
from scmm.pipeline.config.siblings import OUTSIDE
from scmm.pipeline.corpora.assembly import assemble, read_corpus
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES, Corpus
from scmm.pipeline.formats.text import composed
from scmm.pipeline.runtime.console import some
from scmm.pipeline.runtime.environment import find_file, in_workspace
from scmm.pipeline.storage.files import copy, read_json, replacing
from scmm.pipeline.storage.hashing import path_digest
from scmm.pipeline.storage.walking import walk

_MANIFEST = WORKSPACE.manifest.as_posix()
_LOCK = Path("dvc.lock")
_NOTES = (".md", ".dvc")  # what git may hold of a corpus's folder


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
    """None unless the corpus, or the media that the run needs, is absent, and was pulled with the same settings."""
    root, tables = in_workspace(config.corpus.root), None
    if root.is_file() or config.corpus.root == DEMO_ROOT or not in_workspace(_LOCK).exists():
        return None
    if any(file.suffix.lower() not in _NOTES and file.stem.lower() != "readme" for file in walk(root)):
        reads_media = any(config.section(name).reads_corpus for name in MEDIA)
        if not reads_media or any(file.suffix.lower() in SOUND_SUFFIXES + VIDEO_SUFFIXES for file in walk(root)):
            return None
        tables = read_corpus(config.corpus, root, config.train.tasks)  # git may track them
        if any(row.clips for row in tables.utterances):
            return None
    pulled = next((one for one in _records("prepare") if one.config.corpus == config.corpus), None)
    if pulled and tables and (difference := _difference(tables, pulled, config, root)):
        raise ScmmError(
            f"The tables in {root} differ from the pulled manifest in {difference}, and a new one needs the media. "
            "Undo the edit, or add the media."
        )
    if pulled and (given := config.corpus.corrections):
        applied = read_manifest(pulled.outputs[_MANIFEST]).corrections
        if applied and any(content != applied.hash for content in _digests_in(str(given))):
            raise ScmmError(f"{given} differs from the pulled manifest's corrections, and new ones need the media.")
    return pulled


def _difference(tables: Corpus, pulled: Pulled, config: Config, root: Path) -> str:
    """In words; empty if there is none."""
    uncorrected = config.corpus.model_copy(update={"corrections": None})
    ours, _ = assemble(uncorrected, root, config.train.tasks, tables)
    theirs = read_manifest(pulled.outputs[_MANIFEST])
    if _content(ours) != _content(theirs):
        return "their rows, texts or labels"
    problems = read_problems(pulled.outputs[WORKSPACE.problems("corpus").as_posix()])
    rows, media = _rows_with_other_media(tables, theirs, problems), "the media's paths, times, channels or crops"
    if len(rows) > (theirs.corrections.moved if theirs.corrections else 0):
        return media if theirs.corrections else f"{media} ({some(rows)})"
    return media if theirs.stated_media not in ("", ours.stated_media) else ""


def _content(manifest: Manifest) -> list[str]:
    """A table's labels are further columns where they are not learned. The first release left accents decomposed."""
    fixed = attrgetter("id", "split", "folds", "dialogue", "turn", "speaker", "text")
    cells = ((fixed(row), sorted((row.extra | row.labels).items())) for row in manifest.utterances)
    return [composed(repr(row)) for row in cells]


def _rows_with_other_media(corpus: Corpus, manifest: Manifest, problems: list[Problem]) -> list[str]:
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


def pulled_features(config: Config, modality: str) -> Pulled | None:
    """None where they are to be computed: from the corpus, or without it from the manifest's text or a file."""
    section = config.section(modality)
    if section.extractor == "none" or not (manifest := pulled_manifest(config)):
        return None
    for pulled in _records(f"extract_{modality}"):
        if pulled.inputs[_MANIFEST] == manifest.outputs[_MANIFEST] and _is_same_extractor(pulled, config, modality):
            return pulled
    if modality in MEDIA and section.reads_corpus:
        raise ScmmError(
            f"params.yaml, {modality}: these are not the settings or files of the pulled features, and computing "
            f"others needs the media in {in_workspace(config.corpus.root)}. Go back to the settings in dvc.lock, "
            f"or set {modality}.extractor to none."
        )
    return None


def _is_same_extractor(pulled: Pulled, config: Config, modality: str) -> bool:
    """By its settings, and by those of its files that this clone has. The libraries here do not count."""
    ours, theirs = (
        (one.extractor, list(map(one.block, one.extractors)), one.settings(exclude={"timeout", "max_unusable"}))
        for one in (getattr(config, modality), getattr(pulled.config, modality))
    )
    if ours != theirs:
        return False
    members = read_json(pulled.outputs[WORKSPACE.extractor(modality).as_posix()])
    about = read_json(_in_dvc_cache(next(one["md5"] for one in members if one["relpath"] == "extractor.json")))
    alone = config.section(modality).one_by_one()
    if as_list(about["extractor"]) != [one.extractor for one in alone]:  # `passthrough` leaves some out
        return False
    return all(
        _has_the_same_files(one.model_dump(mode="json"), about[one.extractor] if len(alone) > 1 else about)
        for one in alone
    )


def _has_the_same_files(section: dict[str, Any], about: dict[str, Any]) -> bool:
    """For one extractor, by what its extractor.json says. A fitted one must have learned the same tasks, too."""
    block = section[section["extractor"]]
    if "tasks" in block and block["tasks"] != about["options"]["tasks"]:  # by default, those of train
        return False
    if block.get("answers", False) != about.get("options", {}).get("answers", False):
        return False
    if any(map(is_measurement_file, block.get("describe", ()))):  # the record does not say what was in it
        return False
    files = about.get("files", {"file": about.get("hash"), "ids": about.get("ids")})  # the latter if precomputed
    faces = section.get("faces", {})
    own = {"plugin": block.get("file"), "faces": faces.get("weights"), "speaking": faces.get("speaking_weights")}
    if any(key.startswith(f"plugin/{OUTSIDE}") for key in files) and _has_edited_helpers(block, files):
        return False
    for key in (key for key in files if key.startswith("plugin/")):  # the siblings that it imports
        own[key.partition(".")[0]] = str(Path(block["file"]).parent / key.removeprefix("plugin/"))
    named = block | block.get("options", {}) | own
    for option in {key.partition(".")[0] for key in files if files[key]}:
        recorded = (content for key, content in files.items() if key.partition(".")[0] == option)
        if not all(content in recorded for content in _digests_in(named.get(option))):  # and in that order
            return False
    return True


def _has_edited_helpers(block: dict[str, Any], recorded: dict[str, str]) -> bool:
    """Only loading a plugin finds its helpers in other folders. This clone may lack them, or its libraries."""
    with suppress(ScmmError, ImportError, OSError):
        helpers = sibling_digests(load_class(PluginOptions(**block), Extractor, "plugin")[0])
        return any(recorded.get(f"plugin/{path}", content) != content for path, content in helpers.items())
    return False


def _digests_in(value: Any) -> Iterator[str]:
    """Of the files that an option's value names and that this clone has."""
    if isinstance(value, dict | list):
        for member in value.values() if isinstance(value, dict) else value:
            yield from _digests_in(member)
    elif value and isinstance(value, str):
        with suppress(ScmmError):
            yield path_digest(find_file(Path(value), ""))


def _records(stage: str) -> Iterator[Pulled]:
    """From dvc.lock, and then from its last commit, since an experiment may have left a modality out."""
    lock, show = in_workspace(_LOCK), ["git", "show", f"HEAD:./{_LOCK}"]
    for read in (lock.read_bytes, lambda: subprocess.run(show, cwd=lock.parent, capture_output=True).stdout):
        if record := _parsed(read()).get("stages", {}).get(stage):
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
