import shutil

import pytest

from tests.pipeline.audit.conftest import audit, lines_of
from tests.workspace import read_csv

pytestmark = pytest.mark.slow


def test_whisper_finds_exchanged_texts_in_a_dialogue_of_meld(workspace, shared):
    sample, corpus = shared / "meld-sample", workspace.root / "corpus"
    corpus.mkdir()
    table = [row for row in read_csv(sample / "train_sent_emo.csv") if row["Dialogue_ID"] == "47"]
    rows = [
        {"id": number, "dialogue": 0, "split": "train", "text": row["Utterance"], "emotion": "ab"[number % 2]}
        | {"audio": shutil.copy(sample / f"train_splits/dia47_utt{number}.mp4", corpus)}
        for number, row in enumerate(table[:8])
    ]
    rows[0]["text"], rows[5]["text"] = rows[5]["text"], rows[0]["text"]
    others = [{"id": split, "dialogue": split, "split": split, "emotion": "a"} for split in ("dev", "test")]
    workspace.table(rows + others, {"video.extractor": "none"})
    audit("--whisper", "openai/whisper-tiny")
    verdicts = [line["verdict"] for line in lines_of(workspace).values()]
    assert [number for number, verdict in enumerate(verdicts) if verdict == "mismatch"] == [0, 5]
    assert verdicts.count("match") >= 4  # of the other six, some of which the smallest Whisper cannot make out
