import os
import signal
import subprocess
import sys

import psutil
import pytest

from scmm.pipeline.runtime.processes import run_and_listen
from tests.pipeline.extraction.processes import has_ended, wait_until

CALLER = """\
import os
from scmm.pipeline.runtime.processes import run_and_listen
command = ["sh", "-c", "sh -c 'sleep 600 & echo started; wait' & wait"]
run_and_listen(command, os.environ, ".", lambda written: os.write(1, written))
"""


def run(script):
    return run_and_listen(["sh", "-c", script], os.environ, ".", print)


def test_the_exit_code_is_the_commands():
    assert [run(f"exit {code}") for code in (0, 3)] == [0, 3]


@pytest.mark.parametrize("sent", [signal.SIGKILL, signal.SIGTERM])
def test_nothing_outlives_a_caller_that_is_killed(sent):
    with psutil.Popen([sys.executable, "-c", CALLER], stdout=subprocess.PIPE) as caller:
        assert caller.stdout.readline() == b"started\n"
        processes = caller.children(recursive=True)
        caller.send_signal(sent)
        assert caller.wait(30) == -sent
    assert len(processes) == 4 and wait_until(lambda: all(map(has_ended, processes)), 10)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the guard")
def test_nothing_outlives_a_command_that_is_killed(tmp_path):
    assert run(f"sleep 600 & echo $! > {tmp_path}/pid; kill -9 $$")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
