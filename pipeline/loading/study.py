"""A study's folder, for Python."""

from functools import cached_property
from pathlib import Path

import pandas as pd

from scmm.errors import ScmmError
from scmm.pipeline.artifacts.result_tables import read_result
from scmm.pipeline.loading.workspace import Workspace


class Study:
    def __init__(self, folder: Path) -> None:
        self.folder = folder

    def __repr__(self) -> str:
        return f"<scmm study at {self.folder}>"

    @cached_property
    def table(self) -> pd.DataFrame:
        """A row a variant, best on dev first."""
        return self._read("table.csv", "variant", "settings")

    @property
    def per_class(self) -> pd.DataFrame:
        return self._further("per_class.csv", "No task has classes.")

    @property
    def slices(self) -> pd.DataFrame:
        return self._further("slices.csv", "Set evaluate.by, and run it again.", "by", "value")

    @property
    def robustness(self) -> pd.DataFrame:
        return self._further("robustness.csv", "Set evaluate.missing, and run it again.")

    @property
    def calibration(self) -> pd.DataFrame:
        return self._further("calibration.csv", "No variant gave probabilities.")

    @cached_property
    def trials(self) -> pd.DataFrame:
        """The settings and dev score of each trial of the search, or else of each point of the grid."""
        if (self.folder / "trials.csv").exists():
            return self._read("trials.csv", "variant", "failure")
        return self._runs

    @cached_property
    def variants(self) -> dict[str, Workspace]:
        """By name, each with the results that the table comes from."""
        folders = {(run.variant, run.settings): run.folder for run in self._runs.itertuples()}
        return {
            row.variant: Workspace(self.folder / "variants" / folders[row.variant, row.settings])
            for row in self.table.itertuples()
        }

    @property
    def _runs(self) -> pd.DataFrame:
        return self._read("runs.csv", "variant", "settings", "folder")

    def _further(self, file: str, why_absent: str, *names: str) -> pd.DataFrame:
        if (self.folder / "index.html").exists() and not (self.folder / file).exists():
            raise ScmmError(f"The study at {self.folder} has no {file}. {why_absent}")
        return self._read(file, "variant", "task", *names)

    def _read(self, file: str, *names: str) -> pd.DataFrame:
        if not (self.folder / file).exists():
            raise ScmmError(
                f"The study at {self.folder} has not finished, so it has no {file}. Run `scmm study` again, "
                "or load one of the folders in its variants/."
            )
        return read_result(self.folder / file, names)
