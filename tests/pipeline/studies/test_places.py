"""One study, wherever it runs. Each training has one thread."""

import multiprocessing
import os
import pickle
import re
import shutil
from contextlib import chdir, redirect_stdout
from functools import partial
from pathlib import Path
from unittest.mock import patch

import pytest

from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import make_config
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.runtime import side_by_side
from scmm.pipeline.runtime.pickling import pickled
from scmm.pipeline.runtime.resources import on_threads
from scmm.pipeline.stages.extract import missing_fits
from scmm.pipeline.storage.shipping import Home
from scmm.pipeline.studies.plan import plan_study
from scmm.pipeline.studies.running import _runs
from scmm.pipeline.studies.shards import Shard
from scmm.pipeline.training.cluster import open_workers
from tests.extractors import tiny
from tests.pipeline.studies.studying import run_in_process, write_study
from tests.pipeline.training.test_tuning import sound
from tests.workspace import Workspace, read_csv, text_rows

# It has a helper, reads a file that an option names, and draws random numbers.
PLUGIN = """\
import os, pathlib, signal, scmm, torch
from helper import squash
class Mine(scmm.Model):
    class Options(scmm.Options):
        scale: pathlib.Path = pathlib.Path("scale.txt")
    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width, self.scale = 8, float(options.scale.read_text())
        self.layer = torch.nn.Sequential(torch.nn.Dropout(0.2), torch.nn.Linear(sum(widths.values()), 8))
    def forward(self, batch):
        if self.epoch == 2 and (mark := os.environ.get("KILL_ONCE")) and not os.path.exists(mark):
            pathlib.Path(mark).touch()
            if mark.endswith("memory"):
                raise torch.OutOfMemoryError("CUDA out of memory.")
            os.kill(os.getpid(), signal.SIGKILL)
        return scmm.Encoding(squash(self.layer(batch.concatenated()) * self.scale))
"""
HEARING = """\
import scmm, torch
class Hearing(scmm.Model):
    reads, width = ("audio",), 2
    def forward(self, batch):
        peaks = torch.tensor([[0.0 if one is None else one.max() for one in line] for line in batch.waveforms])
        return scmm.Encoding(torch.stack([peaks, batch.steps["audio"].mean((2, 3))], -1))
"""
STUDY = {
    "settings": {"train.seeds": [0, 1], "train.learning_rate": 0.03},
    "variants": {"linear": {"model.name": "linear"}, "mine": {"model": {"name": "plugin", "plugin.file": "mine.py"}}},
}


def make(root):
    (root / "mine.py").write_text(PLUGIN)
    (root / "helper.py").write_text("def squash(vectors):\n    return vectors.tanh()\n")
    (root / "scale.txt").write_text("2")
    return Workspace(root).table(text_rows(24))


def outcome(workspace, **study):
    """The table without its time, and every weight."""
    folder = run_in_process(workspace, **study or STUDY)
    table = [
        {key: cell for key, cell in line.items() if "seconds" not in key} for line in read_csv(folder / "table.csv")
    ]
    return table, {file.relative_to(folder): file.read_bytes() for file in folder.rglob("weights/*")}


@pytest.fixture(scope="module")
def in_turn(tmp_path_factory):
    with pytest.MonkeyPatch.context() as patch, chdir(root := tmp_path_factory.mktemp("in-turn")):
        patch.setenv("SCMM_WORKERS", "1")
        patch.setenv("SCMM_CACHE", str(root / "cache"))
        table, weights = outcome(make(root))
    assert len(table) == 2 and len(set(weights.values())) == 4
    return table, weights


@pytest.mark.slow
@pytest.mark.parametrize(("forks", "mishap"), [(True, "killed"), (False, "memory")], ids=["forked", "as on a GPU"])
def test_side_by_side_with_a_worker_killed_or_out_of_memory(in_turn, workspace, monkeypatch, capsys, forks, mishap):
    monkeypatch.setattr(side_by_side, "can_train_after_fork", lambda: forks)
    monkeypatch.setenv("KILL_ONCE", str(workspace.root / mishap))
    with on_threads(2):
        assert outcome(make(workspace.root)) == in_turn
    assert "Resuming after epoch 1" in capsys.readouterr().out


def in_forks(*works):
    """At once, each in a process of its own. Gives what they printed."""

    def logged(number):
        with Path(f"{number}.log").open("w") as log, redirect_stdout(log):
            raise SystemExit(works[number]())

    forks = [multiprocessing.get_context("fork").Process(target=logged, args=[n]) for n in range(len(works))]
    for step in ("start", "join"):
        for one in forks:
            getattr(one, step)()
    assert not any(one.exitcode for one in forks)
    return [Path(f"{number}.log").read_text() for number in range(len(works))]


def two_shards_at_once(workspace, study):
    file = write_study(workspace, **study)
    logs = in_forks(*(partial(main, ["study", file, "--shard", f"{number}/2"]) for number in (1, 2)))
    assert not Path("studies").exists() and not list(Path("data/.runs").iterdir())
    return logs


