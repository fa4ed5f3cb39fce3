import shutil
from collections import Counter

import pyarrow.parquet as pq
import pytest

from scmm import ScmmError
from tests.media import clock_frames, write_media
from tests.workspace import NO_MEDIA, read_csv, write_table


@pytest.fixture
def corpus(workspace, small_demo):
    root = shutil.copytree(small_demo, workspace.root / "meld")
    workspace.set({"corpus.root": "meld"})
    return root


@pytest.mark.slow
def test_the_official_tables(workspace, shared):
    workspace.set({"corpus.root": str(shared / "meld-labels"), **NO_MEDIA}).run("prepare")
    table = pq.read_table(workspace.folders.manifest).to_pydict()
    assert Counter(table["split"]) == {"train": 9989, "dev": 1109, "test": 2610}
    assert len(set(table["id"])) == 13_708 and len(set(table["dialogue"])) == 1038 + 114 + 280
    assert table["text"][:9989] == [
        row["Utterance"].strip() for row in read_csv(shared / "meld-labels/train_sent_emo.csv")
    ]


@pytest.mark.slow
def test_asking_for_a_modality_that_no_utterance_has(workspace, shared):
    with pytest.raises(ScmmError, match=r"No utterance in .* has audio or video.*audio.extractor and video.extractor"):
        workspace.set({"corpus.root": str(shared / "meld-labels")}).run("prepare")


@pytest.mark.slow
def test_the_sample_runs_with_its_two_unusable_clips_masked(workspace, shared):
    workspace.set({"corpus.root": str(shared / "meld-sample"), "video.fps": 0.1}).run()
    problems = read_csv(workspace.folders.results / "problems.csv")
    broken = ("train/dia125_utt3", "dev/dia110_utt7")
    assert {(line["id"], line["modality"]) for line in problems} == {
        (id, m) for id in broken for m in ("audio", "video")
    }
    assert (~workspace.features("video").present).sum() == 2
    assert [workspace.metrics[split]["emotion"]["support"] for split in ("dev", "test")] == [82, 52]


@pytest.mark.slow
def test_the_2019_table_gives_the_current_text(workspace, shared):
    root = workspace.root / "meld"
    root.mkdir()
    for table in ("train_sent_emo.csv", "2019/dev_sent_emo.csv", "test_sent_emo.csv"):
        shutil.copy(shared / "meld-labels" / table, root)
    rows = workspace.set({"corpus.root": "meld", **NO_MEDIA}).run("prepare").manifest.utterances
    current = read_csv(shared / "meld-labels/dev_sent_emo.csv")
    assert [row.text for row in rows if row.split == "dev"] == [row["Utterance"].strip() for row in current]


def test_an_unknown_label_is_refused_with_its_row(workspace, corpus):
    rows = read_csv(corpus / "dev_sent_emo.csv")
    rows[3]["Emotion"] = "joyful"
    write_table(corpus / "dev_sent_emo.csv", rows)
    with pytest.raises(ScmmError, match=r'dev_sent_emo.csv, row 5: emotion is "joyful".*anger, disgust, fear, joy'):
        workspace.run("prepare")


def test_the_twin_whose_length_fits_the_row_is_chosen_and_stubs_are_not(workspace, corpus, capsys):
    rows = read_csv(corpus / "test_sent_emo.csv")
    write_table(
        corpus / "test_sent_emo.csv", [row | {"StartTime": "0:36:59,425", "EndTime": "00:37:01,425"} for row in rows]
    )
    folder = corpus / "output_repeated_splits_test"
    for name, seconds in {
        "dia0_utt0": 9,
        "final_videos_testdia0_utt0": 2,
        "dia0_utt1": 2,
        "final_videos_testdia0_utt1": 5,
    }.items():
        write_media(folder / f"{name}.mp4", clock_frames(seconds))
    write_media(folder / "dia999_utt0.mp4", clock_frames(1))
    (folder / "._dia0_utt2.mp4").write_bytes(b"\0\5\x16\7")
    found = workspace.run("prepare").rows
    files = [found[f"test/dia0_utt{turn}"].clips["video"].file.partition("/")[2] for turn in range(3)]
    assert files == ["final_videos_testdia0_utt0.mp4", "dia0_utt1.mp4", "dia0_utt2.mp4"]
    assert "Clips with no row, which are left out: test/dia999_utt0." in capsys.readouterr().out


def test_a_split_that_is_still_packed_is_named(workspace, corpus, capsys):
    shutil.rmtree(corpus / "dev_splits_complete")
    for split in ("train", "dev"):
        (corpus / f"{split}.tar.gz").touch()
    workspace.run("prepare")
    assert "Still packed: dev.tar.gz. Unpack" in capsys.readouterr().out


def test_the_manifest_is_the_same_bytes_wherever_the_corpus_lies(workspace, corpus):
    before = workspace.run("prepare").folders.manifest.read_bytes()
    corpus.rename(workspace.root / "elsewhere")
    assert workspace.set({"corpus.root": "elsewhere"}).run("prepare").folders.manifest.read_bytes() == before


def test_a_season_is_one_group_however_its_number_was_saved(workspace, corpus):
    for split, season in {"train": "4", "dev": "4.0", "test": "４"}.items():
        table = corpus / f"{split}_sent_emo.csv"
        write_table(table, [row | {"Season": season} for row in read_csv(table)])
    assert {row.extra["season"] for row in workspace.run("prepare").manifest.utterances} == {"4"}
