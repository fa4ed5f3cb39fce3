"""Whisper on the clips of one of MELD's splits joined end to end, beside the first release's, which is taken from git.

python -m benchmarks.recognition MELD_FOLDER [--split dev] [--whisper MODEL]
"""

import argparse
import re
import sys
import tempfile
from pathlib import Path

import jiwer

from benchmarks.measuring import CHECKOUT, RELEASE, check_out_release, measure
from scmm.extractors.media.joining import joined_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.config.corpus_section import CorpusSection
from scmm.pipeline.corpora.assembly import read_corpus
from scmm.pipeline.speech.whisper import DEFAULT_MODEL
from scmm.pipeline.storage.files import remove
from tests.media import write_media

_SCRIPT = """
import sys
from pathlib import Path
from scmm.pipeline.{module} import Transcriber
transcriber, path = Transcriber(sys.argv[1], None), Path("joined.wav")
Path("heard.txt").write_text(" ".join(cue.text for {cues}))
"""
_RELEASED = _SCRIPT.format(module="prediction.speech", cues="cue in transcriber.cues(path)")
_PRESENT = _SCRIPT.format(
    module="speech.transcriber", cues="cue in transcriber.transcribe([path], lambda *_: None)[0].cues"
)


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
        release, first = str(check_out_release(folder / "release")), 0.0
        for label, script, source in (
            (RELEASE, _RELEASED, release),
            ("Now, with the one conversion of the weights", _PRESENT, str(CHECKOUT)),
            ("Now", _PRESENT, str(CHECKOUT)),
            ("Now, cached", _PRESENT, str(CHECKOUT)),
        ):
            if label == "Now":
                remove(folder / "cache/v1/speech")
            command = [sys.executable, "-c", script, options.whisper]
            cost = measure(command, folder, PYTHONPATH=source, SCMM_CACHE=str(folder / "cache"))
            rate = word_errors([" ".join(row.text for row in rows)], [(folder / "heard.txt").read_text()]).wer
            first = first or cost.seconds
            spent = f"{cost.seconds:.1f} s for {len(sound) / 16_000:.0f} s, {first / cost.seconds:.2f}×"
            print(f"{label}: {spent}, word error rate {rate:.1%}, {cost.peak_bytes / 1e9:.2f} GB.", flush=True)


if __name__ == "__main__":
    main()
