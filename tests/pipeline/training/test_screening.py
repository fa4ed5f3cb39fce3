"""`train.screen_modalities`."""

import json

import numpy as np
import pytest

from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.recipes import recipes
from tests.pipeline.training.generated import caveats, with_vectors

pytestmark = pytest.mark.slow
QUICK = {"epochs": 8, "batch_size": 64, "learning_rate": 0.01}
SCREENED = {"train.screen_modalities": make_config({}).train.screen_modalities}


@pytest.fixture
def random():
    return np.random.default_rng(0)


def telling(random, labels, strength=0.5):
    return strength * random.normal(size=(4, 12))[labels] + random.normal(size=(len(labels), 12))


def accuracy(workspace, changes):
    return workspace.set({"train": QUICK}).set(changes).run().metrics["test"]["emotion"]["accuracy"]


def left_out(workspace):
    return [run["left_out"] for run in json.loads((workspace.folders.model / "runs.json").read_text())]


@pytest.mark.parametrize("width", [8, 2_000])
def test_noise_as_a_third_modality_costs_at_most_a_point(workspace, random, width):
    labels = random.integers(4, size=900)
    two = {"text": telling(random, labels), "audio": telling(random, labels)}
    clean = accuracy(with_vectors(workspace, labels, **two), SCREENED)
    assert clean > 0.8 and left_out(workspace) == [[]] and "does not read" not in caveats(workspace)
    with_vectors(workspace, labels, **two, video=random.normal(size=(900, width)))
    assert accuracy(workspace, {}) >= clean - 0.01 and "The model does not read video" in caveats(workspace)
    if width > 300:  # enough to memorise train
        assert accuracy(workspace, {"train.screen_modalities": False}) < clean - 0.05


def test_a_modality_that_tells_only_together_with_another_is_kept(workspace, random):
    plain, first, second = random.integers(2, size=(3, 900))
    text, audio = np.column_stack([plain, first]), second[:, None]
    noisy = {name: bits + random.normal(0, 0.1, bits.shape) for name, bits in (("text", text), ("audio", audio))}
    with_vectors(workspace, 2 * plain + (first ^ second), **noisy, video=random.normal(size=(900, 4)))
    assert (
        accuracy(
            workspace,
            SCREENED
            | {
                "train.epochs": 40,
                "train.patience": 40,
                "model.scmm.dropout": 0,
                "train.input_dropout": 0,
                "train.modality_dropout": 0,
            },
        )
        > 0.9
    )
    assert left_out(workspace) == [["video"]]


def test_a_plugin_keeps_the_modality_as_an_absent_one_and_every_seed_follows_the_first(workspace, random):
    (workspace.root / "mine.py").write_text(
        "import scmm\n"
        "class Mine(scmm.Model):\n"
        "    width = 512\n"
        "    def forward(self, batch):\n"
        "        assert batch.features['video'].any() == batch.present['video'].any()\n"
        "        return scmm.Encoding(batch.concatenated())\n"
    )
    labels = random.integers(4, size=900)
    with_vectors(workspace, labels, audio=telling(random, labels), video=random.normal(size=(900, 500)))
    found = accuracy(
        workspace, SCREENED | {"model": {"name": "plugin", "plugin.file": "mine.py"}, "train.seeds": [0, 1]}
    )
    assert left_out(workspace) == [["video"], ["video"]]
    withheld = (workspace.folders.results / "withheld.csv").read_text()
    assert (
        f"video,test,emotion,{workspace.metrics['test']['emotion']['weighted_f1']:.6f}"[:-2] in withheld and found > 0.6
    )


def test_a_modality_that_is_strong_alone_stays_though_it_adds_nothing(workspace, random, capsys):
    labels = random.integers(4, size=300)
    audio = telling(random, labels, 2)
    accuracy(with_vectors(workspace, labels, audio=audio, video=audio + random.normal(size=(300, 12))), SCREENED)
    assert left_out(workspace) == [[]] and "linear model" not in capsys.readouterr().out


def test_test_labels_play_no_part(workspace, random):
    labels = random.integers(4, size=300)
    video = np.where(np.arange(300)[:, None] % 3 == 2, telling(random, labels, 5), random.normal(size=(300, 12)))
    accuracy(with_vectors(workspace, labels, audio=telling(random, labels, 2), video=video), SCREENED)
    assert left_out(workspace) == [["video"]]


def test_the_papers_recipes_do_not_screen():
    papers = ("meld", "cmma", "iemocap-6", "iemocap-4", "mosei")
    assert not any(recipes()[name].config.train.screen_modalities for name in papers)
