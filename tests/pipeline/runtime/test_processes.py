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


GUARDED = """\
import os, subprocess, time
from scmm.pipeline.runtime.processes import go_on_guarded
go_on_guarded()
try:
    print(subprocess.Popen(["sleep", "60"], start_new_session=True).pid, flush=True)
    exec(input())
except KeyboardInterrupt:
    time.sleep(0.3)
    raise SystemExit(7)
"""


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the guard")
@pytest.mark.parametrize(
    ("end", "code"),
    [("pass", 0), ("exit(3)", 3), ("os.kill(os.getpid(), 9)", 137), ("os.killpg(0, 2); time.sleep(60)", 7)],
)
@pytest.mark.usefixtures("heeding_ctrl_c")
def test_a_process_that_goes_on_guarded_keeps_its_input_and_its_exit_code_and_leaves_nothing(end, code):
    command = [sys.executable, "-c", GUARDED]
    ended = subprocess.run(command, input=end, capture_output=True, text=True, start_new_session=True, timeout=30)
    assert (ended.returncode, ended.stderr) == (code, "") and not psutil.pid_exists(int(ended.stdout))


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux hands orphans to the guard")
def test_nothing_outlives_a_command_that_is_killed(tmp_path):
    assert run(f"sleep 600 & echo $! > {tmp_path}/pid; kill -9 $$")
    assert not psutil.pid_exists(int((tmp_path / "pid").read_text()))
