"""Curves for TensorBoard, read back with its own reader."""

import shutil
import sys

import pytest
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

from scmm import ScmmError
from scmm.pipeline.artifacts.model_folder import read_model
from scmm.pipeline.training.curves import curves, curves_under
from scmm.pipeline.training.loop import Trainer
from tests.workspace import text_rows


@pytest.fixture
def board(tmp_path, monkeypatch):
    monkeypatch.setenv("SCMM_TENSORBOARD", str(tmp_path / "board"))
    return tmp_path / "board"


def points(board, tag="dev/score"):
    folders = sorted({file.parent for file in board.rglob("events.out.*")})
    readers = {one.relative_to(board).as_posix()[:-9]: EventAccumulator(str(one)).Reload() for one in folders}
    assert len(readers) == len(folders)
    return {name: [(one.step, one.value) for one in reader.Scalars(tag)] for name, reader in readers.items()}


@pytest.mark.slow
def test_each_seed_and_fitted_extractor_has_its_curves_and_the_cache_gives_them_again(workspace, board):
    changes = {"text.extractor": "bilstm", "text.bilstm.epochs": 2, "train.seeds": [0, 1], "train.schedule": "linear"}
    workspace.table(text_rows()).set(changes).run("prepare", "extract_text", "train")
    found = {name.partition("/")[2]: curve for name, curve in points(board).items()}
    assert [step for step, _ in found.pop("text-bilstm-fold0")] == [1, 2]
    shutil.rmtree(board)
    runs = read_model(workspace.run("train").folders.model).runs
    assert list(points(board).values()) == list(found.values())
    assert list(found) == ["scmm-fold0-seed0-emotion", "scmm-fold0-seed1-emotion"]
    for tag, key in {
        "dev/score": "dev_score",
        "terms/emotion": "train_loss.emotion",
        "learning_rate": "learning_rate",
    }.items():
        expected = [[(n, pytest.approx(epoch[key])) for n, epoch in enumerate(run.history, 1)] for run in runs]
        assert list(points(board, tag).values()) == expected


@pytest.mark.slow
def test_points_appear_as_it_trains_and_once_each_after_a_resume(workspace, board, monkeypatch):
    workspace.table(text_rows()).set({"train.epochs": 3}).run("prepare", "extract_text")
    save, drawn = Trainer._save, []

    def cut_before_the_second_checkpoint(trainer):
        drawn.append([step for curve in points(board).values() for step, _ in curve])
        return 1 / 0 if len(drawn) == 2 else save(trainer)

    monkeypatch.setattr(Trainer, "_save", cut_before_the_second_checkpoint)
    with pytest.raises(ZeroDivisionError):
        workspace.run("train")
    workspace.run("train")
    assert drawn == [[1], [1, 2], [1, 2], [1, 2, 3]]


def test_a_studys_run_is_named_by_its_variant(board, tmp_path, monkeypatch):
    monkeypatch.setenv("DVC_ROOT", str(tmp_path / "paper"))
    with curves_under("ablation", "no_audio"), curves("../a b", "0123456789") as draw:
        draw([{"dev_score": 0.5}])
    assert points(board) == {"paper/ablation/no_audio/-a-b": [(1, 0.5)]}


def test_a_missing_package_or_a_file_in_the_way_is_a_clear_error(board, monkeypatch):
    board.touch()
    with pytest.raises(ScmmError, match="SCMM_TENSORBOARD: cannot write to"), curves("a", "b"):
        pass
    monkeypatch.setitem(sys.modules, "torch.utils.tensorboard", None)
    with pytest.raises(ScmmError, match="pip install tensorboard"), curves("a", "b"):
        pass
