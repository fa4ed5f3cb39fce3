"""Stores what a user of a release has: workspaces after `dvc repro`, their cache, and their models' answers.

    python -m tests.releases.make_fixture tests/releases/COMMIT.tar.xz      # with that release installed

The corpus and the local weights are generated. An earlier archive was made by this file as it then was.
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

from scmm.pipeline.cli import main as scmm
from scmm.pipeline.stages import STAGES
from tests.extractors import tiny
from tests.media import tone, write_media
from tests.workspace import STEPS, TOYS, text_rows, write_table

DIALOGUES, TURNS = 8, 6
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
OWN_LOSS = """\
import scmm


class Absolute(scmm.Loss):
    kinds = ("continuous",)

    def forward(self, outputs, labels):
        return (outputs - labels).abs()
"""
OWN_EXTRACTOR = """\
from pathlib import Path

import scmm
from counting import count


class Counted(scmm.Extractor):
    class Options(scmm.Options):
        letters: Path

    uses_device = False
    width = 4

    def extract(self, batch):
        return [count(text, self.options.letters.read_text()) for text in batch]
"""
OWN_FILES = {
    "own.py": OWN_MODEL,
    "loss.py": OWN_LOSS,
    "counted.py": OWN_EXTRACTOR,
    "counting.py": "def count(text, letters):\n    return [text.count(letter) for letter in letters]\n",
    "letters.txt": "jafr",
    "rates.yaml": "settings: {train.seeds: [0, 1]}\ngrid: {train.learning_rate: [0.01, 0.03]}\n"
    "variants: {own: {}, linear: {model.name: linear}}\n",
}
NONE = {"extractor": "none"}
SMALL_SCMM = {"scmm": {"width": 8, "heads": 2, "biased_layers": 1}}
LINEAR = {"name": "linear"}


def toy(name, file="mine.py"):
    return {"extractor": "plugin", "plugin": {"file": file, "name": name}}


def finetuned(weights, **options):
    return {"extractor": "finetuned", "finetuned": {"weights": f"../weights/{weights}", "epochs": 2, **options}}


WORKSPACES = {
    "plugins": {
        "text": {"extractor": "plugin", "plugin": {"file": "counted.py", "options": {"letters": "letters.txt"}}},
        "model": {"name": "plugin", "plugin": {"file": "own.py", "options": {"hidden": 6}}},
    },
    "folds": {
        "corpus": {"targets": {"valence": "continuous", "feelings": "multilabel"}, "split": {"folds": 2}},
        "text": {"extractor": "bilstm", "bilstm": {"embedding": 8, "hidden": 4, "epochs": 3}},
        "audio": toy("Sound") | {"pooling": "mean_std"},
        "model": SMALL_SCMM,
        "train": {
            "tasks": ["emotion", "valence", "feelings"],
            "seeds": [0, 1],
            "loss": "plugin",
            "plugin": {"file": "loss.py"},
            "class_weighting": 1,
        },
    },
    "steps": {
        "text": toy("Letters", "steps.py") | {"steps": 4, "columns": ["mood"]},
        "audio": toy("Tenths", "steps.py") | {"extractor": ["plugin", "mfcc"], "steps": 3, "pooling": "attention"},
        "model": {"name": "mult", "mult": {"width": 4, "heads": 1, "layers": 1}},
    },
    "layers": {
        "text": {
            "extractor": ["transformer", "sbert"],
            "transformer": {"weights": "../weights/bert", "layer": "all"},
            "sbert": {"weights": "../weights/bert"},
        },
        "model": LINEAR,
        "train": {"centre_by": "speaker"},
    },
    "finetuned": {
        "text": finetuned("bert", window=16, inner_folds=2, frozen_layers=1, cache_frozen=True),
        "model": LINEAR,
    },
    "sliding": {"text": finetuned("modernbert", context="past"), "model": SMALL_SCMM, "train": {"causal": True}},
    "media": {
        "audio": finetuned("wav2vec2", frozen_layers=1),
        "video": {"extractor": "timm", "timm": {"weights": "../weights/resnet"}},
        "model": LINEAR,
    },
}
THROUGH_DVC = "plugins"  # it has a dvc.lock and a study too


def write_corpus(folder):
    """A recording a dialogue. A turn's pitch and the picture's left edge tell its emotion. Each last text is long."""
    rows = text_rows(DIALOGUES, TURNS)
    for dialogue in range(DIALOGUES):
        turns = rows[dialogue * TURNS :][:TURNS]
        levels = [("joy", "anger", "fear").index(row["emotion"]) + 1 for row in turns]
        sound = np.concatenate([tone(200 * level + 25 * dialogue, 1, 8_000, 0.01 * level) for level in levels])
        frames = [(turn, np.full((18, 32, 3), 30 * level + dialogue, np.uint8)) for turn, level in enumerate(levels)]
        for (_, frame), level in zip(frames, levels, strict=True):
            frame[:, :6, level - 1] = 255
        write_media(folder / f"{dialogue}.mkv", [*frames, (TURNS, frames[0][1])], sound, rate=8_000, audio_codec="flac")
        for turn, (row, level) in enumerate(zip(turns, levels, strict=True)):
            row |= {"media": f"{dialogue}.mkv", "start": turn + 0.25, "end": turn + 0.75}
            row |= {"valence": level + turn / 10, "feelings": f"{row['emotion']};{row['mood']}"}
        turns[-1]["text"] += " good" * 40 + " bad" * 40
    write_table(folder / "utterances.csv", rows)
    return rows


def write_weights(folder, words):
    import timm
    from transformers import AutoTokenizer, ModernBertConfig, ModernBertModel

    tokenizer = AutoTokenizer.from_pretrained(tiny.bert(folder / "bert", words), model_max_length=64)
    tokenizer.save_pretrained(folder / "bert")
    tokenizer.model_max_length = 128
    tokenizer.save_pretrained(folder / "modernbert")
    sizes = {"hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 16}
    marks = {f"{name}_token_id": number for name, number in {"pad": 0, "cls": 2, "bos": 2, "sep": 3, "eos": 3}.items()}
    config = ModernBertConfig(vocab_size=len(tokenizer), local_attention=4, initializer_range=0.3, **sizes, **marks)
    ModernBertModel(config).save_pretrained(folder / "modernbert")
    tiny.wav2vec2(folder / "wav2vec2")
    small = {"channels": (8, 8, 8, 8), "stem_width": 4}
    network = tiny.lively(timm.create_model("test_resnet", num_classes=0, **small))
    timm.models._hub.save_for_hf(network, folder / "resnet", model_args=small, safe_serialization=True)


def make_workspace(folder, settings):
    def run(*command):
        subprocess.run([sys.executable, "-m", *command], check=True)

    folder.mkdir()
    os.chdir(folder)
    shutil.copy(TOYS, "mine.py")
    shutil.copy(STEPS, "steps.py")
    for name, content in OWN_FILES.items():
        Path(name).write_text(content)
    if folder.name == THROUGH_DVC:
        run("scmm", "init", ".")
    whole = {"text": NONE, "audio": NONE, "video": NONE, "evaluate": {}} | settings
    whole["corpus"] = {"format": "table", "root": "../corpus", **settings.get("corpus", {})}
    whole["train"] = {"epochs": 4, "learning_rate": 0.01, **settings.get("train", {})}
    Path("params.yaml").write_text(json.dumps(whole, indent=2))
    if folder.name == THROUGH_DVC:
        run("dvc", "repro")
        run("scmm", "study", "rates.yaml")
    for stage in STAGES if folder.name != THROUGH_DVC else ():
        assert scmm(["stage", stage]) == 0
    recording = ("../corpus/3.mkv", "--transcript", "../corpus/utterances.csv")
    assert scmm(["predict", *recording, "--model", "data/model", "--output", "answers.json"]) == 0
    for unneeded in (".git", ".dvc/tmp", ".dvc/cache", *folder.rglob("results/figures")):
        shutil.rmtree(unneeded, ignore_errors=True)
    for report in folder.rglob("results/report.html"):  # large, and nothing reads them
        report.unlink()


def anonymous(member):
    return member.replace(uid=0, gid=0, uname="", gname="", mtime=0, deep=False)


def main(archive):
    with tempfile.TemporaryDirectory() as name:
        root = Path(name)
        os.environ |= {"SCMM_CACHE": str(root / "cache"), "SCMM_DEVICE": "cpu", "DVC_NO_ANALYTICS": "1"}
        rows = write_corpus(root / "corpus")
        words = sorted({word for row in rows for word in (row["speaker"], row["mood"], *row["text"].split())})
        write_weights(root / "weights", words)
        for workspace, settings in WORKSPACES.items():
            make_workspace(root / workspace, settings)
        with tarfile.open(archive, "w:xz") as tar:
            tar.add(root, ".", filter=anonymous)


if __name__ == "__main__":
    main(Path(sys.argv[1]).absolute())
