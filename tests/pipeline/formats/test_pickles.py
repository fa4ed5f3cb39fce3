import pickle
from collections import defaultdict

import numpy as np
import pytest

from scmm.errors import ScmmError
from scmm.pipeline.formats.unpickling import load_pickles
from tests.pipeline.formats.samples import cut, iemocap, nine_fields, precomputed, vectors, write_pickle
from tests.workspace import NO_MEDIA, write_table

MELD = {0: [0, 1], 1042: [0, 2], 1153: [0, 1, 3]}


def from_pickle(workspace, content):
    file = write_pickle(workspace.root / "corpus/features.pkl", content)
    return workspace.set({"corpus.format": "pickle", "corpus.root": str(file.parent), **NO_MEDIA})


@pytest.mark.parametrize("protocol", range(6))
def test_plain_data_loads_in_every_protocol(tmp_path, protocol):
    grid = np.arange(6).reshape(2, 3)
    arrays = [grid.astype(">f4"), np.asfortranarray(grid), np.array(["é", "bc"]), np.array([[1], None], object)]
    plain = [{1, 2}, defaultdict(list, a=[b"\xff"]), np.float32(1.5), np.str_("a"), np.str_("")]
    [(loaded, rest)] = load_pickles(write_pickle(tmp_path / "a.pkl", (arrays, plain), protocol))
    assert [array.tolist() for array in loaded] == [array.tolist() for array in arrays]
    assert rest == plain


def test_an_array_from_python_2(tmp_path):
    (tmp_path / "a.pkl").write_bytes(
        b"cnumpy.core.multiarray\n_reconstruct\n(cnumpy\nndarray\n(I0\ntS'b'\ntR(I1\n(I1\ntcnumpy\ndtype\n"
        b"(S'f4'\nI0\nI1\ntR(I3\nS'<'\nNNNI-1\nI-1\nI0\ntbI00\nS'\\x00\\x00\\xc0?'\ntb."
    )
    assert load_pickles(tmp_path / "a.pkl")[0].tolist() == [1.5]


def test_code_is_refused_and_not_run(tmp_path, capsys):
    class Talks:
        def __reduce__(self):
            return print, ("it ran",)

    with pytest.raises(ScmmError, match=r"a.pkl needs builtins.print"):
        load_pickles(write_pickle(tmp_path / "a.pkl", [Talks()], 4))
    assert capsys.readouterr().out == ""


def test_every_cut_is_an_error(tmp_path):
    whole = pickle.dumps({"a": np.ones(2)}, 2)
    for length in range(len(whole)):
        (tmp_path / "a.pkl").write_bytes(whole[:length])
        with pytest.raises(ScmmError, match=r"a.pkl is cut off"):
            load_pickles(tmp_path / "a.pkl")


@pytest.mark.parametrize("count", [9, 10, 12, 13])
def test_meld_as_the_corpus_in_each_layout(workspace, count):
    fields = nine_fields(MELD, [1153])
    fields[4:4] = [fields[5]] * 3 * (count > 10)
    fields += [None] * (count - len(fields))
    from_pickle(workspace, fields).set(precomputed("audio") | precomputed("text", key="text4" if count > 10 else None))
    rows = workspace.run("configure", "prepare", "extract_audio", "extract_text").rows
    assert [(row.id, row.split, row.labels["emotion"]) for row in rows.values()][1:5] == [
        ("train/dia0_utt1", "train", "surprise"),
        ("dev/dia3_utt0", "dev", "fear"),
        ("dev/dia3_utt2", "dev", "sadness"),
        ("test/dia0_utt0", "test", "joy"),
    ]
    assert (rows["dev/dia3_utt2"].speaker, rows["dev/dia3_utt2"].text) == ("dev/dia3/1", "It’s so")
    assert vectors(workspace, "audio")["dev/dia3_utt2"] == [1, 1, 2]
    assert vectors(workspace, "text")["dev/dia3_utt2"] == [1, 1, 3 if count > 10 else 1]


