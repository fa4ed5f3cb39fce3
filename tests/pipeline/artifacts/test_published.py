"""A model goes to a stand-in for the Hub by the real client, and comes back as hf://USER/NAME."""

import hashlib
import json
import os
import re
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import pytest
from huggingface_hub import HfApi, constants, hf_hub_download

import scmm
from scmm.pipeline.artifacts.integrity import sealed, with_checksums
from scmm.pipeline.artifacts.published import locate_model
from scmm.pipeline.cli import main
from scmm.pipeline.storage.files import write_json
from tests.hub_server import Repositories, serving
from tests.workspace import Workspace, text_rows

ADDRESS = "hf://lab/model"
RECORD = "extractors/text/extractor.json"
MARKING = "import os, pathlib, scmm\npathlib.Path(os.environ['MARK']).touch()\n"
EXTRACTOR = """
class Mine(scmm.Extractor):
    class Options(scmm.Options):
        empty: pathlib.Path
        scale: pathlib.Path
    width = 1
    def extract(self, batch):
        assert self.options.empty.is_dir()
        return [[len(text) * float(self.options.scale.read_text())] for text in batch]
"""
MODEL = """
import torch
class Mine(scmm.Model):
    reads, width = ("text",), 4
    def __init__(self, options, widths):
        super().__init__(options, widths)
        self.letters = torch.nn.Embedding(256, 4).requires_grad_(False)
    def forward(self, batch):
        return scmm.Encoding(self.letters(torch.tensor([[ord(f"{t} "[0]) for t in turns] for turns in batch.text])))
"""


@pytest.fixture
def hub(tmp_path, monkeypatch):
    with serving(Repositories, monkeypatch, tmp_path / "hub") as server:
        server.repositories = {}
        yield server


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    """Read-only, and without code."""
    workspace = Workspace(tmp_path_factory.mktemp("author")).table(text_rows())
    workspace.set({"text.extractor": "bilstm", "text.bilstm": {"epochs": 1, "embedding": 8, "hidden": 8}})
    return workspace.set({"model.name": "linear"}).run("prepare", "extract_text", "train")


@pytest.fixture
def model(trained, tmp_path):
    return shutil.copytree(trained.folders.model, tmp_path / "model")


def upload(hub, folder):
    api = HfApi(endpoint=hub.address, token=False)
    api.create_repo("lab/model", exist_ok=True)
    return api.upload_folder(repo_id="lab/model", folder_path=folder).oid


def answers(model, workspace, **options):
    found = scmm.Predictor(model, **options).predict(workspace.root / "corpus/utterances.csv")
    return [one.probabilities for one in found]


def edit(model, file, change):
    """As an author would who then makes the checksums fit."""
    change(content := json.loads((model / file).read_text()) if (model / file).exists() else {})
    write_json(model / file, content)
    about = json.loads((model / "model.json").read_text())
    (model / "model.json").unlink()
    (model / "model.json").write_text(json.dumps(with_checksums(about, model)))


@pytest.mark.slow
def test_hf_upload_publishes_a_folder_that_gives_the_same_answers_in_every_command(hub, trained, model, tmp_path):
    with (model / "README.md").open("a") as card:
        card.write("\n## Citation\n")
    quiet = {f"HF_HUB_DISABLE_{what}": "1" for what in ("UPDATE_CHECK", "TELEMETRY", "XET", "IMPLICIT_TOKEN")}
    home = {"HOME": str(tmp_path), "HF_ENDPOINT": hub.address, "PATH": os.environ["PATH"]}
    command = [Path(sys.executable).with_name("hf"), "upload", "lab/model", "model", "."]
    subprocess.run(command, cwd=tmp_path, env=quiet | home, check=True, capture_output=True)
    *_, files = hub.repositories["lab/model"].values()
    assert files.keys() - {".gitattributes"} == {str(one.relative_to(model)) for one in model.rglob("*.*")}

    assert answers(ADDRESS, trained) == answers(Path(ADDRESS), trained) == answers(trained.folders.model, trained)
    corpus = trained.root / "corpus"
    for name, given in (("local", model), ("hub", ADDRESS)):
        assert main(["score", str(corpus), f"--model={given}", f"--output={tmp_path}/{name}-scores"]) == 0
        assert main(["predict", f"{corpus}/utterances.csv", f"--model={given}", f"--output={tmp_path}/{name}.csv"]) == 0
    for output in ("{}-scores/intervals.csv", "{}.csv"):
        assert (tmp_path / output.format("hub")).read_text() == (tmp_path / output.format("local")).read_text()


