import runpy
import tarfile
from functools import reduce

import pytest
from dvc.utils.hydra import apply_overrides
from dvc.utils.serialize import load_yaml, loads_yaml

from scmm.pipeline.config.loading import load_config, make_config, merged
from scmm.pipeline.config.recipes import recipes
from scmm.pipeline.config.rendering import render_params
from tests.pipeline.stages.commands import CHECKOUT

# From the manual of 13a54d5, as the shell hands them on.
EXAMPLES = [
    {"corpus.corrections=audit/corrections.csv": "audit/corrections.csv", "train.centre_by=speaker": "speaker"},
    {"audio.extractor=whisper": "whisper", "audio.whisper.layer=4": 4, "train.speaker_bias=true": True},
    {"audio.extractor=[whisper,opensmile]": ["whisper", "opensmile"], "audio.whisper.layer=all": "all"},
    {"model.name=dag_erc": "dag_erc", "model.dag_erc.layers=4": 4, "train.learning_rate=0.003": 0.003},
    {"train.causal=true": True, "corpus.root='~/Données/my corpus'": "~/Données/my corpus"},
    {"model.name=plugin": "plugin", "model.plugin.file=hidden.py": "hidden.py", "train.learning_rate=0.001": 0.001},
    {"corpus.root='~/Downloads/MELD.Raw.tar.gz'": "~/Downloads/MELD.Raw.tar.gz"},
]


def dotted_keys(settings, prefix=""):
    for key, value in settings.items():
        yield from dotted_keys(value, f"{prefix}{key}.") if value and isinstance(value, dict) else [prefix + key]


def written(folder, changes=None):
    (folder / "params.yaml").write_text(render_params(make_config(merged({}, changes or {}))), encoding="utf-8")
    return folder / "params.yaml"


@pytest.mark.parametrize("name", [None, *recipes()])
def test_init_writes_at_most_150_lines(name):
    arguments = (recipes()[name].config, recipes()[name].description) if name else (make_config({}),)
    assert len(render_params(*arguments).splitlines()) <= 150


def test_what_is_chosen_is_in_full_and_any_other_block_is_one_line():
    changes = {"audio.extractor": ["mel", "whisper"], "video.extractor": "none", "model.name": "linear"}
    lines = render_params(make_config(merged({}, changes | {"train.loss": "focal"}))).splitlines()
    code = [line.partition("#")[0].rstrip() for line in lines]
    assert [line.strip() for line in code if line.startswith("  ") and line.endswith(":")] == [
        *("sbert:", "mel:", "whisper:", "linear:", "focal:")
    ]
    assert all("  # " in line for line in lines if line.startswith(("    layer:", "    gamma:")))
    assert "  opensmile: {feature_set: IS10}" in code and any(line.startswith("video: {extractor: n") for line in code)
    assert code[code.index("audio:") + 2] == "  mel:" and code[code.index("audio:") - 2] == "  steps: 0"


@pytest.mark.slow
@pytest.mark.parametrize("example", EXAMPLES)
def test_the_manuals_overrides_change_their_keys_and_no_other(tmp_path, example):
    apply_overrides(file := written(tmp_path), list(example))
    changes = {override.partition("=")[0]: value for override, value in example.items()}
    assert load_config(file) == make_config(merged({}, changes))


@pytest.mark.parametrize("changes", [{}, {"audio.extractor": "none", "text.extractor": "finetuned"}])
def test_every_key_of_13a54d5_can_be_overridden(tmp_path, changes):
    with tarfile.open(CHECKOUT / "tests/releases/13a54d5.tar.xz") as release:
        rendered = release.extractfile("./plugins/studies/rates/variants/linear-0.01/params.yaml").read()
    keys = [key for key in dotted_keys(loads_yaml(rendered)) if ".options." not in key]
    apply_overrides(file := written(tmp_path, changes), [f"{key}=set" for key in keys])
    settings = load_yaml(file)
    assert len(keys) > 200 and {reduce(dict.get, key.split("."), settings) for key in keys} == {"set"}


def test_the_page_of_settings_is_current_and_has_every_key_that_is_offered(tmp_path):
    page = (CHECKOUT / "docs/settings.md").read_text(encoding="utf-8")
    assert page == runpy.run_path(CHECKOUT / "docs/write_settings.py")["settings_page"](), "run `make params`"
    listed = set()
    for line in page.splitlines():
        if line.startswith("#"):
            block = line.split()[-1]
        elif line.startswith("| `"):
            listed.add(f"{block}.{line.split('`')[1]}")
    assert listed == set(dotted_keys(load_yaml(written(tmp_path)))) and "text.sbert.truncate" not in listed
    assert "| `dev` | `0.1` | > 0, < 1 | share of the groups for dev |" in page
