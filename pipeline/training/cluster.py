"""The workers that trainings and fits are given to."""

from scmm.pipeline.runtime.side_by_side import Workers


def open_workers(*modules: str) -> Workers:
    return Workers(modules)
