"""Each published order of a pickle's fields, as the corpus and as `precomputed`."""

import numpy as np
import pytest

from scmm.errors import ScmmError
from tests.pipeline.formats.samples import iemocap, nine_fields, precomputed, vectors, write_pickle
from tests.pipeline.formats.test_pickles import MELD, from_pickle
from tests.workspace import NO_MEDIA, write_table

SESSIONS = ("Ses01F_impro01", "Ses04M_impro02", "Ses05M_script01_1b")
IEMOCAP = {name: [f"{name}_F000", f"{name}_M000"] for name in SESSIONS}
DIALOGUE_RNN = "ids speakers labels text audio sentences train test sentiments"
EMOCAPS = "ids speakers text audio sentences train test labels"
COSMIC = "speakers labels text text2 text3 text4 sentences train test dev"
COSMIC_MELD = COSMIC.replace("labels", "labels sentiments")
COGMEN = "ids speakers labels text audio video sentences train dev test"


def laid_out(order, dialogues, **changes):
    """The dialogues are train, dev and test. Without a dev list, the second is in train, as in the published files."""
    train, dev, test = dialogues
    speakers = (lambda d, t: "FM"[t]) if dialogues is IEMOCAP else None
    nine = nine_fields(dialogues, [test], speakers)
    fields = dict(zip(COGMEN.split()[:7], nine, strict=False))
    fields |= {"train": [train] if "dev" in order else {train, dev}, "dev": [dev], "test": [test]}
    fields |= {"text2": fields["audio"], "text3": fields["audio"], "text4": fields["video"]}
    fields["sentiments"] = {key: list(range(len(ids))) for key, ids in dialogues.items()}
    return [(fields | changes)[name] for name in order.split()]


@pytest.mark.parametrize("order", [DIALOGUE_RNN, EMOCAPS, COSMIC_MELD, COGMEN, COGMEN.replace("dev test", "test dev")])
def test_meld(workspace, order):
    from_pickle(workspace, laid_out(order, MELD)).set(precomputed("text"))
    rows = workspace.run("prepare", "extract_text").manifest.utterances
    assert [row.dialogue for row in rows] == ["train/dia0"] * 2 + ["dev/dia3"] * 2 + ["test/dia0"] * 3
    assert [row.split for row in rows] == ["train"] * 2 + ["dev"] * 2 + ["test"] * 3
    assert [row.labels["emotion"] for row in rows[-3:]] == ["joy", "disgust", "anger"]
    sentiments = ["neutral", "positive", "negative"] if "sentiments" in order else [None] * 3
    assert [row.labels.get("sentiment") for row in rows[-3:]] == sentiments
    assert (rows[3].text, vectors(workspace, "text")[rows[3].id]) == ("It’s so", [1, 1, 1])


@pytest.mark.parametrize("order", [COGMEN, COSMIC])
def test_iemocap_keeps_its_dev_and_test(workspace, order):
    from_pickle(workspace, laid_out(order, IEMOCAP)).set(precomputed("text"))
    rows = workspace.run("prepare", "extract_text").manifest.utterances
    assert [(row.dialogue, row.split) for row in rows[::2]] == [*zip(SESSIONS, ("train", "dev", "test"), strict=True)]
    assert (rows[-1].speaker, rows[-1].labels) == ("Ses05_M", {"emotion": "frustrated"})
    assert vectors(workspace, "text")[rows[-1].id] == [2, 1, 1]


def test_cogmens_mosei_has_words_and_frames(workspace):
    ids = {name: [0, 1] for name in "abc"}
    words, frames = dict.fromkeys(ids, [["so", "good"]] * 2), dict.fromkeys(ids, [[[1, 2], [3, 6]]] * 2)
    from_pickle(workspace, laid_out(COGMEN, ids, sentences=words, audio=frames)).set(precomputed("audio"))
    rows = workspace.run("prepare", "extract_audio").rows
    assert [rows[name].split for name in ("a_0", "b_0", "c_0")] == ["train", "dev", "test"]
    assert (rows["c_1"].text, vectors(workspace, "audio")["c_1"]) == ("so good", [2, 4])


@pytest.mark.parametrize(("order", "modality"), [(DIALOGUE_RNN, "video"), (EMOCAPS, "video"), (COSMIC_MELD, "audio")])
def test_a_modality_that_the_file_lacks(workspace, order, modality):
    from_pickle(workspace, laid_out(order, MELD)).set(precomputed(modality))
    with pytest.raises(ScmmError, match=f"has no {modality} vectors: it has text.*set {modality}.extractor to none"):
        workspace.run("prepare", f"extract_{modality}")


