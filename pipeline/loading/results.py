"""Reads back the CSV files that scmm wrote."""

from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from scmm.pipeline.storage.files import damaged, require, unescaped


def read_result(path: Path, names: Sequence[str], skipped: Sequence[str] = ()) -> pd.DataFrame:
    """The columns `names` stay text, as it was before it was escaped. In the others, only an empty cell is missing."""
    try:
        table = pd.read_csv(
            require(path),
            usecols=lambda column: column not in skipped,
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