def test_a_revision_stays_as_it_was_and_files_outside_the_checksums_are_never_read(hub, model):
    (model / "extractors/text/wording.json").write_text("of an earlier upload")
    (model / "weights/fold0-seed7.safetensors").write_text("likewise")
    (model / "figure.py").write_text("")
    first = upload(hub, model)
    hf_hub_download("lab/model", "figure.py")  # as `hf download` leaves it in the snapshot
    folder, listed = locate_model(ADDRESS), json.loads((model / "model.json").read_text())["sha256"]
    assert {str(file.relative_to(folder)) for file in folder.rglob("*.*")} == {"model.json", *listed}
    assert scmm.Predictor(ADDRESS).classes == {"emotion": ("anger", "fear", "joy")}

    for stray in ("extractors/text/wording.json", "weights/fold0-seed7.safetensors", "figure.py"):
        (model / stray).unlink()
    edit(model, "model.json", lambda about: about["classes"].update(emotion=["a", "b", "c"]))
    upload(hub, model)
    assert scmm.Predictor(ADDRESS).classes == scmm.Predictor(f"{ADDRESS}@main").classes == {"emotion": ("a", "b", "c")}
    assert locate_model(f"{ADDRESS}@{first}") == folder


def test_it_works_offline_once_fetched_even_after_a_prune(hub, trained, monkeypatch):
    commit = upload(hub, trained.folders.model)
    predictor, expected = scmm.Predictor(ADDRESS), answers(trained.folders.model, trained)
    hub.shutdown()
    hub.server_close()
    assert main(["cache", "--prune-to", "0"]) == 0
    assert [one.probabilities for one in predictor.predict(trained.root / "corpus/utterances.csv")] == expected
    monkeypatch.setattr(constants, "HF_HUB_OFFLINE", True)
    assert locate_model(ADDRESS) == locate_model(f"{ADDRESS}@{commit}")
    with pytest.raises(scmm.ScmmError, match=r"hf://lab/other: Hugging Face cannot be reached.*scmm download"):
        locate_model("hf://lab/other")


@pytest.mark.slow
def test_init_from_takes_an_address_runs_no_code_and_is_named_in_the_card(hub, trained, model, workspace):
    shutil.copytree(model, workspace.root / "mine/start")
    (model / "plugin.py").write_text("raise SystemExit")
    edit(model, "model.json", lambda about: about.update(plugin="plugin.py", model=about["model"] | {"name": "plugin"}))
    address = f"{ADDRESS}@{upload(hub, model)}"
    workspace.settings = trained.settings
    workspace.table([row | {"text": f"{row['emotion']} other{n}"} for n, row in enumerate(text_rows())])
    workspace.run("prepare", "extract_text", "train")
    weights = [workspace.weights]
    for given, named in (
        (address, address.replace("@", "\\@").replace(":", "\\:")),
        (f"{workspace.root}/mine/start", "start"),
    ):
        weights.append(workspace.set({"train.init_from": given}).run("train").weights)
        assert f"started from the weights of {named}," in (workspace.folders.model / "README.md").read_text()
        assert not any(bytes(workspace.root) in file.read_bytes() for file in workspace.folders.model.rglob("*.*"))
    assert weights[0] != weights[1] == weights[2]


def test_caches_on_two_disks_do_as_well(hub, trained, monkeypatch):
    def refuse(*_):
        raise OSError(18, "Invalid cross-device link")

    upload(hub, trained.folders.model)
    monkeypatch.setattr(Path, "hardlink_to", refuse)
    (locate_model(ADDRESS) / "runs.json").write_text("damaged in the cache")
    assert (locate_model(ADDRESS) / "runs.json").read_text() == (trained.folders.model / "runs.json").read_text()


@pytest.mark.parametrize(
    ("address", "files", "expected"),
    [
        ("hf://lab", {}, "Write hf://USER/NAME"),
        ("hf://lab/model/weights", {}, "Write hf://USER/NAME"),
        ("hf://lab/mo--del", {}, "Cannot get hf://lab/mo--del"),
        ("hf://lab/other", {}, "hf://lab/other: it does not exist, or it is private"),
        ("hf://lab/model@v2", {}, 'lab/model has no revision "v2"'),
        (ADDRESS, {"config.json": b"{}"}, "not an scmm model: it has no model.json"),
        (ADDRESS, {"model.json": b'{"format": "layers-model"}'}, "not an scmm model"),
        (ADDRESS, {"model.json": b"[]"}, "not an scmm model"),
        (ADDRESS, {"model.json": b"\xff"}, "model.json is damaged"),
    ],
)
def test_a_wrong_address_is_explained(hub, capsys, tmp_path, address, files, expected):
    hub.repositories["lab/model"] = {"a" * 40: files}
    assert main(["score", str(tmp_path), "--model", address]) == 1
    assert expected in capsys.readouterr().err


@pytest.mark.parametrize("file", ["weights/fold0-seed0.safetensors", "extractors/text/fold0/words.json", "model.json"])
def test_a_file_that_is_changed_or_missing_is_named(hub, model, file):
    commit, commits = upload(hub, model), hub.repositories["lab/model"]
    changed = re.sub(b"anger|weight", b"other", commits[commit].pop(file))
    commits["b" * 40] = commits[commit] | {file: changed}
    with pytest.raises(scmm.ScmmError, match=f"{file} does not match its checksum"):
        locate_model(ADDRESS)
    with pytest.raises(scmm.ScmmError, match=f"(lacks|has no) {file}"):
        locate_model(f"{ADDRESS}@{commit}")


