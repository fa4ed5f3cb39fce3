"""What holds for each registered extractor. A new one is covered as it is, with its default options."""

import numpy as np
import pytest

from scmm.extractors.audio import vggish
from scmm.extractors.catalog import MODALITIES, built_in
from scmm.extractors.fitted import FittedExtractor
from scmm.extractors.media.span import Span
from scmm.pipeline.config.modality_sections import MediaSection
from scmm.pipeline.extraction.decoding import Decoder
from scmm.pipeline.extraction.encoding import VectorEncoder
from scmm.pipeline.extraction.jobs import ClipInput, Piece
from tests.extractors import tiny
from tests.extractors.loading import load, vectors
from tests.extractors.test_defaults import picture
from tests.media import tone, write_media

NOISE = np.random.default_rng(0).normal(0, 0.05, 40_000).astype(np.float32)
# Two usual inputs, then a blank one and very short ones.
INPUTS = {
    "text": ["Oh my God, he’s lost it. He’s totally lost it.", "你说什么？", " ", "a"],
    "audio": [tone(220, 2.5) + NOISE, tone(900, 1.1), np.zeros(16_000, np.float32), NOISE[:3_200], NOISE[:1]],
    "video": [picture(0), picture(1, (301, 177)), np.zeros((48, 64, 3), np.uint8), picture(2, (1, 1))],
}
pytestmark = pytest.mark.slow


def registered(*modalities):
    return [
        pytest.param((modality, name), id=f"{modality}-{name}")
        for modality in modalities
        for name, kind in built_in(modality).items()
        if not issubclass(kind, FittedExtractor)
    ]


def cheap_options(name, folder):
    import timm
    import torchvision

    if name in ("whisper", "wav2vec2"):
        return {"weights": getattr(tiny, name)(folder)}
    if name == "vggish":
        return {"weights": tiny.saved(tiny.lively(vggish._network()), folder)}
    if name in ("densenet", "efficientnet"):
        network = timm.create_model(built_in("video")[name].Options().model)
        return {"weights": tiny.saved(tiny.lively(network), folder)}
    if name == "torchvision":
        return {"model": "resnet18", "weights": tiny.saved(tiny.lively(torchvision.models.resnet18()), folder)}
    return {"model": "resnet18"} if name == "timm" else {}


@pytest.fixture
def extractor(request, tmp_path, monkeypatch):
    monkeypatch.setattr(vggish, "_CHANNELS", [(8,)] * 4)
    monkeypatch.setattr(vggish, "_DENSE", (128,))
    modality, name = request.param
    return modality, load(modality, name, **cheap_options(name, tmp_path))


@pytest.mark.parametrize("extractor", registered(*MODALITIES), indirect=True)
def test_every_input_gives_a_finite_vector_whatever_its_batch(extractor):
    modality, extractor = extractor
    together = vectors(extractor, INPUTS[modality])
    assert together.shape == (len(INPUTS[modality]), extractor.width) and np.isfinite(together).all()
    assert not np.allclose(together[0], together[1], rtol=1e-2, atol=1e-3)
    alone = [vectors(extractor, [item])[0] for item in INPUTS[modality]]
    np.testing.assert_allclose(alone, together, rtol=1e-4, atol=1e-4)
    assert extractor.summary and extractor.widths and extractor.licence


@pytest.fixture(scope="module")
def long_clips(tmp_path_factory):
    """Two clips of 305 s that differ only in their last 3."""
    folder, start = tmp_path_factory.mktemp("long"), np.resize(NOISE, 302 * 16_000)
    ends = (np.resize(NOISE, 3 * 16_000), tone(440, 3))
    return [write_media(folder / f"{n}.wav", sound=np.concatenate([start, end])) for n, end in enumerate(ends)]


@pytest.mark.parametrize("extractor", registered("audio"), indirect=True)
def test_the_last_seconds_of_a_long_clip_count(extractor, long_clips):
    _, extractor = extractor
    decoder, encoder = Decoder("audio", MediaSection(extractor=extractor.name), extractor), VectorEncoder(extractor)
    messages = (
        piece for path in long_clips for piece in decoder.pieces(decoder.read({path.name: ClipInput([(path, Span())])}))
    )
    plain, changed = (outcome.value.values for outcome in encoder.encode(messages))
    assert plain.shape == changed.shape == (extractor.width,)
    assert not np.allclose(plain, changed, rtol=1e-3, atol=1e-4)


def test_opensmile_takes_a_long_clip_in_parts_since_its_memory_grows_with_them(long_clips):
    decoder = Decoder("audio", MediaSection(extractor="opensmile"), load("audio", "opensmile"))
    messages = decoder.pieces(decoder.read({"long": ClipInput([(long_clips[0], Span())])}))
    seconds = [len(message.item) / 16_000 for message in messages if isinstance(message, Piece)]
    assert seconds == pytest.approx([305 / 3] * 3, abs=0.01)
