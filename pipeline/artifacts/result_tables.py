"""Reads back the CSV files that scmm wrote."""

from collections.abc import Callable, Sequence
from pathlib import Path

import pandas as pd

from scmm.pipeline.storage.files import damaged, require, unescaped


def read_result(path: Path, names: Sequence[str], is_wanted: Callable[[str], bool] | None = None) -> pd.DataFrame:
    """The columns `names` stay text, as it was before it was escaped. In the others, only an empty cell is missing."""
    try:
        table = pd.read_csv(
            require(path),
            usecols=is_wanted,
            dtype=dict.fromkeys(names, str),
            keep_default_na=False,
            na_values=[""],
            low_memory=False,
        )
        for name in names:
            cells = table[name].fillna("")
            table[name] = cells.map({cell: cell and unescaped(cell, name) for cell in cells.unique()})
    except (ValueError, KeyError) as error:
        raise damaged(path, f"it lacks the column {error}" if isinstance(error, KeyError) else error) from error
    return table
