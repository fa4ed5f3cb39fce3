"""Stores what a user of a release has: workspaces after `dvc repro`, their cache, and their models' answers.

    python -m tests.releases.make_fixture tests/releases/COMMIT.tar.xz      # with that release installed

It uses the command line alone, so it runs under any release. The corpus and the local weights are generated.
"""

import json
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
from pathlib import Path

import numpy as np

from tests.extractors import tiny
from tests.media import tone, write_media
from tests.workspace import TOYS, text_rows, write_table

TURNS = 8
OWN_MODEL = """\
import scmm
import torch


class Own(scmm.Model):
    class Options(scmm.Options):
        hidden: int = 4

    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width = options.hidden
        self.linear = torch.nn.Linear(sum(widths.values()), options.hidden)

    def forward(self, batch: scmm.Batch) -> scmm.Encoding:
        vectors = self.linear(batch.concatenated()) * batch.valid[..., None]
        return scmm.Encoding(vectors, {"size": vectors.square().mean()})

    def auxiliary_loss(self, batch, encoding, labels):
        return 0.01 * encoding.details["size"]
"""
NONE = {"extractor": "none"}
SMALL_SCMM = {"scmm": {"width": 8, "heads": 2, "biased_layers": 1}}


def toy(name):
    return {"extractor": "plugin", "plugin": {"file": "mine.py", "name": name}}


WORKSPACES = {
    "bilstm": {
        "text": {"extractor": "bilstm", "bilstm": {"embedding": 8, "hidden": 4, "epochs": 3}},
        "audio": toy("Sound") | {"pooling": "mean_std"},
        "video": toy("Picture"),
        "model": SMALL_SCMM,
        "train": {"tasks": ["emotion", "mood"], "seeds": [0, 1]},
    },
    "finetuned": {
        "text": {"extractor": "finetuned", "finetuned": {"weights": "bert", "epochs": 2, "context": "past"}},
        "audio": {"extractor": "mfcc", "mfcc": {"bands": 16, "coefficients": 4}},
        "video": NONE,
        "model": SMALL_SCMM,
        "train": {"causal": True, "history": 3},
    },
    "sbert": {
        "audio": NONE,
        "video": NONE,
        "model": {"name": "dialogue_gcn", "dialogue_gcn": {"hidden": 4, "width": 4, "layers": 1}},
    },
    "transformer": {
        "text": {"extractor": "transformer", "transformer": {"weights": "bert", "layer": 1}, "columns": ["mood"]},
        "audio": NONE,
        "video": NONE,
        "model": {"name": "linear"},
    },
    "plugin": {
        "text": toy("Words"),
        "audio": NONE,
        "video": NONE,
        "model": {"name": "plugin", "plugin": {"file": "own.py", "options": {"hidden": 6}}},
    },
}


def write_corpus(folder):
    """A recording a dialogue, in which a turn's pitch and brightness tell its emotion."""
    rows = text_rows(4, TURNS)
    for dialogue in range(4):
        turns = rows[dialogue * TURNS :][:TURNS]
        levels = [("joy", "anger", "fear").index(row["emotion"]) + 1 for row in turns]
        sound = np.concatenate([tone(200 * level + 25 * dialogue, 2, 8_000, 0.01 * level) for level in levels])
        frames = [
            (2 * turn, np.full((16, 16, 3), 60 * level + dialogue, np.uint8)) for turn, level in enumerate(levels)
        ]
        write_media(
            folder / f"{dialogue}.mkv", [*frames, (2 * TURNS, frames[0][1])], sound, rate=8_000, audio_codec="flac"
        )
        for turn, row in enumerate(turns):
            row |= {"media": f"{dialogue}.mkv", "start": 2 * turn + 0.25, "end": 2 * turn + 1.75}
    write_table(folder / "utterances.csv", rows)
    return rows


def make_workspace(folder, settings, words):
    def run(*command):
        subprocess.run([sys.executable, "-m", *command], cwd=folder, check=True)

    folder.mkdir()
    run("scmm", "init", ".")
    shutil.copy(TOYS, folder / "mine.py")
    (folder / "own.py").write_text(OWN_MODEL)
    if "bert" in json.dumps(settings.get("text")):
        tiny.bert(folder / "bert", words)
    train = {"epochs": 4, "learning_rate": 0.01, **settings.get("train", {})}
    whole = {"corpus": {"format": "table", "root": "../corpus"}, "text": {}, **settings, "train": train, "evaluate": {}}
    (folder / "params.yaml").write_text(json.dumps(whole, indent=2))
    run("dvc", "repro")
    recording = ("../corpus/3.mkv", "--transcript", "../corpus/utterances.csv")
    run("scmm", "predict", *recording, "--model", "data/model", "--output", "answers.json")
    for name in (".git", ".dvc/tmp", ".dvc/cache"):
        shutil.rmtree(folder / name)


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ |= {"SCMM_CACHE": str(root / "cache"), "SCMM_DEVICE": "cpu", "DVC_NO_ANALYTICS": "1"}
        rows = write_corpus(root / "corpus")
        words = sorted({word for row in rows for word in (row["speaker"], row["mood"], *row["text"].split())})
        for workspace, settings in WORKSPACES.items():
            make_workspace(root / workspace, settings, words)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    main(sys.argv[1])