def test_a_folder_without_checksums_is_refused(hub, tmp_path):
    with tarfile.open(Path(__file__).parents[2] / "releases/d1e402e.tar.xz") as archive:
        archive.extractall(tmp_path, filter="data")
    upload(hub, tmp_path / "bilstm/data/model")
    with pytest.raises(scmm.ScmmError, match="has no checksums"):
        locate_model(ADDRESS, trust_code=True)


def as_sbert(record):
    record.update(extractor="sbert", options={"weights": "/elsewhere"})


@pytest.mark.parametrize(
    ("file", "change"),
    [
        ("model.json", lambda about: about.update(plugin="../plugin.py")),
        ("model.json", lambda about: about["copies"].update(table="/elsewhere")),
        (RECORD, lambda record: record["copies"].update(weights="../../../elsewhere")),
        (RECORD, lambda record: record.update(extractor=["bilstm", "../../.."])),
        (RECORD, lambda record: record.update(base="/elsewhere")),
        (RECORD, as_sbert),
        ("extractors/text/fold0/model.safetensors.index.json", lambda index: index.update(weight_map={"a": "../b"})),
    ],
)
def test_no_record_may_lead_out_of_the_folder(hub, model, file, change):
    edit(model, file, change)
    upload(hub, model)
    with pytest.raises(scmm.ScmmError, match=f"{file} names .* outside the model folder"):
        locate_model(ADDRESS, trust_code=True)


def test_the_checksums_may_not_name_a_file_outside_the_folder(hub, model):
    about = json.loads((model / "model.json").read_text())
    about["sha256"]["../other"] = hashlib.sha256().hexdigest()
    (model / "model.json").write_text(json.dumps(sealed(about)))
    upload(hub, model)
    with pytest.raises(scmm.ScmmError, match=r"names \.\./other, which is outside"):
        locate_model(ADDRESS)


@pytest.mark.parametrize(
    ("file", "change", "named"),
    [
        ("model.json", lambda about: about["model"].update(name="plugin"), "its model plugin"),
        (RECORD, lambda record: record.update(extractor="plugin"), "its text plugin"),
        ("extractors/text/raw/extractor.json", lambda new: new.update(format=2, extractor="plugin"), "its text plugin"),
        ("extractors/text/fold0/modeling.py", lambda _: None, "fold0/modeling.py"),
    ],
)
def test_code_counts_wherever_it_is(hub, model, file, change, named):
    edit(model, file, change)
    upload(hub, model)
    with pytest.raises(scmm.ScmmError, match=f"has code.*{named}"):
        locate_model(ADDRESS)


@pytest.mark.slow
@pytest.mark.parametrize("part", ["extractor", "model"])
def test_a_plugin_is_not_imported_until_it_is_trusted(hub, workspace, monkeypatch, capsys, part):
    """The extractor's options name a hidden file, and an empty folder that the Hub drops. The model reads raw."""
    monkeypatch.setenv("MARK", str(mark := workspace.root / "imported"))
    (workspace.root / "mine.py").write_text(MARKING + (EXTRACTOR if part == "extractor" else MODEL))
    (workspace.root / "empty").mkdir()
    (workspace.root / ".scale").write_text("2")
    workspace.table(text_rows())
    if part == "extractor":
        options = {"empty": "empty", "scale": ".scale"}
        workspace.set({"text.extractor": ["bilstm", "plugin"], "text.plugin.file": "mine.py"})
        workspace.set({"text.plugin": {"name": "Mine", "options": options}})
    else:
        workspace.set({"text.extractor": "none", "model": {"name": "plugin", "plugin.file": "mine.py"}})
    workspace.set({"text.bilstm.epochs": 1}).run("prepare", "extract_text", "train")
    expected = answers(workspace.folders.model, workspace)
    card = (workspace.folders.model / "README.md").read_text()
    assert "--trust-code" in card and ("| text | none: the model reads it raw |" in card) == (part == "model")
    commit = upload(hub, workspace.folders.model)
    for file in hub.repositories["lab/model"][commit]:
        snapshot = Path(hf_hub_download("lab/model", file)).parents[file.count("/")]
        hf_hub_download("lab/model", file, local_dir="fetched")
    mark.unlink()
    (workspace.root / "params.yaml").unlink()  # or `download` would import the workspace's own plugin

    for given in (ADDRESS, str(snapshot), "fetched"):
        for command in (["predict", "corpus/utterances.csv"], ["score", "corpus"], ["download"]):
            assert main([*command, "--model", given]) == 1
            assert "--trust-code" in capsys.readouterr().err
    assert not mark.exists()
    assert answers(ADDRESS, workspace, trust_code=True) == expected and mark.exists()
    assert main(["score", "corpus", "--model", "fetched", "--trust-code"]) == 0
    assert main(["predict", "corpus/utterances.csv", "--model", ADDRESS, "--trust-code"]) == 0
    with pytest.raises(scmm.ScmmError, match="has code"):  # trust is not remembered
        scmm.Predictor(ADDRESS)
