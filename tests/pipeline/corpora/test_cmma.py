import csv
from collections import Counter

import pytest

from scmm import ScmmError
from scmm.extractors.media import picture, sound
from scmm.extractors.media.span import Span
from tests.media import GREY_PER_SECOND
from tests.pipeline.corpora.generated_cmma import CLASSES, generate_cmma
from tests.pipeline.corpora.reading import read_corpus

SPLITS = ("train", "dev", "test")
ONE_EACH = dict.fromkeys(SPLITS, 1)
# Table 4 of the paper's supplement. The published test table has one more sarcastic row than its 446.
TABLE_4 = {
    "sentiment": {"positive": (1889, 559, 923), "neutral": (9324, 2694, 2249), "negative": (2575, 793, 789)},
    "emotion": {
        "anger": (1610, 375, 382),
        "sadness": (620, 168, 99),
        "joy": (1950, 406, 182),
        "surprise": (534, 514, 371),
        "disgust": (821, 118, 19),
        "fear": (477, 92, 43),
        "neutral": (7776, 2373, 2865),
    },
    "sarcasm": {"sarcastic": (2172, 525, 447), "none": (11616, 3521, 3514)},
    "humor": {"humor": (1368, 602, 619), "none": (12420, 3444, 3342)},
    "pride": {"pride": (537, 566, 800), "none": (13251, 3480, 3161)},
    "love": {"immediate": (46, 13, 23), "growing": (217, 32, 49), "empty": (11, 10, 10), "none": (13514, 3991, 3879)},
}


@pytest.fixture(scope="module")
def official(shared):
    return read_corpus(shared / "cmma", "cmma")


def edit(path, old, new):
    text = path.read_bytes().decode("gb18030")
    assert old in text
    path.write_bytes(text.replace(old, new, 1).encode("gb18030"))


@pytest.mark.slow
def test_the_official_sizes(official):
    rows = official[0].utterances
    assert Counter(row.split for row in rows) == {"train": 13_788, "dev": 4_046, "test": 3_961}
    assert [len({row.dialogue for row in rows if row.split == split}) for split in SPLITS] == [1_800, 600, 600]
    assert len({row.id for row in rows}) == len(rows)


@pytest.mark.slow
@pytest.mark.parametrize("task", TABLE_4)
def test_the_official_label_counts(official, task):
    manifest = official[0]
    counts = Counter((row.labels.get(task), row.split) for row in manifest.utterances)
    assert {name: tuple(counts[name, split] for split in SPLITS) for name in manifest.classes[task]} == TABLE_4[task]


@pytest.mark.slow
def test_every_corrected_official_value_is_reported_with_its_row(official, shared):
    reported = "\n".join(cause for row in official[0].utterances for _, cause in row.problems)
    odd = {"digust", "emptylove", "C_56_U_", "C_60_U_", "00:00:03,60", "00:00:17610", ">00:00:18,390"}
    found = set()
    for split in SPLITS:
        with (shared / f"cmma/{split}.csv").open(encoding="gb18030", newline="") as file:
            header, *records = csv.reader(file)
        for number, record in enumerate(records, 2):
            for column, cell in zip(header, record, strict=False):
                if cell in odd:
                    found.add(cell)
                    assert f'{split}.csv, row {number}: {column} "{cell}"' in reported
    assert found == odd
    assert reported.count("is not after its start") == 7 + 3
    assert "has a second profile" in official[1]


def test_a_generated_corpus_reads_back_whole(tmp_path):
    written = generate_cmma(tmp_path, media=None)
    manifest, notes = read_corpus(tmp_path, "cmma")
    assert manifest.classes == CLASSES
    for row, turn in zip(manifest.utterances, written, strict=True):
        for name in ("id", "split", "dialogue", "turn", "speaker", "text", "labels"):
            assert getattr(row, name) == getattr(turn, name)
        relevance = (row.extra["relevance.emotion.sentiment"], row.extra["relevance.sarcasm.humor"])
        assert tuple(map(int, relevance)) == turn.relevance
    assert manifest.utterances[4].extra["topic"] == "几个朋友在家里谈论第2件事情"
    assert manifest.utterances[0].extra["profile"] == "张伟，男，中年，教师，性格开朗，喜欢说笑"
    assert "have no profile: 王芳." in notes


