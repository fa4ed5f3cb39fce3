"""Writes small corpora in the published layouts."""

import pickle

import h5py
import numpy as np

from tests.workspace import NO_MEDIA

CODES = ("hap", "sad", "neu", "ang", "exc", "fru", "xxx", "sur")


def write_text(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text, encoding="utf-8")
    return path


def write_dialogue(root, name, codes=CODES):
    """Turn n lasts from n to n + 0.9 s. F and M alternate, and the label file lists all of F's turns first."""
    turns = [(f"{name}_{'FM'[n % 2]}{n // 2:03}", n, code) for n, code in enumerate(codes)]
    labels = "% [START_TIME - END_TIME] TURN_NAME EMOTION [V, A, D]\n\n" + "".join(
        f"[{n:.4f} - {n + 0.9:.4f}]\t{turn}\t{code}\t[2.5000, 2.5000, 2.5000]\n"
        "C-E2:\tNeutral;\t()\nA-E3:\tval 3; act 2; dom  2;\t()\n\n"
        for turn, n, code in sorted(turns)
    )
    texts = "".join(f"{turn} [{n:08.4f}-{n + 0.9:08.4f}]: It's {code}, [LAUGHTER] {n}.\n" for turn, n, code in turns)
    texts += f"M: Okay.\n{name}_MXX0 [020.0000-021.0000]: An aside.\n"
    folder = root / f"Session{name[4]}/dialog"
    write_text(folder / f"MOCAP_head/{name}.txt", "Frame# Time\n")
    return write_text(folder / f"EmoEvaluation/{name}.txt", labels), write_text(
        folder / f"transcriptions/{name}.txt", texts
    )


def iemocap(workspace):
    root = workspace.root / "IEMOCAP"
    for name in ("Ses01F_impro01", "Ses02M_impro08a", "Ses03F_script01_1", "Ses04M_impro02", "Ses05M_script01_1b"):
        write_dialogue(root, name)
    workspace.set({"corpus.format": "iemocap", "corpus.root": str(root), **NO_MEDIA})
    return root


def write_csd(path, name, videos):
    path.parent.mkdir(parents=True, exist_ok=True)
    with h5py.File(path, "w") as file:
        file.create_group(f"{name}/metadata")
        for video, (features, intervals) in videos.items():
            file[f"{name}/data/{video}/features"] = np.array(features, np.float32)
            file[f"{name}/data/{video}/intervals"] = np.array(intervals, np.float64)
    return path


def mosei(workspace):
    root = workspace.root / "MOSEI"
    scores = [[-1, 0, 1 / 3, 2, 0, 0, 0], [2, 1, 0, 0, 1, 0, 0], [0, 0, 0, 0, 0, 0, 0]]
    intervals = [[4, 5.5], [-0.487, 2], [2, 4]]
    write_csd(
        root / "labels/CMU_MOSEI_Labels.csd",
        "All Labels",
        dict.fromkeys(("-a_b_", "1234", "xyz", "stray"), (scores, intervals)),
    )
    write_text(
        root / "cmu_mosei_std_folds.py",
        "raise SystemExit\nstandard_train_fold=['-a_b_', 'unrated']\n\n"
        "standard_valid_fold=['1234']\n\nstandard_test_fold=['xyz']\n",
    )
    for video in ("-a_b_", "1234", "xyz"):
        write_text(
            root / f"Raw/Transcript/Segmented/Combined/{video}.txt",
            f"{video}___0___-0.487___2.0___It's a café.\n{video}___1___2.0___4.0___Fill in _____ here\n"
            f"{video}___2___4.0___5.5___Last.\n{video}___3___6.0___7.0___Not rated.\n",
        )
    workspace.set({"corpus.format": "mosei", "corpus.root": str(root), **NO_MEDIA})
    return root


def nine_fields(ids, test, speakers=None, labels=None):
    """Turn t of the d-th dialogue has the text vector [d, t, 1], the audio [d, t, 2] and the video [d, t, 3]."""

    def field(entry):
        return {key: [entry(d, t) for t in range(len(names))] for d, (key, names) in enumerate(ids.items())}

    return [
        ids,
        field(speakers or (lambda d, t: [1 - t % 2, t % 2])),
        field(labels or (lambda d, t: np.int64((d * 2 + t) % 7))),
        *(field(lambda d, t, kind=kind: np.array([d, t, kind], float)) for kind in (1, 2, 3)),
        field(lambda d, t: "It\x92s so"),
        {key for key in ids if key not in test},
        list(test),
    ]


def write_pickle(path, content, protocol=2):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(pickle.dumps(content, protocol))
    return path


def precomputed(modality, file=None, **block):
    sparse = {} if modality == "text" else {"max_unusable": 1}
    return {modality: {"extractor": "precomputed", "precomputed": {"file": file and str(file), **block}, **sparse}}


def vectors(workspace, modality):
    """By id; None where the row is masked."""
    features = workspace.features(modality)
    rows = zip(workspace.rows, features.vectors.tolist(), features.present, strict=True)
    return {name: vector if present else None for name, vector, present in rows}


def cut(path, share=0.5):
    content = path.read_bytes()
    path.write_bytes(content[: int(len(content) * share)])
