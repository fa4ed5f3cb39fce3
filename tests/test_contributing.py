"""The worked examples of CONTRIBUTING.md, applied to a copy of the source."""

import json
import re
import sys

import pytest

from tests.media import tone, write_media
from tests.pipeline.stages.commands import CHECKOUT, copy_source, run


@pytest.mark.slow
def test_the_new_extractor_corpus_and_model_work_together(tmp_path):
    package, page = copy_source(tmp_path / "site"), (CHECKOUT / "CONTRIBUTING.md").read_text(encoding="utf-8")
    for name, language, block in re.findall(r"(?:`(\S+\.py)`:\n\n)?```(python|diff|yaml)\n(.*?)```", page, re.DOTALL):
        if name or language == "yaml":
            file = package / name if name else tmp_path / "params.yaml"
        if language == "diff":
            old, new = ("".join(line[1:] for line in block.splitlines(True) if line[0] != sign) for sign in "+-")
            assert old in file.read_text(encoding="utf-8")
            block = file.read_text(encoding="utf-8").replace(old, new)
        file.write_text(block, encoding="utf-8")
    for emotion, loudness in (("calm", 0.1), ("angry", 0.6)):
        for speaker in range(10):
            write_media(
                tmp_path / f"recordings/{emotion}/{speaker}_1.wav", sound=tone(200 + speaker, 0.2, loudness=loudness)
            )
    script = "from scmm.pipeline.cli import STAGES, main; assert not any(main(['stage', name]) for name in STAGES)"
    assert "Training mlp" in run(sys.executable, "-c", script, cwd=tmp_path, PYTHONPATH=str(tmp_path / "site"))
    assert json.loads((tmp_path / "results/metrics.json").read_text())["test"]["emotion"]["accuracy"] == 1
