"""Features that other programs wrote."""

from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from scmm.errors import ScmmError
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Clip, Manifest, Utterance
from scmm.pipeline.extraction.precomputed import Precomputed
from scmm.pipeline.formats.feature_tables import read_feature_table

OPENFACE = "frame, face_id, timestamp, confidence, success, x_0, X_0\n"


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def corpus(**clips):
    """By id, a clip or its file."""
    clips = {name: Clip(clip) if isinstance(clip, str) else clip for name, clip in clips.items()}
    rows = [Utterance(name, "train", name, 0, clips={"audio": clip} if clip else {}) for name, clip in clips.items()]
    return Manifest(rows, {})


def joined(file, manifest=None, pooling="mean"):
    """The vectors and the problems by id."""
    manifest = manifest or corpus(a=None, b=None)
    with Precomputed("audio", Path(file), None, None, pooling, 1, (), 0).featurize(manifest, None) as part:
        rows = zip(manifest.utterances, np.concatenate(list(part.blocks())).tolist(), part.present, strict=True)
        return {row.id: one for row, one, present in rows if present}, {one.id: one.cause for one in part.problems}


def written(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(text.encode())
    return name


@pytest.mark.parametrize(
    "text",
    [
        "name;frameTime;f;g\n'a';0.000000;1.5e+00;2\n'b';0.000000;3;4\n",
        "name;frameIndex;frameTime;f;g\n'a';0;0;1;1\n'a';1;0.01;2;3\n'b';0;0;3;4\n",
        "\ufeffsep=;\r\nname;frameTime;f;g;;\r\na';0;1,50E+00;2;;\r\n;;;;;\r\nb';0;3;4;;\r\n",
        "name;f;g\n'a';1.5;2\nname;f;g\n'b';3;4\n",
        "name\tf\tg\tclass\nC:\\clips\\a.WAV\t1.5\t2\t0\n/clips/b.wav\t3\t4\t1",
        "file,start,end,f,g\nwav/a.wav,0 days,0 days 00:00:01.500000,1.5,2\nwav/b.wav,0 days,,3,4\n",
        "Unnamed: 0,Emotion,f,g,id\n0,joy,1.5,2,a\n1,fear,3,4,b\n",
        ",f,g\na,1.5,2\nb,3,4\n",
        "@relation x\n\n@attribute name string\n@attribute frameTime numeric\n@attribute f numeric\n"
        "@ATTRIBUTE 'g h' REAL\n@attribute mood {0,1}\n@attribute class numeric\n\n@data\n\n"
        "% a note\n'a',0.0,1.5,2,1,?\n'x, y/b.wav',0.0,3,4,0,7\n",
    ],
)
def test_one_table_in_its_forms(text):
    assert joined(written("f.csv", text)) == ({"a": [1.5, 2], "b": [3, 4]}, {})


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("name;frameTime;f\n'a';0;1\n'a';0;1\n", "same time"),
        ("name;f\na;1\na;2\n", '"a" twice'),
        ("name;f\nx/a.wav;1\ny/a.wav;2\n", '"a" twice'),
        ("name;frameTime;f\n'unknown';0;1\n'unknown';0;2\n", 'ids such as "unknown"'),
        ("frameTime;f\n0;1\n", "no column id, name or file"),
        ("'a';0.0;1.5\n'b';0.0;2.5\n", "no header"),
        ("name;f;g\na;1;2\nb;1", "line 3: there are 2 cells for 3"),
        ("name,f,g\na,1,5,2\n", "line 2: there are 4 cells for 3"),
        ("name;f;g\na;1;2\nname;g;f\nb;1;2\n", "line 3: this is a second header"),
        ("name;f;f\na;1;2\n", "f appears twice"),
        ("name;f\na;01. Feb\n", 'line 2: f is "01. Feb"'),
        ("name;f\na;1.234.567\n", "no number"),
        ("name;f;g\na;1,234;2\n", "decimal mark"),
        ("name;f;g\na;1,5;2.345\n", "decimal mark"),
        ("name;frameTime;f\na;nan;1\n", 'frameTime is "nan"'),
        ("name;f\n;1\n", "no name"),
        ("@relation x\n@attribute name string\n", "cut off"),
    ],
)
def test_a_table_that_cannot_be_trusted(text, message):
    with pytest.raises(ScmmError, match=f"f.csv.*{message}"):
        joined(written("f.csv", text))


@given(st.text("ab01.,;'\" \n\t-", max_size=30), st.sampled_from(["", "name;f\n", ",end,f\n", "@relation\n"]))
def test_any_text_is_read_or_refused(tmp_path_factory, text, header):
    try:
        table = read_feature_table(Path(written(tmp_path_factory.getbasetemp() / "any.csv", header + text)))
    except ScmmError:
        return
    assert table.values.shape[1] == len(table.columns) and len(table.names) in (0, len(table.values))


def test_openface_keeps_the_good_frames_of_one_face():
    written("f/a.csv", OPENFACE + "1, 0, 0, 0.99, 1, 9, 9\n1, 1, 0, 0.8, 1, 1, 2\n2, 1, 0.04, 0.8, 1, 3, 4\n")
    written("f/b.csv", "X_0,x_0,success,frame\n6,5,1,1\n0,0,0,2\n")
    written("f/c.csv", OPENFACE + "1, 0, 0, 0, 0, 0, 0\n")
    written("f/d.csv", "")
    written("f/a_of_details.txt", "Input: a.mp4")
    vectors, causes = joined("f", corpus(a=None, b=None, c=None, d=None))
    assert vectors == {"a": [2, 3], "b": [5, 6]} and causes.keys() == {"a", "c", "d"}
    assert "2 faces, and face 1" in causes["a"] and "no face was tracked" in causes["c"]
    written("f/b.csv", "x_0,y_0,success,frame\n6,5,1,1\n")
    with pytest.raises(ScmmError, match=r"a.csv and f/b.csv differ in the columns X_0, y_0"):
        joined("f")


