"""Whisper on the clips of one of MELD's splits joined end to end, beside transformers' own in float32.

python -m benchmarks.recognition MELD_FOLDER [--split dev] [--whisper MODEL]
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import jiwer

from benchmarks.measuring import measure
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus
from scmm.pipeline.speech.whisper import DEFAULT_MODEL
from scmm.pipeline.storage.files import remove
from tests.media import write_media

_PLAIN = """
import sys
from pathlib import Path
import soundfile
from transformers import pipeline
from scmm.pipeline.speech.whisper import locate_whisper
hear = pipeline("automatic-speech-recognition", str(locate_whisper(sys.argv[1])), dtype="float32")
heard = hear(soundfile.read("joined.wav", dtype="float32")[0], return_timestamps=True, num_beams=1)
Path("heard.txt").write_text(heard["text"])
"""
_SCMM = """
import sys
from pathlib import Path
from scmm.pipeline.speech.transcriber import Transcriber
cues = Transcriber(sys.argv[1], None).transcribe([Path("joined.wav")], lambda *_: None)[0].cues
Path("heard.txt").write_text(" ".join(cue.text for cue in cues))
"""


def word_errors(said: list[str], heard: list[str]) -> jiwer.WordOutput:
    """Without case and punctuation."""
    return jiwer.process_words(
        *(
            [" ".join(re.findall(r"[\w']+", text.lower().replace("’", "'"))) for text in texts]
            for texts in (said, heard)
        )
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meld", type=Path)
    parser.add_argument("--whisper", default=DEFAULT_MODEL)
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    options = parser.parse_args()
    corpus = read_corpus(CorpusSection(), options.meld, ())
    rows = [row for row in corpus.utterances if row.split == options.split and row.clips]
    sound = joined_sound([(options.meld / row.clips["audio"].file, Span()) for row in rows], 16_000)
    with tempfile.TemporaryDirectory() as name:
        write_media((folder := Path(name)) / "joined.wav", sound=sound)
        first = 0.0
        for label, script in (
            ("transformers", _PLAIN),
            ("scmm, with the one conversion of the weights", _SCMM),
            ("scmm", _SCMM),
            ("scmm, cached", _SCMM),
        ):
            if label == "scmm":
                remove(folder / "cache/v1/speech")
            command = [sys.executable, "-c", script, options.whisper]
            cost = measure(command, folder, SCMM_CACHE=str(folder / "cache"))
            rate = word_errors([" ".join(row.text for row in rows)], [(folder / "heard.txt").read_text()]).wer
            first = first or cost.seconds
            spent = f"{cost.seconds:.1f} s for {len(sound) / 16_000:.0f} s, {first / cost.seconds:.2f}×"
            print(f"{label}: {spent}, word error rate {rate:.1%}, {cost.peak_bytes / 1e9:.2f} GB.", flush=True)


if __name__ == "__main__":
    main()
