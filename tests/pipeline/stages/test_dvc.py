"""The pipeline as users run it: DVC, in a workspace that `scmm init` made."""

import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from scmm.pipeline.cli import main
from tests.workspace import Workspace

CHECKOUT = Path(__file__).parents[3]


def run(*command, cwd, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, "PATH": path, **environment}, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout


def stages_run(output):
    return set(re.findall(r"Running stage '(\w+)'", output)) - {"configure", "prepare"}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory, small_demo):
    """After a first `dvc repro`, with its corpus inside the workspace and ignored by git."""
    root = tmp_path_factory.mktemp("dvc") / "my work"
    assert main(["init", str(root)]) == 0
    shutil.copytree(small_demo, root / "data/meld")
    workspace = Workspace(root).set({"corpus.root": "data/meld"})
    for key, value in (("user.name", "test"), ("user.email", "test@localhost")):
        run("git", "config", key, value, cwd=root)
    assert len(stages_run(run("dvc", "repro", cwd=root))) == 5
    run("git", "add", ".", cwd=root)
    run("git", "commit", "-m", "first run", cwd=root)
    return workspace


@pytest.fixture
def copied(reproduced, tmp_path):
    workspace = Workspace(shutil.copytree(reproduced.root, tmp_path / "copy"))
    workspace.settings = reproduced.settings
    return workspace


def test_only_what_changed_runs_again(copied):
    assert stages_run(run("dvc", "repro", cwd=copied.root)) == set()
    copied.set({"video.extractor": "none"})
    assert stages_run(run("dvc", "repro", cwd=copied.root)) == {"extract_video", "train", "evaluate"}
    copied.set({"video.extractor": "plugin"})
    assert stages_run(run("dvc", "repro", cwd=copied.root)) == set()


def test_an_experiment_in_a_temporary_copy_finds_the_corpus_and_commits_no_media(copied):
    output = run("dvc", "exp", "run", "--temp", "--name", "fast", "-S", "train.learning_rate=1e-2", cwd=copied.root)
    assert stages_run(output) == {"train", "evaluate"}
    assert not re.search(r"\.(mp4|wav|safetensors)", run("git", "rev-list", "--all", "--objects", cwd=copied.root))
    shown = run("dvc", "exp", "show", "--csv", cwd=copied.root)
    assert "test.emotion.weighted_f1" in shown and re.search(r"^fast,.*,0\.01,", shown, re.MULTILINE)


def test_dvc_shows_the_metrics_and_plots(copied):
    shown = json.loads(run("dvc", "metrics", "show", "--json", cwd=copied.root))
    assert shown[""]["data"]["results/metrics.json"]["data"] == copied.metrics
    plots = json.loads(run("dvc", "plots", "show", "--json", cwd=copied.root))
    assert not plots.get("errors")
    for name in ("loss/fold0-seed0", "dev_score/fold0-seed0", "confusion/test_emotion"):
        assert plots["data"][f"results/plots/{name}.csv"][0]["content"]["data"]["values"]


def test_a_clone_without_the_media_pulls_the_features_and_trains(copied, tmp_path):
    run("dvc", "remote", "add", "--default", "shared", str(tmp_path / "remote"), cwd=copied.root)
    run("git", "commit", "-am", "remote", cwd=copied.root)
    run("dvc", "push", cwd=copied.root)
    run("git", "clone", str(copied.root), "clone", cwd=tmp_path)
    clone = Workspace(tmp_path / "clone")
    clone.settings = copied.settings
    run("dvc", "pull", cwd=clone.root)
    clone.set({"train.seeds": [7]})
    output = run("dvc", "repro", "--single-item", "configure", "train", "evaluate", cwd=clone.root)
    assert stages_run(output) == {"train", "evaluate"} and {line["seed"] for line in clone.predictions} == {"7"}


def test_init_overwrites_nothing_and_commits_no_media(tmp_path, capsys):
    (tmp_path / "clip.mp4").write_bytes(b"x")
    assert main(["init", str(tmp_path)]) == 0
    assert "clip.mp4" not in run("git", "ls-files", cwd=tmp_path)
    (tmp_path / "params.yaml").write_text("mine")
    assert main(["init", str(tmp_path)]) == 1
    assert "already exists" in capsys.readouterr().err and (tmp_path / "params.yaml").read_text() == "mine"


def test_a_wheel_has_every_file_and_makes_the_same_workspace(tmp_path):
    source = shutil.copytree(
        CHECKOUT,
        tmp_path / "source",
        symlinks=True,
        ignore=shutil.ignore_patterns(".*", "build", "data", "results", "*.egg-info", "__pycache__"),
    )
    run(sys.executable, "-m", "build", "--wheel", "--no-isolation", cwd=source)
    with zipfile.ZipFile(next(source.glob("dist/*.whl"))) as wheel:
        wheel.extractall(tmp_path / "site")
    for folder in ("pipeline", "extractors", "models"):
        for file in filter(Path.is_file, (source / folder).rglob("*")):
            assert (tmp_path / "site/scmm" / file.relative_to(source)).read_bytes() == file.read_bytes()
    run(sys.executable, "-m", "scmm", "init", "work", cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert (tmp_path / "work/dvc.yaml").read_text() == (CHECKOUT / "dvc.yaml").read_text()