def test_a_files_own_name_counts_before_opensmiles_default():
    for name in "ab":
        written(f"f/{name}.wav.csv", f"name;frameTime;f\n'unknown';0.01;{ord(name)}\n'unknown';0;{ord(name) + 2}\n")
    assert joined("f", pooling="mean_std")[0] == {"a": [98, 1], "b": [99, 1]}


def test_rows_are_found_by_their_clips_files():
    manifest = corpus(**{"1": "media/x/2.mp4", "2": "media/y/2.mp4", "3": "media/x/1.mp4", "4": "media/x/9.mp4"})
    file = written("f.csv", "file,f\n/old/x/2.wav,1\n/old/y/2.wav,2\n1.wav,3\n/old/z/9.wav,4\n")
    assert joined(file, manifest)[0] == {"1": [1], "2": [2], "3": [3]}
    assert joined(written(file, "id,f\n1,5\n"), manifest)[0] == {"1": [5]}
    with pytest.raises(ScmmError, match="fits the id 1, and the clip of 3"):
        joined(written(file, "name,f\n1,5\n"), manifest)
    with pytest.raises(ScmmError, match="may be any of a, b"):
        joined(written(file, "name,f\nu.wav,5\n"), corpus(a="x/u.wav", b="y/u.wav"))


def test_a_recording_is_cut_by_its_rows_times():
    manifest = corpus(a=Clip("talk.mp4", Span(0, 1)), b=Clip("talk.mp4", Span(1, 2)), c=Clip("talk.mp4", Span(5, 6)))
    written("f/talk.csv", "frame,timestamp,f\n1,0,1\n2,0.5,3\n3,1.0,5\n4,2.0,9\n")
    segments = "file,start,end,f\ntalk.wav,0 days,0 days 00:00:01,2\ntalk.wav,1,2,5\ntalk.wav,0.2,0.4,9\n"
    for vectors, causes in (joined("f", manifest), joined(written("f.csv", segments), manifest)):
        assert vectors == {"a": [2], "b": [5]} and "no features from 5 to 6 s" in causes["c"]
    with pytest.raises(ScmmError, match="only a part of this recording"):
        joined(written("f.csv", "name;frameTime;f\n'talk.wav';0;1\n"), manifest)


@pytest.mark.parametrize("kinds", [{}, {"mood": "continuous"}])
def test_labels_are_never_features(kinds, capsys):
    labels = [number / 8 if kinds else number % 3 for number in range(12)]
    rows = [Utterance(f"u{n}", "train", "d", n, labels={"mood": str(label)}) for n, label in enumerate(labels)]
    manifest, lines = Manifest(rows, {"mood": ()}, kinds=kinds), [f"u{n},{n},{one}\n" for n, one in enumerate(labels)]
    assert joined(written("f.csv", "id,f,Mood\n" + "".join(lines)), manifest)[0]["u5"] == [5]
    assert "left out: Mood" in capsys.readouterr().out
    with pytest.raises(ScmmError, match="the column y gives away mood"):
        joined(written("f.csv", "id,f,y\n" + "".join(lines)), manifest)


@pytest.mark.slow
@pytest.mark.parametrize("level", ["Functionals", "LowLevelDescriptors"])
def test_what_opensmile_itself_writes(level):
    import opensmile

    smile = opensmile.Smile(opensmile.FeatureSet.eGeMAPSv02, opensmile.FeatureLevel[level])
    frame = smile.process_signal(np.sin(np.arange(8000, dtype=np.float32) / 9) / 2, 16000, file="wav/a.wav")
    frame.to_csv("f.csv")
    assert joined("f.csv")[0]["a"] == pytest.approx(frame.astype(float).mean().tolist(), rel=1e-5, abs=1e-6)


@pytest.mark.parametrize("pooling", ["mean", "mean_std"])
@pytest.mark.parametrize("shape", [(3,), (3, 1), (1, 3), (1, 1, 3), (1, 3, 1), (1, 3, 1, 1)])
def test_a_vector_in_any_shape(shape, pooling):
    a, b = np.reshape([0, 2, 3], shape), np.reshape([4, 5, 6], shape)
    np.savez("each.npz", a=a, b=b), np.savez("all.npz", ids=["a", "b"], audio=[a, b])
    Path("f").mkdir(), np.save("f/a.npy", a), np.save("f/b.npy", b.ravel())
    for file in ("each.npz", "all.npz", "f"):
        assert joined(file, pooling=pooling)[0] == {"a": [0, 2, 3], "b": [4, 5, 6]}


def test_frames_of_one_value_stay_frames():
    np.savez("each.npz", a=[[1], [3]], b=[[4], [5], [6]])
    np.savez("all.npz", ids=["a", "b"], audio=[[[1], [3], [0]], [[4], [5], [6]]], audio_lengths=[2, 3])
    assert joined("each.npz")[0] == joined("all.npz")[0] == {"a": [2], "b": [5]}


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({name: np.ones((7 + (name != "b"), 1)) for name in "abcdefgh"}, r"\(8, 1\), but b has \(7, 1\)"),
        ({"a": np.ones((8, 1)), "b": np.ones((8, 3))}, r"\(8, 1\), but b has \(8, 3\)"),
        ({"ids": ["a", "b"], "audio": [[[1], [0], [0]], [[4], [5], [6]]]}, r"shape is \(2, 3, 1\)"),
    ],
)
def test_shapes_that_are_not_plain(arrays, message):
    np.savez("a.npz", **arrays)
    with pytest.raises(ScmmError, match=message):
        joined("a.npz")
