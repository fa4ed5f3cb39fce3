"""Files of weights in the format of before PyTorch 1.6, as VGGish's, DenseNet's and Resemblyzer's are."""

import pytest
import torch
from torch import nn

from scmm import ScmmError
from scmm.extractors.weights import load_weights


def test_the_old_format_is_read(tmp_path):
    saved, loaded = nn.Linear(3, 2), nn.Linear(3, 2)
    state = saved.state_dict() | {"bias": saved.bias}
    torch.save({"step": 3, "state_dict": state}, tmp_path / "old.pth", _use_new_zipfile_serialization=False)
    load_weights(loaded, tmp_path / "old.pth", "a layer")
    torch.testing.assert_close(loaded.state_dict(), saved.state_dict(), rtol=0, atol=0)


@pytest.mark.parametrize("is_zip", [False, True])
def test_a_whole_pickled_network_is_refused_since_it_would_run_code(tmp_path, is_zip):
    torch.save(nn.Linear(3, 2), tmp_path / "whole.pth", _use_new_zipfile_serialization=is_zip)
    with pytest.raises(ScmmError, match="Weights only load failed" if is_zip else "it would run torch.nn"):
        load_weights(nn.Linear(3, 2), tmp_path / "whole.pth", "a layer")
