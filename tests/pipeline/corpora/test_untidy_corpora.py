"""Accents, times under other headers, and media that is of the wrong length or in both train and test."""

import json
import os
import signal
import sys
import unicodedata

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.media import container
from scmm.pipeline.cli import main
from scmm.pipeline.corpora import durations
from tests.media import tone, write_media
from tests.pipeline.corpora.generated_cmma import generate_cmma
from tests.pipeline.corpora.reading import read_corpus, read_rows
from tests.pipeline.formats.samples import precomputed, vectors
from tests.workspace import read_csv, text_rows, write_table


def nfd(text):
    return unicodedata.normalize("NFD", text)


def sounds(root, **seconds):
    for number, (name, length) in enumerate(seconds.items()):
        write_media(root / f"{name}.wav", sound=tone(300 + 10 * number, length))


def read_media(root, header, *rows, **settings):
    named = [{"split": "train", "emotion": "joy"} | dict(zip(header.split(), row, strict=True)) for row in rows]
    manifest, notes = read_rows(root, named, **settings)
    return manifest.utterances, notes


def spans(rows):
    return [(row.clips["audio"].span.start, row.clips["audio"].span.end) for row in rows]


def listed(rows, kind):
    return [number for number, row in enumerate(rows) if kind in dict(row.problems)]


def test_the_shared_cases(shared):
    def read(name):
        return read_corpus(shared.parent / "cases/tables" / name)[0]

    assert read("decomposed-accents") == read("clean")
    assert {end - start for start, end in spans(read("time-headers").utterances)} == {1}
    refusals = {"one-row-in-latin1": "row 32", "stray-quotes": "quote", "short-row": "row 11", "two-sheets": "More"}
    for name, message in refusals.items():
        with pytest.raises(ScmmError, match=message):
            read(name)


def test_decomposed_accents_in_cells_headers_settings_and_on_disk(tmp_path):
    files = [f"{nfd('é')}/ü.wav", f"à/{nfd('ü')}é.wav"]
    for file in files:
        (tmp_path / file).parent.mkdir()
        (tmp_path / file).write_text(file)
    rows = [
        {"split": "train", "speaker": "Zoë", "media": "é/ü.wav", nfd("Émotion"): "Ärger"},
        {"split": "dev", "speaker": nfd("Zoë"), "media": nfd("à/üé.wav"), nfd("Émotion"): nfd("Ärger")},
    ]
    found = read_rows(tmp_path, rows, tasks=("émotion",), classes={nfd("émotion"): [nfd("Ärger")]})[0].utterances
    assert [(row.speaker, row.labels, row.clips["audio"].file) for row in found] == [
        ("Zoë", {"émotion": "ärger"}, file) for file in files
    ]


def test_decomposed_ids_join_precomputed_features(workspace):
    rows = [row | {"id": nfd(f"é{n}") if n % 2 else f"é{n}"} for n, row in enumerate(text_rows(4, 1))]
    rows[2]["emotion"] = "joy"
    np.savez("a.npz", ids=["é0", "é1", nfd("é2"), nfd("é3")], features=[[1], [2], [3], [4]])
    workspace.table(rows).set(precomputed("audio", "a.npz")).run("prepare", "extract_audio")
    assert vectors(workspace, "audio") == {"é0": [1], "é1": [2], "é2": [3], "é3": [4]}


@pytest.mark.slow
def test_a_model_with_a_decomposed_task_and_class_still_scores(workspace):
    rows = [row | {"émoi": row["emotion"].replace("anger", "ärger")} for row in text_rows()]
    workspace.table(rows).set({"train.tasks": ["émoi"]}).run()
    for name in ("model.json", "runs.json"):  # as the first release wrote them
        content = json.loads(nfd((workspace.folders.model / name).read_text()))
        if name == "model.json":
            content = {key: value for key, value in content.items() if key not in ("sha256", "checksum")}
            content["format"] = 1
        else:
            content = [run | {"text_swap": run["swaps"].get("text", 0)} for run in content]
        (workspace.folders.model / name).write_text(json.dumps(content))
    assert main(["score", "corpus", "--format", "table", "--model", "data/model", "--output", "out"]) == 0
    assert read_csv(workspace.root / "out/predictions.csv") == [
        row for row in workspace.predictions if row["split"] == "test"
    ]


def test_times_within_the_files_cut_them_and_other_columns_are_named(tmp_path):
    sounds(tmp_path, a=3, b=3)
    for second in ("a.wav", "b.wav"):
        rows, notes = read_media(tmp_path, "media Begin Stop mood", ("a.wav", 0, 1, "x"), (second, 1, 2.5, "y"))
        assert spans(rows) == [(0, 1), (1, 2.5)]
        assert "cut by begin and stop" in notes and "names them: mood." in notes


def test_an_episodes_times_leave_clips_whole_and_check_their_length(tmp_path):
    sounds(tmp_path, a=1, b=2, c=0.09)
    cells = [("a.wav", 0, 1), ("b.wav", 1, 3), ("c.wav", "0:10:00", "0:10:08")]
    rows, notes = read_media(tmp_path, "media StartTime EndTime", *cells)
    assert spans(rows) == [(None, None)] * 3 and listed(rows, "audio length") == [2]
    assert "used whole. To cut it by starttime and endtime" in notes


