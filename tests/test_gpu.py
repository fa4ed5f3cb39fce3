"""Run on the GPU, or else rehearsed on the CPU. They use no download and no conftest.py: see docs/gpu.md."""

import shutil
from dataclasses import replace
from itertools import count

import numpy as np
import pytest
import torch

from benchmarks.gpu_parts import PRECISIONS, SMALL, SMALL_BERT, on_pytorch, random_bert, random_examples
from benchmarks.training import Size, make_blueprint, random_dataset
from scmm.errors import ScmmError
from scmm.extractors.audio.finetuned import FinetunedSound, FinetunedSoundOptions
from scmm.extractors.text.bilstm import BiLstm, BiLstmOptions
from scmm.extractors.text.finetuned import Finetuned, FinetunedOptions
from scmm.extractors.video.timm import ResNet, ResNetOptions
from scmm.models.catalog import MODELS
from scmm.models.layers import Transformer
from scmm.pipeline.artifacts.model_folder import Run
from scmm.pipeline.runtime.resources import choose_device, repeatable_device
from scmm.pipeline.training.dialogue import DialogueTraining
from scmm.pipeline.training.inference import infer
from scmm.pipeline.training.loop import Trainer
from scmm.pipeline.training.runs import train_run
from tests.extractors import tiny
from tests.extractors.loading import load

DEVICE = choose_device()
SIZE, TASKS = Size(SMALL, 3, {"text": 7, "audio": 6, "video": 5}), ("emotion",)
pytestmark = pytest.mark.slow
needs_cuda = pytest.mark.skipif(DEVICE == "cpu", reason="needs CUDA")
every_network = pytest.mark.parametrize(("name", "causal"), [*((name, False) for name in MODELS), ("scmm", True)])


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("SCMM_DEVICE", DEVICE)
    monkeypatch.setenv("SCMM_CACHE", str(tmp_path / "cache"))
    repeatable_device()
    yield tmp_path / "cache"
    torch.use_deterministic_algorithms(False)


def dialogue_training(name="scmm", **settings):
    blueprint = make_blueprint(name, SIZE, train={"batch_size": 4, **settings})
    return DialogueTraining(blueprint, random_dataset(SIZE, DEVICE, name), TASKS, 0, swaps={"text": 0.2})


def text_training(name, folder, **options):
    examples = random_examples(16, 100), random_examples(4, 20)
    if name == "bilstm":
        return BiLstm.trainable(BiLstmOptions(epochs=3), *examples, DEVICE)
    options = FinetunedOptions(weights=random_bert(folder / "bert", **SMALL_BERT), epochs=3, **options)
    return Finetuned.trainable(options, *examples, DEVICE)


def sound_training(folder, **options):
    """A dict of random states stands in for the cache, with each turn as a clip's key."""
    examples, random = (random_examples(4, 20), random_examples(2, 8)), np.random.default_rng(0)
    keys = (turn for split in examples for dialogue in split.dialogues for turn in dialogue)
    frozen = {key: list(random.standard_normal((2, 9, 16), np.float32)) for key in keys}
    options = FinetunedSoundOptions(weights=tiny.wav2vec2(folder / "wavlm", "wavlm"), frozen_layers=1, **options)
    return FinetunedSound.trainable(options, *(replace(split, frozen=frozen) for split in examples), DEVICE)


@pytest.mark.parametrize("name", MODELS)
def test_training_repeats_exactly_and_its_model_gives_the_same_on_the_cpu(cache, name):
    blueprint, run = make_blueprint(name, SIZE, train={"epochs": 2}), Run(0, 0, TASKS)
    weights = train_run(blueprint, random_dataset(SIZE, DEVICE, name), run)
    assert run.device == ("cpu" if DEVICE == "cpu" else torch.cuda.get_device_name())
    shutil.rmtree(cache)
    torch.testing.assert_close(train_run(blueprint, random_dataset(SIZE, DEVICE, name), run), weights, rtol=0, atol=0)
    network = blueprint.build(TASKS)
    network.load_state_dict(weights)
    found = [infer(network.to(one), random_dataset(SIZE, one, name), "dev").logits for one in (DEVICE, "cpu")]
    torch.testing.assert_close(*found, atol=1e-4, rtol=0)


@every_network
def test_a_step_uses_mixed_precision(name, causal):
    training, kinds = dialogue_training(name, causal=causal), []
    if DEVICE == "cpu":
        training.settings = replace(training.settings, mixed_precision=True)
    layer = training.module.heads.classifiers[0]  # its own output is always cast to float32
    layer.register_forward_pre_hook(lambda _, given: kinds.append(torch.nn.Linear.forward(layer, *given).dtype))
    Trainer(training).train_epoch(1)
    assert len(kinds) == 4 and set(kinds) <= {torch.bfloat16, torch.float16}


@needs_cuda
@every_network
def test_a_step_never_waits_for_the_device(name, causal):
    training = dialogue_training(name, causal=causal)
    trainer, (first, *rest) = Trainer(training), training.batches(1)
    trainer.train_step(first)
    torch.cuda.set_sync_debug_mode("error")
    try:
        for batch in rest:
            trainer.train_step(batch)
    finally:
        torch.cuda.set_sync_debug_mode("default")


def test_the_transformer_infers_what_it_computes_in_training():
    torch.manual_seed(0)
    transformer = Transformer(32, heads=2, layers=2, feed_forward=64, dropout=0).to(DEVICE)
    inputs = torch.randn(3, 9, 32, device=DEVICE), torch.ones(3, 9, dtype=torch.bool, device=DEVICE)
    expected = transformer(*inputs)
    with torch.no_grad():
        torch.testing.assert_close(transformer.eval()(*inputs), expected, atol=1e-5, rtol=0)


