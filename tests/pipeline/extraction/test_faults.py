"""Whatever stops a run, nothing is half written, no worker stays, and the next run gives the same result."""

import errno
import gc
import os
import re
import resource
import shutil
import signal
import sys
import time
from contextlib import chdir, suppress

import numpy as np
import psutil
import pytest

from scmm import ScmmError
from scmm.extractors.media import sound
from scmm.extractors.media.span import SpanEnd, UnusableMedia
from tests.pipeline.extraction.processes import cached_count, has_ended, start_stage, wait_until
from tests.workspace import Workspace

pytestmark = pytest.mark.slow


@pytest.fixture
def prepared(workspace, small_demo):
    shutil.copytree(small_demo, workspace.root / "meld")
    return workspace.set({"corpus.root": "meld"}).run("prepare")


@pytest.fixture(scope="module")
def expected(tmp_path_factory, small_demo):
    """The vectors of an undisturbed run, which had a cache of its own."""
    with pytest.MonkeyPatch.context() as patch, chdir(root := tmp_path_factory.mktemp("undisturbed")):
        patch.setenv("SCMM_CACHE", str(root / "cache"))
        workspace = Workspace(root).set({"corpus.root": str(small_demo)})
        return workspace.run("prepare", "extract_audio").features("audio").vectors


def leftovers(workspace):
    return [file.name for file in (workspace.root / "data").rglob("*") if file.name.startswith(".")]


def on_decoding(monkeypatch, name, fault):
    """Workers are forked, so they inherit this."""
    decode = sound.decode_sound

    def faulty(path, *arguments):
        if f"{path.parent.name}/{path.stem}" == name:
            fault()
        yield from decode(path, *arguments)

    monkeypatch.setattr(sound, "decode_sound", faulty)


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGTERM, signal.SIGINT])
def test_a_stopped_run_goes_on_from_its_last_work(prepared, expected, cache, capsys, stop):
    prepared.set({"audio.plugin.options.pause": 0.1})
    # A background job, as CI may be, starts with Ctrl-C ignored.
    stage = start_stage("extract_audio", "import signal; signal.signal(signal.SIGINT, signal.default_int_handler)")
    saved = wait_until(lambda: cached_count(cache))
    workers = psutil.Process(stage.pid).children()
    (os.killpg if stop == signal.SIGINT else os.kill)(stage.pid, stop)  # a terminal sends Ctrl-C to them all
    output = stage.communicate()[0]
    assert len(workers) == 2 and wait_until(lambda: all(map(has_ended, workers)), 10)
    assert stage.returncode and "Traceback" not in output and ("interrupted" in output) == (stop == signal.SIGINT)
    assert not prepared.folders.features("audio").exists()
    capsys.readouterr()
    np.testing.assert_array_equal(prepared.run("extract_audio").features("audio").vectors, expected)
    assert saved <= int(re.search(r"(\d+) cached", capsys.readouterr().out)[1]) < 80
    assert leftovers(prepared) == []


@pytest.mark.parametrize("already_cached", [False, True], ids=["in the cache", "in the feature file"])
def test_a_full_disk_is_explained_and_loses_nothing(prepared, expected, already_cached):
    if already_cached:
        prepared.run("extract_audio").folders.features("audio").unlink()
    limit = 1_000 if already_cached else 13_000
    stage = start_stage("extract_audio", f"import resource; resource.setrlimit(resource.RLIMIT_FSIZE, ({limit},) * 2)")
    output = stage.communicate()[0]
    assert stage.returncode == 1 and "space" in output and "Traceback" not in output
    assert not prepared.folders.features("audio").exists() and leftovers(prepared) == []
    np.testing.assert_array_equal(prepared.run("extract_audio").features("audio").vectors, expected)


