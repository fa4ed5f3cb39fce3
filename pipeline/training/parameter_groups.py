"""A model's `parameter_groups()`, checked and completed for the optimizer."""

import math
from collections.abc import Collection, Iterable, Mapping
from numbers import Real
from typing import Any

from torch import Tensor

from scmm.errors import ScmmError, list_choices
from scmm.models.network import Network

_KEYS = ("params", "lr", "weight_decay", "betas", "eps", "amsgrad", "name")
_EXAMPLE = '[{"params": self.encoder.parameters(), "lr": 2e-5}]'


def parameter_groups(network: Network) -> list[dict[str, Any]]:
    """The first has every weight that the model leaves out. Frozen ones are in too, as a later epoch may train them."""
    method, given = f"{type(network.model).__name__}.parameter_groups", network.model.parameter_groups()
    if isinstance(given, Mapping | Tensor | str) or not isinstance(given, Iterable):
        raise ScmmError(f"{method} must return a list of dicts, such as {_EXAMPLE}.")
    names = {id(weight): name for name, weight in network.model.named_parameters()}
    groups, places = [], dict[int, int]()
    for number, group in enumerate(given, 1):
        where = f"{method}, group {number}"
        _check_options(group, where)
        weights = _weights(group["params"], names, where)
        for weight in weights:
            if (place := places.setdefault(id(weight), number)) != number:
                raise ScmmError(f"{method}: {names[id(weight)]} is in groups {place} and {number}. Keep it in one.")
        groups.append({**group, "params": weights})
    return [{"params": [weight for weight in network.parameters() if id(weight) not in places]}, *groups]


def _check_options(group: Any, where: str) -> None:
    if not (isinstance(group, Mapping) and "params" in group):
        raise ScmmError(f'{where} is no dict with "params". Return a list such as {_EXAMPLE}.')
    for key, value in group.items():
        if key not in _KEYS:
            raise ScmmError(f'{where}: the optimizer would ignore "{key}". {list_choices(str(key), _KEYS)}')
        if key in ("lr", "weight_decay", "eps") and not _is_below(value, math.inf):
            raise ScmmError(f"{where}: {key} is {value!r}. Give a number that is 0 or more.")
        is_pair = isinstance(value, list | tuple) and len(value) == 2
        if key == "betas" and not (is_pair and all(_is_below(one, 1) for one in value)):
            raise ScmmError(f"{where}: betas is {value!r}. Give two numbers from 0 to below 1.")


def _is_below(value: Any, limit: float) -> bool:
    return isinstance(value, Real) and 0 <= float(value) < limit


def _weights(given: Any, own: Collection[int], where: str) -> list[Tensor]:
    """Each once, in the model's order, so that a set of them resumes as a list does."""
    listed = list(given) if isinstance(given, Iterable) and not isinstance(given, Tensor) else [given]
    found = {id(one): one for one in (one[-1] if isinstance(one, tuple) and one else one for one in listed)}
    for stray in (one for key, one in found.items() if key not in own):
        raise ScmmError(
            f'{where}: "params" has a {type(stray).__name__} that is not one of the model\'s parameters. '
            "Give those of a part that is an attribute of the model, as in self.encoder.parameters()."
        )
    return [found[key] for key in own if key in found]
