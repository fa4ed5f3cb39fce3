import os
import re
import shutil
import sqlite3
import subprocess
import sys
from contextlib import closing
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from scmm import ScmmError
from scmm.extractors.catalog import built_in
from scmm.extractors.media.span import DECODER_VERSIONS
from scmm.pipeline.cli import main
from scmm.pipeline.prediction.labeller import Labeller
from scmm.pipeline.storage import hashing
from tests.media import tone, write_media
from tests.workspace import TOYS, text_rows

pytestmark = pytest.mark.slow


@pytest.fixture
def extracted(workspace, small_demo):
    shutil.copytree(small_demo, workspace.root / "meld")
    return workspace.set({"corpus.root": "meld"}).run("prepare", "extract_audio")


@pytest.fixture
def computed(extracted, capsys):
    """Runs a stage again, and says how many vectors that took."""

    def count(stage="extract_audio"):
        capsys.readouterr()
        extracted.run("prepare", stage)
        return int(re.search(r"(\d+) to compute", capsys.readouterr().out)[1])

    return count


def test_replacing_one_clip_computes_one_clip_even_with_its_old_size_and_time(extracted, computed):
    before = extracted.features("audio").vectors
    clip = extracted.root / "meld/train_splits/dia0_utt0.wav"
    old, content = clip.stat(), clip.read_bytes()
    clip.write_bytes(content[:1000] + bytes(len(content) - 1000))
    os.utime(clip, ns=(old.st_atime_ns, old.st_mtime_ns))
    assert computed() == 1
    assert np.flatnonzero((extracted.features("audio").vectors != before).any(1)).tolist() == [0]


def test_going_back_and_moving_the_corpus_compute_nothing(extracted, computed, monkeypatch):
    extracted.set({"audio.pooling": "max"})
    assert computed() == 80
    (extracted.root / "meld").rename(extracted.root / "moved")
    extracted.set({"audio.pooling": "mean", "audio.timeout": 9, "corpus.root": "moved"})
    monkeypatch.setenv("SCMM_WORKERS", "1")
    assert computed() == 0


def test_the_frame_rate_is_in_the_key(extracted, computed):
    assert [computed("extract_video"), computed("extract_video")] == [80, 0]
    extracted.set({"video.fps": 3})
    assert computed("extract_video") == 80


def test_editing_a_plugin_changes_its_fingerprint_alone(extracted, computed):
    def fingerprints():
        return {file.stem: file.read_text() for file in extracted.run("configure").folders.fingerprints.iterdir()}

    plugin = shutil.copy(TOYS, extracted.root / "mine.py")
    extracted.set({"audio.plugin.file": "mine.py"})
    before = fingerprints()
    plugin.write_text(plugin.read_text().replace("wave.std()", "wave.max()"))
    assert [stage for stage, text in fingerprints().items() if text != before[stage]] == ["extract_audio"]
    assert computed() == 80


@pytest.fixture
def changed_stages(workspace):
    """Those whose fingerprint differs from what it was at the start, with the default extractors."""

    def fingerprints():
        return {file.stem: file.read_text() for file in workspace.run("configure").folders.fingerprints.iterdir()}

    workspace.settings = {}
    before = fingerprints()
    return lambda: {stage for stage, text in fingerprints().items() if text != before[stage]}


@pytest.mark.parametrize(
    ("module", "stages"),
    [
        ("scmm.extractors.audio.opensmile", set()),
        ("scmm.pipeline.extraction.encoding", set()),
        ("scmm.models.baselines.cogmen", set()),
        ("scmm.models.scmm.contrastive", {"train"}),
        ("scmm.pipeline.evaluation.metrics", {"train", "evaluate"}),  # the model card has dev scores
        ("scmm.pipeline.evaluation.plots", {"evaluate"}),
    ],
)
def test_an_edit_runs_again_only_the_training_or_evaluation_that_uses_it(changed_stages, monkeypatch, module, stages):
    def edited(name, syntax_of=hashing._syntax_of):
        syntax, imported = syntax_of(name)
        return syntax + "x = 1" * (name == module), imported

    monkeypatch.setattr(hashing, "_syntax_of", edited)
    assert changed_stages() == stages


def test_an_edit_to_a_score_or_the_card_leaves_the_trainings_in_the_cache(monkeypatch):
    read, syntax_of = set(), hashing._syntax_of
    monkeypatch.setattr(hashing, "_syntax_of", lambda name: read.add(name) or syntax_of(name))
    hashing.code_digest("scmm.pipeline.training.runs")
    assert "scmm.pipeline.training.loop" in read
    assert not [name for name in read if name.startswith(("scmm.pipeline.evaluation", "scmm.pipeline.report"))]


@pytest.mark.parametrize(
    ("library", "modalities"),
    [
        *(("av", "audio video"), ("soxr", "audio"), ("opensmile", "audio"), ("timm", "video")),
        *(("transformers", "text"), ("sentence-transformers", "text"), ("torch", ""), ("librosa", "")),
    ],
)
def test_a_library_is_in_the_keys_of_the_vectors_that_it_shapes(changed_stages, monkeypatch, library, modalities):
    def upgraded(name, installed=hashing.distributions):
        return [SimpleNamespace(version="99")] if name == library else installed(name=name)

    monkeypatch.setattr(hashing, "distributions", upgraded)
    assert changed_stages() == {f"extract_{modality}" for modality in modalities.split()}


def test_a_raised_version_changes_the_keys_of_that_extractor_or_decoder(changed_stages, monkeypatch):
    monkeypatch.setattr(built_in("video")["resnet"], "version", 99)
    assert changed_stages() == {"extract_video"}
    monkeypatch.setitem(DECODER_VERSIONS, "audio", 99)
    assert changed_stages() == {"extract_video", "extract_audio"}