@pytest.mark.slow
@pytest.mark.parametrize("media", ["conversation", "utterance"])
def test_media_is_cut_accurately_and_each_file_is_decoded_once(workspace, monkeypatch, media):
    root, log = workspace.root / "cmma", workspace.root / "opened"
    written = generate_cmma(root, ONE_EACH, media=media)

    def logged(decode):
        def wrapper(path, *rest, **more):
            with log.open("a") as file:  # the workers are other processes
                print(path.name, file=file)
            return decode(path, *rest, **more)

        return wrapper

    monkeypatch.setattr(sound, "decode_sound", logged(sound.decode_sound))
    monkeypatch.setattr(picture, "decode_picture", logged(picture.decode_picture))
    workspace.set({"corpus.format": "cmma", "corpus.root": str(root), "video.fps": 10})
    workspace.run("prepare", "extract_audio", "extract_video")

    heard, seen = (workspace.features(modality).vectors for modality in ("audio", "video"))
    assert heard[:, 0] == pytest.approx([0.6] * len(written), abs=0.002)
    assert heard[:, 3] == pytest.approx([100 + 100 * turn.turn for turn in written], abs=2)
    # The frames at 0.2 to 0.7 s of each second.
    assert seen[:, 0] / GREY_PER_SECOND == pytest.approx([turn.start + 0.25 for turn in written], abs=0.1)
    assert seen[:, 4].tolist() == [64 + 2 * int(turn.dialogue[2:]) for turn in written]
    assert sorted(log.read_text().split()) == sorted(file.name for file in root.glob("*/*"))


@pytest.mark.parametrize(
    ("given", "span", "cause"),
    [
        ("00:00:01,80", Span(1.2, 1.8), 'EndTime "00:00:01,80" was read as 1.8 s'),
        ("00:00:01800", Span(1.2, 1.8), 'EndTime "00:00:01800" was read as 1.8 s'),
        (">00:00:01,800", Span(1.2, 1.8), 'EndTime ">00:00:01,800" was read as 1.8 s'),
        ("00:00:01,200", None, "it ends at 1.2 s, which is not after its start at 1.2 s"),
        ("soon", None, 'EndTime "soon" is not a time'),
    ],
)
def test_an_odd_time_is_corrected_or_masks_the_media(tmp_path, given, span, cause):
    generate_cmma(tmp_path, ONE_EACH, media=None)
    (tmp_path / "c_2.mp4").write_bytes(b"clip")
    edit(tmp_path / "dev.csv", "00:00:01,800", given)
    row = read_corpus(tmp_path, "cmma")[0].utterances[5]
    assert ("time", f"dev.csv, row 3: {cause}") in row.problems
    assert [clip.span for clip in row.clips.values()] == ([span, span] if span else [])
    assert row.labels["emotion"] == "sadness"


def test_a_total_row_is_refused(tmp_path):
    generate_cmma(tmp_path, ONE_EACH, media=None)
    with (tmp_path / "dev.csv").open("ab") as file:
        file.write(b"Total,,,,,,,,,,3,1,,\r\n")
    with pytest.raises(ScmmError, match=r'dev.csv, row 6: ConversationID is "Total".*Remove it'):
        read_corpus(tmp_path, "cmma")


def test_two_files_of_one_name_are_refused(tmp_path):
    generate_cmma(tmp_path, ONE_EACH, media=None)
    for folder in "ab":
        (tmp_path / folder).mkdir()
        (tmp_path / folder / "C_1.mp4").write_text(folder)
    with pytest.raises(ScmmError, match=r"C_1 could be a/C_1.mp4 or b/C_1.mp4"):
        read_corpus(tmp_path, "cmma")
