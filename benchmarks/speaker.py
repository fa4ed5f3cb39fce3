"""How well `video.faces.choose: speaking` finds the speaker in MELD's clips, and what it costs.

python -m benchmarks.speaker MELD_FOLDER [--weights YUNET] [--speaking-weights LR_ASD] [--only PART]
"""

import argparse
import os
import sys
import tempfile
from contextlib import redirect_stdout
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np

from benchmarks.side_by_side import PANEL, write_side_by_side
from scmm.extractors.faces.detection import FaceDetector
from scmm.extractors.faces.options import FaceOptions
from scmm.extractors.faces.speaker import speaker_boxes
from scmm.extractors.faces.tracking import Tracks
from scmm.extractors.media.container import duration_of
from scmm.extractors.media.span import Span
from scmm.pipeline.artifacts.manifest import Manifest
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.corpora.assembly import assemble
from scmm.pipeline.extraction.faces import SpeakerCrops
from scmm.pipeline.extraction.featurizer import Featurizer, featurize
from scmm.pipeline.extraction.jobs import ClipInput, Outcome
from scmm.pipeline.extraction.runners import LocalRunner
from scmm.pipeline.extraction.spec import choose_extractor

_PAIRS = 40


def side_by_side(manifest: Manifest, root: Path, faces: dict[str, Any]) -> None:
    """The talker is any clip's lone face, so some are listeners. Either way, the face moves."""
    options = FaceOptions(**faces, choose="speaking")
    detector, crops, found = FaceDetector(options), SpeakerCrops(options, 2), []
    clips = [root / row.clips["video"].file for row in manifest.utterances if "video" in row.clips]
    lone = []
    with tempfile.TemporaryDirectory() as folder:
        for clip in np.random.default_rng(0).permutation([clip for clip in clips if (duration_of(clip) or 0) > 2.1]):
            on_left, path = len(found) % 2 == 0, Path(folder, "pair.mp4")
            if len(found) < _PAIRS and write_side_by_side(path, clip, lone[-1] if lone else clip, detector, on_left):
                lone.append(clip)
                *_, (_, outcome) = crops.read({"": ClipInput([(path, Span())], sound=[(path, Span())])})
                assert isinstance(outcome, Outcome) and outcome.tracks
                sides = {
                    (x < PANEL) == on_left for x, _, _ in speaker_boxes(Tracks.from_bytes(outcome.tracks)).values()
                }
                found.append("nobody" if not sides else "moving" if sides == {True} else "still")
    print(
        f"Side by side, {len(found)} clips: "
        + ", ".join(f"{found.count(one)} {one}" for one in ("moving", "still", "nobody"))
    )


def neighbours(manifest: Manifest, root: Path, faces: dict[str, Any]) -> None:
    """Whether the nearest of the other rows in its dialogue, by ResNet-18's vectors, has a row's speaker."""
    rows = manifest.utterances
    speakers, dialogues = (np.array([getattr(row, name) for row in rows]) for name in ("speaker", "dialogue"))
    found = {}
    for name, choice in {
        "the largest face": {"detector": "yunet"},
        "the speaking face": {"choose": "speaking"},
    }.items():
        found[name] = _featurized(manifest, root, {"faces": faces | choice})
    (_, usable, _), (_, _, problems) = found.values()
    is_seen = ~np.isin([row.id for row in rows], [one.id for one in problems])
    for label, kept in {"all rows": usable, "rows in which someone is seen to talk": usable & is_seen}.items():
        others = (dialogues[:, None] == dialogues) & kept & ~np.eye(len(rows), dtype=bool)
        same, scored = speakers[:, None] == speakers, kept & others.any(1)
        chance = ((same & others).sum(1)[scored] / others.sum(1)[scored]).mean()
        shares = {}
        for name, (vectors, _, _) in found.items():
            unit = vectors / np.linalg.norm(vectors, axis=1, keepdims=True).clip(1e-9)
            nearest = np.where(others, unit @ unit.T, -np.inf).argmax(1)
            shares[name] = (speakers[nearest] == speakers)[scored].mean()
        print(
            f"Same speaker, {scored.sum()} {label}: chance {chance:.1%}, "
            + ", ".join(f"{name} {share:.1%}" for name, share in shares.items())
        )


def cost(manifest: Manifest, root: Path, faces: dict[str, Any]) -> None:
    """On the test clips from a cold cache, with decoding and ResNet-18."""
    test = Manifest([row for row in manifest.utterances if row.split == "test" and "video" in row.clips], {})
    seconds = sum(duration_of(root / row.clips["video"].file) or 0 for row in test.utterances)
    with tempfile.TemporaryDirectory() as cache, patch.dict(os.environ, SCMM_CACHE=cache):
        for name, video in {
            "whole frames": {},
            "the largest face": {"faces": faces | {"detector": "yunet"}},
            "the speaking face": {"faces": faces | {"choose": "speaking"}},
            "the speaking face, with its tracks cached": {"faces": faces | {"choose": "speaking"}, "pooling": "max"},
        }.items():
            before = sum(os.times()[:4])
            _featurized(test, root, video)
            print(
                f"{name}: {(sum(os.times()[:4]) - before) / seconds:.2f} core-seconds a second, over {seconds:.0f} s."
            )


def _featurized(manifest: Manifest, root: Path, video: dict[str, Any]) -> tuple[np.ndarray, np.ndarray, list[Any]]:
    featurizer = Featurizer(choose_extractor("video", make_config({"video": video}).video), LocalRunner)
    with redirect_stdout(sys.stderr), featurize([[featurizer]], manifest, lambda: root) as (found,):
        return found.features(0).vectors, found.present, found.problems


def main() -> None:
    parts = {"side-by-side": side_by_side, "neighbours": neighbours, "cost": cost}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("meld", type=Path)
    parser.add_argument("--weights", type=Path)
    parser.add_argument("--speaking-weights", type=Path)
    parser.add_argument("--only", choices=parts, nargs="+", default=list(parts))
    options = parser.parse_args()
    manifest, _ = assemble(make_config({}).corpus, options.meld, ("emotion",))
    for name in options.only:
        parts[name](manifest, options.meld, {"weights": options.weights, "speaking_weights": options.speaking_weights})


if __name__ == "__main__":
    main()
