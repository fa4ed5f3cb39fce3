"""Each in a process of its own, since OpenMP reads its settings once. benchmarks/epoch.py shows the times."""

import os
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not Path("/proc/self/schedstat").exists(), reason="needs Linux's scheduler statistics")
START = """
import ctypes, os, subprocess, sys, threading, time
from scmm.pipeline.runtime import spinning
spinning._TICK, spinning._CALM_SECONDS = 0.02, 0.2
threads = lambda: len(os.listdir("/proc/self/task"))
def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
"""


def run(script, **given):
    environment = {name: value for name, value in os.environ.items() if "OMP_" not in name} | given
    done = subprocess.run([sys.executable, "-c", START + script], env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.split()


def test_openmp_has_more_threads_than_cores_while_the_machine_is_busy_and_no_longer():
    if not (library := next(Path(find_spec("torch").origin).parent.glob("lib/libgomp*"), None)):
        pytest.skip("this PyTorch does not bring GNU's OpenMP")
    script = f"""
os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
ctypes.CDLL({str(library)!r})
spinning.spin_only_when_quiet()
with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy:
    try:
        until(lambda: threads() == 3)  # this one, the watcher, and the other of its team of two
    finally:
        busy.kill()
first = threading.enumerate()[1]
spinning._seconds_waited = lambda: 0  # the machine that runs this test may never be quiet
until(lambda: not first.is_alive() and threads() == 2)
print(*(one.name for one in threading.enumerate()[1:]))
"""
    assert run(script) == ["scmm", "load"]


@pytest.mark.parametrize("given", [{"OMP_WAIT_POLICY": "ACTIVE"}, {"GOMP_SPINCOUNT": "5"}])
def test_a_users_setting_stands(given):
    script = """
spinning.spin_only_when_quiet()
print(threads(), *(f"{name}={value}" for name, value in os.environ.items() if "OMP_" in name))
"""
    assert run(script, **given) == ["1", "=".join(*given.items())]
