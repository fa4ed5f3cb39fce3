"""All that scmm knows of files from earlier releases. Each function gives a record as today's release would write it.

Format 1 is that of the releases d1e402e and 13a54d5. The second added checksums, steps and kinds of task to it.
Nothing is changed on disk, except that a cache entry is renamed, and a study that runs again loses its DVC files.
"""

import re
from collections.abc import Callable, Iterator
from itertools import product
from math import prod
from pathlib import Path
from typing import Any

from safetensors import safe_open

from scmm.errors import ScmmError
from scmm.extractors.finetuning.tuned import HEADS_FILE
from scmm.extractors.hub import pinned_commit
from scmm.extractors.video.network import ImageNetwork
from scmm.pipeline.artifacts.integrity import blaming, check_checksum, check_file, must_exist, sealed
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.config.named_files import portable
from scmm.pipeline.config.plugin_imports import sources_of
from scmm.pipeline.storage.entries import entry_folder, rename_entry
from scmm.pipeline.storage.files import read_json
from scmm.pipeline.storage.hashing import digest, library_versions, path_digest
from scmm.pipeline.storage.walking import walk
from scmm.pipeline.targets.sentiment import MOSEI_SCALE, SENTIMENT_SCORE

FORMAT = 2  # of manifests, features, saved extractors and model folders. New content raises it.

Record = dict[str, Any]


def _is_current(path: Path, record: Record) -> bool:
    found = str(record.get("format"))
    if found not in map(str, range(1, FORMAT + 1)):
        raise ScmmError(f"{path} has format {found}, and this scmm reads formats up to {FORMAT}. Upgrade scmm.")
    return found == str(FORMAT)


def manifest_record(path: Path, record: Record) -> Record:
    if _is_current(path, record):
        return record
    corrections = record["corrections"] | {"masks": {}} if "corrections" in record else None
    return {"kinds": {}, "drawn": [], "stated_media": ""} | record | {"corrections": corrections}


def features_record(path: Path, record: Record) -> Record:
    return record if _is_current(path, record) else {"appended": "0", "layout": "null"} | record


_CUT_AND_PADDED = {"truncate": True, "always_pad": True}
_HOW_TEXT_WAS_READ = {
    "sbert": _CUT_AND_PADDED,
    "transformer": _CUT_AND_PADDED,
    "finetuned": _CUT_AND_PADDED | {"sliding_window": False},
    "bilstm": {"truncate": True},
}


def extractor_record(path: Path, record: Record) -> Record:
    """Of extractor.json. The extractor then reads its input as it did for the model's training."""
    if _is_current(path, record) or "options" not in record:  # none, precomputed, or a list of extractors
        return record
    options, settings = dict(record["options"]), dict(record["settings"])
    is_video, is_text = "faces" in settings, "columns" in settings
    if is_video:
        settings["fit"] = "centre"
    if is_text:
        options |= _HOW_TEXT_WAS_READ.get(record["extractor"], {})
    versions = {"version": 1} if record["extractor"] != "plugin" else {}
    versions |= {"faces": 1} if settings.get("faces", {}).get("detector", "none") != "none" else {}
    return versions | record | {"options": options, "settings": settings}


def model_record(folder: Path, record: Record) -> Record:
    """Of model.json, with checksums that hold only if the stored ones did."""
    if _is_current(path := folder / "model.json", record):
        return record
    if record.keys().isdisjoint(("sha256", "checksum")):
        _check_without_checksums(folder, record)
    else:
        check_checksum(path, record)
    absent: Record = {"sha256": {}, "copies": {}, "plugin": "plugin.py", "corpus": None}
    absent |= {name: {} for name in ("step_widths", "attended", "columns_in_steps", "layouts", "kinds")}
    respelt = {
        "train": {"screen_modalities": False} | record["train"],
        "classes": {normal_name(task): _composed(names) for task, names in record["classes"].items()},
        "relevance": [{key: normal_name(name) for key, name in link.items()} for link in record["relevance"]],
    }
    if record.get("kinds", {}).get(SENTIMENT_SCORE) == "continuous" and _learned_mosei_scale(folder, record):
        respelt["kinds"] = record["kinds"] | {SENTIMENT_SCORE: MOSEI_SCALE}
    return sealed(absent | record | respelt)


