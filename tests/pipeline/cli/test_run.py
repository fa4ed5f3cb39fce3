"""`scmm.run`. The slow tests share one workspace, since every run starts PyTorch anew."""

import gc
import os
import pickle
import random
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pandas as pd
import psutil
import pytest
import torch

import scmm
from scmm import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import load_config, make_config, read_yaml
from scmm.pipeline.config.python_values import plain_settings
from scmm.pipeline.storage.files import write_json
from tests.pipeline.extraction.processes import has_ended, wait_until
from tests.workspace import NO_MEDIA, QUICK, UNDRAWN, text_rows, write_table

PLUGIN = f"""\
import os, sys, time, scmm, torch

class Mine(scmm.Model):
    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.width, self.dense = 8, torch.nn.Linear(sum(widths.values()), 8)

    def forward(self, batch):
        time.sleep(float(os.environ.get("PAUSE", 0)))
        if report := sys.modules.get("scmm.pipeline.report.report"):  # drawing is slow, and the notebook's test draws
            report._saved, report.tsne_maps = lambda *_: {UNDRAWN}, lambda _: ()
        return scmm.Encoding(self.dense(batch.concatenated()))
"""
WAITER = """\
from scmm.pipeline.runtime.dvc_lock import Path, without_dvc
with without_dvc([Path("data")]):
    print(Path("dvc.lock").read_text())
"""
SETTINGS = {
    "corpus": {"format": "table", "root": Path("corpus")},
    "text": QUICK["text"],
    **NO_MEDIA,
    "model.name": "plugin",
    "model.plugin.file": Path("mine.py"),
    "train.epochs": np.int64(2),
    "train.learning_rate": np.float32(0.01),
}


def test_values_of_numpy_pandas_torch_and_pathlib_become_those_of_yaml():
    given = {
        "a": {np.int64(1): np.float32(0.001), "file": Path("x/y")},
        "b": [np.arange(2), range(2), (np.bool_(True), np.str_("é"), None), np.array([0.1], np.float32)],
        "c": [pd.Series(["joy"]), torch.tensor(3), np.array(4)],
    }
    plain = {"a": {1: 0.001, "file": "x/y"}, "b": [[0, 1], [0, 1], [True, "é", None], [0.1]], "c": [["joy"], 3, 4]}
    assert repr(plain_settings(given)) == repr(plain)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        (None, "has no params.yaml"),
        ({"train.epochs": 2}, 'or set "corpus.root"'),
        ({"corpus.root": "x", "train.epoch": 2}, 'the settings, train: there is no key "epoch". Did you mean "epochs"'),
        ({"corpus.root": "x", "train.epochs": -1}, "train.epochs: this is -1"),
        ({"corpus.root": "x", "train.learning_rate": np.nan}, "train.learning_rate: this is nan"),
        ({"corpus.root": "x", 3: 4}, 'there is no key "3"'),
        ({"model": {"name": torch.nn.Linear}}, "setting model.name is <class.*plugin's file"),
        ({"corpus.root": pd.DataFrame({"a": [1]})}, "a table into the folder"),
        ("train.epochs=2", "Give a dict"),
    ],
)
def test_bad_settings_are_refused_before_anything_is_made(tmp_path, settings, message):
    with pytest.raises(ScmmError, match=message):
        scmm.run(tmp_path / "new", settings)
    assert not list(tmp_path.iterdir())


def test_a_file_is_no_folder_to_run_in(tmp_path):
    (tmp_path / "table.csv").touch()
    with pytest.raises(ScmmError, match="cannot write in"):
        scmm.run(tmp_path / "table.csv", {"corpus.root": "."})


@pytest.fixture(scope="module")
def first(tmp_path_factory):
    """A folder that had only a table and a plugin, run by its relative name from another thread."""
    root, cache = tmp_path_factory.mktemp("runs") / "my work", tmp_path_factory.mktemp("cache")
    write_table(root / "corpus/utterances.csv", text_rows())
    (root / "mine.py").write_text(PLUGIN)
    with pytest.MonkeyPatch.context() as patch, ThreadPoolExecutor(1) as thread:
        patch.chdir(root.parent)
        patch.setenv("SCMM_CACHE", str(cache))
        return root, cache, thread.submit(scmm.run, root.name, SETTINGS).result()


@pytest.fixture
def root(first, monkeypatch):
    monkeypatch.setenv("SCMM_CACHE", str(first[1]))
    return first[0]


def outputs_of(root):
    files = [*root.glob("results/**/*"), *root.glob("data/[!.]*"), *root.glob("data/[!.]*/**/*")]
    return {file: file.read_bytes() for file in files if file.is_file()}


def state_of_caller():
    return (
        threading.enumerate(),
        [signal.getsignal(number) for number in signal.valid_signals()],
        (gc.isenabled(), gc.get_threshold(), gc.get_freeze_count()),
        (Path.cwd(), dict(os.environ), list(sys.path), sys.stdout, psutil.Process().children()),
        (random.getstate(), pickle.dumps(np.random.get_state()), torch.get_rng_state().tolist()),
        (torch.get_num_threads(), torch.are_deterministic_algorithms_enabled(), torch.is_grad_enabled()),
    )


