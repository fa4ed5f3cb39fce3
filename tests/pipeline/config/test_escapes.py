import json

import pytest

from scmm.errors import ScmmError
from scmm.pipeline.config.loading import read_yaml


def test_json_is_read_as_json_reads_it(tmp_path):
    study = {"variants": {"glad 😀": {"names": ["😀é😀", 1, None]}}}
    (tmp_path / "study.yaml").write_text(json.dumps(study))
    assert read_yaml(tmp_path / "study.yaml") == study


@pytest.mark.parametrize(
    ("text", "message"),
    [(r'a: "x\ud83d"', r"ud83d' is half"), (r'a: "\ude00x"', r"ude00' is half"), ("a: &a [*a]", "holds itself")],
)
def test_what_no_file_could_hold_is_refused(tmp_path, text, message):
    (tmp_path / "study.yaml").write_text(text)
    with pytest.raises(ScmmError, match=message):
        read_yaml(tmp_path / "study.yaml")
