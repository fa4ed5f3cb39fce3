"""Runs a program as a user would, with this environment's `scmm` and `dvc` on the path."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

CHECKOUT = Path(__file__).parents[3]


def run(*command, cwd, fails=False, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, "PATH": path, **environment}, capture_output=True, text=True
    )
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout


def copy_source(site):
    """As it is installed, so that `site` can go on PYTHONPATH."""
    for folder, place in {"scmm": "", "pipeline": "pipeline", "extractors": "extractors", "models": "models"}.items():
        shutil.copytree(CHECKOUT / folder, site / "scmm" / place, dirs_exist_ok=True)
    return site / "scmm"
