"""The same stages on a Ray cluster of this machine alone, on loopback."""

import os
import secrets
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import psutil
import pytest
from huggingface_hub.constants import HF_HOME

from tests.pipeline.extraction.processes import cached_count, start_stage, wait_until

_HEAD = """
import sys, ray
context = ray.init(num_cpus=2, num_gpus=0, include_dashboard=False, object_store_memory=200_000_000,
                   _node_ip_address="127.0.0.1", _temp_dir=sys.argv[1])
print(context.address_info["gcs_address"], flush=True)
sys.stdin.read()
ray.shutdown()
"""
# With the second, Ray keeps to loopback rather than ask the network for this machine's address.
_PRIVATE = {"RAY_USAGE_STATS_ENABLED": "0", "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}
_PRIVATE |= {"RAY_AUTH_MODE": "token", "RAY_AUTH_TOKEN": secrets.token_hex(32)}
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    home = tmp_path_factory.mktemp("node")
    # Without this file, Ray's head asks the clouds' metadata addresses where it runs, even with statistics off.
    (home / "ray_bootstrap_config.yaml").write_text("{}")
    node = {"HOME": str(home), "HF_HOME": HF_HOME, "SCMM_CACHE": str(home / "cache")}
    with (
        tempfile.TemporaryDirectory() as folder,  # pytest's own is too long for a socket's name
        subprocess.Popen(
            [sys.executable, "-c", _HEAD, folder],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            text=True,
            env={**os.environ, **_PRIVATE, **node},
        ) as head,
    ):
        address = head.stdout.readline().strip()
        assert address.startswith("127.0.0.1:")
        yield {"RAY_ADDRESS": address, **_PRIVATE}, psutil.Process(head.pid)
    assert not (home / "cache").exists()  # only the driver writes the cache


@pytest.fixture
def prepared(workspace, small_demo):
    shutil.copytree(small_demo, workspace.root / "meld")
    (workspace.root / "meld/train_splits/dia0_utt0.mp4").write_text("not video")
    return workspace.set({"corpus.root": "meld"}).run("prepare")


@pytest.mark.parametrize(
    ("modality", "changes"), [("text", {"text.steps": 3}), ("video", {"video.extractor": "resnet"})]
)
def test_a_cluster_gives_the_vectors_of_one_machine(prepared, cache, cluster, modality, changes):
    expected = prepared.set(changes).run(f"extract_{modality}").features(modality)
    problems, content = prepared.problems(modality), prepared.folders.features(modality).read_bytes()
    shutil.rmtree(cache), prepared.folders.features(modality).unlink()
    output = start_stage(f"extract_{modality}", **cluster[0]).communicate()[0]
    assert "running on Ray, with 2 actors" in output
    np.testing.assert_allclose(prepared.features(modality).vectors, expected.vectors, atol=1e-4)
    assert prepared.problems(modality) == problems and len(problems) == (modality == "video")
    assert modality == "video" or prepared.folders.features(modality).read_bytes() == content  # with the steps


def test_a_killed_actor_costs_no_clip(prepared, cache, cluster):
    environment, head = cluster
    expected = prepared.run("extract_audio").features("audio").vectors
    shutil.rmtree(cache), prepared.folders.features("audio").unlink()
    prepared.set({"audio.plugin.options.pause": 0.1})
    stage = start_stage("extract_audio", **environment)
    wait_until(lambda: cached_count(cache))

    def busy_actor():
        actors = (one for one in head.children(recursive=True) if one.name().startswith("ray::MapWorker"))
        return next((actor for actor in actors if actor.children()), None)

    wait_until(busy_actor).kill()
    output = stage.communicate()[0]
    assert stage.returncode == 0, output
    np.testing.assert_array_equal(prepared.features("audio").vectors, expected)


def test_a_gpu_that_the_cluster_lacks_is_an_error(prepared, cluster):
    prepared.set({"video.extractor": "resnet"})
    output = start_stage("extract_video", SCMM_DEVICE="cuda", **cluster[0]).communicate()[0]
    assert "the Ray cluster has no GPU" in output and "Traceback" not in output


def test_an_address_without_ray_names_the_extra(prepared):
    stage = start_stage("extract_audio", "import sys; sys.modules['ray'] = None", RAY_ADDRESS="auto")
    assert "Install scmm[ray]" in stage.communicate()[0]


def test_a_local_ray_starts_no_process_that_would_ask_for_cloud_metadata(prepared, tmp_path):
    (tmp_path / "ray_bootstrap_config.yaml").write_text("{}")  # so that even a failing test sends nothing
    with tempfile.TemporaryDirectory() as folder:
        private = {**_PRIVATE, "HOME": str(tmp_path), "RAY_TMPDIR": folder}
        output = start_stage("extract_text", RAY_ADDRESS="local", **private).communicate()[0]
        logs = [file.name for file in Path(folder).glob("ray/session_2*/logs/*")]
    assert "running on Ray" in output and prepared.features("text").present.all()
    # Ray's API server asks, and it logs to dashboard.log even where there is no dashboard.
    assert "raylet.out" in logs and "dashboard.log" not in logs
