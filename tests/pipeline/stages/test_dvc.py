"""The pipeline as users run it: DVC, in a workspace that `scmm init` made."""

import json
import re
import shutil
import sys
import zipfile
from pathlib import Path

import pytest

from scmm import ScmmError
from scmm.pipeline.cli import main
from tests.pipeline.stages.commands import CHECKOUT, copy_source, run
from tests.workspace import NO_MEDIA, TOYS, Workspace, read_csv

pytestmark = pytest.mark.slow


def stages_run(output):
    return set(re.findall(r"Running stage '(\w+)'", output)) - {"configure", "prepare"}


@pytest.fixture(scope="module")
def reproduced(tmp_path_factory, small_demo):
    """After a first `dvc repro`, with its corpus inside the workspace and ignored by git."""
    root = tmp_path_factory.mktemp("dvc") / "my work"
    assert main(["init", str(root)]) == 0
    shutil.copytree(small_demo, root / "data/meld")
    shutil.copy(TOYS, root / "mine.py")
    workspace = Workspace(root).set({"corpus.root": "data/meld", "audio.plugin.file": "mine.py"})
    for key, value in (("user.name", "test"), ("user.email", "test@localhost")):
        run("git", "config", key, value, cwd=root)
    assert len(stages_run(run("dvc", "repro", cwd=root))) == 5
    run("git", "add", ".", cwd=root)
    run("git", "commit", "-m", "first run", cwd=root)
    return workspace


def copy_of(original, root):
    workspace = Workspace(shutil.copytree(original.root, root))
    workspace.settings = original.settings
    return workspace


@pytest.fixture
def copied(reproduced, tmp_path):
    return copy_of(reproduced, tmp_path / "copy")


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


def test_the_readme_sets_a_path_with_a_tilde_a_space_and_an_accent(copied, tmp_path):
    (command,) = re.findall(r"^dvc exp run .*corpus.root.*", (CHECKOUT / "README.md").read_text(), re.MULTILINE)
    (copied.root / "data/meld").rename(tmp_path / "Mes données (1)")
    command = command.replace("Downloads/MELD.Raw.tar.gz", "Mes données (1)")
    assert "meld corpus at ~/Mes données (1)" in run("sh", "-c", command, cwd=copied.root, HOME=str(tmp_path))


def test_dvc_shows_the_metrics_and_plots(copied):
    shown = json.loads(run("dvc", "metrics", "show", "--json", cwd=copied.root))
    assert shown[""]["data"]["results/metrics.json"]["data"] == copied.metrics
    plots = json.loads(run("dvc", "plots", "show", "--json", cwd=copied.root))
    assert not plots.get("errors")
    for name in ("loss/fold0-seed0", "dev_score/fold0-seed0", "confusion/test_emotion"):
        assert plots["data"][f"results/plots/{name}.csv"][0]["content"]["data"]["values"]


@pytest.fixture(scope="module")
def pulled(reproduced, tmp_path_factory):
    """A co-author's, with neither the corpus nor the author's cache."""
    folder = tmp_path_factory.mktemp("pushed")
    copied = copy_of(reproduced, folder / "copy")
    run("dvc", "remote", "add", "--default", "shared", str(folder / "remote"), cwd=copied.root)
    run("git", "commit", "-am", "remote", cwd=copied.root)
    run("dvc", "push", cwd=copied.root)
    run("git", "clone", "-c", "user.name=test", "-c", "user.email=test@localhost", copied.root, "clone", cwd=folder)
    workspace = Workspace(folder / "clone")
    workspace.settings = copied.settings
    run("dvc", "pull", cwd=workspace.root)
    return workspace


@pytest.fixture
def clone(pulled, tmp_path):
    return copy_of(pulled, tmp_path / "clone")


