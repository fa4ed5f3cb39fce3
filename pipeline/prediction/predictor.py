"""`scmm.Predictor`: a trained model, for recordings and for live conversations."""

import os
import sys
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import redirect_stdout
from functools import lru_cache, partial
from pathlib import Path

from scmm.pipeline.artifacts.manifest import Problem, Utterance
from scmm.pipeline.artifacts.published import is_on_hub, locate_model
from scmm.pipeline.extraction.inputs import UNKNOWN_TOKENS
from scmm.pipeline.prediction.answers import Ensemble, Prediction
from scmm.pipeline.prediction.diarization import Diarizer
from scmm.pipeline.prediction.labeller import Labeller, stamps_of
from scmm.pipeline.prediction.online import Conversation
from scmm.pipeline.prediction.utterances import read_utterances
from scmm.pipeline.runtime.console import say, some
from scmm.pipeline.speech.transcriber import Transcriber
from scmm.pipeline.speech.voices import VoiceReader
from scmm.pipeline.speech.whisper import DEFAULT_MODEL
from scmm.pipeline.training.centring import centring_caveats


class Predictor:
    """Labels new media with the very extractors, preprocessing and statistics that trained a model folder.

    `model` is a folder, or hf://USER/NAME[@REVISION]. A downloaded one runs its plugins only with `trust_code`.
    It loads each extractor when it is first needed, and keeps it for later calls.
    """

    def __init__(self, model: str | os.PathLike[str], *, trust_code: bool = False) -> None:
        model = model if is_on_hub(model) else Path(model).expanduser().absolute()
        self._locate = partial(locate_model, model, trust_code)
        self._transcriber, self._voices = lru_cache(1)(Transcriber), VoiceReader()
        self._load()

    def _load(self) -> None:
        with redirect_stdout(sys.stderr):
            self._labeller = Labeller(self._locate())

    def _current(self) -> Labeller:
        """A folder that was trained anew is read anew, or its parts would mix with those that are loaded."""
        if self._labeller.stamps != stamps_of(self._labeller.model.folder):
            self._load()
        return self._labeller

    @property
    def classes(self) -> dict[str, tuple[str, ...]]:
        """By task. A continuous one has none."""
        return dict(self._labeller.blueprint.classes)

    def predict(
        self,
        media: str | os.PathLike[str],
        transcript: str | os.PathLike[str] | None = None,
        *,
        whisper: str = DEFAULT_MODEL,
        language: str | None = None,
        speakers: int | str | os.PathLike[str] | None = None,
        columns: Mapping[str, str | Sequence[str] | None] | None = None,
    ) -> list[Prediction]:
        """For each utterance of a recording, a folder of clips or a table. Progress goes to standard error.

        `transcript` is an .srt, a .vtt or a table. Without one, the model `whisper` finds the utterances.
        `speakers` is "auto", their number or an RTTM file. Those utterances are then one speaker's sentences.
        `columns` maps a table's own headers, as `corpus.columns` does.
        """
        media, labeller = Path(media).expanduser().absolute(), self._current()
        blueprint, root = labeller.blueprint, media if media.is_dir() else media.parent
        text = labeller.specs_of("text")
        listener = partial(self._transcriber, whisper, language) if text or media != root else None
        with redirect_stdout(sys.stderr):
            diarizer = None if speakers is None else Diarizer.of(speakers, media, self._voices)
            transcript = Path(transcript).expanduser() if transcript else None
            rows = read_utterances(media, transcript, listener, diarizer, columns)
            if text:
                _tell_of_text(rows, any(getattr(spec.options, "speakers", False) for spec in text))
            found = labeller.label(rows, blueprint.classes, root)
            _tell(found.problems)
            for caveat in centring_caveats(found.manifest, ["test"])[1:] if blueprint.settings.centre_by else ():
                say(caveat)
        ensemble = Ensemble(found.predictions, labeller.model.trained_on)
        return [ensemble.answer(row, number, found.present) for number, row in enumerate(rows)]

    def online(self) -> Conversation:
        """A new live conversation. The model must have been trained with `train.causal: true`."""
        return Conversation(self._current())


def _tell_of_text(rows: list[Utterance], reads_names: bool) -> None:
    others = dict.fromkeys(name for row in rows for name in row.extra if name not in ("id", "media", "start", "end"))
    if wordless := sum(not row.text for row in rows):
        where = ' A table gives it in the column "text"' + f", and not in {', '.join(others)}" * bool(others) + "."
        say(f"No text for {wordless:,} of the utterances." + where * (wordless == len(rows)))
    elif reads_names and not any(row.speaker for row in rows):
        say("The text extractor reads speakers' names, and the input has none. Expect a lower score than on dev.")


def _tell(problems: list[Problem]) -> None:
    if unknown := list(dict.fromkeys(problem.id for problem in problems if problem.modality == UNKNOWN_TOKENS)):
        say(f"The tokenizer does not know all of the text of {some(unknown)}.")
    causes = Counter((problem.modality, problem.cause) for problem in problems if problem.modality != UNKNOWN_TOKENS)
    for (modality, cause), count in causes.most_common(10):
        say(f"No {modality} for {count:,} of the utterances: {cause}.")
    if len(causes) > 10:
        say(f"{len(causes) - 10:,} more inputs were unusable. Each answer lists the modalities that it had.")