@pytest.mark.slow
def test_a_new_folder_becomes_a_workspace_that_describes_what_was_run(root, first):
    result, opened = first[2], scmm.load(root)
    assert result.folder == root and isinstance(result, type(opened)) and (root / ".dvc").is_dir()
    assert load_config(root / "params.yaml") == make_config({})
    assert result.metrics == opened.metrics and result.settings == opened.settings
    assert (opened.settings["train"]["learning_rate"], opened.settings["audio"]["extractor"]) == (0.01, "none")
    assert list(next(iter(opened.loader("dev"))).features) == ["text"]
    assert pickle.loads(pickle.dumps(result)).metrics == opened.metrics


@pytest.mark.slow
def test_a_second_call_runs_no_later_stage_and_leaves_the_caller_alone(root, capsys):
    before, stamp = state_of_caller(), (root / "results/metrics.json").stat().st_mtime_ns
    scmm.run(root, SETTINGS)
    assert state_of_caller() == before and (root / "results/metrics.json").stat().st_mtime_ns == stamp
    assert capsys.readouterr().out.count("nothing has changed") == 5
    assert len(list(root.glob("data/.runs/run-*"))) == 1  # that of the result which is still held


@pytest.mark.slow
def test_one_stage_cannot_go_on_from_other_settings_and_export_follows_them(root, monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(root)
    assert main(["stage", "train"]) == 1 and "other settings" in capsys.readouterr().err
    assert main(["export", str(tmp_path / "features.npz")]) == 0
    assert "audio" not in np.load(tmp_path / "features.npz")


@pytest.mark.slow
def test_an_edited_plugin_is_seen_and_its_failure_changes_nothing(root):
    before = outputs_of(root)
    (root / "mine.py").write_text(PLUGIN.replace("time.sleep", "time.slept"))
    try:
        with pytest.raises(ScmmError, match=r"mine\.py, line 9: AttributeError"):
            scmm.run(root, SETTINGS)
    finally:
        (root / "mine.py").write_text(PLUGIN)
    assert outputs_of(root) == before


@pytest.mark.slow
@pytest.mark.usefixtures("heeding_ctrl_c")
def test_an_interrupted_run_resumes_beside_another_and_an_earlier_result_stays_true(root, first, monkeypatch, capsys):
    longer, before, earlier = SETTINGS | {"train.epochs": 6}, outputs_of(root), first[2].predictions()
    processes = []

    class Screen:
        """Presses the stop button once an epoch is over."""

        flush = isatty = staticmethod(bool)

        def write(self, text):
            if "epoch   2" in text and not processes:
                processes.extend(psutil.Process().children(recursive=True))
                signal.raise_signal(signal.SIGINT)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setenv("PAUSE", "0.3")
        patch.setattr(sys, "stdout", Screen())
        scmm.run(root, longer)
    assert len(processes) >= 3 and all(map(has_ended, processes)) and outputs_of(root) == before

    with ThreadPoolExecutor(2) as threads:
        one, other = threads.map(scmm.run, [root] * 2, [longer] * 2)
    printed = capsys.readouterr().out
    assert "Waiting for another" in printed and ".runs" not in printed
    assert printed.count("Resuming after epoch") == 1 and "epoch   1" not in printed
    assert one.folder == other.folder == root and one.settings["train"]["epochs"] == 6
    assert first[2].settings["train"]["epochs"] == 2
    assert first[2].predictions().equals(earlier) and not one.predictions().equals(earlier)
    assert scmm.load(first[2].folder).predictions().equals(earlier)


@pytest.mark.slow
def test_dvc_repro_trains_again_even_after_dvc_commit_and_a_run_waits_for_it(root, tmp_path):
    """The run and params.yaml differ in the learning rate alone, so that no file before `train` tells them apart."""
    root = shutil.copytree(root, tmp_path / "copy")
    stages = read_yaml(root / "dvc.yaml")["stages"]
    for name in ("extract_text", "extract_audio", "extract_video", "evaluate"):  # they would each start PyTorch
        del stages[name]
    write_json(root / "dvc.yaml", {"stages": stages})
    ran = scmm.load(root).settings
    write_json(root / "params.yaml", ran | {"train": ran["train"] | {"learning_rate": 0.5}})
    environment = os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}
    weights = {file: file.read_bytes() for file in root.glob("data/model/weights/*")}

    dvc = [sys.executable, "-m", "dvc"]
    subprocess.run([*dvc, "commit", "--force"], cwd=root, check=True)
    with subprocess.Popen([*dvc, "repro"], cwd=root, env=environment, stdout=subprocess.PIPE, text=True) as repro:
        assert "Running stage 'configure'" in repro.stdout.readline()
        wait_until(lambda: not (root / "data/fingerprints/params.yaml").exists())
        assert scmm.load(root).settings["train"]["learning_rate"] == 0.5
        seen = subprocess.run([sys.executable, "-c", WAITER], cwd=root, capture_output=True, text=True).stdout
        assert "Running stage 'train'" in repro.stdout.read()
    assert repro.returncode == 0 and all(file.read_bytes() != content for file, content in weights.items())
    assert seen == f"Waiting for DVC, which is at work in this workspace.\n{(root / 'dvc.lock').read_text()}\n"
