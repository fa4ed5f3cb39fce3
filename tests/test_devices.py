"""The stages and prediction on the second of two made-up GPUs, with every entry of every registry."""

import inspect
import pkgutil
import re
import textwrap
from functools import cache, reduce
from pathlib import Path
from typing import get_args

import pytest

import scmm
from scmm.extractors.catalog import MODALITIES, built_in
from scmm.extractors.video.timm import Timm
from scmm.models.catalog import MODELS
from scmm.pipeline.config.loading import merged
from scmm.pipeline.config.train_section import TrainSection
from scmm.pipeline.targets.kinds import KINDS
from tests.extractors import tiny
from tests.made_up_gpus import WrongDevice, made_up_gpus
from tests.media import moving_frames, tone, write_media
from tests.workspace import NO_MEDIA, QUICK, text_rows, write_table

pytestmark = pytest.mark.slow
PLUGINS = str(Path(__file__).with_name("device_plugins.py"))
LABELS = {"class": ("a", "b", "a"), "continuous": (0.5, -1.25, 2.75), "multilabel": ("a", "a;b", "b")}
TASKS = {f"{kind}_task": kind for kind in KINDS}
ROWS = [
    row
    | {task: LABELS[kind][n % 3] for task, kind in TASKS.items()}
    | {"media": f"{n % 3}.mp4", "relevance.emotion.mood": n % 3}
    for n, row in enumerate(text_rows(4, 3))
]
# So each case has a task of every kind, and the default moving average.
BASE = {"corpus.targets": TASKS, "train": {"tasks": [*TASKS], "epochs": 1, "screen_modalities": False}}
LINEAR, NO_EXTRACTOR = {"model.name": "linear"}, {name: {"extractor": "none"} for name in MODALITIES}
STEPS = {"text": {"plugin": {"file": PLUGINS, "name": "TwoLayers"}, "steps": 3}, "audio.steps": 2, "video.steps": 2}
OWN_MODEL = {"model": {"name": "plugin", "plugin": {"file": PLUGINS, "name": "Reader"}}}
ALL_THE_REST = {
    "model.scmm": {"positions": True, "speakers": 2, "selection": "linear", "contrastive": "printed"},
    "train": {"causal": True, "history": 1, "accumulate": 2, "text_swap": 0.5, "class_weighting": 0.5}
    | {"label_smoothing": 0.1, "start_at_prior": True, "speaker_bias": True},
    "text.pooling": "attention",
}
EXTRACTOR_OPTIONS = {  # a case each
    ("text", "finetuned"): [{}, {"context": "past", "frozen_layers": 1, "cache_frozen": True, "lora_rank": 2}],
    ("text", "llm"): [{}, {"lora_rank": 2, "frozen_layers": 1}],
    ("text", "transformer"): [{"layer": "all"}],
    ("audio", "finetuned"): [{"frozen_layers": 1}],
    ("audio", "wav2vec2"): [{"layer": "all"}],
    ("video", "torchvision"): [{"model": "squeezenet1_1"}],
}


def choices_of(setting):
    return get_args(TrainSection.model_fields[setting].annotation)


def model_cases():
    for name, entry in MODELS.items():
        narrow = {key: 20 for key in entry.options.model_fields if re.search("(width|hidden|state)$", key)}
        yield name, {"model": {"name": name, name: narrow}} | (STEPS if entry.needs_steps else {})
    yield "passthrough", NO_MEDIA | {"model.name": "passthrough", "train.tasks": ["emotion"], "text.extractor": "llm"}
    for loss in choices_of("loss"):
        yield loss, LINEAR | NO_MEDIA | {"train": {"loss": loss, "plugin": {"file": PLUGINS, "name": "Weighted"}}}
    for relevance in choices_of("relevance"):
        ram = {"tasks": ["emotion", "mood"], "multitask": "ram", "relevance": relevance, "screen_modalities": True}
        yield f"ram-{relevance}", LINEAR | {"train": ram}
    yield "causal-layers", STEPS | ALL_THE_REST
    yield "causal-raw", OWN_MODEL | NO_EXTRACTOR | {"train.causal": True}


def extractor_cases():
    for modality in MODALITIES:
        for name, kind in built_in(modality).items():
            brief = {"epochs": 1} if "epochs" in kind.Options.model_fields else {}
            for number, own in enumerate(EXTRACTOR_OPTIONS.get((modality, name), [{}]) * kind.uses_device):
                section = {"extractor": name, name: brief | own, "steps": 2}
                yield f"{modality}-{name}{number or ''}", LINEAR | NO_EXTRACTOR | {modality: section}


