"""`scmm export`: hands a workspace's features to other people's code."""

import json
import pickle
import re
import zipfile
from argparse import Namespace
from dataclasses import replace
from itertools import chain
from typing import Any, BinaryIO

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.catalog import MODALITIES
from scmm.models.layout import Layout
from scmm.pipeline.artifacts.features import Features, read_features
from scmm.pipeline.artifacts.folders import WORKSPACE, settings_file
from scmm.pipeline.artifacts.manifest import Manifest, Utterance, read_manifest
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.formats.fields import CLASSES, FORMAT, SUFFIXES, UNLABELLED
from scmm.pipeline.formats.layouts import NINE
from scmm.pipeline.runtime.console import progress, say
from scmm.pipeline.storage.files import read_json, replacing


def run(options: Namespace) -> None:
    config, folders, output = load_config(settings_file()), WORKSPACE, options.output
    suffix = output.suffix.lower()
    if suffix not in (".npz", *SUFFIXES) or output.is_dir():
        raise ScmmError(f"{output}: name a file that ends in .npz or .pkl, which chooses the form.")
    if not config.modalities:
        raise ScmmError("There are no features to export, since every extractor is none.")
    manifest = read_manifest(folders.manifest)
    ids = [row.id for row in manifest.utterances]
    features = {name: read_features(folders.features(name), ids) for name in config.modalities}
    stale = [folders.features(name) for name, modality in features.items() if not modality.vectors.shape[1]]
    if stale or not manifest.classes.keys() >= set(config.train.tasks):
        raise ScmmError(f"{(stale or [folders.manifest])[0]} was made with other settings. Run `dvc repro`.")
    fitted = [name for name in features if read_json(folders.extractor(name) / "extractor.json").get("fitted")]
    if fitted and manifest.fold_count > 1:
        raise ScmmError(
            f"The {fitted[0]} extractor is fitted for each fold, and one fold's vectors have seen the others' test "
            "labels. Export without corpus.split.folds or column, or with a frozen extractor."
        )
    with replacing(output) as draft, draft.open("w+b") as file:
        if suffix == ".npz":
            _write_arrays(file, manifest, features)
        else:
            _write_pickles(file, manifest, features, config.train.tasks[0])
    widths = ", ".join(f"{name} of width {modality.vectors.shape[1]}" for name, modality in features.items())
    say(f"{output}: {len(ids):,} utterances; {widths}.")
    for name, modality in features.items():
        if modality.layout:
            say(f"Side by side in {name}: {_in_words(modality.layout)}. An import reads them as one wide vector.")
    if stepped := " and ".join(name for name, modality in features.items() if modality.steps):
        where = (
            "are included." if suffix == ".npz" else "are left out, since this layout has none. Export .npz for them."
        )
        say(f"The steps of {stepped} {where}")
    if manifest.fold_count > 1:
        say("The split is that of fold 0.")
    for name in fitted:
        swap = " To import them beside another modality, set train.text_swap to the share that training printed."
        needs_swap = name == "text" and config.sees_train_labels(name)
        say(f"The {name} vectors have seen the train labels, so use them with this split alone.{swap * needs_swap}")


def _in_words(layout: Layout) -> str:
    return ", then ".join(
        f"{stack.layers} layers × " * (stack.layers > 1) + f"{stack.width} values of {stack.extractor}{source}"
        for stacks, source in ((layout.vectors, ""), (layout.appended, " for text.columns"))
        for stack in stacks
    )


def _write_arrays(file: BinaryIO, manifest: Manifest, features: dict[str, Features]) -> None:
    columns = {"ids": "id", "sentence": "text"} | {name: name for name in ("split", "dialogue", "turn", "speaker")}
    arrays: dict[str, Any] = {
        name: np.array([getattr(row, column) for row in manifest.utterances]) for name, column in columns.items()
    }
    for name, modality in features.items():
        arrays |= {name: modality.vectors, f"{name}_present": modality.present}
        if modality.layout:
            arrays[f"{name}_layout"] = json.dumps(modality.layout.to_json())
        if modality.steps:
            arrays[f"{name}_lengths"] = modality.steps.lengths
            arrays |= {f"{name}_appended": modality.appended} if modality.appended else {}
    for task, classes in manifest.classes.items():
        arrays |= {f"label_{task}": _labels(manifest, task, classes), f"classes_{task}": np.array(classes, str)}
    np.savez(file, allow_pickle=False, **arrays)
    with zipfile.ZipFile(file, "a") as archive:
        for name, modality in features.items():
            if modality.steps:
                _add_steps(archive, f"{name}_steps", modality.steps)


