import json
from pathlib import Path

import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.storage.hashing import path_digest
from tests.pipeline.formats.samples import cut, precomputed, vectors
from tests.workspace import read_csv, text_rows

pytestmark = pytest.mark.slow
IDS, ROWS = ["d1_0", "unknown", "d0_1"], np.array([[1.0, 2], [3, 4], [5, 6]])


@pytest.fixture(autouse=True)
def _corpus(workspace):
    workspace.table(text_rows(4, 3)).run("prepare")


def extract(workspace, file, **block):
    return vectors(workspace.set(precomputed("audio", file, **block)).run("extract_audio"), "audio")


def test_every_form_is_joined_by_id(workspace):
    np.savez("a.npz", ids=IDS, anything=ROWS)
    np.savez("b.npz", ids=IDS, one=-ROWS, two=ROWS)
    np.savez("c.npz", **dict(zip(IDS, ROWS, strict=True)))
    np.save("d.npy", ROWS)
    Path("d.txt").write_text("\n".join(IDS) + "\n\n", encoding="utf-8-sig", newline="\r\n")
    Path("e").mkdir()
    np.save("e/d1_0.npy", ROWS[0])
    np.save("e/d0_1.npy", [[4, 4], [6, 8]])
    expected = dict.fromkeys(workspace.rows) | {"d1_0": [1, 2], "d0_1": [5, 6]}
    for file, block in {"a.npz": {}, "b.npz": {"key": "two"}, "c.npz": {}, "d.npy": {"ids": "d.txt"}, "e": {}}.items():
        assert extract(workspace, file, **block) == expected
        assert [problem.cause for problem in workspace.problems("audio")] == [f"{file}: there is no vector for it"] * 10


def test_ids_as_bytes(workspace):
    workspace.table([row | {"id": f"对话{number}"} for number, row in enumerate(text_rows(4, 3))]).run("prepare")
    np.savez("a.npz", ids=["对话1".encode()], audio=ROWS[:1])
    assert extract(workspace, "a.npz")["对话1"] == [1, 2]


def test_values_that_are_not_finite(workspace):
    np.savez("a.npz", ids=["d0_0", "d0_1", "d0_2"], audio=[[1, 1e300], [np.nan, np.inf], [0, 0]])
    assert list(extract(workspace, "a.npz").values())[:3] == [[1, 0], None, [0, 0]]
    assert [problem.cause for problem in workspace.problems("audio")[:2]] == [
        "a.npz: 1 of 2 values are not finite, and were set to 0",
        "a.npz: 2 of 2 values are not finite, and were masked",
    ]


