"""Which Whisper is meant, and where it runs. Nothing is downloaded."""

import sys
from types import SimpleNamespace

import pytest

from scmm import ScmmError
from scmm.pipeline.speech import whisper
from scmm.pipeline.speech.whisper_names import full_name


@pytest.mark.parametrize(
    ("given", "meant"),
    [
        ("small", "openai/whisper-small"),
        ("Medium.en", "openai/whisper-medium.en"),
        ("whisper-base", "openai/whisper-base"),
        ("large", "openai/whisper-large-v3"),
        ("large-v1", "openai/whisper-large"),
        ("whisper-large", "openai/whisper-large"),
        ("turbo", "openai/whisper-large-v3-turbo"),
        ("distil-large-v3", "distil-whisper/distil-large-v3"),
        ("Lab/Whisper-ours", "Lab/Whisper-ours"),
    ],
)
def test_a_size_is_the_model_of_that_size(workspace, given, meant):
    assert full_name(given) == meant


def test_a_folder_comes_before_a_size_and_may_be_in_the_home_folder(workspace, monkeypatch):
    (workspace.root / "small").mkdir()
    monkeypatch.setenv("HOME", str(workspace.root))
    assert (full_name("small"), full_name("~/small")) == ("small", str(workspace.root / "small"))


@pytest.mark.parametrize("given", ["smal", "./ours", "/absent/ours", "models/a/b", "models/small.pt", "x" * 300])
def test_what_is_neither_folder_nor_model_is_told_the_sizes(workspace, given):
    (workspace.root / "models").mkdir()
    (workspace.root / "models/small.pt").touch()
    with pytest.raises(ScmmError, match=r"no folder and no model.*tiny, base, small"):
        full_name(given)


def no_cuda(*_):
    raise ValueError("not compiled with CUDA support")


@pytest.fixture
def gpu(monkeypatch):
    """One that PyTorch sees, with this cuBLAS and these answers from CTranslate2."""

    def set_up(cublas, compute_types):
        monkeypatch.setattr(whisper, "choose_device", lambda: "cuda:1")
        monkeypatch.setattr(whisper, "_CUBLAS", cublas)
        monkeypatch.setitem(sys.modules, "ctranslate2", SimpleNamespace(get_supported_compute_types=compute_types))

    return set_up


@pytest.mark.parametrize(
    ("cublas", "compute_types", "advice"),
    [
        ("libabsent.so", lambda *_: {"int8"}, "pip install nvidia-cublas-cu12"),
        ("libm.so.6", no_cuda, "not compiled with CUDA"),
        ("libm.so.6", lambda *_: {"float32"}, "no 8-bit"),
    ],
)
def test_a_gpu_that_whisper_cannot_use_is_refused_if_asked_for(gpu, monkeypatch, capsys, cublas, compute_types, advice):
    gpu(cublas, compute_types)
    monkeypatch.setenv("SCMM_DEVICE", "cuda:1")
    with pytest.raises(ScmmError, match=advice):
        whisper._device()
    monkeypatch.delenv("SCMM_DEVICE")
    assert whisper._device() == "cpu" and advice in capsys.readouterr().out


def test_a_gpu_that_whisper_can_use_is_used(gpu):
    gpu("libm.so.6", lambda *_: {"int8"})
    assert whisper._device() == "cuda:1"
