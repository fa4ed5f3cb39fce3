"""Finds the built-in extractors: every named Extractor in a modality's folder."""

import inspect
import pkgutil
from functools import cache
from importlib import import_module

from scmm.extractors.contract import Extractor

MODALITIES = ("text", "audio", "video")


@cache
def built_in(modality: str) -> dict[str, type[Extractor]]:
    package = import_module(f"scmm.extractors.{modality}")
    modules = [import_module(found.name) for found in pkgutil.iter_modules(package.__path__, f"{package.__name__}.")]
    return {
        member.name: member
        for module in modules
        for _, member in inspect.getmembers(module, inspect.isclass)
        if issubclass(member, Extractor) and member.name and member.__module__ == module.__name__
    }
