import pytest

from scmm.pipeline.formats.subtitles import read_subtitles
from scmm.pipeline.prediction.answers import Prediction
from scmm.pipeline.prediction.outputs import write_output

TURNS = [("Speaker 1", "No"), ("Speaker 1", "No no"), ("Ann", "No no no"), ("Ann", ""), ("", "[laughs] Yes")]


@pytest.mark.parametrize("suffix", [".srt", ".vtt"])
@pytest.mark.parametrize("labels", [{"emotion": "joy"}, {"valence": -1.5e-7, "tags": ()}])
def test_they_are_read_back_as_they_were_written(tmp_path, suffix, labels):
    shares = {"emotion": {"joy": 0.8}, "valence": {}, "tags": {"a": 0.1}}
    answers = [Prediction("", "a.mp4", n, n + 1, *turn, labels, shares, ()) for n, turn in enumerate(TURNS)]
    write_output(path := (tmp_path / "a").with_suffix(suffix), answers, tmp_path / "a.mp4")
    assert [(cue.speaker, cue.text) for cue in read_subtitles(path, without_answers=True)] == TURNS


def test_another_bracket_is_no_answer(tmp_path):
    (tmp_path / "a.srt").write_text(f"1\n00:00:01,000 --> 00:00:02,000\n[{'1' * 60} dogs] hi\n")
    assert read_subtitles(tmp_path / "a.srt", without_answers=True) == read_subtitles(tmp_path / "a.srt")
