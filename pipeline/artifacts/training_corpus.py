"""What a model was trained on, which each of its outputs says."""

from dataclasses import dataclass

TRAINED_ON_DEMO = "The model was trained on the synthetic demo, so its answers mean nothing for real speech or video."
TRAINED_ON_UNKNOWN = "The model's folder does not say what it was trained on."


@dataclass(frozen=True)
class TrainingCorpus:
    name: str  # of its folder or archive, without the path
    rows: int  # in train; under cross-validation, in the first fold's
    synthetic: bool

    @property
    def sentence(self) -> str:
        if self.synthetic:
            return TRAINED_ON_DEMO
        return f"The model was trained on {self.rows:,} utterances of {self.name}."