@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        (lambda: time.sleep(600), "the decoder hung for 2 s"),
        (lambda: crash(), "SIGSEGV"),
    ],
    ids=["hang", "crash"],
)
def test_a_clip_that_stops_the_decoder_costs_that_clip_alone(prepared, expected, monkeypatch, fault, cause):
    with monkeypatch.context() as patch:
        on_decoding(patch, "train_splits/dia0_utt1", fault)
        features = prepared.set({"audio.timeout": 2}).run("extract_audio").features("audio")
    (problem,) = prepared.problems("audio")
    assert problem.id == "train/dia0_utt1" and cause in problem.cause
    assert features.present.sum() == 79
    np.testing.assert_array_equal(features.vectors[features.present], expected[features.present])
    assert prepared.run("extract_audio").features("audio").present.all()  # the fault was not cached


def crash():
    signal.signal(signal.SIGSEGV, signal.SIG_DFL)
    os.kill(os.getpid(), signal.SIGSEGV)


def test_a_clip_that_stops_the_decoder_only_once_is_read(prepared, expected, monkeypatch):
    def once():
        if not (mark := prepared.root / "crashed").exists():
            mark.touch(), crash()

    on_decoding(monkeypatch, "train_splits/dia0_utt1", once)
    np.testing.assert_array_equal(prepared.run("extract_audio").features("audio").vectors, expected)
    assert (prepared.root / "crashed").exists()


def test_the_callers_frozen_objects_stay_frozen(prepared):
    gc.freeze()
    try:
        prepared.run("extract_audio")
        assert gc.get_freeze_count()
    finally:
        gc.unfreeze()


def test_a_suspended_job_is_not_taken_for_a_hung_decoder(prepared):
    slow_start = """
import pathlib, time
from scmm.extractors.media import sound
def slowly(*arguments, decode=sound.decode_sound):
    if not pathlib.Path("decoding").exists():
        pathlib.Path("decoding").touch()
        [time.sleep(0.1) for _ in range(10)]
    yield from decode(*arguments)
sound.decode_sound = slowly
"""
    prepared.set({"audio.timeout": 3})
    stage = start_stage("extract_audio", slow_start)
    wait_until((prepared.root / "decoding").exists)
    os.killpg(stage.pid, signal.SIGSTOP)
    time.sleep(4)
    os.killpg(stage.pid, signal.SIGCONT)
    assert "0 unusable" in stage.communicate()[0] and prepared.features("audio").present.all()


def test_a_worker_that_is_killed_from_outside_costs_no_clip(prepared, expected, monkeypatch):
    def once():
        if not (mark := prepared.root / "killed").exists():
            mark.touch()
            os.kill(os.getpid(), signal.SIGKILL)

    on_decoding(monkeypatch, "train_splits/dia0_utt1", once)
    np.testing.assert_array_equal(prepared.run("extract_audio").features("audio").vectors, expected)
    assert (prepared.root / "killed").exists()


def test_a_file_that_gets_its_worker_killed_twice_is_named(prepared, monkeypatch):
    on_decoding(monkeypatch, "train_splits/dia0_utt1", lambda: os.kill(os.getpid(), signal.SIGKILL))
    with pytest.raises(ScmmError, match=r"died twice \(exit code -9\) on .*dia0_utt1\.wav"):
        prepared.run("extract_audio")


@pytest.mark.parametrize(
    ("error", "message"), [(MemoryError(), "Out of memory"), (OSError(errno.EIO, "I/O error"), "I/O error")]
)
def test_a_failure_that_may_pass_fails_the_stage_and_masks_nothing(prepared, monkeypatch, error, message):
    def fail():
        raise error

    with monkeypatch.context() as patch, pytest.raises(ScmmError, match=message):
        on_decoding(patch, "train_splits/dia0_utt1", fail)
        prepared.run("extract_audio")
    assert prepared.run("extract_audio").features("audio").present.all()


