import hashlib
import pickle

import numpy as np
import pytest
import python_speech_features
import torch

from scmm import ScmmError
from scmm.extractors.faces import tracking
from scmm.extractors.faces.cepstra import cepstra
from scmm.extractors.faces.lr_asd import LrAsd


@pytest.fixture
def inputs():
    random = np.random.RandomState(0)  # its stream is frozen
    mouths = (255 * random.rand(25, 7, 7)).astype(np.uint8).repeat(16, 1).repeat(16, 2)
    return mouths, (0.1 * random.randn(16_000) * np.abs(np.sin(np.arange(16_000) / 1_500))).astype(np.float32)


def test_the_cepstra_are_those_of_python_speech_features_from_any_step(inputs):
    waveform = np.append(inputs[1], np.zeros(800, np.float32))
    expected = python_speech_features.mfcc(32_768 * waveform.astype(float), 16_000)
    np.testing.assert_allclose(cepstra(waveform, 0, len(expected)), expected, atol=1e-4)
    np.testing.assert_allclose(cepstra(waveform, 40, 20), expected[40:60], atol=1e-4)
    np.testing.assert_allclose(cepstra(waveform, 500, 4), [expected[-1]] * 4, atol=1e-4)


def test_the_network_answers_as_its_authors_does(lr_asd, inputs):
    """These values are from their code, at the commit that the weights are pinned to."""
    assert hashlib.sha256(lr_asd.read_bytes()).hexdigest() == tracking._CHECKSUM
    network, (mouths, waveform) = LrAsd(lr_asd), inputs
    heard = network.talking(mouths, cepstra(waveform, 0, 100))
    np.testing.assert_allclose(heard[::6], [0.112884, 0.036248, 0.051460, 0.078548, 0.230559], atol=1e-4)
    np.testing.assert_allclose(
        network.talking(mouths, None)[::6], [0.547853, 0.117413, 0.228735, 0.305402, 0.438084], atol=1e-4
    )


@pytest.mark.filterwarnings("ignore:Detected pickle protocol")
def test_other_weights_are_refused_and_a_pickle_is_not_run(tmp_path):
    class Touch:
        def __reduce__(self):
            return open, (str(tmp_path / "touched"), "w")

    torch.save({"other": torch.zeros(1)}, tmp_path / "a.model")
    (tmp_path / "b.model").write_bytes(pickle.dumps(Touch()))
    for name in ("a.model", "b.model"):
        with pytest.raises(ScmmError, match="does not hold the weights of LR-ASD"):
            LrAsd(tmp_path / name)
    assert not (tmp_path / "touched").exists()
