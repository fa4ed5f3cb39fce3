"""Labels a conversation as it happens."""

import os
import sys
import warnings
from collections import deque
from collections.abc import Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import redirect_stdout
from dataclasses import replace
from pathlib import Path

import numpy as np

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Manifest, Problem, Utterance
from scmm.pipeline.artifacts.raw import HeldInput
from scmm.pipeline.artifacts.steps import Steps
from scmm.pipeline.config.common import normal_name
from scmm.pipeline.extraction.inputs import UNKNOWN_TOKENS, token_counts
from scmm.pipeline.extraction.runners import LiveRunner
from scmm.pipeline.extraction.spec import ExtractorSpec
from scmm.pipeline.formats.tables import clean_cell
from scmm.pipeline.prediction.answers import Ensemble, Prediction
from scmm.pipeline.prediction.labeller import Labeller
from scmm.pipeline.runtime.resources import choose_device

Featurized = tuple[dict[int, Features], list[Problem]]  # as the labeller gives it, for the turn alone


class Conversation:
    """Keeps only the history that the model sees, so it can run for any length of time."""

    def __init__(self, labeller: Labeller) -> None:
        settings = labeller.blueprint.settings
        if not settings.causal:
            raise ScmmError(f"{labeller.model.folder} looks at later utterances. Train it with train.causal: true.")
        self._labeller, self._modalities, self._count = labeller, tuple(labeller.specs), 0
        self._history: deque[tuple[Utterance, dict[str, Featurized]]] = deque(maxlen=settings.history + 1)
        self._turns: dict[ExtractorSpec, list[Turn]] = {}  # for each text extractor that reads dialogues
        for run in labeller.model.runs:  # all is loaded now, so that the first turn does not wait for it
            labeller.model.load_network(run, choose_device())
        with redirect_stdout(sys.stderr):
            for modality, by_extractor in labeller.specs.items():
                for saved, by_fold in zip(labeller.extractors[modality], by_extractor, strict=True):
                    first, *_ = map(labeller.loaded, by_fold)
                    saved.check_unchanged(LiveRunner(first).probe())
                    for spec in by_fold if modality == "text" else ():
                        token_counts(spec, [Turn("", "a")], live=True)
            for spec in labeller.raw.values():
                labeller.loaded(spec)

    def add(
        self,
        text: str | None = "",
        speaker: str | int | None = "",
        *,
        media: str | os.PathLike[str] | None = None,
        start: float | None = None,
        end: float | None = None,
        waveform: np.ndarray | None = None,
        sample_rate: int = 16_000,
        frames: Sequence[np.ndarray] = (),
        columns: Mapping[str, str] | None = None,
    ) -> Prediction:
        """The next utterance. Any part may be left out.

        Its sound and picture come from the file `media`, between `start` and `end`. Or they come from a mono
        `waveform` of floats within ±1, and from RGB `frames` of uint8 sampled at the model's `video.fps`.
        `columns` has the value of each of the model's `text.columns`, and of those that it describes.
        """
        name, words = _cell(speaker), _cell(text)
        row = Utterance(f"utterance {self._count + 1}", "test", "", 0, name, words)
        row.extra = {normal_name(key): _cell(value) for key, value in (columns or {}).items()}
        self._labeller.check_columns(row.extra, "Pass it to `add`, as columns={NAME: VALUE}")
        if media is not None:
            if not Path(media).is_file():
                raise ScmmError(f"{media} is not a file.")
            if (start or 0) < 0 or (end is not None and end <= (start or 0)):
                raise ScmmError(f"start is {start} and end is {end}. Give seconds into {media}, with end after start.")
            row.clips = dict.fromkeys(MEDIA, Clip(os.fspath(media), Span(start, end)))
        sound = Clip("", decoded=self._sound(waveform, sample_rate), rate=sample_rate)
        given = {"audio": sound, "video": Clip("", decoded=_checked_frames(frames))}
        if given["video"].decoded and any(
            one.faces and one.faces.finds_speaker for one in self._labeller.specs_of("video")
        ):
            raise ScmmError(
                "This model crops to the face that is talking, which sampled frames do not show. Give media."
            )
        live = row.clips | {modality: clip for modality, clip in given.items() if clip.decoded}
        if self._labeller.blueprint.longest_dialogue == 1:  # the model has never met a context
            self._history.clear()
            self._turns.clear()
        (whole,) = self._labeller.measured(Manifest([replace(row, clips=live)], {}), Path(), live=True).utterances
        found = self._featurize_media(whole) | self._featurize_text(whole)
        self._count += 1
        self._history.append((row, found))
        present = {name: found[name][0][0].present for name in self._modalities if self._labeller.reads(name)}
        return self._ensemble().answer(row, -1, present)

    def _sound(self, waveform: np.ndarray | None, rate: int) -> list[np.ndarray]:
        if (
            waveform is None
            or not np.size(waveform)
            or not ("audio" in self._modalities or self._labeller.describes_sound)
        ):
            return []
        waveform = np.asarray(waveform)
        if waveform.ndim != 1 or waveform.dtype.kind != "f" or not np.isfinite(waveform).all() or rate <= 0:
            raise ScmmError("waveform must be one channel of finite floats within ±1, at a sample_rate above 0.")
        return [waveform.astype(np.float32)]

    def _featurize(self, modality: str, row: Utterance) -> Featurized:
        return self._labeller.featurize(modality, Manifest([row], {}), Path(), live=True, earlier=self._turns)

    def _featurize_media(self, row: Utterance) -> dict[str, Featurized]:
        found, audio = {}, self._labeller.specs_of("audio")
        with ThreadPoolExecutor(1) as helper:  # decoding the picture leaves a core idle
            heard = helper.submit(self._featurize, "audio", row) if audio else None
            if heard and any(spec.kind.uses_device for spec in audio):
                heard.result()  # two networks must not run at once, since PyTorch's precision flags are global
            if "video" in self._modalities:
                found["video"] = self._featurize("video", row)
        found |= {"audio": heard.result()} if heard else {}
        for problem in (problem for _, problems in found.values() for problem in problems):
            warnings.warn(f"The utterance is labelled without {problem.modality}: {problem.cause}.", stacklevel=3)
        return found

    def _featurize_text(self, row: Utterance) -> dict[str, Featurized]:
        if "text" not in self._modalities:
            return {}
        found = self._featurize("text", row)
        for problem in (problem for problem in found[1] if problem.modality == UNKNOWN_TOKENS):
            warnings.warn(f"In this utterance, {problem.cause}.", stacklevel=3)
        for spec in (spec for own in self._labeller.specs["text"] for spec in own if row.text and spec.reads_dialogues):
            turns = [*self._turns.get(spec, ()), spec.turn(row)]
            self._turns[spec] = self._labeller.loaded(spec).extractor.still_needed(turns)
        return {"text": found}

    def _ensemble(self) -> Ensemble:
        def history_of(modality: str, fold: int) -> Features:
            turns = [found[modality][0][fold] for _, found in self._history]
            vectors, present = np.vstack([one.vectors for one in turns]), np.hstack([one.present for one in turns])
            steps = [one.steps.values for one in turns if one.steps]
            raw = [one.raw.read([0])[0] for one in turns if one.raw]
            joined = Features(vectors, present, Steps.of(steps, steps[0].shape[1]) if steps else None)
            return replace(joined, raw=HeldInput(raw)) if raw else joined

        manifest = Manifest([row for row, _ in self._history], self._labeller.blueprint.classes)
        predictions = self._labeller.predict(
            manifest,
            lambda fold: {name: history_of(name, fold) for name in self._modalities},
            earlier=self._count - len(self._history),
        )
        return Ensemble(predictions, self._labeller.model.trained_on)


def _cell(given: object) -> str:
    return clean_cell("" if given is None else str(given))


def _checked_frames(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    checked = [np.ascontiguousarray(frame) for frame in frames]
    if any(frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size for frame in checked):
        raise ScmmError("frames must be a list of RGB arrays of uint8, each height × width × 3.")
    return checked
