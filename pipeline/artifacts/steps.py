"""A modality's steps: for each row of the manifest, its vectors in time order."""

import numpy as np


class Steps:
    def __init__(self, values: np.ndarray, lengths: np.ndarray) -> None:
        """`values` has all rows' steps, one row's after another's. A row that lacks the modality has none."""
        self.values, self.lengths, self.width = values, lengths, values.shape[1]
        self.starts = np.cumsum(lengths) - lengths

    def read(self, rows: np.ndarray) -> np.ndarray:
        """The steps of these rows, one row's after another's, in float32."""
        parts = [self.values[self.starts[row] : self.starts[row] + self.lengths[row]] for row in rows]
        return np.concatenate([np.empty((0, self.width), np.float32), *parts])
