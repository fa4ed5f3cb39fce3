"""Runs a program as a user would, with this environment's `scmm` and `dvc` on the path."""

import os
import subprocess
import sys
from pathlib import Path


def run(*command, cwd, fails=False, **environment):
    path = f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"
    done = subprocess.run(
        command, cwd=cwd, env={**os.environ, "PATH": path, **environment}, capture_output=True, text=True
    )
    assert bool(done.returncode) == fails, done.stdout + done.stderr
    return done.stderr if fails else done.stdout
