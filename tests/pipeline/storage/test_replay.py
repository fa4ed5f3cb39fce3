"""In new processes, since a watch cannot be taken out of one."""

import os
import shutil
import sys
import time

import pytest

from tests.pipeline.stages.commands import run
from tests.workspace import text_rows, write_table

SCRIPT = """\
import os, subprocess, sys
from pathlib import Path
from scmm.pipeline.storage.replay import run_or_replay

def work():
    import ctypes.util, helper
    ctypes.util.find_library("c")  # as PyTorch does
    Path("ran").touch()
    seen = [Path("read.txt").read_text(), os.listdir("listed"), Path("../absent").exists()]
    seen += [Path("media").stat().st_size]
    seen += [helper.VALUE, os.environ["SETTING"], Path("link").resolve().name, Path("dvc.lock").exists()]
    Path("out").mkdir(exist_ok=True)
    Path("out/seen.txt").write_text(repr(seen))
    print(seen)
    exec(sys.argv[1])

run_or_replay(work, [Path("out")], Path("record.zip"))
"""


@pytest.fixture
def folder(tmp_path):
    for name in ("listed", "library", "first", "second"):
        (tmp_path / "work" / name).mkdir(parents=True)
    for name in ("read.txt", "media", "dvc.lock", "library/helper.py"):
        (tmp_path / "work" / name).write_text("VALUE = 1")
    (tmp_path / "work/link").symlink_to("first")
    return tmp_path / "work"


def attempt(folder, last_step="", fails=False, setting="a"):
    """Whether the work ran, what was printed, and the output."""
    shutil.rmtree(folder / "out", ignore_errors=True)
    (folder / "ran").unlink(missing_ok=True)
    time.sleep(0.03)  # a file that was written just now is not trusted
    path = os.pathsep.join(["library", os.environ.get("PYTHONPATH", "")]).rstrip(os.pathsep)
    environment = {"SETTING": setting, "PYTHONPATH": path, "PYTHONSAFEPATH": "1"}
    printed = run(sys.executable, "-c", SCRIPT, last_step, cwd=folder, fails=fails, **environment)
    return (folder / "ran").exists(), printed, (folder / "out/seen.txt").read_text()


def rewrite_keeping_size_and_time(file):
    before = file.stat()
    file.write_text("VALUE = 2")
    os.utime(file, ns=(before.st_atime_ns, before.st_mtime_ns))


@pytest.mark.slow
def test_work_runs_again_after_a_change_to_anything_that_it_looked_at(folder):
    edits = [
        lambda: rewrite_keeping_size_and_time(folder / "read.txt"),
        lambda: rewrite_keeping_size_and_time(folder / "media"),
        lambda: (folder / "listed/new").touch(),
        lambda: (folder.parent / "absent").touch(),
        lambda: (folder / "library/helper.py").write_text("VALUE = 33"),
        lambda: (folder / "library/new-1.0.dist-info").mkdir(),
        lambda: ((folder / "link").unlink(), (folder / "link").symlink_to("second")),
        lambda: (folder / "dvc.lock").unlink(),
        lambda: (record := folder / "record.zip").write_bytes(record.read_bytes().replace(b"VALUE", b"VALVE")),
    ]
    assert attempt(folder)[0]
    (folder / "dvc.lock").write_text("as after every stage")
    assert not attempt(folder)[0]
    for number, edit in enumerate(edits):
        edit()
        ran, *results = attempt(folder)
        assert ran and attempt(folder) == (False, *results), number
    assert attempt(folder, setting="b")[0]


@pytest.mark.parametrize(
    ("last_step", "fails"),
    [
        ("subprocess.run(['true'])", False),
        ("os.system('true')", False),
        ("Path('listed/made').mkdir()", False),
        ("sys.exit(1)", True),
    ],
)
def test_work_that_fails_or_starts_a_process_or_changes_its_input_is_not_kept(folder, last_step, fails):
    assert attempt(folder, last_step, fails)[0] and not (folder / "record.zip").exists()


@pytest.mark.slow
def test_the_two_stages_repeat_themselves_without_their_libraries_until_the_corpus_changes(workspace):
    workspace.table(text_rows()).set({"text.extractor": "bilstm"})
    for folder in (".dvc/tmp", "data"):  # as `scmm init` leaves them
        (workspace.root / folder).mkdir(parents=True)
    script = "import sys; from scmm.pipeline.cli import main; assert not main(); print('pydantic' in sys.modules)"

    def stage(name):
        for output in list(workspace.root.glob("data/**/*.*")):
            output.unlink()
        *printed, worked = run(sys.executable, "-c", script, "stage", name, cwd=workspace.root).splitlines()
        return worked, printed, {file: file.read_bytes() for file in workspace.root.glob("data/**/*.*")}

    for name in ("configure", "prepare"):
        worked, printed, outputs = stage(name)
        assert worked == "True" and outputs and stage(name) == ("False", printed, outputs)
    write_table(workspace.root / "corpus/utterances.csv", text_rows(turns=5))
    assert stage("prepare")[0] == "True" and len(workspace.rows) == 60
