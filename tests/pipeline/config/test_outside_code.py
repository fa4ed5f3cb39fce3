"""A plugin that imports code from other folders, and libraries."""

import pickle
import shutil
import site
import sys
from importlib import invalidate_caches
from importlib.metadata import version

import pytest

import scmm
from scmm.pipeline.config.loss_choice import choose_loss
from scmm.pipeline.config.model_choice import choose_model
from scmm.pipeline.config.plugins import copy_plugin, imported_libraries, sibling_digests
from scmm.pipeline.corpora.pulled import _has_the_same_files
from scmm.pipeline.extraction.spec import choose_extractor
from tests.pipeline.config.test_siblings import PLUGIN, load, result, write
from tests.workspace import text_rows

ADD_LIB = "import sys, pathlib\nLIB = pathlib.Path(__file__).parents[1] / 'lib'\n"
BY_PATH = (
    "import importlib.util as u; spec = u.spec_from_file_location('a', {}); aid = u.module_from_spec(spec); "
    "spec.loader.exec_module(aid); return aid.X"
)


@pytest.fixture(autouse=True)
def _own_imports(monkeypatch):
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield
    forget("aid", "deep", "kit")


def forget(*names):
    invalidate_caches()
    for name in [name for name in sys.modules if name.partition(".")[0] in names]:
        del sys.modules[name]


def plugin(tmp_path, top, body):
    write(tmp_path, {"own/mine.py": ADD_LIB + top + PLUGIN.format(body)})
    return load(tmp_path / "own")


def install_editable(tmp_path, monkeypatch):
    write(tmp_path, {"site/lab.pth": f"{tmp_path}/lib\n"})
    monkeypatch.setattr(site, "getsitepackages", lambda: [str(tmp_path / "site")])
    site.addsitedir(str(tmp_path / "site"))


@pytest.mark.parametrize(
    ("way", "top", "body"),
    [
        ("sys.path", "sys.path.insert(0, str(LIB))\nimport aid", "return aid.X"),
        ("sys.path", "sys.path.append(str(LIB))", "from aid import X; return X"),
        ("sys.path", "sys.path.append(str(LIB))\nimport aid\nsys.path.pop()", "return aid.X"),
        ("PYTHONPATH", "", "import kit.part; return kit.part.X"),
        ("PYTHONPATH", "import importlib", "return importlib.import_module('aid').X"),
        ("PYTHONPATH", "from importlib import import_module\naid = import_module('AID'.lower())", "return aid.X"),
        ("PYTHONPATH", "", "return __import__('aid').X"),
        ("editable", "", "from kit.part import X; return X"),
        ("editable", "import aid", "return aid.X"),
    ],
)
def test_an_edit_to_a_helpers_helper_is_seen_and_a_copy_runs_alone(tmp_path, monkeypatch, way, top, body):
    helper = "from deep import X"
    write(tmp_path / "lib", {"aid.py": helper, "kit/__init__.py": "", "kit/part.py": helper, "deep.py": "X = 1"})
    if way == "PYTHONPATH":
        sys.path.append(str(tmp_path / "lib"))
    if way == "editable":
        install_editable(tmp_path, monkeypatch)
    first = plugin(tmp_path, top, body)
    assert result(first) == 1
    copy_plugin(first, tmp_path / "copy/mine.py")
    write(tmp_path / "lib", {"unrelated.py": "("})
    assert sibling_digests(load(tmp_path / "own")) == sibling_digests(first)
    write(tmp_path / "lib", {"deep.py": "X = 2"})
    second = load(tmp_path / "own")
    assert result(second) == 2 and sibling_digests(second) != sibling_digests(first)
    beside_the_edit = load(tmp_path / "copy")
    assert result(beside_the_edit) == 1 and sibling_digests(beside_the_edit) == sibling_digests(first)
    shutil.rmtree(tmp_path / "lib"), forget("aid", "deep", "kit")
    assert result(load((tmp_path / "copy").rename(tmp_path / "moved"))) == 1


def test_two_plugins_keep_their_own_helpers_of_one_name(tmp_path):
    for x in "12":
        write(tmp_path / x, {"lib/aid.py": f"X = {x}"})
    kinds = [plugin(tmp_path / x, "sys.path.insert(0, str(LIB))", "import aid; return aid.X") for x in "12"]
    assert list(map(result, kinds)) == [1, 2]


def test_a_plugin_imports_a_helper_of_its_own_name(tmp_path):
    write(tmp_path, {"lib/mine.py": "X = 7"})
    assert result(plugin(tmp_path, "sys.path.insert(0, str(LIB))\nimport mine", "return mine.X")) == 7


def test_a_helper_keeps_its_own_neighbour_where_a_sibling_has_that_name(tmp_path):
    write(tmp_path, {"lib/aid.py": "from deep import X", "lib/deep.py": "X = 1", "own/deep.py": "X = 2"})
    kind = plugin(tmp_path, "sys.path.insert(0, str(LIB))\nimport aid, deep", "return aid.X, deep.X")
    copy_plugin(kind, tmp_path / "copy/mine.py")
    shutil.rmtree(tmp_path / "lib")
    assert result(kind) == result(load(tmp_path / "copy")) == (1, 2)


@pytest.mark.parametrize("is_editable", [False, True])
def test_a_helper_finds_its_data_and_its_pickled_classes(tmp_path, monkeypatch, is_editable):
    aid = "import pathlib\nclass Thing: X = 7\nDATA = pathlib.Path(__file__).with_name('data').read_bytes()"
    write(tmp_path / "lib", {"aid.py": aid, "data": "caid\nThing\n."})
    install_editable(tmp_path, monkeypatch) if is_editable else sys.path.append(str(tmp_path / "lib"))
    kind = plugin(tmp_path, "", "import aid, pickle; return pickle.loads(aid.DATA)")
    copy_plugin(kind, tmp_path / "copy/mine.py")
    assert result(kind) is result(load(tmp_path / "copy")) is pickle.loads(b"caid\nThing\n.")


