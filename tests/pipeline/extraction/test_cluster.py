"""The same stages on a Ray cluster of this machine alone, on loopback."""

import shutil
import tempfile
from pathlib import Path

import numpy as np
import pytest

from tests.pipeline.extraction.processes import cached_count, start_stage, wait_until
from tests.ray_cluster import PRIVATE

pytestmark = pytest.mark.slow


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
        private = {**PRIVATE, "HOME": str(tmp_path), "RAY_TMPDIR": folder}
        output = start_stage("extract_text", RAY_ADDRESS="local", **private).communicate()[0]
        logs = [file.name for file in Path(folder).glob("ray/session_2*/logs/*")]
    assert "running on Ray" in output and prepared.features("text").present.all()
    # Ray's API server asks, and it logs to dashboard.log even where there is no dashboard.
    assert "raylet.out" in logs and "dashboard.log" not in logs
