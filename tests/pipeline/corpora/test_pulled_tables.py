"""A clone has a corpus's tables and the pulled manifest, but not the media."""

from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from scmm import ScmmError
from scmm.pipeline.artifacts.folders import WORKSPACE
from scmm.pipeline.artifacts.manifest import write_manifest
from scmm.pipeline.corpora import pulled
from scmm.pipeline.corpora.corpus import SOUND_SUFFIXES, VIDEO_SUFFIXES
from tests.pipeline.corpora.generated_cmma import generate_cmma
from tests.pipeline.corpora.test_subtitled_recordings import write_cues
from tests.pipeline.formats.samples import iemocap, mosei, write_text
from tests.workspace import write_table

TABLE = """id,split,text,emotion,media,start,end,channel,crop
a,train,One,joy,film.mp4,1.5,2.5,1,"0,0,0.5,1"
b,train,Two,fear,sound.wav,,,,
c,dev,Three,joy,lost.mp4,,,,
d,dev,Four,fear,film.mp4,9,8,,
e,test,Five,joy,,,,,
f,test,Six,fear,film.mp4,4.5,5.5,,
"""
ROOT = Path("corpus")


@pytest.fixture(autouse=True)
def _every_file_lasts_a_minute(monkeypatch):
    monkeypatch.setattr("scmm.pipeline.corpora.durations._measured", lambda paths: ((path, 60.0) for path in paths))


def with_media(root, *names):
    for name in names:
        write_text(root / name, name)


def table(workspace, text=TABLE):
    write_text(ROOT / "utterances.csv", text)
    with_media(ROOT, "film.mp4", "sound.wav")
    workspace.set({"corpus": {"format": "table", "root": "corpus"}})
    return ROOT


def corrected(workspace):
    write_text(Path("fixes.csv"), "id,media,start,end,mask\nf,film.mp4,6,7,\nb,,,,audio\n")
    return table(workspace.set({"corpus.corrections": "fixes.csv"}))


def other_time_columns(workspace):
    rows = [f"{split},joy,{split}.mp4,1.5,2.5" for split in ("train", "dev", "test")]
    with_media(ROOT, "train.mp4", "dev.mp4", "test.mp4", "more.mp4")
    return table(workspace, "\n".join(["split,emotion,media,start_time,end_time", *rows, "train,fear,more.mp4,3,4"]))


def meld(workspace):
    for split in ("train", "dev", "test"):
        cells = {"Utterance": "Hi", "Speaker": "Ann", "Sentiment": "neutral", "Dialogue_ID": 0}
        times = {"StartTime": "0:00:01,500", "EndTime": "0:00:02,500"}
        rows = [cells | times | {"Emotion": name, "Utterance_ID": turn} for turn, name in enumerate(("joy", "fear"))]
        write_table(ROOT / f"{split}_sent_emo.csv", rows)
        with_media(ROOT, f"{split}/dia0_utt0.mp4")
    workspace.set({"corpus.root": "corpus"})
    return ROOT


def cmma(workspace):
    generate_cmma(ROOT, media=None)
    with_media(ROOT, "C_1.mp4", "C_2_U_1.wav")
    workspace.set({"corpus": {"format": "cmma", "root": "corpus"}})
    return ROOT


def subtitles(workspace):
    splits = ("train", "dev", "test")
    for split in splits:
        write_cues(ROOT / f"{split}.srt")
    rows = [f"{split},{cue},{split},{name},1" for split in splits for cue, name in ((1, "joy"), (2, "fear"))]
    write_text(ROOT / "labels.csv", "\n".join(["recording,cue,split,emotion,channel", *rows, ""]))
    with_media(ROOT, "train.mkv", "dev.wav")
    workspace.set({"corpus": {"format": "subtitles", "root": "corpus"}})
    return ROOT


def acted(workspace):
    with_media(root := iemocap(workspace), "DivX/Ses01F_impro01.avi", "Ses01F_impro01/Ses01F_impro01_F000.wav")
    return root


def vlogs(workspace):
    with_media(root := mosei(workspace.set({"train.tasks": ["sentiment"]})), "xyz.mp4")
    return root


# Each with whether a manifest's clips show it, which is all that those of earlier releases hold.
EDITS = [
    (table, "utterances.csv", "film.mp4,1.5", "other.mp4,1.5", True),
    (table, "utterances.csv", "1.5,2.5", "1.5,2.6", True),
    (table, "utterances.csv", "2.5,1,", "2.5,2,", True),
    (table, "utterances.csv", "0,0,0.5,1", "0.5,0,0.5,1", True),
    (table, "utterances.csv", "sound.wav", "", True),
    (table, "utterances.csv", "lost.mp4", "film.mp4", True),
    (table, "utterances.csv", "Five,joy,", "Five,joy,film.mp4", True),
    (table, "utterances.csv", "9,8", "7,8", False),
    (corrected, "utterances.csv", "1.5,2.5", "1.5,2.6", True),
    (corrected, "utterances.csv", "4.5,5.5,", "4.5,5.5,1", False),
    (other_time_columns, "utterances.csv", "3,4", "3,5", True),
    (other_time_columns, "utterances.csv", "more.mp4", "less.mp4", True),
    (meld, "dev_sent_emo.csv", "02,500", "03,500", False),
    (cmma, "train.csv", "00,800", "00,900", True),
    (subtitles, "dev.srt", "12.000", "13.000", True),
    (subtitles, "labels.csv", ",1\n", ",2\n", True),
    (acted, "Session1/dialog/EmoEvaluation/Ses01F_impro01.txt", "1.9000", "1.8000", True),
    (vlogs, "Raw/Transcript/Segmented/Combined/xyz.txt", "5.5", "5.9", True),
]


@pytest.mark.slow
@pytest.mark.parametrize(("make", "name", "old", "new", "clips_show_it"), EDITS)
def test_an_edit_is_refused(workspace, monkeypatch, make, name, old, new, clips_show_it):
    root = make(workspace)
    workspace.set({"audio.extractor": "plugin", "text.extractor": "none"}).run("prepare")
    outputs = {file.as_posix(): file for file in (WORKSPACE.manifest, WORKSPACE.problems("corpus"))}
    record = SimpleNamespace(config=workspace.config, outputs=outputs)
    monkeypatch.setattr(pulled, "_records", lambda stage: [record])
    Path("dvc.lock").touch()
    for file in [file for file in root.rglob("*") if file.suffix in SOUND_SUFFIXES + VIDEO_SUFFIXES]:
        file.unlink()
    original, manifest = (root / name).read_bytes(), workspace.manifest
    for one in (manifest, replace(manifest, stated_media=""))[: 1 + clips_show_it]:
        write_manifest(WORKSPACE.manifest, one)
        (root / name).write_bytes(original)
        assert pulled.pulled_manifest(workspace.config) is record
        (root / name).write_bytes(original.replace(old.encode(), new.encode()))
        with pytest.raises(ScmmError, match="differ from the pulled manifest"):
            pulled.pulled_manifest(workspace.config)
