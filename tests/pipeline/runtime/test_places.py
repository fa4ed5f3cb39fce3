"""Made-up GPUs. Their workers are started as real ones are, and the jobs only read which one they were given."""

import os
import signal
import subprocess
import sys
import time
from collections import Counter
from functools import partial

import psutil
import pytest

from scmm import ScmmError
from scmm.pipeline.runtime import places, resources
from scmm.pipeline.runtime.side_by_side import Workers
from tests.pipeline.extraction.processes import has_ended, wait_until

GPUS = [f"cuda:{number}" for number in range(4)]


@pytest.fixture(autouse=True)
def four_gpus(monkeypatch):
    """Each has room for two."""
    monkeypatch.setattr(resources, "gpu_count", lambda: 4)
    monkeypatch.setattr(places, "gpu_memory", lambda _: 5 << 30)
    monkeypatch.delenv("SCMM_DEVICE")
    monkeypatch.setenv("SCMM_WORKERS", "16")


@pytest.fixture(scope="module")
def server():
    with Workers() as workers:
        workers.machine.modules = [__name__]  # without PyTorch, which takes seconds
        yield workers


@pytest.fixture
def workers(server):
    yield server
    server.release()


def where():
    return os.environ["SCMM_DEVICE"], os.getpid()


def in_company(folder, number, count):
    """Waits until its whole round of `count` jobs has begun."""
    (folder / str(number)).touch()
    wait_until(lambda: len(list(folder.iterdir())) >= (number // count + 1) * count, 60)
    return where()


@pytest.mark.parametrize(
    ("device", "cores", "expected"),
    [("", 16, "01230123"), ("cuda", 6, "012301"), ("cuda:3, cuda:1,cuda:3", 16, "3131"), ("cuda:2", 1, "2")],
)
def test_places_are_limited_by_memory_and_by_cores(monkeypatch, device, cores, expected):
    monkeypatch.setenv("SCMM_DEVICE", device)
    monkeypatch.setenv("SCMM_WORKERS", str(cores))
    assert places.places_on(resources.choose_devices()) == [f"cuda:{number}" for number in expected]
    assert resources.choose_device() == (f"cuda:{expected[0]}" if ":" in device else "cuda")


def test_a_larger_gpu_has_more_places_unless_none_is_shared(monkeypatch):
    monkeypatch.setattr(places, "gpu_memory", {"cuda:0": 1 << 30, "cuda:1": 6 << 30}.get)
    assert Counter(places.places_on(GPUS[:2])) == {"cuda:0": 1, "cuda:1": 3}
    assert places.places_on(GPUS[:2], shared=False) == GPUS[:2]


@pytest.mark.parametrize(
    ("device", "message"),
    [("cuda:0,cuda:4", "sees 4 GPUs"), *((bad, "or a list") for bad in ("cuda:0,", "cpu,cuda:0", "0,1", "cuda:²"))],
)
def test_a_mistake_in_a_list_of_devices_is_named(monkeypatch, device, message):
    monkeypatch.setenv("SCMM_DEVICE", device)
    with pytest.raises(ScmmError, match=message):
        resources.choose_devices()


def test_four_gpus_are_kept_evenly_busy_by_workers_that_last(workers, tmp_path_factory):
    def run(count, at_once):
        folder = tmp_path_factory.mktemp("jobs")
        return list(workers.run([partial(in_company, folder, number, at_once) for number in range(count)]))

    few, many, few_again = run(4, 4), run(24, 8), run(4, 4)
    assert sorted(device for device, _ in few) == sorted(device for device, _ in few_again) == GPUS
    assert Counter(device for device, _ in many) == dict.fromkeys(GPUS, 6)
    assert len(set(many)) == 8 and set(many) > {*few, *few_again}


def test_workers_on_the_cpu_see_no_gpu(workers, monkeypatch):
    calls = [partial(os.getenv, "CUDA_VISIBLE_DEVICES")] * 2
    assert list(workers.run(calls)) == [call() for call in calls]
    monkeypatch.setenv("SCMM_DEVICE", "cpu")
    monkeypatch.setattr(places, "training_threads", lambda: 2)
    assert list(workers.run(calls)) == ["", ""]


def test_a_lone_job_runs_here_on_one_thread_and_leaves_the_choice_of_kernels(workers, monkeypatch):
    import torch  # not for the workers

    def job():
        torch.use_deterministic_algorithms(True)
        return torch.get_num_threads()

    monkeypatch.setattr(torch, "use_deterministic_algorithms", torch._C._set_deterministic_algorithms)  # no imports
    with resources.on_threads(2):
        assert list(workers.run([job])) == [1] and not torch.are_deterministic_algorithms_enabled()


def fails_on(device, error, folder, number):
    in_company(folder / "begun", number, 8) if number < 8 else None
    if where()[0] == device:
        raise error
    (folder / f"{number}.done").open("x").close()  # so no job is done twice
    return where()[0]


def test_a_gpu_that_breaks_costs_no_job(workers, tmp_path, capsys):
    (tmp_path / "begun").mkdir()
    error = RuntimeError("CUDA error: uncorrectable ECC error encountered")
    used = list(workers.run([partial(fails_on, "cuda:2", error, tmp_path, number) for number in range(20)]))
    assert len(used) == 20 and set(used) == set(GPUS) - {"cuda:2"}
    assert capsys.readouterr().out.count("tried again alone") == 2  # one for each of its places


def doomed(folder, number, how):
    if number == 0:
        (folder / "failed").touch()
        return os.kill(os.getpid(), signal.SIGKILL) if how == "killed" else (folder / "absent").read_text()
    wait_until((folder / "failed").exists)
    time.sleep(0.2)
    return (folder / f"{number}.done").touch()


@pytest.mark.parametrize(("how", "message"), [("killed", "died twice"), ("raises", "absent")])
def test_a_job_that_fails_for_good_is_raised_once_the_others_are_finished(workers, tmp_path, capsys, how, message):
    with pytest.raises(ScmmError, match=message):
        list(workers.run([partial(doomed, tmp_path, number, how) for number in range(20)]))
    assert len(list(tmp_path.glob("*.done"))) == 19 and message in capsys.readouterr().out


def hungry(folder, message):
    """It fits only where no other worker holds memory, even an idle one."""
    (own := folder / "{}-{}".format(*where())).touch()
    wait_until(lambda: len(list(folder.iterdir())) >= 8)
    others = (file for file in folder.glob(f"{where()[0]}-*") if file != own)
    if message and any(psutil.pid_exists(int(file.name.partition("-")[2])) for file in others):
        raise RuntimeError(message)
    return "fits"


@pytest.mark.parametrize(
    "message",
    [
        "CUDA out of memory. Tried to allocate 2.00 GiB.",
        "CUDA error: out of memory",
        "CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`",
    ],
)
def test_a_job_that_runs_out_of_memory_beside_others_is_tried_again_alone(workers, tmp_path, capsys, message):
    calls = [partial(hungry, tmp_path, message * (number == 1)) for number in range(8)]
    assert list(workers.run(calls)) == ["fits"] * 8 and capsys.readouterr().out.count("tried again alone") == 1


def too_large():
    raise RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED")


def test_jobs_that_do_not_fit_even_alone_give_a_clear_error(workers):
    with pytest.raises(ScmmError, match=r"even with a device to itself\. Lower train\.batch_size"):
        list(workers.run([too_large] * 10))


@pytest.mark.slow
def test_an_unguarded_script_runs_once_and_its_workers_die_with_it(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import functools, time\n"
        "from scmm.pipeline.runtime.fork_server import ForkServer\n"
        "from scmm.pipeline.runtime.pool import Pool\n"
        "from scmm.pipeline.runtime.side_by_side import _work, pickled\n"
        "print('begun', flush=True)\n"
        "calls = {'a': int, 'b': functools.partial(time.sleep, 600)}\n"
        "pool = Pool(functools.partial(_work, None, 1, True), str, 2, server=ForkServer(), keeps_workers=True)\n"
        "for message in filter(None, pool.run({key: pickled(call)} for key, call in calls.items())):\n"
        "    print(message.key, flush=True)\n"
    )
    with psutil.Popen([sys.executable, script], stdout=subprocess.PIPE, text=True) as process:
        assert [process.stdout.readline() for _ in range(2)] == ["begun\n", "a\n"]
        started = process.children(recursive=True)
        process.kill()
    assert len(started) == 3 and wait_until(lambda: all(map(has_ended, started)), 10)
