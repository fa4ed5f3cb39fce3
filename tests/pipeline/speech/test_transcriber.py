"""On a language of tones. test_whisper.py has the real Whisper."""

import numpy as np
from scipy.io import wavfile

from scmm.pipeline.speech.transcriber import Transcriber
from tests.tone_speech import spoken


class Loudness:
    def speech(self, waveform):
        loud = np.flatnonzero(np.abs(waveform) > 0.1) / 16_000
        return [(loud[0], loud[-1])] if len(loud) else []


def test_words_after_damaged_sound_keep_their_times(tmp_path, tone_whisper, monkeypatch, capsys):
    monkeypatch.setattr("scmm.pipeline.speech.transcriber.VoiceDetector", Loudness)
    sound = np.concatenate([np.zeros(62 * 16_000), spoken("coffee table .")]).astype(np.float32)
    sound[45 * 16_000] = np.nan
    wavfile.write(tmp_path / "talk.wav", 16_000, sound)
    (cue,) = Transcriber("tiny", "en").transcribe([tmp_path / "talk.wav"], lambda *_: None)[0].cues
    assert (cue.text, round(cue.start, 1)) == ("coffee table", 62.1)
    assert "no usable sound from 30 s to 60 s" in capsys.readouterr().out
