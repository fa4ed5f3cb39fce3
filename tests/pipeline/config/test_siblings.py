"""A plugin that imports the files beside it."""

import json
import shutil
import sys

import pytest

import scmm
from scmm.errors import explain
from scmm.pipeline.cli import main
from scmm.pipeline.config.common import PluginOptions
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.plugins import copy_plugin, load_plugin, sibling_digests
from scmm.pipeline.extraction.spec import choose_extractor
from tests.workspace import read_csv, text_rows

PLUGIN = """
import scmm
class Mine(scmm.Extractor):
    width = 1
    def extract(self, batch):
        {}
"""
MODEL = """
import scmm
from weights import scale
class Plain(scmm.Model):
    width = 1
    def forward(self, batch):
        return scmm.Encoding(scale.FACTOR * batch.concatenated())
"""


def write(folder, files):
    for name, source in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(source)


def load(folder, body=None, files=()):
    write(folder, dict(files) | ({"mine.py": PLUGIN.format(body)} if body else {}))
    return load_plugin(PluginOptions(file=folder / "mine.py"), scmm.Extractor, "text.plugin")[0]


def result(kind):
    return kind.extract(None, [])


@pytest.mark.parametrize(
    ("body", "files"),
    [
        ("import aid; return aid.X", {"aid.py": "X = 7"}),
        ("from . import aid; return aid.X", {"aid.py": "from more import X", "more.py": "import aid\nX = 7"}),
        ("import aid; return aid.X", {"aid.py": "from mine import Mine\nX = 7 * Mine.width"}),
        ("import kit.deep.aid; return kit.deep.aid.X", {"kit/deep/aid.py": "from ..b import X", "kit/b.py": "X = 7"}),
        ("import kit.aid as a; return a.X", {"kit/__init__.py": "X = 7", "kit/aid.py": "from kit import X"}),
        ("from kit import X; return X", {"kit/__init__.py": "from .aid import *", "kit/aid.py": "X = 7"}),
        (
            "import aid; return aid.b.X",
            {"aid.py": "from kit import *", "kit/__init__.py": "__all__ = ['b']", "kit/b.py": "X = 7"},
        ),
    ],
)
def test_every_form_of_import_is_followed_and_its_copy_runs_alone(tmp_path, body, files):
    kind = load(tmp_path / "own", body, files | {"unrelated.py": "(", "kit/deep/unrelated.py": "("})
    assert sibling_digests(kind).keys() == files.keys()
    shutil.rmtree(tmp_path / "own")  # what was hashed is what runs, and what is copied
    copy_plugin(kind, tmp_path / "copy/mine.py")
    assert result(kind) == result(load(tmp_path / "copy")) == 7


def test_two_plugins_keep_their_own_siblings_and_an_edit_is_seen(tmp_path):
    places = [("a", 1), ("b", 2), ("a", 3)]
    kinds = [load(tmp_path / name, "import aid; return aid.X", {"aid.py": f"X = {x}"}) for name, x in places]
    assert list(map(result, kinds)) == [1, 2, 3] and "aid" not in sys.modules


@pytest.mark.parametrize(("source", "message"), [("\nX = (", "SyntaxError"), ("\nX = 1 / 0", "ZeroDivisionError")])
def test_an_error_in_a_sibling_has_its_file_and_line(tmp_path, source, message):
    with pytest.raises((scmm.ScmmError, ZeroDivisionError)) as caught:
        result(load(tmp_path, "import kit.aid", {"kit/aid.py": source}))
    assert explain(caught.value).startswith(f"{tmp_path}/kit/aid.py, line 2: {message}")


def test_an_installed_library_wins_over_a_sibling_and_that_is_said(tmp_path, capsys):
    kind = load(tmp_path, "import json; return json", {"json.py": ""})
    assert result(kind) is json and not sibling_digests(kind)
    assert f"imports the installed json, not {tmp_path}/json.py" in capsys.readouterr().out


def test_a_copy_keeps_its_sibling_where_a_library_of_that_name_is_installed(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path / "own")  # as `python -m` does
    copy_plugin(load(tmp_path / "own", "import aid; return aid.X", {"aid.py": "X = 1"}), tmp_path / "copy/mine.py")
    write(tmp_path, {"own/aid.py": "X = 2"})
    assert result(load(tmp_path / "copy")) == 1


def test_an_experiment_says_what_is_not_in_git(tmp_path, monkeypatch, capsys):
    write(tmp_path, {"mine.py": PLUGIN.format("import aid"), "aid.py": ""})
    (copy := tmp_path / ".dvc/tmp/exps/tmp1").mkdir(parents=True)
    monkeypatch.setenv("DVC_ROOT", str(tmp_path))
    monkeypatch.chdir(copy)
    assert load_plugin(PluginOptions(file="mine.py"), scmm.Extractor, "text.plugin")[2] == tmp_path / "mine.py"
    assert "mine.py is not in git" in capsys.readouterr().out
    shutil.copy(tmp_path / "mine.py", copy)
    with pytest.raises(scmm.ScmmError, match=r"aid\.py, which this experiment lacks\. `git add` it"):
        load_plugin(PluginOptions(file="mine.py"), scmm.Extractor, "text.plugin")


@pytest.fixture
def with_siblings(workspace):
    body = "import aid; return [[aid.size(text)] for text in batch]"
    files = {"mine.py": PLUGIN.format(body), "aid.py": "size = len", "net.py": MODEL, "weights/scale.py": "FACTOR = 2"}
    write(workspace.root / "code", files)
    model = {"name": "plugin", "plugin.file": "code/net.py"}
    return workspace.table(text_rows()).set({"text.plugin": {"file": "code/mine.py", "name": "Mine"}, "model": model})


def test_an_edit_changes_the_identity_of_the_plugin_that_imports_it(with_siblings):
    def identities():
        config = with_siblings.config
        return choose_extractor("text", config.text).identity, choose_model(config.model).identity

    for file, moved in {"other.py": [False, False], "aid.py": [True, False], "weights/scale.py": [False, True]}.items():
        before = identities()
        write(with_siblings.root / "code", {file: "FACTOR = size = 3"})
        assert [one != other for one, other in zip(before, identities(), strict=True)] == moved


@pytest.mark.slow
def test_the_model_folder_works_without_the_workspace(with_siblings, cache):
    expected = with_siblings.run().predictions
    shutil.move(with_siblings.folders.model, "moved")
    shutil.rmtree("code"), shutil.rmtree(cache)
    assert main(["score", "corpus", "--model", "moved", "--output", "out"]) == 0
    found = {row["id"]: row for row in read_csv(with_siblings.root / "out/predictions.csv")}
    assert found and all(row == found[row["id"]] for row in expected if row["split"] == "test")
