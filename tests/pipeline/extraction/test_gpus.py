"""Extraction on made-up GPUs."""

from collections import Counter

import numpy as np
import pytest

from scmm.pipeline.extraction import gpus
from scmm.pipeline.runtime import resources

# To load it makes the GPUs up in a worker too. Its vector ends in the number of the one that it was given.
PLUGIN = """\
import numpy as np, scmm
from scmm.pipeline.runtime import resources
resources.gpu_count = lambda: 4
class Placed(scmm.Extractor):
    width = 3
    def extract(self, batch):
        return [np.array([len(one), np.abs(one).sum(), int(self.device.partition(":")[2] or -1)]) for one in batch]
"""


@pytest.mark.slow
def test_each_chosen_gpu_extracts_a_like_share_and_every_clip_gets_its_own_vector(
    workspace, small_demo, monkeypatch, tmp_path
):
    monkeypatch.setattr(resources, "gpu_count", lambda: 4)
    monkeypatch.setattr(gpus, "_INPUTS_A_GPU", 25)
    (workspace.root / "placed.py").write_text(PLUGIN)
    workspace.set({"corpus.root": str(small_demo), "audio.plugin": {"file": "placed.py", "name": "Placed"}})
    on_cpu = workspace.run("prepare", "extract_audio").features("audio").vectors
    for name, value in {"CACHE": tmp_path / "empty", "DEVICE": "cuda:0,cuda:2,cuda:3", "WORKERS": 3}.items():
        monkeypatch.setenv(f"SCMM_{name}", str(value))
    spread = workspace.run("extract_audio").features("audio").vectors
    np.testing.assert_array_equal(spread[:, :2], on_cpu[:, :2])
    assert set(spread[:, 2]) == {0, 2, 3} and sorted(Counter(spread[:, 2]).values()) == [26, 27, 27]
