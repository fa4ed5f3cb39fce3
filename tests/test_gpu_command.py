import os
import re
import subprocess
import sys
import time
import tomllib
from importlib.metadata import packages_distributions
from pathlib import Path

import pytest

from benchmarks.gpu import CHECKOUT, PACKAGES, Report, run_part
from benchmarks.gpu_use import gpu_use, sampling

pytestmark = pytest.mark.slow


def python(*arguments, **environment):
    environment = os.environ | environment
    return subprocess.run([sys.executable, *arguments], cwd=CHECKOUT, env=environment, capture_output=True, text=True)


def test_it_refuses_without_a_gpu():
    done = python("-m", "benchmarks.gpu", SCMM_DEVICE="", CUDA_VISIBLE_DEVICES="")
    assert done.returncode == 1 and done.stdout == ""
    assert done.stderr.strip().endswith("PyTorch sees no GPU. For a small rehearsal on the CPU, set SCMM_DEVICE=cpu.")


def unasked_modules():
    """Of scmm's dependencies. A rehearsal also needs ONNX, which only a CPU runs."""
    project = tomllib.loads((CHECKOUT / "pyproject.toml").read_text())["project"]
    listed = [*project["dependencies"], *(one for some in project["optional-dependencies"].values() for one in some)]
    unasked = {re.match(r"[\w.-]+", one)[0] for one in listed} - {*PACKAGES, "onnx", "onnxruntime", "pillow", "build"}
    by_module = packages_distributions().items()
    return [module for module, names in by_module if {name.lower().replace("_", "-") for name in names} <= unasked]


@pytest.mark.smoke
def test_its_rehearsal_passes_without_the_packages_that_it_does_not_ask_for(tmp_path):
    absent = unasked_modules()
    assert {"dvc", "optuna", "librosa"} < set(absent)
    (tmp_path / "sitecustomize.py").write_text(f"import sys; sys.modules.update(dict.fromkeys({absent}))")
    command = ("-m", "benchmarks.gpu", "stages", "study", "llm", "epochs", "--output", tmp_path / "report.md")
    done = python(*command, SCMM_DEVICE="cpu", PYTHONPATH=str(tmp_path))
    assert done.returncode == 0, done.stdout + done.stderr
    report = (tmp_path / "report.md").read_text()
    assert done.stdout.startswith(report) and report.endswith("Every part passed.\n")
    assert all(f"\n| {row} |" in report for row in ("the plain loop", "side by side", "LoRA"))


@pytest.mark.parametrize(
    ("end", "seconds", "told"), [("1 / 0", 60, "exit code 1"), ("time.sleep(60)", 2, "out of time")]
)
def test_a_failure_or_a_hang_is_reported_with_its_traceback_and_no_private_path(tmp_path, end, seconds, told):
    (tmp_path / "part.py").write_text(f"import time\nprint({str(Path.home() / 'clips')!r}, flush=True)\n{end}")
    command, report = [sys.executable, "-X", "faulthandler", str(tmp_path / "part.py")], tmp_path / "report.md"
    assert told in run_part(command, tmp_path, dict(os.environ), seconds, Report(report, tmp_path))
    assert report.read_text().startswith("~/clips\n") and 'File "./part.py", line 3' in report.read_text()


def test_the_gpus_use_is_the_mean_of_the_samples_within_a_time(tmp_path, monkeypatch):
    (program := tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho '80, 2048'")
    program.chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    (file := tmp_path / "samples").write_text("1,0,9999\n2,20,1024\n3,[N/A],[N/A]\n4,50,512\n")
    with sampling("GPU-1", file):
        while file.read_text().count("\n") == 4:
            time.sleep(0.05)
    assert gpu_use(2, 4, file) == "35% busy, up to 1.0 GiB"
    assert gpu_use(5, time.time(), file) == "80% busy, up to 2.0 GiB"
    assert gpu_use(3, 3, file) == "not sampled"
