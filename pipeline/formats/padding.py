"""Takes the padding off frames that were stored in one array."""

import numpy as np


def unpadded(frames: np.ndarray, length: int | None = None) -> np.ndarray:
    """Without a `length`, the padding is the frames of zeros at either end."""
    filled = np.flatnonzero(frames.any(1))
    if length is None:
        return frames[filled[0] : filled[-1] + 1] if len(filled) else frames[:0]
    is_padded_in_front = len(filled) and filled[0] >= len(frames) - length and filled[-1] >= length
    return frames[len(frames) - length :] if is_padded_in_front else frames[:length]