@pytest.mark.parametrize("lose", [lambda file: file.unlink(), lambda file: file.write_text(file.name)])
def test_too_many_unusable_clips_stop_the_stage(prepared, lose):
    for file in sorted(prepared.root.glob("meld/dev_*/*.mp4"))[:9]:
        lose(file)
    with pytest.raises(ScmmError, match=r"(?s)9 of the 16 video clips in dev .*max_unusable.*dia0_utt0\.mp4"):
        prepared.run("prepare", "extract_video")
    assert prepared.set({"video.max_unusable": 0.6}).run("extract_video").features("video").present.sum() == 71


def test_two_runs_share_the_cache(prepared, expected, cache, monkeypatch):
    prepared.set({"corpus.root": str(prepared.root / "meld"), "audio.plugin.options.pause": 0.03})
    other = shutil.copytree(prepared.root / "data", prepared.root / "other/data").parent
    shutil.copy(prepared.root / "params.yaml", other)
    stages = [start_stage("extract_audio")]
    monkeypatch.chdir(other)
    stages.append(start_stage("extract_audio"))
    assert [(stage.communicate(), stage.returncode)[1] for stage in stages] == [0, 0]
    np.testing.assert_array_equal(prepared.features("audio").vectors, expected)
    assert (other / "data/features/audio.safetensors").read_bytes() == prepared.folders.features("audio").read_bytes()
    assert cached_count(cache) == 80


def test_the_number_of_workers_changes_no_vector(prepared, cache, monkeypatch):
    prepared.set({"video.extractor": "resnet"})
    results = []
    for workers in ("1", "3"):
        shutil.rmtree(cache)
        stage = start_stage("extract_video", SCMM_WORKERS=workers)
        assert "80 to compute" in stage.communicate()[0]
        results.append(prepared.features("video").vectors)
    np.testing.assert_allclose(*results, atol=1e-4)


@pytest.mark.parametrize("content", ["another clip", "rubbish", "nothing"])
def test_clips_overwritten_and_workers_killed_during_a_run_leave_nothing_wrong(
    prepared, expected, monkeypatch, content
):
    clip = prepared.root / "meld/train_splits/dia0_utt1.wav"
    original, decode = clip.read_bytes(), sound.decode_sound
    other = {"another clip": clip.with_stem("dia0_utt0").read_bytes(), "rubbish": b"rubbish", "nothing": b""}[content]

    def disturbed(path, *arguments):
        with suppress(FileExistsError):
            (prepared.root / "killed").touch(exist_ok=False)
            os.kill(os.getpid(), signal.SIGKILL)
        if path != clip:
            return decode(path, *arguments)
        try:
            clip.write_bytes(other)
            return list(decode(path, *arguments))
        finally:
            clip.write_bytes(original)  # so that the next run sees the very content that was hashed

    def lazily(*arguments):
        yield from disturbed(*arguments)

    with monkeypatch.context() as patch, pytest.raises(ScmmError, match=r"dia0_utt1\.wav changed while it was"):
        patch.setattr(sound, "decode_sound", lazily)
        prepared.run("extract_audio")
    assert (prepared.root / "killed").exists()
    features = prepared.run("prepare", "extract_audio").features("audio")
    assert features.present.all() and prepared.problems("audio") == []
    np.testing.assert_array_equal(features.vectors, expected)


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux enforces RLIMIT_AS")
@pytest.mark.parametrize("symptom", ["a decoder's error", "values that are not numbers"])
def test_a_fault_while_memory_is_short_is_not_cached_as_the_clips(prepared, expected, monkeypatch, symptom):
    def starved(*_):
        resource.setrlimit(resource.RLIMIT_AS, (psutil.Process().memory_info().vms + (50 << 20), -1))
        if symptom == "a decoder's error":
            raise UnusableMedia("the file cannot be decoded (Invalid data found when processing input)")
        yield from ((0, np.full(800, np.nan, np.float32)), (0, SpanEnd()))

    with monkeypatch.context() as patch, pytest.raises(ScmmError, match="Out of memory"):
        patch.setattr(sound, "decode_sound", starved)
        prepared.run("extract_audio")
    np.testing.assert_array_equal(prepared.run("extract_audio").features("audio").vectors, expected)