def test_a_damaged_entry_is_computed_again(extracted, computed, cache):
    before = extracted.features("audio").vectors
    (store,) = cache.glob("*/vectors/*/store.sqlite")
    with closing(sqlite3.connect(store)) as database, database:
        database.execute("UPDATE entries SET value = CAST('v' || zeroblob(16) AS BLOB) WHERE rowid IN (2, 3, 4)")
    assert computed() == 3
    np.testing.assert_array_equal(extracted.features("audio").vectors, before)


@pytest.mark.parametrize("damage", [lambda data: b"rubbish" * 999, lambda data: data[:5000]], ids=["header", "cut"])
def test_a_damaged_database_is_started_afresh(extracted, computed, cache, damage):
    before = extracted.features("audio").vectors
    for store in cache.rglob("store.sqlite"):
        store.write_bytes(damage(store.read_bytes()))
    assert computed() == 80
    np.testing.assert_array_equal(extracted.features("audio").vectors, before)


def test_unchanged_media_is_not_read_again(extracted, monkeypatch):
    opened, open_path = [], type(extracted.root).open
    monkeypatch.setattr(type(extracted.root), "open", lambda *a, **k: opened.append(a[0].name) or open_path(*a, **k))
    write_media(extracted.root / "meld/train_splits/dia0_utt1.wav", sound=tone(440, 1))
    extracted.run("prepare")
    assert [name for name in opened if name.endswith((".wav", ".mp4"))] == ["dia0_utt1.wav"]


def test_a_clip_that_changed_after_prepare_is_not_cached_under_its_old_hash(extracted):
    write_media(extracted.root / "meld/train_splits/dia0_utt1.wav", sound=tone(440, 1))
    with pytest.raises(ScmmError, match=r"dia0_utt1\.wav has changed since"):
        extracted.set({"audio.pooling": "max"}).run("extract_audio")


def test_a_fully_cached_stage_loads_no_library_even_with_a_corrupt_clip(extracted):
    (extracted.root / "meld/train_splits/dia0_utt0.wav").write_bytes(b"not sound")
    extracted.set({"audio.extractor": "opensmile"}).run("prepare", "extract_audio")
    stages = "; ".join(f"main(['stage', '{name}'])" for name in ("configure", "prepare", "extract_audio"))
    script = f"import sys; from scmm.pipeline.cli import main; {stages}; print(*sys.modules)"
    output = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    assert "80 cached, 0 to compute" in output and "1 unusable" in output
    assert not {"opensmile", "av", "torch"} & set(output.splitlines()[-1].split())


LEXICONS = """
import os
from pathlib import Path
import scmm

class Inner(scmm.Options):
    file: Path | None = None

class Lexicons(scmm.Extractor):
    class Options(scmm.Options):
        listed: list[Path] = []
        mapped: dict[str, tuple[Path, ...]] = {}
        inner: Inner = Inner()

    width, uses_device = 2, False

    def extract(self, batch):
        options = self.options
        files = [*options.listed, *options.mapped.get("a", ()), options.inner.file]
        size = sum(len(file.read_text()) for file in files if file and file.exists())
        return [[size, len(text) * int(os.environ.get("UNTRACKED", 1))] for text in batch]
"""


@pytest.fixture
def with_lexicons(workspace):
    (workspace.root / "mine.py").write_text(LEXICONS)
    (workspace.root / "a.txt").write_text("123")
    return workspace.table(text_rows()).set({"text.plugin": {"file": "mine.py", "name": "Lexicons"}})


@pytest.mark.parametrize(
    "options", [{"listed": ["absent.txt", "a.txt"]}, {"mapped": {"a": ["a.txt"]}}, {"inner": {"file": "a.txt"}}]
)
def test_a_file_inside_an_option_is_watched_and_travels_with_the_model(with_lexicons, cache, options):
    workspace = with_lexicons.set({"text.plugin.options": options})
    assert workspace.run("prepare", "extract_text").features("text").vectors[0, 0] == 3
    (workspace.root / "a.txt").write_text("12345")
    assert workspace.run().features("text").vectors[0, 0] == 5
    (workspace.root / "a.txt").unlink(), shutil.rmtree(cache)
    labeller = Labeller(shutil.move(workspace.folders.model, workspace.root / "moved"))
    assert labeller.featurize("text", workspace.manifest, workspace.root)[0][0].vectors[0, 0] == 5


def test_vectors_from_before_an_untracked_change_are_not_mixed_with_later_ones(with_lexicons, monkeypatch):
    before = with_lexicons.run("prepare", "extract_text").features("text").vectors
    monkeypatch.setenv("UNTRACKED", "3")
    rows = [*text_rows(), text_rows(13)[-1]]
    after = with_lexicons.table(rows).run("prepare", "extract_text").features("text").vectors
    np.testing.assert_array_equal(after[:-1, 1], 3 * before[:, 1])


@pytest.mark.parametrize("command", [["stage", "extract_audio"], ["stage", "prepare"], ["cache", "--prune-to", "0"]])
def test_a_read_only_cache_is_named_as_the_cause(extracted, cache, monkeypatch, capsys, command):
    monkeypatch.setattr(os, "access", lambda path, _: cache not in Path(path).parents)  # root may write anywhere
    assert main(command) == 1
    assert f"The cache {cache} cannot be written to" in capsys.readouterr().err


def test_a_cache_that_is_a_file_is_named_as_the_cause(extracted, monkeypatch):
    monkeypatch.setenv("SCMM_CACHE", "params.yaml")
    with pytest.raises(ScmmError, match=r"params\.yaml is read-only or not a folder\. Set SCMM_CACHE"):
        extracted.run("extract_audio")
