"""A model folder's README.md, which is a Hugging Face model card. It has no test score, time or path."""

import io
import re
from collections.abc import Iterator
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.scalarstring import DoubleQuotedScalarString as Quoted

from scmm.extractors.raw import RAW
from scmm.pipeline.artifacts.integrity import CARD
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.artifacts.model_folder import SavedModel
from scmm.pipeline.artifacts.seen_rows import SEEN_FILE
from scmm.pipeline.artifacts.vetting import code_in
from scmm.pipeline.evaluation.metrics import TaskScores, baseline_caveats, score_all
from scmm.pipeline.evaluation.predictions import Predictions
from scmm.pipeline.report.folder_contents import (
    UsedExtractor,
    certain_words,
    files_with_own_paths,
    possible_words,
    used_extractors,
)
from scmm.pipeline.report.markdown import bullets, plain, table
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.storage.files import read_json, write_text
from scmm.pipeline.training.centring import centring_caveats
from scmm.pipeline.training.screening import screening_caveats

_ADDRESS = "hf://USER/NAME"
_KINDS = {"class": "one class", "multilabel": "any number of classes"}


def write_card(model: SavedModel, manifest: Manifest, on_dev: list[Predictions]) -> None:
    """Once the rest of the folder is written."""
    if leaking := list(map(str, files_with_own_paths(model.folder))):
        say(
            f"Warning: in the model folder, {some(leaking)} has a path of this machine, from a plugin or a copied "
            "file. Take it out before you publish the model. An option of the type Path is saved without its path."
        )
    scores = score_all(on_dev, manifest, model.blueprint.settings.centre_by)
    write_text(model.folder / CARD, _Card(model, manifest, scores).text())


