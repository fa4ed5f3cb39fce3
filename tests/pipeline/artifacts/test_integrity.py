"""A damaged model folder names the file, whether it lists its checksums or comes from the first release."""

import hashlib
import json
import re
import shutil
import sys
import tarfile
from pathlib import Path

import pytest

import scmm
from scmm.pipeline.cli import main
from scmm.pipeline.storage.walking import walk
from tests.workspace import Workspace, text_rows

RELEASE = Path(__file__).parents[2] / "releases/d1e402e.tar.xz"
DAMAGES = {
    "deleted": lambda file: file.unlink(),
    "emptied": lambda file: file.write_bytes(b""),
    "cut off": lambda file: file.write_bytes(file.read_bytes()[: file.stat().st_size // 2]),
}


@pytest.fixture(scope="module")
def released(tmp_path_factory):
    with tarfile.open(RELEASE) as archive:
        archive.extractall(root := tmp_path_factory.mktemp("released"), filter="data")
    return root


@pytest.fixture(scope="module")
def new_model(released, tmp_path_factory):
    workspace = Workspace(tmp_path_factory.mktemp("new"))
    workspace.set({"corpus": {"format": "table", "root": str(released / "corpus")}, "text.extractor": "bilstm"})
    return workspace.run().folders.model


def refusals(model, released, copy, damage, spared=()):
    """For each file in turn, the error of predicting with that file damaged."""
    for file in (file.relative_to(model) for file in walk(model) if file.name not in spared):
        shutil.rmtree(copy, ignore_errors=True)
        damage(shutil.copytree(model, copy) / file)
        with pytest.raises(scmm.ScmmError) as raised:
            scmm.Predictor(copy).predict(released / "corpus/3.mkv", released / "corpus/utterances.csv")
        yield file, str(raised.value)


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[content.index(b"anger") if file.name == "model.json" else -2] ^= 2
    file.write_bytes(content)


@pytest.mark.slow
@pytest.mark.parametrize("damage", [*DAMAGES.values(), flip_a_bit])
def test_a_new_folder_names_any_file_that_is_damaged(new_model, released, tmp_path, damage):
    found = dict(refusals(new_model, released, tmp_path / "model", damage, spared=["README.md"]))
    assert len(found) > 10 and all(file.name in message for file, message in found.items()), found


@pytest.mark.slow
def test_the_checksums_are_sha256_and_a_stray_file_does_no_harm(new_model, tmp_path):
    listed = json.loads((new_model / "model.json").read_text())["sha256"]
    files = [file for file in new_model.rglob("*") if file.is_file() and file.name not in ("model.json", "README.md")]
    assert listed == {str(one.relative_to(new_model)): hashlib.sha256(one.read_bytes()).hexdigest() for one in files}
    (shutil.copytree(new_model, tmp_path / "model") / "README.md").write_text("Mine.")
    assert list(scmm.Predictor(tmp_path / "model").classes) == ["emotion"]


@pytest.mark.parametrize("damage", DAMAGES)
@pytest.mark.parametrize("name", ["bilstm", "plugin", pytest.param("finetuned", marks=pytest.mark.slow)])
def test_a_released_folder_names_the_damaged_file(released, tmp_path, name, damage):
    model = released / name / "data/model"
    spared = ["epochs.json"] * (damage == "deleted")  # a record that nothing reads
    for file, message in refusals(model, released, tmp_path / "model", DAMAGES[damage], spared):
        assert file.name in message or f"{file.parent} is damaged" in message  # a copied folder has one hash


@pytest.mark.parametrize(
    ("file", "edit", "named"),
    [
        ("model.json", lambda about: about.pop("widths"), "model.json"),
        ("model.json", lambda about: about["classes"]["emotion"].pop(), "does not fit model.json"),
        ("model.json", lambda about: about["train"].update(epochs="many"), "model.json"),
        ("runs.json", lambda runs: runs.pop(), "runs.json"),
        ("runs.json", lambda runs: runs.clear(), "runs.json"),
        ("extractors/text/extractor.json", lambda about: about.pop("options"), "extractor.json"),
        ("extractors/text/fold0/words.json", lambda words: words.pop(), "words.json"),
    ],
)
def test_an_edit_to_a_released_folder_is_named_without_a_traceback(released, tmp_path, capsys, file, edit, named):
    path = shutil.copytree(released / "bilstm/data/model", tmp_path / "model") / file
    edit(content := json.loads(path.read_text()))
    path.write_text(json.dumps(content))
    assert main(["score", str(released / "corpus"), "--model", str(tmp_path / "model")]) == 1
    assert re.search(f"scmm: .*{named}", capsys.readouterr().err)


def test_a_plugin_may_import_from_a_folder_that_an_option_names(workspace, cache, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    (workspace.root / "repo").mkdir()
    (workspace.root / "repo/their_net.py").write_text("WIDTH = 1")
    (workspace.root / "mine.py").write_text(
        "import importlib.machinery, pathlib, scmm\n"
        "class Mine(scmm.Extractor):\n"
        "    class Options(scmm.Options):\n"
        "        repo: pathlib.Path = pathlib.Path('repo')\n"
        "    def __init__(self, options, device):\n"
        "        importlib.machinery.SourceFileLoader('n', str(options.repo / 'their_net.py')).get_code('n')\n"
        "        self.width = 1\n"
        "    def extract(self, batch):\n"
        "        return [[len(text)] for text in batch]\n"
    )
    workspace.table(text_rows()).set({"text.plugin": {"file": "mine.py", "name": "Mine"}}).run()
    for _ in range(2):
        shutil.rmtree(cache)
        assert main(["score", "corpus", "--model", "data/model"]) == 0
    assert list(workspace.folders.model.rglob("*.pyc"))