def test_the_content_is_fingerprinted_and_not_copied(workspace):
    fingerprints = []
    for scale in (1, 1, 2):
        np.savez("a.npz", ids=IDS, audio=scale * ROWS)
        workspace.set(precomputed("audio", "a.npz")).run("configure", "extract_audio")
        fingerprints.append((workspace.folders.fingerprints / "extract_audio.json").read_text())
    assert fingerprints[0] == fingerprints[1] != fingerprints[2]
    [saved] = workspace.folders.extractor("audio").iterdir()
    expected = {"format": 2, "extractor": "precomputed", "width": 2, "hash": path_digest(Path("a.npz"))}
    assert json.loads(saved.read_text()).items() >= expected.items()


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"ids": ["x", "y", "z"], "audio": ROWS}, 'ids such as "x", and the corpus such as "d0_0"'),
        ({"ids": IDS[:2], "audio": ROWS}, r"shape is \(3, 2\), for 2 ids"),
        ({"ids": IDS, "audio": ROWS, "audio_present": [True]}, r"audio_present has the shape \(1,\)"),
        ({"ids": ["d0_0"] * 3, "audio": ROWS}, 'the id "d0_0" twice'),
        ({"ids": np.array(IDS, object), "audio": ROWS}, "holds Python objects"),
        ({"ids": IDS, "one": ROWS, "two": ROWS}, "The choices are: one, two"),
        ({"d0_0": [1], "d0_1": [1, 2]}, "d0_0 gives a width of 1, but d0_1 gives 2"),
        ({"d0_0": ["a"]}, "not an array of numbers"),
    ],
)
def test_mistakes_name_the_file(workspace, arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(ScmmError, match=f"a.npz.*{message}"):
        extract(workspace, "a.npz")


@pytest.mark.parametrize("share", [0, 0.3, 0.95])
@pytest.mark.parametrize("name", ["a.npz", "a.npy"])
def test_files_that_are_cut_off(workspace, name, share):
    np.savez("a.npz", ids=IDS, audio=ROWS)
    np.save("a.npy", ROWS)
    Path("a.txt").write_text("\n".join(IDS))
    cut(Path(name), share)
    with pytest.raises(ScmmError, match=f"{name} is cut off"):
        extract(workspace, name, ids="a.txt")


@pytest.mark.parametrize(
    ("file", "message"),
    [(None, "file: name the file"), ("b.npz", "does not exist"), ("params.yaml", "nor one of"), ("a.npy", "ids: name")],
)
def test_configure_finds_mistakes_in_the_block(workspace, file, message):
    np.save("a.npy", ROWS)
    with pytest.raises(ScmmError, match=message):
        workspace.set(precomputed("audio", file)).run("configure")


def test_a_change_under_a_linked_folder_is_seen():
    Path("features").mkdir(), Path("elsewhere").mkdir()
    Path("features/dev").symlink_to("../elsewhere")
    np.save("elsewhere/d0_0.npy", ROWS[0])
    before = path_digest(Path("features"))
    np.save("elsewhere/d0_0.npy", ROWS[1])
    assert path_digest(Path("features")) != before


def test_a_split_that_lacks_most_vectors_stops_the_stage(workspace):
    np.savez("a.npz", ids=list(workspace.rows)[:10], audio=np.ones((10, 2)))
    with pytest.raises(ScmmError, match=r"a.npz has audio for only 1 of the 3 rows in test.*audio.max_unusable"):
        workspace.set(precomputed("audio", "a.npz")).set({"audio.max_unusable": 0.5}).run("extract_audio")


def test_media_that_is_not_needed_is_not_listed_as_missing(workspace):
    workspace.table([row | {"audio": "absent.wav"} for row in text_rows(4, 3)]).run("prepare")
    np.savez("a.npz", ids=list(workspace.rows), audio=np.ones((12, 2)))
    workspace.set(precomputed("audio", "a.npz")).run()
    assert workspace.problems("corpus") and read_csv(workspace.folders.results / "problems.csv") == []


@pytest.mark.parametrize(("ours", "theirs"), [("é", "e\u0301"), ("e\u0301", "é")])
def test_ids_match_however_their_accents_are_composed(workspace, ours, theirs):
    workspace.table([row | {"id": f"{ours}{number}"} for number, row in enumerate(text_rows(4, 3))]).run("prepare")
    np.savez("a.npz", ids=[f"{theirs}0"], audio=ROWS[:1])
    Path("b").mkdir()
    np.save(f"b/{theirs}0.npy", ROWS[0])
    assert [next(iter(extract(workspace, file).values())) for file in ("a.npz", "b")] == [[1, 2]] * 2


def test_corrections_mask_precomputed_vectors(workspace):
    ids = list(workspace.table(text_rows(4)).run("prepare").rows)
    np.savez("a.npz", ids=ids, audio=np.ones((len(ids), 2)))
    Path("fixes.csv").write_text("id,mask\nd3_1,audio\nd3_2,video\n")
    audio = {"extractor": "precomputed", "precomputed.file": "a.npz", "max_unusable": 0}
    features = (
        workspace.set({"audio": audio, "corpus.corrections": "fixes.csv"})
        .run("prepare", "extract_audio")
        .features("audio")
    )
    assert features.vectors.sum(1).tolist() == [2 * (name != "d3_1") for name in ids]
    assert [problem.id for problem in workspace.problems("audio")] == ["d3_1"] and features.present.sum() == 15
