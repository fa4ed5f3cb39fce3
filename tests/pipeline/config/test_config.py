import subprocess
import sys
from pathlib import Path

import pytest
from dvc.utils.serialize import load_yaml

from scmm import ScmmError
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import load_config, make_config, merged
from scmm.pipeline.config.rendering import render_params
from tests.workspace import text_rows

CHECKOUT = Path(__file__).parents[3]


@pytest.mark.parametrize(
    ("changes", "place", "message"),
    [
        ({"train.learning_rat": 1}, "train", 'there is no key "learning_rat". Did you mean "learning_rate"?'),
        ({"audio.extractor": "opensmil"}, "audio.extractor", 'Did you mean "opensmile"? The choices are: opensmile, '),
        (
            {"audio.opensmile.feature_set": "is10"},
            "audio.opensmile.feature_set",
            'Did you mean "IS10"? The choices are: IS10, eGeMAPS, ComParE.',
        ),
        ({"trian": {}}, "", 'Did you mean "train"?'),
        ({"train.epochs": 0}, "train.epochs", "this is 0. It should be greater than or equal to 1."),
        ({"train.learning_rate": "fast"}, "train.learning_rate", "this is 'fast'"),
        ({"train.seeds": [1, 1]}, "train.seeds", "1 is listed twice"),
        ({"train.tasks": []}, "train.tasks", "this list is empty"),
        ({"evaluate.splits": ["val"]}, "evaluate.splits", "The choices are: train, dev, test."),
        ({"model.scmm.width": 30}, "model.scmm", "a multiple of heads"),
        ({"video": "none"}, "video", "this is 'none', but should be a block of keys."),
        ({f"{name}.extractor": None for name in ("text", "audio", "video")}, "", "Choose at least one"),
    ],
)
def test_a_mistake_names_its_place_and_its_cause(changes, place, message):
    with pytest.raises(ScmmError) as raised:
        make_config(merged({}, changes))
    assert str(raised.value).startswith(f"params.yaml{place and ', '}{place}: ") and message in str(raised.value)


def test_numbers_read_as_dvc_reads_them(tmp_path):
    (tmp_path / "params.yaml").write_text("train:\n  learning_rate: 1e-4\n  tasks: [No]\n  seeds: 3\nmodel:\n")
    train = load_config(tmp_path / "params.yaml").train
    theirs = load_yaml(tmp_path / "params.yaml")["train"]
    assert (theirs["learning_rate"], theirs["tasks"]) == (0.0001, ["No"])  # YAML 1.1 has a string and False
    assert (train.learning_rate, train.tasks, train.seeds) == (0.0001, ("no",), (3,))


def test_rendered_params_read_back_the_same(tmp_path):
    changes = {"corpus.root": "my: #data/中文", "corpus.relabel": {"e": {"1": None}}, "train.learning_rate": 1e-5}
    config = make_config(merged({}, changes))
    (tmp_path / "params.yaml").write_text(render_params(config), encoding="utf-8")
    assert load_config(tmp_path / "params.yaml") == config


def test_the_checkouts_params_are_what_init_writes():
    # The staged file, since the working one is the user's to edit.
    staged = subprocess.run(["git", "show", ":params.yaml"], cwd=CHECKOUT, capture_output=True, encoding="utf-8")
    if staged.returncode:
        pytest.skip("not a git checkout")
    assert staged.stdout == render_params(make_config({})), "run `make params`, and stage params.yaml"


def test_the_command_line_reports_a_mistake_without_a_traceback(workspace, capsys):
    (workspace.root / "params.yaml").write_text("train:\n  epochs: [1\n")
    assert main(["stage", "configure"]) == 1
    assert capsys.readouterr().err.startswith("scmm: params.yaml, line 3: this is not valid YAML")


def run_stage_alone(stage):
    """What a new process printed, ending in the modules that it loaded."""
    script = "import sys; from scmm.pipeline.cli import main; assert not main(sys.argv[1:]); print(*sys.modules)"
    command = [sys.executable, "-c", script, "stage", stage]
    return subprocess.run(command, capture_output=True, text=True, check=True).stdout


@pytest.mark.slow
def test_configure_imports_no_heavy_library(workspace):
    (workspace.root / "params.yaml").write_text("")
    modules = run_stage_alone("configure").split()
    assert not {"torch", "av", "transformers", "timm", "opensmile", "pandas", "librosa", "cv2"} & set(modules)


@pytest.mark.slow
def test_a_fully_cached_stage_does_not_import_pandas(workspace):
    workspace.table(text_rows()).run("prepare", "extract_text")
    printed = run_stage_alone("extract_text")
    assert "cached, 0 to compute" in printed and "pandas" not in printed.split()
