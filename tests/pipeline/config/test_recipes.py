import pytest

from scmm.extractors.catalog import MODALITIES, built_in
from scmm.models.catalog import MODELS
from scmm.pipeline.cli import main
from scmm.pipeline.config.loading import load_config
from scmm.pipeline.config.recipes import recipes


@pytest.mark.parametrize("name", recipes())
def test_a_recipe_is_written_whole_with_its_departures(tmp_path, capsys, name):
    (tmp_path / ".git").mkdir(), (tmp_path / ".dvc").mkdir()  # so that neither is started
    assert main(["init", str(tmp_path), "--recipe", name]) == 0
    assert load_config(tmp_path / "params.yaml") == recipes()[name].config
    printed = capsys.readouterr().out
    for departure in recipes()[name].departures:
        assert departure in printed and departure in (tmp_path / "params.yaml").read_text()


@pytest.mark.parametrize(
    ("name", "extractors", "window", "layers", "beta"),
    [
        ("meld", ["sbert", "opensmile", "densenet"], 2, 2, 1),
        ("iemocap-4", ["sbert", "opensmile", "densenet"], 5, 6, 1),
        ("iemocap-6", ["sbert", "opensmile", "densenet"], 5, 6, 1),
        ("mosei", ["sbert", "mel", "precomputed"], 2, 2, 0.2),
    ],
)
def test_the_scmm_papers_settings(name, extractors, window, layers, beta):
    config = recipes()[name].config
    model, train = config.model.scmm, config.train
    assert [config.section(modality).extractor for modality in MODALITIES] == extractors
    assert (model.window_past, model.window_future, model.biased_layers, model.beta) == (window, window, layers, beta)
    assert (train.optimizer, train.learning_rate, train.epochs) == ("adam", 1e-4, 55)
    assert bool(config.corpus.relabel) == (name == "iemocap-4")


def test_an_unknown_recipe_gets_the_choices_and_makes_nothing(tmp_path, capsys):
    assert main(["init", str(tmp_path / "new"), "--recipe", "melt"]) == 1
    assert 'Did you mean "meld"' in capsys.readouterr().err and not (tmp_path / "new").exists()


def test_the_list_has_everything_with_widths_and_licences(capsys):
    assert main(["list"]) == 0
    printed = capsys.readouterr().out
    assert all(f"  {name} " in printed for name in (*MODELS, *recipes()))
    for extractor in (extractor for modality in MODALITIES for extractor in built_in(modality).values()):
        assert extractor.widths and extractor.licence
        assert f"  {extractor.name} " in printed and f"{extractor.widths}; licence: {extractor.licence}" in printed