def _learned_mosei_scale(folder: Path, record: Record) -> bool:
    """13a54d5 took that for granted. The head has train's mean and deviation, which show where it was not so."""
    tasks, seed = record["train"]["tasks"], record["train"]["seeds"][0]
    place, is_alone = tasks.index(SENTIMENT_SCORE), record["train"]["multitask"] == "stl" and len(tasks) > 1
    file = folder / "weights" / f"fold0-seed{seed}{f'-task{place}' * is_alone}.safetensors"
    with blaming(file), safe_open(must_exist(file), "numpy") as weights:
        head = f"heads.classifiers.{0 if is_alone else place}"
        mean, deviation = (weights.get_tensor(f"{head}.{name}").item() for name in ("mean", "deviation"))
    return abs(mean) < 1 < mean**2 + deviation**2 <= 3**2


def run_record(model: Record, run: Record) -> Record:
    """Of one run in runs.json. `model` is its folder's model.json."""
    if model["format"] == FORMAT:
        return run
    kept = {key: value for key, value in run.items() if key != "text_swap"}
    kept["class_weights"] = {}  # its temperatures were fitted with their effect left in the probabilities
    return kept | {"tasks": list(map(normal_name, run["tasks"])), "swaps": {"text": run["text_swap"]}}


def _composed(classes: list[str]) -> list[str]:
    """d1e402e kept decomposed accents. A model that learned both spellings as classes keeps both."""
    respelt = list(map(normal_name, classes))
    return respelt if len(set(respelt)) == len(classes) else classes


_FITTED_FILES = {
    "bilstm": ("words.json", "weights.safetensors"),
    "finetuned": ("config.json", "model.safetensors", "tokenizer_config.json"),
}


def _check_without_checksums(folder: Path, record: Record) -> None:
    """d1e402e recorded only the hashes of the files that it copied. The others must at least parse."""
    for file in walk(folder):
        with blaming(file):
            if file.suffix == ".safetensors":
                safe_open(file, "numpy")
            elif file.suffix == ".json" and "files" not in file.relative_to(folder).parts:
                read_json(file)
    if record["model"]["name"] == "plugin":
        check_file(folder / "plugin.py", record["model"]["code"], path_digest)
    for modality in record["widths"]:
        with blaming(file := folder / "extractors" / modality / "extractor.json"):
            extractor = read_json(file)
            for key, copy in extractor.get("copies", {}).items():
                if not any(must_exist(file.parent / copy).rglob("*.py")):  # its hash may cover Python's bytecode
                    check_file(file.parent / copy, extractor["files"][key], path_digest)
            for fold, name in product(file.parent.glob("fold*"), _FITTED_FILES.get(extractor["extractor"], ())):
                must_exist(fold / name)


def adopt_entry(kind: str, spec: Any, key_of: Callable[[Record], Any]) -> None:
    """Moves an extractor's cache entry from an earlier release's key to today's, if it holds what today's would.

    `key_of` adds to the extractor's identity whatever else the entry depends on. The entry counts from then on as
    made by the installed version of each library that its release did not record.
    """
    if entry_folder(kind, key := digest(key_of(spec.identity))).exists():
        return
    for identity, was_right in _earlier_identities(spec):
        earlier = digest(key_of(identity))
        if (folder := entry_folder(kind, earlier)).exists() and was_right(spec, folder):
            rename_entry(kind, earlier, key)
            return


_LOADS_CODE = re.compile(rb"sys\.path|import_module|__import__|spec_from_|runpy|SourceFileLoader")
_HUB = "model revision weights precision"
# For each text extractor of d1e402e, the hash of its source text and the options that it had.
_D1E402E = {
    "sbert": ("1bf3e90424a854cbb9f4d551484c2ea4", _HUB),
    "transformer": ("77dbea9c20efa782b2540ab9bfe994e8", f"{_HUB} layer pooling"),
    "bilstm": ("21541195beb19924274e0471ceec88c8", "tasks seed embedding hidden dropout learning_rate epochs"),
    "finetuned": (
        "3bf4380281d9d5e468363815fd83fce5",
        f"{_HUB} tasks seed context speakers window epochs select_by batch_size learning_rate layer_decay "
        "frozen_layers class_weighting",
    ),
    "plugin": ("d82700c58fe992fd1329b765589c31f9", ""),
}