def on_ray(cluster, work):
    """What it printed, with a line for each file that a node fetched."""

    def as_driver():
        os.environ.update(cluster[0], SCMM_WORKERS="1")
        read = Home.read
        Home.read = lambda *given: print("fetched", Path(given[1].path, given[2]).name) or read(*given)
        work()

    return in_forks(as_driver)[0]


@pytest.mark.slow
def test_on_ray_with_a_worker_killed(in_turn, workspace, cluster, monkeypatch, capsys):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    workspace = make(workspace.root)
    log = on_ray(cluster, partial(outcome, workspace))
    assert "Jobs run on Ray, with 2 cores" in log and log.count("Resuming after epoch 1") == 1
    assert log.count("fetched text.safetensors") == log.count("fetched scale.txt") == 1  # for four jobs
    assert outcome(workspace) == in_turn and "2 of the 2 runs are finished" in capsys.readouterr().out
    shutil.rmtree("studies")
    assert outcome(workspace) == in_turn and "  loss " not in capsys.readouterr().out  # they are in the driver's cache


@pytest.mark.slow
def test_fits_steps_and_raw_clips_reach_ray_and_its_nodes_use_the_drivers_cache(workspace, cache, cluster, tmp_path):
    (workspace.root / "hearing.py").write_text(HEARING)
    sound(workspace, tiny.whisper(tmp_path / "whisper", encoder_layers=2, vocab_size=8, pad_token_id=0))
    workspace.set({"model": {"name": "plugin", "plugin.file": "hearing.py"}, "audio.steps": 3, "train.epochs": 1})
    workspace.run("configure", "prepare")

    def fit_and_train():
        with missing_fits(workspace.config, workspace.folders, "audio") as fits, open_workers() as workers:
            assert len(list(workers.run(fits, shared=False))) == 1
        with patch.dict(os.environ, RAY_ADDRESS=""):  # test_cluster.py has extraction
            workspace.run("extract_audio", "train")
        workspace.set({"train.seeds": [0, 1]}).run("train")

    log, weights = on_ray(cluster, fit_and_train), workspace.weights
    assert [log.count(phrase) for phrase in (": fitting", "Jobs run on Ray", "already trained")] == [1, 2, 1]
    for kind in ("fitted", "trainings"):
        shutil.rmtree(cache / "v1" / kind)
    with patch.dict(os.environ, SCMM_WORKERS="1"):
        assert workspace.set({"train.seeds": [0, 1]}).run("extract_audio", "train").weights == weights


@pytest.mark.slow
def test_in_two_shards_at_once(in_turn, workspace, monkeypatch, capsys):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    logs = two_shards_at_once(workspace := make(workspace.root), STUDY)
    assert [re.findall(r"Training (\w+)", log) for log in logs] == [["linear"] * 2, ["plugin"] * 2]
    assert outcome(workspace) == in_turn and "  loss " not in capsys.readouterr().out


@pytest.mark.slow
def test_a_shard_has_whole_searches_and_their_winners(workspace, cache, monkeypatch, capsys):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    study = {
        "settings": {"train.seeds": [0, 1], "model.name": "linear", "corpus.split.folds": 3, "train.epochs": 1},
        "variants": {"a": {}},
        "search": {"trials": 2, "ranges": {"train.learning_rate": {"float": [0.001, 0.1]}}},
    }
    logs = two_shards_at_once(workspace.table(text_rows(24)), study)
    assert [re.findall(r"fold (\d), trial (\d)", log) for log in logs] == [
        [("0", "1"), ("0", "2"), ("2", "1"), ("2", "2")],
        [("1", "1"), ("1", "2")],
    ]
    table = outcome(workspace, **study)
    assert "  loss " not in capsys.readouterr().out
    shutil.rmtree(cache), shutil.rmtree("studies")
    assert outcome(workspace, **study) == table


@pytest.mark.parametrize("total", [1, 3, 4, 40])
@pytest.mark.parametrize("extractor", ["sbert", "bilstm"])
def test_each_run_is_in_one_shard_and_their_sizes_are_even(extractor, total):
    runs = _runs(plan_study("baselines", make_config({"text": {"extractor": extractor}})))
    shares = [Shard(number, total).share_of(runs) for number in range(1, total + 1)]
    assert sorted(run.folder_name for share in shares for run in share) == sorted(run.folder_name for run in runs)
    assert max(map(len, shares)) - min(map(len, shares)) <= 1
    if (extractor, total) == ("bilstm", 3):  # so no shard waits for another's fit
        assert [{run.config.train.seeds for run in share} for share in shares] == [{(0,)}, {(1,)}, {(2,)}]


@pytest.mark.parametrize("shard", ["0/2", "3/2", "a/b", "1", "1/0", "", "1/2/3"])
def test_a_mistake_in_the_shard_is_named(workspace, capsys, shard):
    assert main(["study", "ablation", f"--shard={shard}"]) == 1
    assert f'--shard is "{shard}". Give I/N' in capsys.readouterr().err


@pytest.mark.slow
def test_all_settings_can_be_sent_to_a_worker():
    for recipe in recipes().values():
        assert pickle.loads(pickled(recipe.config)) == recipe.config