def test_fine_tuning_has_attention_dropout_on_a_gpu_and_none_on_a_cpu(tmp_path):
    layers = text_training("finetuned", tmp_path).reader.encoder.encoder.layer
    assert {layer.attention.self.dropout.p for layer in layers} == {0 if DEVICE == "cpu" else 0.1}


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("scmm", {}),
        ("bilstm", {}),
        *(("finetuned", {"context": "past", "precision": one}) for one in PRECISIONS),
        ("finetuned", {"frozen_layers": 1, "cache_frozen": True, "lora_rank": 2, "precision": "bfloat16"}),
        ("sound", {"epochs": 3, "precision": "bfloat16"}),
    ],
)
def test_an_interrupted_fit_resumes_to_exactly_the_same_weights(tmp_path, monkeypatch, name, options):
    def fitted(checkpoint, interrupted=None, cut=False):
        if name == "sound":
            training = sound_training(tmp_path, **options)
        else:
            training = dialogue_training(epochs=3) if name == "scmm" else text_training(name, tmp_path, **options)
        trainer, batches = Trainer(training), training.batches
        training.batches = lambda epoch: 1 / 0 if epoch == interrupted else batches(epoch)
        if cut:  # at the second step of the second epoch, with a checkpoint after each step
            monkeypatch.setattr("scmm.pipeline.training.loop._SECONDS_WITHIN_EPOCH", 0)
            monkeypatch.setattr("scmm.pipeline.training.loop._RATIO_WITHIN_EPOCH", 0)
            steps, step = count(), trainer.train_step
            trainer.train_step = lambda batch: 1 / 0 if trainer.history and next(steps) else step(batch)
        trainer.fit(tmp_path / checkpoint)
        return [(epoch["train_loss"], epoch["dev_loss"]) for epoch in trainer.history], trainer.module.state_dict()

    whole = fitted("whole")
    with pytest.raises(ZeroDivisionError):
        fitted("resumed", cut=True)
    torch.testing.assert_close(fitted("resumed", interrupted=1), whole, rtol=0, atol=0)


def test_an_image_network_gives_the_vectors_that_it_does_on_the_cpu(tmp_path, monkeypatch):
    import timm

    options = ResNetOptions(weights=tiny.saved(tiny.lively(timm.create_model("resnet18")), tmp_path))
    frames = np.random.default_rng(0).integers(256, size=(7, 6, 8, 3), dtype=np.uint8)
    on_device, on_cpu = (on_pytorch(ResNet(options, device)) for device in (DEVICE, "cpu"))
    expected = on_cpu.extract(batch := list(map(on_cpu.preprocess, frames)))
    monkeypatch.setattr("scmm.extractors.video.network._FRAMES_AT_ONCE", 2)  # so that copies overlap the network
    np.testing.assert_allclose(on_device.extract(batch), expected, atol=1e-4, rtol=1e-4)


@needs_cuda
def test_int8_is_refused_on_a_gpu(tmp_path):
    with pytest.raises(ScmmError, match="runs only on a CPU"):
        load("text", "transformer", DEVICE, weights=tiny.bert(tmp_path, ["a"]), precision="int8")


@pytest.mark.parametrize("name", ["whisper", "wav2vec2"])
def test_a_batch_of_speech_gives_what_each_clip_alone_does_on_the_cpu(tmp_path, name):
    weights, random = getattr(tiny, name)(tmp_path), np.random.default_rng(0)
    on_device, on_cpu = (load("audio", name, device, weights=weights, layer="all") for device in (DEVICE, "cpu"))
    batch = [on_cpu.preprocess(random.normal(0, 0.1, count).astype(np.float32)) for count in (9_000, 9_700, 8_500)]
    for clip, found in zip(batch, on_device.extract(batch), strict=True):
        np.testing.assert_allclose(found, on_cpu.extract([clip])[0], atol=1e-4, rtol=1e-4)


def test_a_batch_of_dialogues_gives_what_each_alone_does_on_the_cpu(tmp_path):
    options = FinetunedOptions(window=64, frozen_layers=1, cache_frozen=True)
    on_device, on_cpu = (Finetuned(options, one, random_bert(tmp_path, **SMALL_BERT)) for one in (DEVICE, "cpu"))
    dialogues = random_examples(4, 20).dialogues
    for dialogue, found in zip(dialogues, on_device.extract(dialogues), strict=True):
        np.testing.assert_allclose(found, on_cpu.extract([dialogue])[0], atol=1e-3)


def test_workers_feed_the_device_the_frames_that_the_cpu_gets(tmp_path, cache, monkeypatch, capsys):
    import timm

    from scmm.pipeline.corpora.demo import generate_demo
    from tests.workspace import Workspace

    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("SCMM_WORKERS", "2")
    monkeypatch.setattr("scmm.extractors.video.network.ImageNetwork.suits_the_engine", False)
    generate_demo(tmp_path / "demo", {"train": 8, "dev": 4, "test": 4})
    weights = tiny.saved(tiny.lively(timm.create_model("resnet18")), tmp_path)
    video = {"extractor": "resnet", "resnet.weights": str(weights)}
    workspace = Workspace(tmp_path).set({"corpus.root": str(tmp_path / "demo"), "video": video})
    on_device = workspace.run("prepare", "extract_video").features("video").vectors
    assert f"running on {DEVICE}" in capsys.readouterr().out
    shutil.rmtree(cache)
    monkeypatch.setenv("SCMM_DEVICE", "cpu")
    on_cpu = workspace.run("extract_video").features("video").vectors
    np.testing.assert_allclose(on_device, on_cpu, atol=1e-4, rtol=1e-4)
