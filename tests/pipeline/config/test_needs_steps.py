import pytest

from scmm import ScmmError
from scmm.pipeline.config.loading import make_config

MULT = {"model": {"name": "mult"}}


def test_a_model_on_steps_is_refused_where_no_modality_in_use_keeps_any():
    with pytest.raises(ScmmError, match=r"params.yaml: model.name is mult.*Set text.steps or audio.steps to"):
        make_config(MULT | {"video": {"extractor": "none", "steps": 8}})
    assert make_config(MULT | {"video": {"steps": 8}}).model.name == "mult"


def test_the_settings_of_a_saved_model_need_no_modality():
    assert make_config(MULT | {"train": {}}).model.name == "mult"
