"""The whole command, on a language of tones. test_real_audit.py has the real Whisper."""

import shutil

import numpy as np
import pytest

from scmm.extractors.media.sound import decode_sound
from scmm.extractors.media.span import Span
from scmm.pipeline.cli import main
from tests.media import moving_frames, write_media
from tests.pipeline.audit.conftest import audit, lines_of
from tests.tone_speech import WORDS, spoken
from tests.workspace import read_csv


def verdicts(workspace):
    return {name: line["verdict"] for name, line in lines_of(workspace).items()}


def findings(workspace):
    return {(line["id"], line["finding"]): line["cause"] for line in read_csv(workspace.root / "audit/findings.csv")}


@pytest.mark.slow
def test_each_fault_gets_its_verdict_and_a_second_audit_hears_and_decodes_nothing(clips, tone_whisper, capsys):
    audit()
    lines = lines_of(clips)
    assert {name: (line["verdict"], line["cause"]) for name, line in lines.items() if line["verdict"] != "match"} == {
        "cut": ("mismatch", "its words are nearby, outside the clip"),
        "faint": ("unsure", "its few words were not made out"),
        "other": ("mismatch", "other words were heard"),
        "silent": ("mismatch", "the clip is silent"),
        "wordless": ("unsure", "the row has no words to listen for"),
    }
    assert (lines["other"]["heard"], lines["chinese"]["heard"]) == ("coffee table guitar monkey", "我們今天去北京吃飯")
    assert lines["good"]["labelled_by"] == "model-labelled: openai/whisper-small"
    assert set(findings(clips)) == {
        ("good", "frozen"),
        ("silent", "silent"),
        ("faint", "conflict"),
        ("dev", "conflict"),
    }
    assert read_csv(clips.root / "audit/shared-speakers.csv") == [
        {"speaker": "Ann", "train": "1", "dev": "1", "test": "0"}
    ]
    assert "10 rows: 5 match, 2 unsure, 3 mismatch. These verdicts are model-labelled" in capsys.readouterr().out

    tone_whisper.heard.clear()
    shutil.rmtree(clips.root / "audit")
    audit()
    counts = [line for line in capsys.readouterr().out.splitlines() if "cached" in line]
    assert lines_of(clips) == lines and not tone_whisper.heard
    assert counts and all(line.endswith(" 0 to compute.") for line in counts)


@pytest.mark.slow
def test_the_repair_mends_the_row_and_its_table_is_never_overwritten(clips, capsys):
    audit()
    table = clips.root / "audit/corrections.csv"
    pieces = [(line["id"], line["media"], float(line["start"]), float(line["end"])) for line in read_csv(table)]
    assert [piece[:2] for piece in pieces] == [("cut", "host #1.webm"), ("cut", "cut #1.webm")]
    np.testing.assert_allclose([piece[2:] for piece in pieces], [(0.85, 1.7), (0, 0.65)], atol=0.03)

    proposed = table.read_bytes()
    clips.set({"corpus.corrections": "audit/corrections.csv"})
    audit()
    assert (verdicts(clips)["cut"], lines_of(clips)["cut"]["heard"]) == ("match", "women love babies")
    assert table.read_bytes() == proposed == table.with_name("corrections-2.csv").read_bytes()

    table.write_bytes(edited := proposed + b"other,,,,,,both\n")
    clips.set({"corpus.corrections": None})
    audit()
    assert table.read_bytes() == edited and table.with_name("corrections-2.csv").read_bytes() == proposed
    assert "corrections-2.csv proposes repairs for 1 rows" in capsys.readouterr().out