@pytest.mark.parametrize(
    ("header", "message"),
    [("start_time end_time", "start_time and end_time reach past the end of a.wav"), ("start_frame x", "start_frame")],
)
def test_times_that_cannot_cut_a_shared_file_are_refused(tmp_path, header, message):
    sounds(tmp_path, a=3)
    with pytest.raises(ScmmError, match=f"row 2: {message}"):
        read_media(tmp_path, f"media {header}", ("a.wav", 500, 1000), ("a.wav", 1000, 2000))


def test_a_span_far_past_the_end_is_listed_and_kept(tmp_path):
    sounds(tmp_path, a=3)
    rows, _ = read_media(tmp_path, "media start end", ("a.wav", 2, 3.4), ("a.wav", 2, 9), ("a.wav", 0, 1))
    assert listed(rows, "audio length") == [1] and spans(rows)[1] == (2, 9)


@pytest.mark.slow
def test_melds_clips_are_measured_once_and_without_av_the_second_time(tmp_path, monkeypatch):
    row = {"Utterance": "Hi", "Speaker": "Ann", "Emotion": "joy", "Sentiment": "positive", "Dialogue_ID": 0}
    for split, seconds in {"train": 8.04, "dev": 0.09, "test": 20}.items():
        times = {"Utterance_ID": 0, "StartTime": "0:36:59,425", "EndTime": "00:37:07,425"}
        write_table(tmp_path / f"{split}_sent_emo.csv", [row | times])
        sounds(tmp_path / split, dia0_utt0=seconds)
        for twin in ("dia0_utt0.mp4", "final_videos_testdia0_utt0.mp4"):
            (tmp_path / split / twin).write_text(split + twin)
        (tmp_path / split / "dia0_utt0.wav").rename(tmp_path / split / "final_videos_testdia0_utt0.wav")
    for _ in range(2):
        rows = read_corpus(tmp_path, "meld")[0].utterances
        assert listed(rows, "audio length") == [1, 2]
        assert "lasts 0.09 s, but the row's times span 8.00 s" in dict(rows[1].problems)["audio length"]
        for module in ("av", container.__name__):
            monkeypatch.setitem(sys.modules, module, None)


def test_cmmas_utterance_files_are_measured(tmp_path):
    generate_cmma(tmp_path, {"train": 1, "dev": 1, "test": 1}, media=None)
    first, second = read_corpus(tmp_path, "cmma")[0].utterances[:2]
    sounds(tmp_path, **{first.id: 0.6, second.id: 3})
    assert listed(read_corpus(tmp_path, "cmma")[0].utterances, "audio length") == [1]


def _dies_on_a(path):
    return os.kill(os.getpid(), signal.SIGKILL) if path.stem == "a" else 7.0


@pytest.mark.slow
def test_a_file_that_kills_its_reader_is_skipped_and_tried_again(tmp_path, monkeypatch):
    sounds(tmp_path, a=1, b=2)
    files = sorted(tmp_path.iterdir())
    with monkeypatch.context() as patch:
        patch.setattr(container, "duration_of", _dies_on_a)
        patch.setattr(durations, "_TIMEOUT_SECONDS", 2)
        assert durations.durations(files) == {files[0]: None, files[1]: 7}
    assert durations.durations(files) == {files[0]: 1, files[1]: 7}


def test_only_test_spans_that_overlap_train_are_leaks(tmp_path):
    sounds(tmp_path, a=10)
    (tmp_path / "copy.wav").write_bytes((tmp_path / "a.wav").read_bytes())
    train = [("train", "a.wav", 0, 5, 0), ("train", "a.wav", 1, 2, 0), ("dev", "a.wav", 6, 7, "")]
    times = [(3, 4, ""), (4.95, 8, 0), (3, 4, 1), ("", "", 0)]
    rows, _ = read_media(tmp_path, "split media start end channel", *train, *(("test", "copy.wav", *t) for t in times))
    assert listed(rows, "audio leak") == [3, 6]


@pytest.mark.slow
def test_notes_reach_the_results_only_where_the_media_is_used_and_ids_join(workspace):
    sounds(workspace.root / "corpus", a=1)
    rows = [row | {"id": f"-3g{n}", "media": "a.wav", "start": 0, "end": 8} for n, row in enumerate(text_rows(4))]
    results = workspace.table(rows, {"video.extractor": "none", "audio.max_unusable": 0}).run().folders.results
    found = [(line["modality"], line["id"]) for line in read_csv(results / "problems.csv")]
    assert sorted(found) == sorted(
        [("audio length", row["id"]) for row in rows] + [("audio leak", row["id"]) for row in rows[12:]]
    )
    assert workspace.features("audio").present.all()
    assert {line["id"] for line in workspace.predictions} == {row["id"] for row in rows[8:]}
    assert '<p class="caveat">Train has the same media as 4 of the test' in (results / "report.html").read_text()
    workspace.set({"audio.extractor": "none"}).run()
    assert read_csv(results / "problems.csv") == [] and "same media" not in (results / "report.html").read_text()
