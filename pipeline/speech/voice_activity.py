"""Where a waveform has speech, by Silero's voice activity detector."""

import numpy as np

from scmm.pipeline.speech.words import RATE, Interval

_SILENCE = 1e-3  # a waveform that never gets louder is not worth a pass
# In seconds. The onset of a tone passes for speech for a moment, and "Hey!" lasts about 0.25 s.
_SHORTEST_SPEECH, _LONGEST_PAUSE = 0.2, 3.0


class VoiceDetector:
    def __init__(self) -> None:
        import torch

        import scmm.extractors.acceleration.engine  # noqa: F401 - first, since it turns ONNX Runtime's telemetry off

        threads = torch.get_num_threads()
        import silero_vad

        torch.set_num_threads(threads)  # that import sets it to 1 for the whole process
        self.model = silero_vad.load_silero_vad(sequence=True)  # ONNX: the default needs TorchScript, which is gone

    def speech(self, waveform: np.ndarray) -> list[Interval]:
        from silero_vad import get_speech_timestamps_sequence

        if np.abs(waveform).max(initial=0) < _SILENCE:
            return []
        found = get_speech_timestamps_sequence(waveform, self.model, min_speech_duration_ms=0, speech_pad_ms=0)
        return [(one["start"] / RATE, one["end"] / RATE) for one in found]


def stretches_of(speech: list[Interval], seconds: float) -> list[Interval]:
    """Each stretch of speech without a long pause, in a waveform of this length."""
    groups: list[list[Interval]] = []
    for start, end in speech:
        if not groups or start - groups[-1][-1][1] > _LONGEST_PAUSE:
            groups.append([])
        groups[-1].append((start, end))
    shortest = min(_SHORTEST_SPEECH, seconds / 3)  # a clip may be cut close around one word
    return [(group[0][0], group[-1][1]) for group in groups if any(end - start > shortest for start, end in group)]
