"""Named set-ups that `scmm init` starts a workspace from."""

from functools import cache
from importlib.resources import as_file, files
from typing import Any

from scmm.errors import ScmmError, list_choices
from scmm.options import Options
from scmm.pipeline.config.loading import make_config, merged, read_yaml
from scmm.pipeline.config.schema import Config


class Recipe(Options):
    summary: str
    settings: dict[str, Any]
    departures: tuple[str, ...] = ()

    @property
    def config(self) -> Config:
        return make_config(merged({}, self.settings))

    @property
    def description(self) -> str:
        departures = "".join(f"\n- {departure}" for departure in self.departures)
        return f"{self.summary}." + (departures and f" Where this departs from the paper:{departures}")


@cache
def recipes() -> dict[str, Recipe]:
    with as_file(files(__package__) / "recipes.yaml") as path:
        return {name: Recipe(**recipe) for name, recipe in read_yaml(path).items()}


def find_recipe(name: str) -> Recipe:
    if name not in recipes():
        raise ScmmError(f'There is no recipe "{name}". {list_choices(name, recipes())}')
    return recipes()[name]
