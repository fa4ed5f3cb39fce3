"""A `dvc repro` with nothing changed, against DVC's own start-up and two empty Python stages.

    python -m benchmarks.rerun [WORKSPACE ...] [--rounds N]

Without a workspace, it makes one on the demo. Each is brought up to date first.

There are two baselines. "Bare" is a dvc.yaml of two empty stages and nothing else. "Emptied" is the workspace itself
with `configure` and `prepare` empty, in which DVC still reads params.yaml and dvc.lock and checks seven stages.
"""

import argparse
import os
import resource
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

import numpy as np

from scmm.pipeline.cli.stage import ALWAYS_RUN
from scmm.pipeline.storage.files import copy

_PROGRAMS = Path(sys.executable).parent
_EMPTY_STAGES = """\
stages:
  first: {cmd: python -c pass, always_changed: true}
  second: {cmd: python -c pass, always_changed: true}
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("workspaces", nargs="*", type=Path)
    parser.add_argument("--rounds", type=int, default=7)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        bare = _workspace(Path(scratch, "bare"))
        (bare / "dvc.yaml").write_text(_EMPTY_STAGES)
        (bare / "params.yaml").unlink()
        reruns = {"bare": partial(_repro, bare)}
        for number, folder in enumerate(options.workspaces or [_workspace(Path(scratch, "demo"))]):
            _repro(folder)
            reruns[f"{folder.name}, emptied"] = partial(_repro, folder, _stand_in(folder, Path(scratch, str(number))))
            reruns[folder.name] = partial(_repro, folder)
        # In turns, so that other work on the machine slows all alike. The first round only warms up.
        _, *rounds = ([rerun() for rerun in reruns.values()] for _ in range(options.rounds + 1))
    medians = dict(zip(reruns, np.median(rounds, axis=0), strict=True))
    print(f"| Median of {options.rounds}: wall, CPU | Seconds | Times bare | Times emptied |\n|---|---|---|---|")
    for name, seconds in medians.items():
        emptied = medians.get(f"{name}, emptied")
        cells = (seconds, seconds / medians["bare"], () if emptied is None else seconds / emptied)
        print(f"| {name} |", *(", ".join(f"{number:.2f}" for number in cell) + " |" for cell in cells))


def _workspace(folder: Path) -> Path:
    subprocess.run([_PROGRAMS / "scmm", "init", folder], check=True, capture_output=True)
    return folder


def _stand_in(workspace: Path, folder: Path) -> Path:
    """A folder with an `scmm` that starts Python, does nothing, and puts back the outputs that DVC deleted."""
    for stage, outputs in ALWAYS_RUN.items():
        for output in outputs:
            copy(workspace / output, folder / stage / output)
    (folder / "scmm").write_text(f'#!/bin/sh\ncp -R "{folder}/$2/data" . && exec python -c pass\n')
    (folder / "scmm").chmod(0o755)
    return folder


def _repro(folder: Path, programs: Path = _PROGRAMS) -> tuple[float, float]:
    """Seconds on the clock, and of CPU."""
    environment = {**os.environ, "PATH": os.pathsep.join([str(programs), str(_PROGRAMS), os.environ["PATH"]])}
    started, used = time.perf_counter(), _cpu_seconds()
    done = subprocess.run(["dvc", "repro"], cwd=folder, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise SystemExit(f"dvc repro failed in {folder}:\n{done.stdout}{done.stderr}")
    return time.perf_counter() - started, _cpu_seconds() - used


def _cpu_seconds() -> float:
    usage = resource.getrusage(resource.RUSAGE_CHILDREN)
    return usage.ru_utime + usage.ru_stime


if __name__ == "__main__":
    main()