def test_a_clone_without_the_media_runs_experiments_and_studies(clone, copied):
    output = run("dvc", "exp", "run", "-S", "train.seeds=[7]", cwd=clone.root)
    assert stages_run(output) == {"train", "evaluate"} and {line["seed"] for line in clone.predictions} == {"7"}
    assert clone.folders.manifest.read_bytes() == copied.folders.manifest.read_bytes()
    assert (clone.folders.results / "report.html").exists()
    study = {"settings": {"train.seeds": [0]}, "variants": {"all": {}, "blind": {"video.extractor": "none"}}}
    (clone.root / "mine.yaml").write_text(json.dumps(study))
    assert "to compute" not in run("scmm", "study", "mine.yaml", cwd=clone.root)
    assert {line["variant"] for line in read_csv(clone.root / "studies/mine/table.csv")} == {"all", "blind"}


def test_a_clone_gets_pulled_features_only_for_the_settings_and_files_that_made_them(clone, copied, monkeypatch):
    monkeypatch.chdir(clone.root)
    run("dvc", "repro", "--single-item", "extract_video", cwd=clone.set({"video.extractor": "none"}).root)
    clone.set({"video.extractor": "plugin", "text.extractor": "bilstm"})  # text needs only the manifest
    clone.run("configure", "prepare", "extract_text", "extract_video")
    assert clone.folders.features("video").read_bytes() == copied.folders.features("video").read_bytes()
    assert clone.features("text").vectors.shape[1] == 256
    for changes, message in [
        ({"audio.pooling": "max"}, "audio: these are not the settings or files of the pulled features"),
        ({"corpus.split.folds": 2}, "keep the section corpus as dvc.lock has it"),
        ({"train.tasks": ["mood"]}, 'The pulled manifest has no task "mood"'),
    ]:
        clone.settings = copied.settings
        with pytest.raises(ScmmError, match=message):
            clone.set(changes).run("configure", "prepare")
    clone.settings = copied.settings
    (clone.root / "mine.py").write_text(TOYS.read_text().replace("wave.std()", "wave.max()"))
    with pytest.raises(ScmmError, match="audio: these are not the settings or files"):
        clone.run("configure")
    (clone.root / "mine.py").unlink()  # as local weights would be absent
    assert clone.run("configure", "extract_audio").features("audio").present.all()


def test_a_clone_with_the_tables_alone_uses_the_pulled_manifest_while_they_agree(clone, copied, monkeypatch):
    monkeypatch.chdir(clone.root)
    (tables := Path("data/meld")).mkdir()
    (tables / "README.md").write_text("Ask the author.")
    assert clone.run("prepare").folders.manifest.read_bytes() == copied.folders.manifest.read_bytes()
    for file in copied.root.glob("data/meld/*.csv"):
        shutil.copy(file, tables)
    assert clone.run("prepare").folders.manifest.read_bytes() == copied.folders.manifest.read_bytes()
    table = Path(tables, "test_sent_emo.csv")
    table.write_text(table.read_text().replace("joy", "fear"))
    with pytest.raises(ScmmError, match="differ from the pulled manifest"):
        clone.run("prepare")
    rows = clone.set(NO_MEDIA).run("prepare").manifest.utterances  # the tables are then the whole corpus
    assert "joy" not in {row.labels["emotion"] for row in rows if row.split == "test"}


def test_a_comment_in_every_source_file_runs_nothing_again(copied, tmp_path):
    for file in copy_source(tmp_path / "site").rglob("*.py"):
        file.write_text("# A comment.\n" + file.read_text().replace('"""', '"""Reworded. ', 1))
    site = {"PYTHONPATH": str(tmp_path / "site")}
    assert stages_run(run("dvc", "repro", cwd=copied.root, **site)) == set()
    loss = tmp_path / "site/scmm/models/scmm/contrastive.py"
    loss.write_text(loss.read_text().replace("/ temperature", "/ temperature / 2"))
    weights = copied.weights
    assert stages_run(run("dvc", "repro", cwd=copied.root, **site)) == {"train", "evaluate"}
    assert copied.weights != weights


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
