import os
import re
import shutil
import signal
import subprocess
import sys
import time
from functools import partial

import psutil
import pytest
import torch

from scmm import ScmmError
from scmm.errors import DivergedError
from scmm.pipeline.runtime.side_by_side import side_by_side
from tests.pipeline.extraction.processes import wait_until
from tests.workspace import text_rows


@pytest.fixture(autouse=True)
def two_threads():
    before = torch.get_num_threads()
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(before)


def test_jobs_overlap_but_their_results_and_lines_keep_their_order(tmp_path, capsys):
    def job(number):
        wait_until((tmp_path / "2").exists) if number == 0 else (tmp_path / str(number)).touch()
        print(number)
        return torch.full((2,), number), torch.get_num_threads()

    results = [(tensor.tolist(), threads) for tensor, threads in side_by_side([partial(job, n) for n in range(3)])]
    assert results == [([n, n], 1) for n in range(3)] and capsys.readouterr().out == "0\n1\n2\n"


def test_spare_cores_become_threads_although_the_parent_has_used_its_own(monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "4")
    torch.set_num_threads(4)

    def job():
        return torch.ones(1_000_000).sum().item(), torch.get_num_threads()

    assert [job(), *side_by_side([job, job])] == [(1e6, 4), (1e6, 2), (1e6, 2)]


def test_one_worker_runs_them_in_this_process(monkeypatch):
    monkeypatch.setenv("SCMM_WORKERS", "1")
    assert set(side_by_side([os.getpid] * 2)) == {os.getpid()}


def fail(error):
    raise error


@pytest.mark.parametrize(
    ("job", "kind", "message"),
    [
        (partial(fail, DivergedError("not finite")), DivergedError, "not finite"),
        (lambda: 1 / 0, RuntimeError, "ZeroDivisionError"),
        (lambda: os.kill(os.getpid(), signal.SIGKILL), ScmmError, "exit code -9.*SCMM_WORKERS"),
    ],
)
def test_a_failure_is_raised_and_ends_the_other_jobs(job, kind, message):
    before = psutil.Process().children()
    with pytest.raises(kind, match=message):
        list(side_by_side([job, partial(time.sleep, 600)]))
    assert set(psutil.Process().children()) <= set(before)


@pytest.mark.slow
def test_a_bug_in_the_caller_ends_the_program_although_a_job_still_runs():
    program = """
import time, torch
from scmm.pipeline.runtime.side_by_side import side_by_side
torch.set_num_threads(2)
results = side_by_side([int, lambda: time.sleep(600)])
1 / next(results)
"""
    assert (
        b"ZeroDivisionError" in subprocess.run([sys.executable, "-c", program], capture_output=True, timeout=120).stderr
    )


@pytest.mark.slow
def test_seeds_and_folds_get_the_weights_and_the_log_that_they_get_in_turn(workspace, cache, monkeypatch, capsys):
    workspace.table(text_rows(24)).set({"train.seeds": [0, 1], "corpus.split.folds": 3}).run("prepare", "extract_text")
    results = []
    for workers in ("2", "1"):
        monkeypatch.setenv("SCMM_WORKERS", workers)
        shutil.rmtree(cache), capsys.readouterr()
        results.append((workspace.run("train").weights, re.sub(r"[\d.]+ s", "", capsys.readouterr().out)))
    assert len(results[0][0]) == 6 and results[0] == results[1]