def test_a_dialogue_without_vectors_is_masked(workspace):
    del (fields := laid_out(DIALOGUE_RNN, MELD))[4][1042]
    from_pickle(workspace, fields).set(precomputed("audio")).run("prepare", "extract_audio")
    assert [problem.id for problem in workspace.problems("audio")] == ["dev/dia3_utt0", "dev/dia3_utt2"]


@pytest.mark.parametrize(
    ("order", "message"),
    [
        (COGMEN.replace("dev test", "test dev"), "unclear which of its last two lists"),
        (COGMEN.replace("train dev", "train test"), "unclear which of its last two lists"),
        ("ids speakers labels text audio video train test sentences", "it holds 9 fields"),
        ("ids speakers labels text audio sentences train dev test", "it holds 9 fields"),
        ("ids speakers labels text sentences train test sentiments", "text does not hold vectors"),
        ("ids speakers labels text audio sentences video train test", "sentences does not hold text"),
        ("ids speakers labels text text2 text3 text4 audio video sentences train dev test", "a third list"),
    ],
)
def test_other_orders_are_refused(workspace, order, message):
    with pytest.raises(ScmmError, match=message):
        from_pickle(workspace, laid_out(order, IEMOCAP)).run("prepare")


def test_a_file_without_ids_meets_melds_gaps(workspace):
    for split, dialogue, turns in (("train", 0, [1]), ("dev", 3, [0, 2]), ("test", 0, [0, 1, 3])):
        common = {"Speaker": "A", "Emotion": "joy", "Sentiment": "positive", "Dialogue_ID": dialogue}
        rows = [common | {"Utterance_ID": n, "Utterance": f"It’s {n}"} for n in turns]
        write_table(workspace.root / f"meld/{split}_sent_emo.csv", rows)
    sentences = {key: [f"It\x92s {n}" for n in turns] for key, turns in MELD.items()} | {1153: ["It's 0", "Its", "3"]}
    file = write_pickle(workspace.root / "roberta.pkl", laid_out(COSMIC_MELD, MELD, sentences=sentences))
    workspace.set({"corpus.root": "meld", **NO_MEDIA, **precomputed("text", file, key="text4")})
    found = vectors(workspace.run("prepare", "extract_text"), "text")
    assert [found[name] for name in ("train/dia0_utt1", "dev/dia3_utt2", "test/dia0_utt3")] == [
        [0, 1, 3],
        [1, 1, 3],
        [2, 2, 3],
    ]


@pytest.mark.parametrize("relabel", [{}, {"excited": None, "frustrated": None}])
def test_a_file_without_ids_skips_iemocaps_other_turns(workspace, relabel):
    """The file has the sad and the neutral turn alone, and the happy one before them says the same as the sad."""
    root = iemocap(workspace)
    for file in root.rglob("transcriptions/*.txt"):
        file.write_text(file.read_text().replace("hap, [LAUGHTER] 0", "sad, [LAUGHTER] 1"))
    sentences = dict.fromkeys(SESSIONS, ("It's sad, [LAUGHTER] 1.", "It's neu,  [LAUGHTER] 2."))
    fields = laid_out(COSMIC, IEMOCAP, sentences=sentences, labels=dict.fromkeys(SESSIONS, (1, 2)))
    file = write_pickle(workspace.root / "roberta.pkl", fields)
    workspace.set({"corpus.relabel.emotion": relabel, **precomputed("text", file)}).run("prepare", "extract_text")
    found = {name[-4:]: one for name, one in vectors(workspace, "text").items() if one and name.startswith("Ses05")}
    assert found == {"M000": [2, 0, 1], "F001": [2, 1, 1]}


def test_names_as_bytes_and_with_decomposed_accents(workspace):
    ids = {name: [f"{name}{turn}".encode() for turn in (0, 1)] for name in ("a", "b", "e\u0301")}
    speakers = dict.fromkeys(ids, np.array(["Zoe\u0308", "Zoë"]))
    from_pickle(workspace, laid_out(COGMEN, ids, speakers=speakers)).set(precomputed("audio"))
    assert {row.speaker for row in workspace.run("prepare", "extract_audio").rows.values()} == {"Zoë"}
    assert list(vectors(workspace, "audio").items())[1] == ("a1", [0, 1, 2]) and not workspace.problems("audio")