def _earlier_identities(spec: Any) -> Iterator[tuple[Record, Callable[[Any, Path], bool]]]:
    """13a54d5 left out each value that was its default. A test fails when a default moves from what it then was."""
    identity, files, section = spec.identity, spec.files, spec.section
    if issubclass(spec.kind, ImageNetwork) and section.fit != "centre":
        return
    if (sources := sources_of(spec.kind)) and any(map(_LOADS_CODE.search, sources.files.values())):
        return  # neither release watched the code that a plugin loads so
    if set(spec.imported) - {"numpy"}:  # nor the version of a library that a plugin imported and did not name
        return
    settings = section.settings(exclude={"faces": {"weights", "speaking_weights"}}, exclude_defaults=True)
    keyed = {"fps", "faces"} | ({"pooling"} if spec.pooling != "mean" else set())
    settings = {key: value for key, value in settings.items() if key in keyed}
    changed = portable(spec.options, files, exclude=set(files), exclude_defaults=not spec.plugin)
    libraries = {name: version for name, version in identity["libraries"].items() if name not in spec.imported}
    yield identity | {"options": changed, "settings": settings, "libraries": libraries}, _was_right_in_13a54d5

    if spec.modality != "text" or spec.name not in _D1E402E or identity.get("version", 1) != 1:
        return
    code, known = _D1E402E[spec.name]
    options = {key: value for key, value in identity["options"].items() if spec.plugin or key in known.split()}
    if changed.keys() <= options.keys():  # no later option is in use
        same = {"extractor": spec.name, "class": spec.kind.__name__, "files": identity["files"], "settings": {}}
        named = library_versions(spec.kind.libraries if spec.plugin else ())
        yield same | {"options": options, "code": code, "libraries": named}, _was_right_in_d1e402e


_MIX_IN_PADDING = ("canine", "convbert", "fnet", "funnel", "mobilebert", "nystromformer", "yoso")
_LAYERS_NOT_APART = ("albert", "flaubert", "xlm")


def _was_right_in_13a54d5(spec: Any, entry: Path) -> bool:
    """It cut long texts, which have other keys today, and it ran some architectures wrongly."""
    options, is_fit = spec.options, entry.parent.name == "fitted"
    if spec.modality != "text" or spec.name not in ("sbert", "transformer", "finetuned"):
        return True
    if not (is_fit or _is_a_usual_model(spec) or spec.kind.count_tokens(options, ["a " * 50], [""])[0].fits):
        return False  # it cut the probe too
    folder = entry / "weights" if is_fit else spec.kind.locate(options, with_weights=False)
    config, tokenizer = _json_if_any(folder / "config.json"), _json_if_any(folder / "tokenizer_config.json")
    faults = [
        config.get("model_type") in _MIX_IN_PADDING,
        spec.name == "sbert" and tokenizer.get("padding_side") == "left",
        is_fit and options.context == "past" and "sliding_attention" in (config.get("layer_types") or ()),
        is_fit and (options.frozen_layers or options.layer_decay < 1) and config.get("model_type") in _LAYERS_NOT_APART,
    ]
    return not any(faults)


def _is_a_usual_model(spec: Any) -> bool:
    """Those that scmm pins are whole, in float32 and read long texts, so they need no loading."""
    return bool(spec.options.revision) and spec.options.revision == pinned_commit(spec.kind.repository(spec.options))


def _json_if_any(file: Path) -> Record:
    return read_json(file) if file.exists() else {}


def _was_right_in_d1e402e(spec: Any, entry: Path) -> bool:
    """It ran sbert in the checkpoint's own precision, and left missing weights random, which loading now refuses."""
    if spec.name == "sbert" and not _is_a_usual_model(spec):
        weights = spec.kind.load(spec.options, "cpu", "auto").parameters()
        if any(weight.element_size() < 4 for weight in weights):
            return False
    return _was_right_in_13a54d5(spec, entry)


def drop_study_pipeline(study: Path) -> None:
    """In 13a54d5 DVC ran a study. `dvc status` would go on calling its runs changed."""
    if (file := study / "dvc.yaml").is_file() and file.read_bytes().startswith(b"# Written by `scmm study`"):
        (study / "dvc.lock").unlink(missing_ok=True)
        file.unlink()


def has_heads(fitted: Path) -> bool:
    """d1e402e cached a fine-tuned encoder without the heads that inner folds need."""
    return (fitted / HEADS_FILE).exists()


def fit_cost(entry: Path) -> Record:
    """Of a cached fit. Format 1 kept none, so its weights are counted and its time is unknown."""
    if (entry / "cost.json").exists():
        return read_json(entry / "cost.json")
    count = 0
    for file in (entry / "weights").glob("*.safetensors"):
        with safe_open(file, "numpy") as weights:
            count += sum(prod(weights.get_slice(name).get_shape()) for name in weights.keys())  # noqa: SIM118
    return {"parameters": count, "trained_parameters": count, "seconds": None}
