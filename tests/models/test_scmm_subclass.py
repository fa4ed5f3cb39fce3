"""The hooks of `scmm.SCMM`."""

import pytest
import torch
from torch import nn

import scmm
from scmm.pipeline.config import model_choice
from scmm.pipeline.config.loading import make_config
from tests.models.batches import WIDTHS, build, cyclic_labels, make_batch

PATHS = ("global", "local", "direct", "full", "partial", "biased")
PLUGIN = """
import scmm

class Mine(scmm.SCMM):
    class Options(scmm.SCMM.Options):
        heads: int = 2
        extra: int = 1
"""


class Scaled(nn.Linear):
    def forward(self, inputs, valid):
        return super().forward(inputs["text"] + inputs["video"] if isinstance(inputs, dict) else inputs)


def replaced(name, make=lambda: Scaled(128, 128), **options):
    torch.manual_seed(0)
    model = scmm.SCMM(scmm.SCMM.Options(**options), WIDTHS)
    model.replace_path(name, make)
    return model


def chosen(tmp_path, source=PLUGIN, options=(), **block):
    (tmp_path / "mine.py").write_text(source)
    plugin = {"file": tmp_path / "mine.py", "options": dict(options)}
    return model_choice.choose_model(make_config({"model": {"name": "plugin", "plugin": plugin, "scmm": block}}).model)


@pytest.mark.parametrize("selection", ["adaptive", "linear"])
@pytest.mark.parametrize("name", PATHS)
def test_a_path_is_replaced_and_the_rest_start_as_scmms(name, selection):
    model, batch = replaced(name, selection=selection), make_batch([[0, 1, 0], [0]])
    ours, theirs = model.state_dict(), build("scmm", selection=selection).state_dict()
    assert theirs.keys() - ours.keys() == {key for key in theirs if {name, f"{name}_path"} & set(key.split("."))}
    assert all(torch.equal(ours[key], theirs[key]) for key in ours.keys() & theirs.keys())
    model(batch).vectors.square().sum().backward()
    own = [module for module in model.modules() if isinstance(module, Scaled)]
    assert len(own) == (3 if name in PATHS[:3] else 1) and all(module.weight.grad.any() for module in own)


def test_a_path_that_equals_the_built_in_one_gives_scmm():
    model, original, batch = (
        replaced("direct", selection="linear"),
        build("scmm", selection="linear"),
        make_batch([[0, 1]]),
    )
    for name in WIDTHS:
        model.contexts[name].own["direct"].path.load_state_dict(original.contexts[name].direct_path.state_dict())
    assert torch.equal(model.eval()(batch).vectors, original.eval()(batch).vectors)


def test_a_subclasss_auxiliary_loss_joins_the_contrastive_one():
    class Mine(scmm.SCMM):
        def auxiliary_loss(self, batch, encoding, labels):
            return encoding.details["audio"].mean()

    model, batch = Mine(Mine.Options(), WIDTHS), make_batch([[0, 1, 0, 1]])
    assert model.loss_terms(batch, model(batch), cyclic_labels(batch)).keys() == {"auxiliary", "contrastive"}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"name": "locale"}, 'Did you mean "local"'),
        ({"name": "partial", "local_partial": False}, "Set the option local_partial to true"),
        ({"name": "local", "make": Scaled(128, 128)}, "give a function that makes the path"),
        ({"name": "local", "make": lambda: nn.Linear(128, 128)}, r"needs a method forward\(inputs, valid\)"),
        ({"name": "full", "make": lambda: Scaled(128, 5)}, r"Scaled, the full path, returned \(1, 2, 5\)"),
    ],
)
def test_a_mistake_in_a_path_is_named(arguments, message):
    with pytest.raises(scmm.ScmmError, match=message):
        replaced(**arguments)(make_batch([[0, 1]]))


def test_options_come_from_the_plugins_block_then_its_class_then_the_scmm_block(tmp_path):
    options = chosen(tmp_path, options={"beta": 0.5}, beta=0.2, width=64, heads=8).options
    assert (options.beta, options.heads, options.width, options.extra) == (0.5, 2, 64, 1)


def test_options_that_do_not_extend_scmms_are_refused(tmp_path):
    with pytest.raises(scmm.ScmmError, match=r"Mine\.Options must be a subclass of scmm\.SCMM\.Options"):
        chosen(tmp_path, PLUGIN.replace("scmm.SCMM.Options", "scmm.Options"))


def test_the_identity_covers_the_code_of_scmm(tmp_path, monkeypatch):
    before = chosen(tmp_path).identity
    monkeypatch.setattr(model_choice, "code_digest", lambda module: f"an edit to {module}")
    assert chosen(tmp_path).identity == before | {"inherits": {"scmm": "an edit to scmm.models.scmm.model"}} != before