def _add_steps(archive: zipfile.ZipFile, name: str, steps: Steps) -> None:
    """A block at a time, which NumPy's own writer cannot."""
    rows = np.arange(len(steps.lengths))
    header = {"descr": "<f4", "fortran_order": False, "shape": (int(steps.lengths.sum()), steps.width)}
    with archive.open(f"{name}.npy", "w", force_zip64=True) as member, progress(name, len(rows), "row") as bar:
        np.lib.format.write_array_header_1_0(member, header)
        for block in steps.in_blocks(rows):
            member.write(steps.read(block).astype("<f4", copy=False).tobytes())
            bar.update(len(block))


def _write_pickles(file: BinaryIO, manifest: Manifest, features: dict[str, Features], task: str) -> None:
    # Others' code has MELD's and IEMOCAP's class numbers built in.
    own = manifest.classes[task]
    classes = next((usual for usual in CLASSES.values() if set(usual) == set(own)), own)
    labels, rows = _labels(manifest, task, classes), manifest.utterances
    dialogues = {split: manifest.dialogues(0, split) for split in ("dev", "train", "test")}
    places = {rows[numbers[0]].dialogue: numbers for numbers in sorted(chain(*dialogues.values()))}
    if sum(map(len, places.values())) < len(rows):
        raise ScmmError("These folds divide dialogues, which the pickle's layout cannot say. Export .npz instead.")
    spoken = {name: [rows[number] for number in numbers] for name, numbers in places.items()}
    vectors = {name: features[name].vectors if name in features else np.zeros((len(rows), 1)) for name in MODALITIES}
    fields = {
        "ids": {name: [row.id for row in turns] for name, turns in spoken.items()},
        "speakers": _speakers(spoken),
        "labels": {name: labels[numbers].tolist() for name, numbers in places.items()},
        **{kind: {name: _Portable(vectors[kind][numbers]) for name, numbers in places.items()} for kind in MODALITIES},
        "sentences": {name: [row.text for row in turns] for name, turns in spoken.items()},
        # Dev comes first, since others' code takes the start of this list for validation.
        "train": [rows[numbers[0]].dialogue for numbers in dialogues["dev"] + dialogues["train"]],
        "test": [rows[numbers[0]].dialogue for numbers in dialogues["test"]],
    }
    supplement = {
        "scmm": FORMAT,
        "label_names": classes,
        "classes": manifest.classes,
        "kinds": manifest.kinds,
        "rows": {
            row.id: {name: getattr(row, name) for name in ("split", "turn", "speaker", "labels", "extra")}
            | {"present": [name for name, modality in features.items() if modality.present[number]]}
            for number, row in enumerate(rows)
        },
    }
    for content in ([fields[name] for name in NINE], supplement):
        pickle.dump(content, file, protocol=4)
    has_gaps = labels.dtype.kind == "i" and UNLABELLED in labels
    numbered = ", ".join(f"{number} {name}" for number, name in enumerate(classes))
    say(f"The labels are {task}: {numbered or 'its values'}" + f"; {UNLABELLED} unlabelled" * has_gaps + ".")


def _labels(manifest: Manifest, task: str, classes: tuple[str, ...]) -> np.ndarray:
    """With the classes in this order. Floats have NaN where there is no label."""
    labels = replace(manifest, classes={task: classes}).labels(task)
    return labels if labels.dtype.kind == "f" else np.where(labels < 0, UNLABELLED, labels)


def _speakers(spoken: dict[str, list[Utterance]]) -> dict[str, list[Any]]:
    """As others' code expects them: M or F for IEMOCAP, and otherwise one-hot within the dialogue."""
    if all(re.fullmatch(r"Ses0\d_[FM]", row.speaker) for turns in spoken.values() for row in turns):
        return {name: [row.speaker[-1] for row in turns] for name, turns in spoken.items()}
    casts = {name: list(dict.fromkeys(row.speaker.casefold() for row in turns)) for name, turns in spoken.items()}
    one_hot = np.eye(max(2, *map(len, casts.values())), dtype=int).tolist()
    return {name: [one_hot[casts[name].index(row.speaker.casefold())] for row in spoken[name]] for name in spoken}


class _Portable:
    """An array that any NumPy can load. NumPy 2's own pickles name a module that most NumPy 1 releases lack."""

    def __init__(self, array: np.ndarray) -> None:
        self.array = array.astype("<f4", copy=False)

    def __reduce__(self) -> tuple[Any, ...]:
        return np.ndarray, (self.array.shape, "<f4", bytearray(self.array.tobytes()))