@pytest.mark.slow
def test_in_a_long_recording_the_words_are_found_nearby_and_the_picture_moves_with_them(workspace, tone_whisper):
    texts = [" ".join(np.random.default_rng(seed).choice(WORDS[:34], 5, False)) for seed in range(24)]
    write_media(workspace.root / "corpus/talk.flac", sound=np.append(spoken(" . ".join(texts)), np.zeros(16_000 * 120)))
    write_media(workspace.root / "corpus/talk.mp4", moving_frames(75))
    rows = [
        {"id": n, "split": ("train", "dev", "test")[n // 8], "dialogue": n // 8, "text": text, "emotion": "ab"[n % 2]}
        | {"audio": "talk.flac", "video": "talk.mp4", "start": start, "end": start + 2.1}
        for n, text in enumerate(texts)
        for start in [3 * n + 8 * (n == 15)]
    ]
    workspace.table(rows, {})
    audit()
    assert [name for name, verdict in verdicts(workspace).items() if verdict != "match"] == ["15"]
    lines = read_csv(workspace.root / "audit/corrections.csv")
    assert [(line["audio"], line["video"]) for line in lines] == [("talk.flac", ""), ("", "talk.mp4")]
    np.testing.assert_allclose(
        [(float(line["start"]), float(line["end"])) for line in lines], [(44.95, 47.25)] * 2, atol=0.05
    )
    assert sum(tone_whisper.heard) < 120  # not the two minutes that no row is near


def test_no_row_is_moved_to_a_far_oh_to_another_channel_or_out_of_its_mask(workspace, tone_whisper):
    left = spoken("no . . . . . oh . coffee table guitar monkey . women love babies quick . . .")
    write_media(workspace.root / "corpus/talk.wav", sound=[left, np.zeros_like(left)])
    turns = {
        "oh": ("Oh!", 0, 0.8, "left"),
        "other channel": ("Coffee, table, guitar, monkey.", 12.5, 14, "right"),
        "masked": ("Women love babies, quick.", 9.8, 11.6, "left"),
        "host": ("Turkey!", 12, 13, "left"),
    }
    rows = [
        dict(zip(("text", "start", "end", "channel"), cells, strict=True)) | {"id": name, "media": "talk.wav"}
        for name, cells in turns.items()
    ]
    rows = [row | {"dialogue": 0, "split": "train", "emotion": "ab"[n % 2]} for n, row in enumerate(rows)]
    rows += [{"id": split, "dialogue": split, "split": split, "emotion": "a"} for split in ("dev", "test")]
    (workspace.root / "fix.csv").write_text("id,mask\nmasked,audio\n")
    workspace.table(rows, {"video.extractor": "none", "corpus.corrections": "fix.csv"})
    audit()
    causes = [lines_of(workspace)[name]["cause"] for name in ("oh", "other channel", "masked")]
    assert causes == ["its few words were not made out", "the clip is silent", "its sound is masked"]
    proposed = read_csv(workspace.root / "audit/corrections.csv")
    assert [{column: cell for column, cell in line.items() if cell} for line in proposed] == [
        {"id": "masked", "mask": "audio"}
    ]


@pytest.mark.slow
def test_a_copy_in_another_split_is_found_in_any_encoding(workspace, tone_whisper):
    corpus, sound = workspace.root / "corpus", spoken("coffee table guitar monkey")
    write_media(corpus / "a.wav", sound=sound), write_media(corpus / "a.mp3", sound=0.5 * sound)
    (
        write_media(corpus / "b.wav", sound=spoken("monkey guitar table coffee")),
        write_media(corpus / "c.wav", sound=spoken("oh")),
    )
    shutil.copy(corpus / "c.wav", corpus / "copy.wav"), (corpus / "broken.wav").write_text("no sound")
    splits = {"a.wav": "train", "c.wav": "train", "a.mp3": "test", "b.wav": "test", "copy.wav": "dev"}
    splits |= {"broken.wav": "dev", "absent.wav": "dev"}
    rows = [
        {"id": file, "media": file, "split": split, "text": file, "emotion": "ab"[n % 2]}
        for n, (file, split) in enumerate(splits.items())
    ]
    workspace.table(rows, {"video.extractor": "none"})
    audit()
    found = findings(workspace)
    assert {name: cause for (name, kind), cause in found.items() if kind == "duplicate"} == {
        "a.wav": "it sounds the same as a.mp3, in test",
        "a.mp3": "it sounds the same as a.wav, in train",
        "c.wav": "it has the same media as copy.wav, in dev",
        "copy.wav": "it has the same media as c.wav, in train",
    }
    assert {name for name, kind in found if kind == "unusable"} == {"broken.wav", "absent.wav"}
    assert verdicts(workspace)["broken.wav"] == verdicts(workspace)["absent.wav"] == "unsure"


def test_a_corpus_without_media_is_audited_for_the_rest(workspace, tone_whisper, capsys):
    rows = [
        {"split": split, "text": "=1+1", "emotion": emotion} for split in ("train", "dev", "test") for emotion in "ab"
    ]
    workspace.table(rows)
    audit()
    assert set(verdicts(workspace).values()) == {"unsure"} and not tone_whisper.heard
    assert set(findings(workspace).values()) == {"emotion: a ×3, b ×3"}
    assert {line["text"] for line in lines_of(workspace).values()} == {"'=1+1"}


@pytest.mark.slow
def test_a_preview_is_the_sound_that_the_extractor_gets_and_stale_ones_go(clips):
    previews = clips.root / "audit/previews"
    previews.mkdir(parents=True), (previews / f"{'0' * 32}.mp3").touch(), (previews / "mine.txt").touch()
    audit()
    assert sorted(file.suffix for file in previews.iterdir()) == [".jpg"] * 11 + [".mp3"] * 11 + [".txt"]
    lengths = [len(next(decode_sound(file, [Span()], 16_000))[1]) / 16_000 for file in previews.glob("*.mp3")]
    assert max(lengths) == pytest.approx(3.7, abs=0.1)


def test_mistakes_are_named(workspace, capsys):
    assert main(["audit"]) == 1 and "no params.yaml" in capsys.readouterr().err
    workspace.set({"corpus.root": "absent"})
    assert main(["audit"]) == 1 and "does not exist" in capsys.readouterr().err
    assert not (workspace.root / "audit").exists()