CASES = dict([*model_cases(), *extractor_cases()])


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    write_table((folder := tmp_path_factory.mktemp("devices") / "corpus") / "utterances.csv", ROWS)
    for number in range(3):
        write_media(folder / f"{number}.mp4", moving_frames(1)[: 3 + 3 * number], tone(200, 0.3 + 0.3 * number))
    return folder


@cache
def tiny_weights(folder, modality, name):
    import timm
    from torchvision.models import squeezenet1_1

    from scmm.extractors.audio.vggish import _network

    (folder := folder / f"{modality}-{name}").mkdir()
    if issubclass(built_in(modality)[name], Timm):
        timm.models.save_for_hf(timm.create_model("test_resnet"), folder, safe_serialization=True)
        return folder
    makers = {
        "llm": tiny.language_model,
        "whisper": tiny.whisper,
        "vggish": lambda folder: tiny.saved(_network(), folder),
        "torchvision": lambda folder: tiny.saved(squeezenet1_1(), folder),
        "text": lambda folder: tiny.bert(folder, " ".join(row["text"] for row in ROWS).split()),
        "audio": tiny.wav2vec2,
    }
    return makers[name if name in makers else modality](folder)


@pytest.fixture
def run_on_a_gpu(corpus, workspace, monkeypatch):
    monkeypatch.setenv("SCMM_DEVICE", "cuda:1")
    monkeypatch.setenv("SCMM_WORKERS", "1")
    monkeypatch.setattr("scmm.extractors.audio.vggish._DENSE", (8, 8, 128))
    monkeypatch.setattr("scmm.extractors.audio.vggish._CHANNELS", [(2,)] * 4)

    def run(settings):
        # Not by `set`, whose params.yaml would take a third of the time.
        place = {"corpus": {"format": "table", "root": str(corpus)}, "evaluate.missing": [0.5]}
        workspace.settings = reduce(merged, (place, BASE, settings), QUICK)
        on_a_gpu = ["train"]
        for modality in (config := workspace.config).modalities:
            (name,) = (section := config.section(modality)).extractors
            on_a_gpu += [f"extract_{modality}"] * (name in built_in(modality))
            if hasattr(section.block(name), "weights"):
                weights = {f"{modality}.{name}.weights": str(tiny_weights(corpus.parent, modality, name))}
                workspace.settings = merged(workspace.settings, weights)
        with made_up_gpus() as gpus:
            workspace.run("prepare")
            for stage in (*(f"extract_{modality}" for modality in MODALITIES), "train"):
                before = gpus.operations
                workspace.run(stage)
                if stage in on_a_gpu and gpus.operations == before:
                    raise WrongDevice(f"{stage} left the GPU idle.")
            if config.train.relevance == "predicted":
                predictor = scmm.Predictor(workspace.folders.model)
                assert len(predictor.predict(corpus / "utterances.csv")) == len(ROWS)
            if config.train.causal:
                assert predictor.online().add("joy", "Ann", media=corpus / "0.mp4").labels
                workspace.run("evaluate")  # `train` has scored every case's saved model in the same way

    return run


@pytest.mark.parametrize("case", CASES)
def test_every_tensor_is_on_its_device(run_on_a_gpu, corpus, monkeypatch, case):
    monkeypatch.setenv("SCMM_CACHE", str(corpus.parent / "cache"))  # so that the models share their features
    run_on_a_gpu(CASES[case])


@pytest.mark.parametrize(
    ("case", "where", "old", "new"),
    [
        ("focal", "models.task_heads.ClassHead.losses", ", device=labels.device", ""),
        ("focal", "pipeline.training.dataset.Dataset._resident", ".to(self.device)", ""),
        ("focal", "pipeline.artifacts.model_folder.SavedModel.load_network", ".to(device)", '.to("cuda")'),
        ("audio-wav2vec2", "extractors.audio.wav2vec2.Wav2Vec2._encode", ".to(self.device)", ""),
        ("text-sbert", "extractors.text.sbert.Sbert.load", "model.to(device)", "model"),
        ("text-bilstm", "extractors.text.bilstm.BiLstm.extract_with_tokens", ".cpu()", ""),
    ],
)
def test_a_tensor_that_is_left_behind_is_found(run_on_a_gpu, monkeypatch, case, where, old, new):
    source = textwrap.dedent(inspect.getsource(method := pkgutil.resolve_name(f"scmm.{where}")))
    assert old in source
    exec(source.replace(old, new), method.__globals__, changed := {})
    monkeypatch.setattr(f"scmm.{where}", changed[method.__name__])
    with pytest.raises(WrongDevice):
        run_on_a_gpu(CASES[case])