class _Card:
    def __init__(self, model: SavedModel, manifest: Manifest, scores: list[TaskScores]) -> None:
        self.model, self.manifest, self.scores = model, manifest, scores
        self.settings, self.about = model.blueprint.settings, read_json(model.folder / "model.json")
        self.extractors = used_extractors(model.folder)
        self.corpus = "a synthetic demo" if manifest.synthetic else self.about["corpus"]["name"]
        self.network = self.about["model"]["class"]
        self.title = f"{self.network} on {self.corpus}"

    def text(self) -> str:
        sections = {
            "Tasks": self._tasks(),
            "Scores on dev": self._scores(),
            "Input and licences": self._inputs(),
            "Limits": [bullets(self._limits())],
            "Words of the corpus": self._words(),
            "How to use it": self._usage(),
        }
        blocks = [f"---\n{self._metadata()}---", f"# {plain(self.title)}", plain(" ".join(self._summary()))]
        for heading, own in sections.items():
            blocks += [f"## {heading}", *own]
        return "\n\n".join(blocks) + "\n"

    def _metadata(self) -> str:
        """It names no licence, which is the author's to choose. Quotes keep a name such as `no` or `1e3` a string."""
        # The Hub refuses any other character in a data set's id.
        identifier = "-".join(re.findall(r"[a-z0-9]+", self.corpus.lower())) or "corpus"
        dataset = {"type": Quoted(identifier), "name": Quoted(self.corpus), "split": "dev"}
        results = [
            {
                "task": {"type": "emotion-recognition", "name": Quoted(one.task.name)},
                "dataset": dataset | {"config": Quoted(one.task.name)},  # or the client would merge the tasks
                "metrics": [{"type": name, "value": round(one.means[name], 4)} for name in one.task.shown],
            }
            for one in self.scores
        ]
        bases = [one.repository for one in self.extractors if one.is_fitted and "/" in one.repository]
        metadata: dict[str, Any] = {
            "library_name": "scmm",
            "tags": ["scmm", "emotion-recognition", "conversation", *self.model.blueprint.modalities],
            "base_model": list(map(Quoted, dict.fromkeys(bases))),
            "model-index": results and [{"name": Quoted(self.title), "results": results}],
        }
        writer, written = YAML(pure=True), io.StringIO()
        writer.width = 10_000  # a folded name could put --- on a line of its own
        writer.dump({key: value for key, value in metadata.items() if value}, written)
        return written.getvalue()

    def _summary(self) -> Iterator[str]:
        runs, folds = self.model.runs, self.manifest.fold_count
        yield f"This model labels each utterance of a conversation. scmm {self.model.versions['scmm']} made it."
        yield self.model.trained_on
        if folds > 1:
            yield f"That is the first of its {folds} folds."
        if len(runs) > len(self.model.blueprint.task_groups):
            yield f"Its answers are the mean of {len(runs) // len(self.model.blueprint.task_groups)} networks."
        if source := self.about["train"].get("init_from"):
            yield f"It started from the weights of {source}, whose corpus and licence count here too."

    def _tasks(self) -> list[str]:
        rows = (
            [plain(task.name), _KINDS.get(task.kind, "a number"), ", ".join(map(plain, task.classes))]
            for task in self.model.blueprint.tasks
        )
        return [table(["Task", "Answer", "Classes"], rows)]

    def _scores(self) -> list[str]:
        if not self.scores:
            return ["No dev row has a label."]
        rows = []
        for one in self.scores:
            for name in one.task.shown:
                interval = " to ".join(f"{end:.4f}" for end in one.resampled[name].interval or ())
                rows.append(
                    [plain(one.task.name), name, f"{one.means[name]:.4f}", interval or "none", f"{one.support:,}"]
                )
        seeds, folds = len(self.settings.seeds), self.manifest.fold_count
        over = " and ".join(f"{count} {what}" for count, what in ((seeds, "seeds"), (folds, "folds")) if count > 1)
        return [
            table(["Task", "Measure", "Score", "95% interval", "Utterances"], rows),
            f"Each score is the mean over {over}. " * bool(over)
            + "Training was steered by dev, so expect less on new data."
            + " With one seed, the intervals leave out how trainings differ." * (seeds == 1),
        ]

    def _inputs(self) -> Iterator[str]:
        rows = []
        for one in self.extractors:
            name = {"plugin": f"plugin {one.record.get('class')}", RAW: "none: the model reads it raw"}.get(
                one.name, one.name
            )
            rows.append([one.modality, plain(name), _weights(one), plain(one.licence)])
            faces = one.record.get("settings", {}).get("faces", {})
            if faces.get("detector", "none") != "none":
                networks = "YuNet" + " and LR-ASD" * (faces["choose"] == "speaking")
                rows.append([one.modality, "faces", networks, "MIT"])
        yield table(["Modality", "Extractor", "Weights", "Licence"], rows)
        if any(one.name == "opensmile" for one in self.extractors):
            yield "**This model reads openSMILE's features, which its licence keeps from commercial use.**"
        if any(run.frozen for run in self.model.runs):
            yield "The folder has a copy of the model's frozen weights. If they were pretrained, their licence applies."
        yield "The licences of the corpus and of the extractors bear on how this model may be used and passed on."

    def _limits(self) -> Iterator[str]:
        model, settings = self.model, self.settings
        if self.manifest.synthetic:
            yield "The corpus is synthetic, so the scores show that the pipeline works, and nothing more."
        yield "It has learned one corpus's labels. Other speakers, languages and recordings may score far lower."
        if settings.causal:
            yield f"It is causal: it reads an utterance with the {settings.history} before it, and no later one."
        else:
            yield "It is not causal: it may read later utterances, so it cannot label a live conversation."
        if settings.centre_by:
            yield from centring_caveats(self.manifest, ["dev"])
        if uncalibrated := model.calibration_caveats():
            yield from uncalibrated
        elif any(task.classes for task in model.blueprint.tasks):
            yield "Its probabilities are calibrated on dev, and may be too sure elsewhere."
        yield from screening_caveats(model.runs)
        yield from baseline_caveats(self.scores, self.manifest, settings.select_by)
        if self.manifest.corrections:
            yield self.manifest.corrections.summary
        for one in self.extractors:
            if one.is_fitted and len(settings.seeds) > 1:
                yield f"The {one.modality} extractor was fitted once, so the intervals leave out how fits differ."
            if "base" in one.record:
                yield f"It needs its author's weights {one.record['base']}, which are not in this folder."
            if columns := _further_columns(one):
                yield f"Beside each text, its extractor {one.name} reads {', '.join(columns)}."

    def _words(self) -> Iterator[str]:
        folder, names = self.model.folder, "the names of its tasks, classes and columns"
        certain, possible = (
            list(certain_words(folder, self.extractors)),
            list(possible_words(folder, self.about, self.extractors)),
        )
        if certain:
            yield from (f"**This folder holds words of the corpus**, beyond {names}:", bullets(certain))
        if possible:
            opening = (
                "It may hold others:" if certain else f"**This folder may hold words of the corpus**, beyond {names}:"
            )
            yield from (opening, bullets(possible))
        if not (certain or possible):
            yield f"This folder holds no words of the corpus but {names}."
        yield (
            f"{SEEN_FILE} has hashes of the train and dev utterances, so that no model that starts from this one is "
            "scored on them. With it, whoever has a clip, or has or guesses a text, can tell if it was there."
        )

    def _usage(self) -> Iterator[str]:
        if vectors := [one.modality for one in self.extractors if one.name == "precomputed"]:
            obstacle = f"was trained on precomputed {' and '.join(vectors)} vectors"
        elif self.model.blueprint.links and self.settings.relevance == "annotated":
            obstacle = "reads annotated relevance, which gives labels away"
        else:
            obstacle = ""
        if obstacle:
            yield f"It {obstacle}, so it cannot label new input. `train.init_from` can start from its weights."
            return
        has_code = bool(code_in(self.model.folder))
        flag, argument = " --trust-code" * has_code, ", trust_code=True" * has_code
        yield f"Install scmm. For `{_ADDRESS}`, write this model's address on the Hub, or its folder."
        if has_code:
            yield "**The folder has Python code, which runs on your machine.** Read it before you trust it."
        yield f"```sh\nscmm predict talk.mp4 --transcript talk.srt --model {_ADDRESS}{flag}\n```"
        lines = [
            "import scmm\n",
            f'predictor = scmm.Predictor("{_ADDRESS}"{argument})',
            'for one in predictor.predict("talk.mp4", transcript="talk.srt"):',
            "    print(one.text, one.labels)",
        ]
        yield "\n".join(["```python", *lines, "```"])


def _weights(one: UsedExtractor) -> str:
    if repository := one.repository:
        commit = one.options["revision"]
        source = f"[{plain(repository)}](https://huggingface.co/{repository}/tree/{commit})"
    else:
        source = (
            "its author's own" if one.has_local_weights else plain(one.options.get("model", "") if one.kind else "")
        )
    return ", ".join(filter(None, (source, "fitted on the train split" * one.is_fitted)))


def _further_columns(one: UsedExtractor) -> list[str]:
    wording = read_json(file)[0] if (file := one.folder / "wording.json").exists() else {}
    return [*one.record.get("settings", {}).get("columns", ()), *wording]