@pytest.mark.parametrize("numbers", [[0, 2], [0, 1]])
def test_meld_is_joined_across_gaps_in_its_numbers(workspace, numbers):
    for split, dialogue, turns in (("train", 0, [0, 1]), ("dev", 3, [0, 2]), ("test", 0, [0, 1, 3])):
        common = {"Utterance": "Hi", "Speaker": "A", "Emotion": "joy", "Sentiment": "positive", "Dialogue_ID": dialogue}
        write_table(workspace.root / f"meld/{split}_sent_emo.csv", [common | {"Utterance_ID": n} for n in turns])
    fields = nine_fields(MELD | {1042: numbers}, [1153])
    fields[5][1153][0] = np.zeros(3)
    file = write_pickle(workspace.root / "meld.pkl", fields)
    workspace.set({"corpus.root": "meld", "audio.extractor": "none", **precomputed("video", file)})
    found = vectors(workspace.run("prepare", "extract_video"), "video")
    assert (found["dev/dia3_utt2"], found["test/dia0_utt3"], found["test/dia0_utt0"]) == ([1, 1, 3], [2, 2, 3], None)


def test_iemocap_is_joined_by_turn_name_or_is_the_corpus(workspace):
    ids = {name: [f"{name}_F000", f"{name}_M001"] for name in ("Ses01F_impro01", "Ses04M_impro02", "Ses05F_impro01")}
    fields = nine_fields(ids, ["Ses05F_impro01"], lambda d, t: "FM"[t], lambda d, t: 2 * d + t)
    iemocap(workspace)
    workspace.set(precomputed("audio", write_pickle(workspace.root / "a.pkl", fields))).run("prepare", "extract_audio")
    assert vectors(workspace, "audio")["Ses04M_impro02_M001"] == [1, 1, 2]
    assert len(workspace.problems("audio")) == 36
    row = from_pickle(workspace, fields).run("prepare").rows["Ses05F_impro01_M001"]
    assert (row.split, row.speaker, row.extra) == ("test", "Ses05_M", {"session": "5"})
    assert row.labels == {"emotion": "frustrated"}


def test_an_unknown_corpus_keeps_its_numbers(workspace, capsys):
    fields = nine_fields({key: [0, 1, 2, 3] for key in range(3)}, [2], labels=lambda d, t: (-1, 0, 1, -100)[t])

    def labels():
        return [row.labels.get("emotion") for row in workspace.run("prepare").manifest.utterances[-4:]]

    from_pickle(workspace, fields)
    assert labels() == ["-1", "0", "1", None]
    assert "set corpus.relabel.emotion to {-1: null}" in capsys.readouterr().out
    workspace.set({"corpus.relabel": {"emotion": {-1: None}}})
    assert labels() == [None, "0", "1", None]


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda fields: fields.pop(), "features.pkl is not a pickle of features: it holds 8 fields"),
        (lambda fields: fields.reverse(), "its field for ids is a list"),
        (lambda fields: fields[2][0].pop(), "dialogue 0: there are 2 ids, but 1 entries in labels"),
        (lambda fields: fields[2].update({0: [0.5, 1]}), "the label 0.5 is not a class's number"),
    ],
)
def test_other_layouts_are_refused(workspace, change, message):
    change(fields := nine_fields(MELD, [1153]))
    with pytest.raises(ScmmError, match=message):
        from_pickle(workspace, fields).run("prepare")


def test_the_folder_holds_one_whole_pickle(workspace):
    from_pickle(workspace, nine_fields(MELD, [1153]))
    cut(workspace.root / "corpus/features.pkl")
    with pytest.raises(ScmmError, match=r"features.pkl is cut off"):
        workspace.run("prepare")
    write_pickle(workspace.root / "corpus/more.pkl", [])
    with pytest.raises(ScmmError, match=r"has features.pkl, more.pkl"):
        workspace.run("prepare")
