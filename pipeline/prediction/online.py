"""Labels a conversation as it happens."""

import os
import warnings
from collections import defaultdict, deque
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from itertools import chain
from pathlib import Path

import numpy as np
import soxr

from scmm.errors import ScmmError
from scmm.extractors.fitted import Turn
from scmm.extractors.media.span import Span, SpanEnd
from scmm.pipeline.artifacts.features import Features
from scmm.pipeline.artifacts.manifest import MEDIA, Clip, Manifest, Utterance
from scmm.pipeline.extraction.encoding import Encoder
from scmm.pipeline.extraction.messages import Job, Outcome
from scmm.pipeline.formats.tables import clean_cell
from scmm.pipeline.prediction.answers import Prediction, answer
from scmm.pipeline.prediction.labeller import Labeller
from scmm.pipeline.training.dataset import Dataset
from scmm.pipeline.training.inference import infer

Decoded = Iterator[tuple[str, np.ndarray | SpanEnd]]
Vectors = dict[str, np.ndarray]  # by modality, for those that the utterance has


class Conversation:
    """Keeps only the history that the model sees, so it can run for any length of time."""

    def __init__(self, labeller: Labeller) -> None:
        settings = labeller.model.blueprint.settings
        if not settings.causal:
            raise ScmmError(f"{labeller.model.folder} looks at later utterances. Train it with train.causal: true.")
        self._labeller, self._blueprint = labeller, labeller.model.blueprint
        self._history: deque[tuple[str, dict[int, Vectors]]] = deque(maxlen=settings.history + 1)  # speaker, by fold
        self._turns: list[Turn] = []  # for a text extractor that reads dialogues
        self._loaded, self._count = labeller.loaded, 0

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
    ) -> Prediction:
        """The next utterance. Any part may be left out.

        Its sound and picture come from the file `media`, between `start` and `end`. Or they come from a mono
        `waveform` of floats within ±1, and from RGB `frames` of uint8 sampled at the model's `video.fps`.
        """
        name, words = (clean_cell("" if given is None else str(given)) for given in (speaker, text))
        row = Utterance(f"utterance {self._count + 1}", "test", "", 0, name, words)
        if media is not None:
            if not Path(media).is_file():
                raise ScmmError(f"{media} is not a file.")
            if (start or 0) < 0 or (end is not None and end <= (start or 0)):
                raise ScmmError(f"start is {start} and end is {end}. Give seconds into {media}, with end after start.")
            row.clips = dict.fromkeys(MEDIA, Clip(os.fspath(media), Span(start, end)))
        shared = self._media_vectors(row, self._sound(waveform, sample_rate), _checked_frames(frames))
        self._count += 1
        if self._blueprint.longest_dialogue == 1:  # the model has never met a context
            self._history.clear()
            self._turns.clear()
        by_fold = {
            fold: {name: vector for name, vector in {"text": text_vector, **shared}.items() if vector is not None}
            for fold, text_vector in self._text_vectors(row).items()
        }
        self._history.append((row.speaker, by_fold))
        return answer(row, self._probabilities(), self._blueprint.classes, tuple(by_fold[0]))

    def _sound(self, waveform: np.ndarray | None, rate: int) -> list[np.ndarray]:
        if waveform is None or not np.size(waveform) or "audio" not in self._blueprint.widths:
            return []
        waveform = np.asarray(waveform)
        if waveform.ndim != 1 or waveform.dtype.kind != "f" or not np.isfinite(waveform).all() or rate <= 0:
            raise ScmmError("waveform must be one channel of finite floats within ±1, at a sample_rate above 0.")
        waveform = soxr.resample(waveform.astype(np.float32), rate, self._loaded.extractors["audio", 0].sample_rate)
        return [waveform / np.abs(waveform).max(initial=1)] if len(waveform) else []

    def _media_vectors(
        self, row: Utterance, sound: list[np.ndarray], frames: list[np.ndarray]
    ) -> dict[str, np.ndarray | None]:
        with ThreadPoolExecutor(1) as helper:  # decoding the picture leaves a core idle
            heard = helper.submit(self._encode, "audio", sound, row)
            if (audio := self._labeller.choices.get("audio")) and audio.kind.uses_device:
                heard.result()  # two networks must not run at once, since PyTorch's precision flags are global
            seen = self._encode("video", frames, row)
        outcomes = {"audio": heard.result(), "video": seen}
        for modality, outcome in outcomes.items():
            if outcome and outcome.problem:
                warnings.warn(f"The utterance is labelled without {modality}: {outcome.problem}.", stacklevel=3)
        return {modality: outcome.vector for modality, outcome in outcomes.items() if outcome}

    def _encode(self, modality: str, given: list[np.ndarray], row: Utterance) -> Outcome | None:
        if not (decoder := self._loaded.decoders.get(modality)):
            return None
        if given:
            decoded: Decoded = chain((("", content) for content in given), [("", SpanEnd())])
        elif clip := row.clips.get(modality):
            decoded = decoder.read(Job(Path(clip.file), {"": clip.span}))
        else:
            return None
        encoder = Encoder(decoder.extractor, decoder.settings.pooling)
        (outcome,) = [done for piece in decoder.pieces(decoded) for done in encoder.feed(piece)] + encoder.flush()
        return outcome

    def _text_vectors(self, row: Utterance) -> dict[int, np.ndarray | None]:
        vectors: dict[int, np.ndarray | None] = dict.fromkeys(self._loaded.folds)
        if not row.text or not (choice := self._labeller.choices.get("text")):
            return vectors
        turns = [*self._turns, Turn(row.speaker, row.text)]
        for fold in vectors:
            extractor = self._loaded.extractors["text", fold]
            (steps,) = extractor.extract([turns if choice.reads_dialogues else extractor.preprocess(row.text)])
            own = steps[-1] if choice.reads_dialogues else np.atleast_2d(steps).mean(0)
            vectors[fold] = np.pad(own, (0, self._blueprint.widths["text"] - len(own)))  # text.columns are empty
        if choice.reads_dialogues:
            self._turns = extractor.still_needed(turns)
        return vectors

    def _probabilities(self) -> dict[str, np.ndarray]:
        rows = [Utterance("", "test", "", turn, speaker) for turn, (speaker, _) in enumerate(self._history)]
        by_task = defaultdict(list)
        for fold, network in self._loaded.networks:
            turns = [by_fold[fold] for _, by_fold in self._history]
            features = {
                name: Features(
                    np.array([turn.get(name, np.zeros(width)) for turn in turns], np.float32),
                    np.array([name in turn for turn in turns]),
                )
                for name, width in self._blueprint.widths.items()
            }
            dataset = Dataset(Manifest(rows, {}), features, (), (), 0, self._loaded.device)
            for task, probabilities in infer(network, dataset, "test").probabilities.items():
                by_task[task].append(probabilities[-1])
        return {task: np.mean(networks, axis=0) for task, networks in by_task.items()}


def _checked_frames(frames: Sequence[np.ndarray]) -> list[np.ndarray]:
    checked = [np.ascontiguousarray(frame) for frame in frames]
    if any(frame.dtype != np.uint8 or frame.ndim != 3 or frame.shape[2] != 3 or not frame.size for frame in checked):
        raise ScmmError("frames must be a list of RGB arrays of uint8, each height × width × 3.")
    return checked