def test_pulled_features_do_not_stand_for_an_edited_helper(workspace):
    source = ADD_LIB + "sys.path.append(str(LIB))\nimport aid" + PLUGIN.format("...")
    write(workspace.root, {"own/mine.py": source, "lib/aid.py": "X = 1"})
    section = workspace.set({"audio.plugin": {"file": "own/mine.py", "name": "Mine"}}).config.audio
    settings, about = section.model_dump(mode="json"), choose_extractor("audio", section).description
    assert _has_the_same_files(settings, about)
    write(workspace.root, {"lib/aid.py": "X = 2"})
    assert not _has_the_same_files(settings, about)


def test_importlib_finds_a_sibling(tmp_path):
    kind = load(tmp_path, "import importlib; return importlib.import_module('kit.a').X", {"kit/a.py": "X = 7"})
    assert result(kind) == 7 and list(sibling_digests(kind)) == ["kit/a.py"]


UNFOLLOWED = [
    "sys.path.insert(0, str(LIB)); import aid; return aid.X",
    "sys.path.insert(0, str(LIB)); import importlib; return importlib.import_module('AID'.lower()).X",
    "import runpy; return runpy.run_path(str(LIB / 'aid.py'))['X']",
    BY_PATH.format("LIB / 'aid.py'"),
]


@pytest.mark.parametrize("body", UNFOLLOWED)
def test_code_that_cannot_be_followed_is_refused_unless_an_option_names_it(tmp_path, body):
    write(tmp_path, {"lib/aid.py": "X = 7"})
    with pytest.raises(scmm.ScmmError, match=r"lib/aid\.py in a way that scmm cannot follow.*`import` statement"):
        result(plugin(tmp_path, "", body))
    sys.path[:] = [entry for entry in sys.path if entry != str(tmp_path / "lib")]
    options = "    class Options(scmm.Options):\n        code: pathlib.Path = LIB\n"
    write(tmp_path, {"own/mine.py": ADD_LIB + PLUGIN.format(body) + options})
    assert result(load(tmp_path / "own")) == 7


@pytest.mark.parametrize("body", UNFOLLOWED)
def test_a_model_folders_plugin_is_not_refused(tmp_path, body):
    write(tmp_path, {"lib/aid.py": "X = 7", "own/model.json": "", "own/runs.json": ""})
    assert result(plugin(tmp_path, "", body)) == 7


def test_the_libraries_are_those_of_the_plugin_and_its_helpers(tmp_path):
    write(tmp_path, {"lib/deep.py": "def f():\n    import os, cv2 as cv", "own/aid.py": "from sklearn.svm import SVC"})
    top = "sys.path.append(str(LIB))\ntry:\n    import absent\nexcept ImportError:\n    pass"
    kind = plugin(tmp_path, top, "import aid, deep, json, numpy.linalg, torch")
    assert imported_libraries(kind) == ("numpy", "opencv-python-headless", "scikit-learn")
    assert imported_libraries(scmm.Extractor) == ()


def test_a_library_whose_name_is_computed_must_be_declared(tmp_path):
    body = "import importlib; return importlib.import_module('NUMPY'.lower()).e"
    with pytest.raises(scmm.ScmmError, match="numpy in a way that scmm cannot follow"):
        result(plugin(tmp_path, "", body))
    assert result(plugin(tmp_path, "", body + "\n    libraries = ('NumPy',)")) == pytest.approx(2.71828, abs=1e-5)


def test_a_librarys_version_is_in_the_identity_of_a_model_and_a_loss(workspace, tmp_path):
    source = """import scmm, numpy
class Net(scmm.Model):
    def forward(self, batch):
        import kit
class Cost(scmm.Loss):
    def forward(self, *given): ...
"""
    write(workspace.root, {"own.py": source})
    record = {"kit.py": "", "a_kit-1.dist-info/RECORD": "kit.py,,\n"}
    write(tmp_path / "site", record)
    sys.path.append(str(tmp_path / "site"))
    settings = {"model.name": "plugin", "model.plugin.file": "own.py", "train.loss": "plugin"}
    config = workspace.set(settings | {"train.plugin.file": "own.py"}).config
    for number in ("1.0", "1.1"):
        write(tmp_path / "site", {"a_kit-1.dist-info/METADATA": f"Name: a-kit\nVersion: {number}+cpu\n"})
        for choice in (choose_model(config.model), choose_loss(config.train)):
            assert choice.identity["libraries"] == {"a-kit": number, "numpy": version("numpy")}


@pytest.mark.slow
def test_the_stage_computes_again_after_an_edit_and_refuses_what_it_cannot_follow(workspace):
    def lengths(top, body, size):
        write(workspace.root, {"own/mine.py": ADD_LIB + top + PLUGIN.format(body), "lib/aid.py": f"size = {size}"})
        return set(workspace.run("prepare", "extract_text").features("text").vectors.flat)

    workspace.table(text_rows()).set({"text.plugin": {"file": "own/mine.py", "name": "Mine"}})
    use = "import aid; return [[aid.size] for _ in batch]"
    with pytest.raises(scmm.ScmmError, match="cannot follow"):
        lengths("", f"sys.path.append(str(LIB)); {use}", 1)
    assert [lengths("sys.path.append(str(LIB))", use, size) for size in (1, 2)] == [{1}, {2}]
